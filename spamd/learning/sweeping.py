"""Teach the site from its users' mailboxes: on request, and every night in the daemon.

A survey chooses the messages. They are checked against each other, and taught as one batch. A file
in the state folder remembers what has been looked at, so that a sweep reads only new mail, and a
lesson that was undone or has expired does not come back by night.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from spamd.bayes.model import Model
from spamd.bayes.snapshot import SnapshotError
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError, describe
from spamd.files import replacing
from spamd.filtering.decision import Lacking
from spamd.filtering.published import Published
from spamd.filtering.sent import Sent, read_sent
from spamd.learning.consensus import Filed, Habits, cross_check
from spamd.learning.lesson import MAILBOXES, Lesson, Taught, unreadable
from spamd.learning.teacher import DAY, Teacher
from spamd.logs import log
from spamd.mail.addresses import parse_addresses
from spamd.mail.extract import pack, unpack
from spamd.mailboxes.disk import DiskStore
from spamd.mailboxes.flags import Flags, stored_header, was_called_spam
from spamd.mailboxes.folders import Store
from spamd.mailboxes.roles import Role
from spamd.mailboxes.survey import Bookmark, Chosen, Survey, Tally, digest
from spamd.mailboxes.walk import Found, Skipped, reported
from spamd.settings.schema import MailboxSettings, Settings
from spamd.store.ledger import Selection

BOOKMARK_DAYS = 90  # after a folder was last there
PROBLEMS_LOGGED = 100  # a night
MISLABELLED = "mislabelled, to judge by the other folders"
LEFT_BEHIND = "like spam, from a stranger, and merely opened"
IN_BOTH = "both in Junk and in another of the user's folders"
_LOGIN = re.compile(r"\S+@\S+|[a-z0-9._-]+(?<!\.mbox)")

Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Passes on the items of a step, given what they are and how many, if that is known."""


class _Memory(msgspec.Struct):
    bookmarks: dict[int, Bookmark] = {}
    habits: Habits = msgspec.field(default_factory=Habits)
    batches: list[int] = []
    mislabelled: set[int] = set()  # hashes of those folders' places


class Sweep:
    """One pass over a store. `read` changes nothing, and `teach` then carries it out."""

    def __init__(
        self, settings: Settings, source: MailboxSettings, *, may_ask: bool = False
    ) -> None:
        self._settings = settings
        self._store = _open_store(source, may_ask)
        self._file = _memory_file(settings, source)
        self._memory = _Memory()
        with suppress(OSError, msgspec.DecodeError):
            self._memory = msgspec.msgpack.decode(self._file.read_bytes(), type=_Memory)
        self._lessons: list[tuple[Filed, str | None]] = []  # each with its user, if it is personal
        self._sent: list[Sent] = []
        self._users_with_junk: set[str] = set()

    @property
    def is_first(self) -> bool:
        return not self._memory.bookmarks

    def start_afresh_if_undone(self, teacher: Teacher) -> None:
        """Forget what has been read, if some of what it taught is no longer in the ledger."""
        standing = {batch.id for batch in teacher.batches(Selection(teacher=MAILBOXES))}
        if not standing.issuperset(self._memory.batches):
            self._memory = _Memory()

    def read(self, limit: int, progress: Progress = lambda items, *_: items) -> Survey:
        """Decide on at most `limit` lessons of each label. Returns what became of each folder."""
        survey, messages = Survey(self._memory.bookmarks, limit), list[Filed]()
        with closing(self._store):
            sample = survey.choose(progress(self._store.folders(), "folders", None))
            folders = (tally.folder for tally in survey.tallies)
            self._users_with_junk = {each.user for each in folders if each.role is Role.JUNK}
            for chosen, found in progress(survey.read(sample), "messages", len(sample)):
                try:
                    items = list(self._take(chosen, found))
                except Exception as error:
                    items = [unreadable(found.source, error)]
                for item in items:
                    if isinstance(item, Filed):
                        messages.append(item)
                    else:
                        chosen.tally.left_out[item.reason] += 1
                        survey.problems.append(item)
        self._settle(messages)
        self._memory.bookmarks |= survey.bookmarks()
        return survey

    def teach(self, teacher: Teacher, progress: Progress = lambda items, *_: items) -> Taught:
        lessons = (
            Lesson(each.identity, each.is_spam, unpack(each.extract), user=user, former=each.former)
            for each, user in progress(self._lessons, "lessons", len(self._lessons))
        )
        taught = teacher.teach(lessons, teacher=MAILBOXES)
        if self._sent:
            teacher.note_sent(self._sent)
        memory, oldest = self._memory, time.time() - BOOKMARK_DAYS * DAY
        memory.batches += [taught.batch] if taught.batch else []
        memory.bookmarks = {key: b for key, b in memory.bookmarks.items() if b.noted_at > oldest}
        with replacing(self._file) as file:
            file.write(msgspec.msgpack.encode(memory))
        return taught

    def _take(self, chosen: Chosen, found: Found) -> Iterator[Filed | Skipped]:
        tally, is_spam = chosen.tally, chosen.role is Role.JUNK
        if chosen.role is Role.SENT:
            self._note_sent(tally, found.raw)
            return
        for item in reported(found, is_spam, self._settings.our_domains):
            yield self._filed(chosen, item) if isinstance(item, Found) else item

    def _note_sent(self, tally: Tally, raw: bytes) -> None:
        """Credit the mailbox's user, who could write any From, by their address if it is known."""
        user = tally.folder.user
        author = parse_addresses(", ".join(stored_header(raw).values("from"))).first.address
        is_no_login = not _LOGIN.fullmatch(user)  # but the name of an exported mbox
        if sent := read_sent(raw, author if is_no_login or author.startswith(f"{user}@") else user):
            self._sent.append(sent)
            tally.taught["sent"] += 1
        else:
            tally.left_out["sent automatically, or to nobody"] += 1

    def _filed(self, chosen: Chosen, found: Found) -> Filed:
        tally, lesson = chosen.tally, Lesson.on(found.raw, chosen.role is Role.JUNK)
        extract = lesson.extract(self._settings.trust.authserv_id)
        is_in_inbox = chosen.role is Role.KEPT and tally.folder.name.upper() == "INBOX"
        is_merely_opened = is_in_inbox and not chosen.entry.flags & Flags.VALUED
        if is_merely_opened and tally.folder.user in self._users_with_junk:
            is_merely_opened = not was_called_spam(found.raw)  # or it was fetched back from Junk
        sender = digest(extract.authors.first.address or lesson.identity.hex())
        return Filed(
            tally,
            lesson.is_spam,
            lesson.identity,
            lesson.former,
            sender,
            pack(extract),
            is_merely_opened,
        )

    def _settle(self, messages: list[Filed]) -> None:
        """Decide which messages are lessons, and for whom."""
        habits, mislabelled = self._memory.habits, self._memory.mislabelled
        tallies = {message.tally for message in messages}
        retried = {tally for tally in tallies if digest(tally.folder.place) in mislabelled}
        doubts = cross_check(messages, habits, self._settings.scorer, self._live_model(), retried)
        mislabelled -= {digest(tally.folder.place) for tally in retried}
        for tally in doubts.folders:
            tally.whole = MISLABELLED
            mislabelled.add(digest(tally.folder.place))
        filings = {(m.user, m.identity, m.is_spam) for m in messages if not m.tally.whole}
        sound = []
        for message in messages:
            is_in_both = (message.user, message.identity, not message.is_spam) in filings
            if reason := message.tally.whole or (is_in_both and IN_BOTH):
                message.tally.left_out[reason] += 1
            elif message.is_merely_opened and message.identity in doubts.messages:
                message.tally.left_out[LEFT_BEHIND] += 1
            else:
                sound.append(message)
        habits.note(sound)
        site_ham = {m.identity for m in sound if not m.is_spam and not habits.is_personal(m)}
        for message in sound:
            is_personal = habits.is_personal(message)
            is_personal |= message.is_spam and message.identity in site_ham
            self._lessons.append((message, message.user if is_personal else None))
            label = "personal" if is_personal else "spam" if message.is_spam else "ham"
            message.tally.taught[label] += 1

    def _live_model(self) -> Model | None:
        published, scorer = Published(self._settings), self._settings.scorer
        with suppress(SnapshotError, OSError):
            published.refresh()
        model = published.model_for(Tokenizer(scorer).fingerprint)
        lacking = model and Lacking.of(
            model.summary.spam, model.summary.ham, scorer.minimum_lessons
        )
        return model if lacking and lacking.is_trained else None


