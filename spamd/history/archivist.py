"""Move the workers' records from the spool into the database, and keep the history in order.

Runs in the learner's process. While the database is down, records wait in the spool.
"""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import DecodeError, msgpack
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, exists, func, select, text

from spamd import metrics
from spamd.clock import SteadyClock
from spamd.errors import SpamdError, describe
from spamd.filtering.decision import Action
from spamd.filtering.envelope import user_of
from spamd.history.corrections import compare_with_lessons, last_lesson
from spamd.history.recorder import KEEPS_TEXT, TEXT_LIMIT, Event, Record, event_spool
from spamd.history.tables import (
    HOUR,
    JUDGED,
    SECOND,
    Role,
    addresses,
    entries,
    events,
    hours,
    progress,
    texts,
    words,
)
from spamd.history.terms import searchable
from spamd.history.totals import SUMMED, add_to_sums, is_by_score
from spamd.logs import log
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store.bulk import insert_named
from spamd.store.database import Database, open_database

# In seconds. A transaction costs far more than a record, so records are gathered for a while.
ROUND = 1
RETRY_AFTER = 5
EXPIRE_EVERY = 60
# So much at a time, that lessons never wait long for the learner or for SQLite's one writer.
RECORDS_AT_ONCE = 10_000
EXPIRED_AT_ONCE = 5_000
LESSONS_AT_ONCE = 1_000

DAY = 24 * HOUR
DAYS_AFTER_EXPIRY = 7  # for which an entry can still tell that its held message has expired

T = TypeVar("T")

_ADD_EVENT = text(
    "INSERT INTO history_events VALUES (:id, :recipient, :moment, :what, :by) "
    "ON CONFLICT DO NOTHING"
)
_LOCK = text("INSERT INTO history_progress VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET id = 1")


class Archivist:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """Replaced on a reload."""
        self._database: Database | None = None
        self._clock = SteadyClock()
        self._round_at = self._expire_at = 0.0
        self._texts_checked: tuple[str, int | None] = "all", None  # for what, and how far
        self._lesson_seen = self._lesson_compared = 0

    def step(self) -> None:
        """Do whatever is due. A fault is logged, and tried again later."""
        now = time.monotonic()
        if now < self._round_at:
            return
        try:
            has_more = self.round()
        except (SpamdError, OSError) as error:
            metrics.ERRORS["history"].inc()
            log.warning("history_waits", cause=describe(error))
            self._round_at = time.monotonic() + RETRY_AFTER
        else:
            self._round_at = now if has_more else now + ROUND

    def round(self) -> bool:
        """Do one portion of each job. Returns whether there is more to do at once."""
        if not self._database:
            self._database = open_database(self.settings, patience=1)
        database = self._database
        archive_events(self.settings, database)
        # Lessons wait until the verdicts that they may be about are in.
        is_behind = self._archive(database) or self._count_corrections(database)
        return is_behind | self._expire(database) | self._drop_texts(database)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _archive(self, database: Database) -> bool:
        waiting = Spool(self.settings.history_spool).entries()
        records: dict[int, Record] = {}
        taken = []
        for file in waiting:
            records |= {record.moment: record for record in _read(file, Record)}
            taken.append(file)
            if len(records) >= RECORDS_AT_ONCE:
                break
        if records:
            with database.writing() as connection:
                _lock(connection)
                # A crash may have come between the commit and the removal of the files.
                span = entries.c.moment.between(min(records), max(records))
                known = set(connection.scalars(select(entries.c.moment).where(span)))
                new = [records[moment] for moment in sorted(records.keys() - known)]
                append(connection, new, self.settings)
        for file in taken:
            file.unlink(missing_ok=True)
        return len(taken) < len(waiting)

    def _count_corrections(self, database: Database) -> bool:
        """Follow the ledger, which shows a lesson by whichever route and host it came."""
        # One round behind, since a prompt lesson may overtake the record of its message.
        seen = self._lesson_seen
        with database.reading() as connection:
            self._lesson_seen = last_lesson(connection)
        if not seen or seen == self._lesson_compared:
            return False
        with database.writing() as connection:
            _lock(connection)
            after = connection.execute(select(progress.c.last_lesson)).scalar_one()
            # Another host may be ahead; and after a restore or an undo, the ledger may be behind.
            after = min(after, last_lesson(connection))
            through = max(after, min(seen, after + LESSONS_AT_ONCE))
            corrections = compare_with_lessons(connection, after, through)
        self._lesson_compared = min(through, seen)
        for label, count in corrections.items():
            metrics.CORRECTIONS[label].inc(count)
        return through < seen

    def _expire(self, database: Database) -> bool:
        if time.monotonic() < self._expire_at:
            return False
        days = held_days = self.settings.history.keep_days
        if 0 < (quarantine_days := self.settings.quarantine.keep_days) <= days:
            held_days = max(days, quarantine_days + DAYS_AFTER_EXPIRY)
        now = round(self._clock.now() * SECOND)
        before, held_before = (max(0, now - round(n * DAY)) for n in (days, held_days))
        with database.writing() as connection:
            _lock(connection)
            has_more = _expire(connection, before, held_before)
        self._expire_at = 0 if has_more else time.monotonic() + EXPIRE_EVERY
        return has_more

    def _drop_texts(self, database: Database) -> bool:
        """A stricter `keep_text` also holds for what is already there."""
        keep_text = self.settings.history.keep_text
        checked_for, start = self._texts_checked
        if keep_text != checked_for:
            start = None if keep_text == "all" else 0
        if start is not None:
            with database.writing() as connection:
                _lock(connection)
                start = _drop_texts(connection, KEEPS_TEXT[keep_text], start)
        self._texts_checked = keep_text, start
        return start is not None


