"""`spamd learn` and `spamd forget`, for someone who can open the database."""

import os
import pwd
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from spamd.cli.commands.status import lacking
from spamd.cli.output import say, say_json, warn
from spamd.learning.lesson import Lesson, Taught, identity_of
from spamd.learning.teacher import Teacher
from spamd.learning.trainer import Trainer
from spamd.mailboxes.walk import Found, Skipped, read_messages
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


class Reading:
    """The messages under some paths, with a progress bar and a tally of what was skipped."""

    def __init__(self) -> None:
        self.found = 0
        self._skipped: Counter[str] = Counter()
        self._first: dict[str, Skipped] = {}

    @property
    def skipped(self) -> int:
        return self._skipped.total()

    def messages(self, walk: Iterable[Found | Skipped], label: str) -> Iterator[bytes]:
        for item in _with_progress(walk, label):
            if isinstance(item, Found):
                self.found += 1
                yield item.raw
            else:
                self._skipped[item.reason] += 1
                self._first.setdefault(item.reason, item)

    def finish(self) -> int:
        """Say what was skipped. Returns the exit code, which is 1 if there was no mail at all."""
        for reason, number in self._skipped.items():
            source, _, remedy = self._first[reason]
            others = f" and {number - 1:,} more" if number > 1 else ""
            warn(f"skipped {source}{others}: {reason}" + (f"; {remedy}" if remedy else ""))
        if not self.found:
            warn("found no mail; name a message, a folder of messages, a Maildir or an mbox")
        return 0 if self.found else 1


def learn(arguments: Namespace, settings: Settings) -> int:
    spam, ham = read_messages(arguments.spam), read_messages(arguments.ham, as_ham=True)
    reading = Reading()
    lessons = chain(
        (Lesson.on(raw, True) for raw in reading.messages(spam, "spam")),
        (Lesson.on(raw, False) for raw in reading.messages(ham, "ham")),
    )
    with open_database(settings) as database:
        teacher, trainer = Teacher(settings, database), Trainer(settings, database)
        taught = teacher.teach(lessons, teacher=arguments.teacher or _login(), user=arguments.user)
        if taught.bulk or taught.known:  # the known may be from a run that was killed
            trainer.catch_up()
        else:
            trainer.catch_up_with_singles()
        status = teacher.status()
    if arguments.json:
        results = {key: getattr(taught, key) for key in ("learned", "relabelled", "known", "batch")}
        say_json(results | {"skipped": reading.skipped, "database": database.name})
    else:
        say(_summary(taught, reading.skipped))
        say(f"The model has {status.spam:,} spam and {status.ham:,} ham ({database.name}).")
        if lack := lacking(status, settings):
            say(lack)
    return reading.finish()


def forget(arguments: Namespace, settings: Settings) -> int:
    reading = Reading()
    identities = set(map(identity_of, reading.messages(read_messages(arguments.paths), "reading")))
    with open_database(settings) as database:
        forgotten = Teacher(settings, database).forget(identities, user=arguments.user)
        Trainer(settings, database).catch_up()
    unknown = len(identities) - forgotten
    if arguments.json:
        say_json({"forgotten": forgotten, "unknown": unknown, "skipped": reading.skipped})
    else:
        say(f"Forgot {counted(forgotten, 'message')}; {unknown:,} had not been learned.")
    return reading.finish()


def _summary(taught: Taught, skipped: int) -> str:
    batch = f" To take this back: spamd undo --batch {taught.batch}" if taught.batch else ""
    return (
        f"Learned {counted(taught.learned, 'message')}, relabelled {taught.relabelled:,}, "
        f"already knew {taught.known:,}, skipped {skipped:,}.{batch}"
    )


def _with_progress(items: Iterable[Found | Skipped], label: str) -> Iterable[Found | Skipped]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # a slow import, which scripts need not pay for

    return tqdm(items, desc=label, unit=" messages", leave=False)


def _login() -> str:
    try:
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return f"uid {os.getuid()}"