def sweep_by_night(teacher: Teacher) -> bool:
    """Sweep the mailboxes that the settings name. Returns False if none could be read."""
    source = teacher.settings.mailboxes
    try:
        sweep = Sweep(teacher.settings, source)
        survey = sweep.read(source.sample if sweep.is_first else source.nightly_sample)
    except (SpamdError, OSError) as error:
        log.error("sweep_failed", problem=describe(error))
        return False
    mislabelled = [tally.folder.place for tally in survey.tallies if tally.whole == MISLABELLED]
    problems = survey.problems + [Skipped(place, MISLABELLED) for place in mislabelled]
    for problem in problems[:PROBLEMS_LOGGED]:
        log.warning("sweep_skipped", source=problem.source, problem=problem.explanation)
    taught = sweep.teach(teacher)
    counts = {"folders": len(survey.tallies), "problems": len(problems)}
    log.info("swept", lessons=taught.learned + taught.relabelled, batch=taught.batch, **counts)
    return bool(survey.tallies)


def last_swept(settings: Settings) -> float:
    with suppress(OSError):
        return _memory_file(settings, settings.mailboxes).stat().st_mtime
    return 0.0


def sweep_is_due(source: MailboxSettings, swept_at: float, now: float) -> bool:
    """Tell whether the hour for sweeping has struck between the two times, in either order."""

    def night(moment: float) -> int:
        return (datetime.fromtimestamp(moment) - timedelta(hours=source.sweep_hour)).toordinal()

    return source.root is not None and night(now) != night(swept_at)


def _open_store(source: MailboxSettings, may_ask: bool) -> Store:
    root = source.root or ""
    if not source.is_imap:
        return DiskStore(root)
    from spamd.mailboxes import imap  # a slow import, which few sites need

    server = imap.Server.at(root)
    accounts = imap.accounts_of(server, source.password_file, source.users_file, may_ask=may_ask)
    return imap.ImapStore(server, accounts, source.ca_file)


def _memory_file(settings: Settings, source: MailboxSettings) -> Path:
    """One for each root, however it is spelled, since a command and the daemon share it."""
    root = source.root or ""
    place = root.lower().rstrip("/") if source.is_imap else str(Path(root).resolve())
    return settings.state_dir / "sweeps" / f"{digest(place):016x}"