def archive_events(settings: Settings, database: Database) -> None:
    """Move this host's events into the history. Any process may, and two may at once."""
    if files := event_spool(settings).entries():
        with database.writing() as connection:
            if rows := [asdict(event) for file in files for event in _read(file, Event)]:
                connection.execute(_ADD_EVENT, rows)
        for file in files:
            file.unlink(missing_ok=True)


def _read(file: Path, kind: type[T]) -> list[T]:
    try:
        return msgpack.decode(file.read_bytes(), type=list[kind])  # type: ignore[valid-type]
    except FileNotFoundError:  # another reader has archived it
        return []
    except (DecodeError, UnicodeError):  # the spool is not synced, so a power cut can tear a file
        metrics.ERRORS["history"].inc()
        log.warning("history_lost", cause=f"{file} is damaged")
        return []


def append(connection: Connection, records: Sequence[Record], settings: Settings) -> None:
    """Add the records to every table of the history."""
    rows = [_row_of(record) for record in records]
    insert_named(connection, entries, rows)
    insert_named(connection, texts, (row for row in rows if row["extract"]))
    insert_named(connection, addresses, _addresses_in(records, settings))
    insert_named(connection, words, rows)
    add_to_sums(connection, records)


def _row_of(record: Record) -> dict[str, Any]:
    """Give the record's fields by name, with the columns that follow from them."""
    theirs = record.other_verdict if record.verdict in JUDGED else None
    doubt = round(1000 * min(record.probability, 1 - record.probability))
    if "unfamiliar" in record.reasons:  # a lesson on such mail teaches the most
        doubt += 500
    return asdict(record) | {
        "reasons": "\n".join(record.reasons) or None,
        "disputed": theirs is not None and (theirs == "spam") != (record.verdict == "spam"),
        "corrected": False,
        "doubt": doubt if is_by_score(record) else None,
        "text": searchable(record.subject, record.author_name or "", record.author, record.sender),
    }


def _addresses_in(records: Sequence[Record], settings: Settings) -> Iterator[dict[str, Any]]:
    mailbox_of = lru_cache(None)(partial(user_of, settings=settings.users))
    for record in records:
        author = record.author if record.author != record.sender else ""
        for position, address in enumerate(
            (record.sender, author, *record.recipients), Role.SENDER
        ):
            if address:
                mailbox = mailbox_of(address)[:TEXT_LIMIT]
                spelled = address if address != mailbox else None
                yield {
                    "moment": record.moment,
                    "position": position,
                    "mailbox": mailbox,
                    "spelled": spelled,
                }


def delete_user(connection: Connection, user: str) -> int:
    """Erase the entries of the mail that `user` sent or got, and count them.

    Shared mail loses only their name.
    """
    _lock(connection)
    own, other = addresses.alias(), addresses.alias()
    is_shared = exists().where(
        other.c.moment == own.c.moment, other.c.position >= 0, other.c.mailbox != user
    )
    named = select(own.c.moment).where(own.c.mailbox == user)
    erased = named.where((own.c.position < 0) | ~is_shared)
    count = connection.scalar(select(func.count()).select_from(named.distinct().subquery()))
    # Entries of held mail outlive their sums.
    first_hour = connection.scalar(select(func.min(hours.c.hour))) or 0
    gone = select(*SUMMED).where(
        entries.c.moment.in_(erased), entries.c.moment >= first_hour * HOUR
    )
    add_to_sums(connection, connection.execute(gone), -1)
    ids = select(entries.c.id).where(entries.c.moment.in_(erased))
    connection.execute(delete(events).where(events.c.id.in_(ids) | (events.c.recipient == user)))
    for table in (entries, texts, words, addresses):
        connection.execute(delete(table).where(table.c.moment.in_(erased)))
    connection.execute(delete(addresses).where(addresses.c.mailbox == user))
    return count or 0


def _expire(connection: Connection, before: int, held_before: int) -> bool:
    """Delete a portion of the entries that are due. Returns whether more are left."""
    is_due = (entries.c.moment < held_before) | (entries.c.action != Action.QUARANTINED)
    due = select(entries.c.moment).where(entries.c.moment < before, is_due)
    reached = connection.scalar(due.order_by("moment").offset(EXPIRED_AT_ONCE).limit(1)) or before
    portion = due.where(entries.c.moment < reached)
    for table in (addresses, words, entries):
        connection.execute(delete(table).where(table.c.moment.in_(portion.correlate(None))))
    connection.execute(delete(texts).where(texts.c.moment < reached))
    connection.execute(delete(events).where(events.c.moment < held_before))
    connection.execute(delete(hours).where(hours.c.hour < reached // HOUR))
    return reached < before


def _drop_texts(connection: Connection, kept: Sequence[str], start: int) -> int | None:
    """Delete a portion of the texts whose verdict is not `kept`. Returns where to go on."""
    stretch = [texts.c.moment >= start]
    following = (
        select(texts.c.moment).where(*stretch).order_by(texts.c.moment).offset(EXPIRED_AT_ONCE)
    )
    end: int | None = connection.scalar(following.limit(1))
    if end:
        stretch.append(texts.c.moment < end)
    allowed = exists().where(entries.c.moment == texts.c.moment, entries.c.verdict.in_(kept))
    connection.execute(delete(texts).where(*stretch, ~allowed))
    return end


def _lock(connection: Connection) -> None:
    """Make other hosts' writers of the history wait for this transaction."""
    connection.execute(_LOCK)
