"""`spamd learn` and `spamd forget`, for someone who can open the database."""

import os
import pwd
from argparse import Namespace
from collections.abc import Iterable, Iterator

from spamd.cli.commands.status import lacking
from spamd.cli.output import say, say_json
from spamd.cli.reading import Reading, spam_and_ham
from spamd.learning.lesson import Lesson, Taught, identity_of
from spamd.learning.teacher import Teacher
from spamd.learning.trainer import Trainer
from spamd.mailboxes.walk import Found, read_messages
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


def learn(arguments: Namespace, settings: Settings) -> int:
    spam, ham = spam_and_ham(arguments.spam, arguments.ham)
    reading = Reading()
    lessons = _lessons(reading.messages(spam, "spam"), reading.messages(ham, "ham"))
    with open_database(settings, create=True) as database:
        teacher, trainer = Teacher(settings, database), Trainer(settings, database)
        taught = teacher.teach(lessons, teacher=arguments.teacher or login(), user=arguments.user)
        if taught.bulk or taught.known:  # the known may be from a run that was killed
            trainer.catch_up()
        else:
            trainer.catch_up_with_singles()
        status = teacher.status()
    if arguments.json:
        results = {key: getattr(taught, key) for key in ("learned", "relabelled", "known", "batch")}
        say_json(results | {"skipped": reading.skipped, "database": database.name})
    else:
        say(summary(taught, reading.skipped))
        say(f"The model has {status.spam:,} spam and {status.ham:,} ham ({database.name}).")
        if lack := lacking(status, settings):
            say(lack)
    return reading.finish()


def forget(arguments: Namespace, settings: Settings) -> int:
    reading = Reading()
    messages = reading.messages(read_messages(arguments.paths), "reading")
    identities = {identity_of(found.raw) for found in messages}
    with open_database(settings) as database:
        forgotten = Teacher(settings, database).forget(identities, user=arguments.user)
        Trainer(settings, database).catch_up()
    unknown = len(identities) - forgotten
    if arguments.json:
        say_json({"forgotten": forgotten, "unknown": unknown, "skipped": reading.skipped})
    else:
        say(f"Forgot {counted(forgotten, 'message')}; {unknown:,} had not been learned.")
    return reading.finish()


def _lessons(spam: Iterable[Found], ham: Iterable[Found]) -> Iterator[Lesson]:
    """A message under both labels is ham from the start, or each run would relabel it twice."""
    hams = set()
    for found in ham:
        yield (lesson := Lesson.on(found.raw, False))
        hams.add(lesson.identity)
    for found in spam:
        lesson = Lesson.on(found.raw, True)
        yield lesson._replace(is_spam=False) if lesson.identity in hams else lesson


def summary(taught: Taught, skipped: int) -> str:
    batch = f" To take this back: spamd undo --batch {taught.batch}" if taught.batch else ""
    return (
        f"Learned {counted(taught.learned, 'message')}, relabelled {taught.relabelled:,}, "
        f"already knew {taught.known:,}, skipped {skipped:,}.{batch}"
    )


def login() -> str:
    try:
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return f"uid {os.getuid()}"
