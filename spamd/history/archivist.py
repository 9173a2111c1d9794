"""Move the workers' records from the spool into the database, and keep the history in order.

Runs in the learner's process. While the database is down, records wait in the spool.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec import DecodeError, msgpack
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, exists, func, select, text

from spamd import metrics
from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import user_of
from spamd.history.corrections import compare_with_lessons, last_lesson
from spamd.history.recorder import KEEPS_TEXT, TEXT_LIMIT, Record
from spamd.history.tables import (
    BANDS,
    HOUR,
    JUDGED,
    Role,
    addresses,
    entries,
    hours,
    position_among_bands,
    progress,
    texts,
)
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

_ADD_TO_HOUR = text(
    "INSERT INTO history_hours VALUES (:hour, :verdict, :band, :other_verdict, :messages) "
    "ON CONFLICT (hour, verdict, band, other_verdict) "
    "DO UPDATE SET messages = history_hours.messages + excluded.messages"
)
_LOCK = text("INSERT INTO history_progress VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET id = 1")


class Archivist:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """Replaced on a reload."""
        self._database: Database | None = None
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
            records |= {record.moment: record for record in _read(file)}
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
        before = max(0, time.time_ns() - round(self.settings.history.keep_days * 24 * HOUR))
        with database.writing() as connection:
            _lock(connection)
            due = select(entries.c.moment).where(entries.c.moment < before).order_by("moment")
            reached = connection.scalar(due.offset(EXPIRED_AT_ONCE).limit(1)) or before
            for table in (entries, addresses, texts):
                connection.execute(delete(table).where(table.c.moment < reached))
            connection.execute(delete(hours).where(hours.c.hour < reached // HOUR))
        has_more = reached < before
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


def _read(file: Path) -> list[Record]:
    try:
        return msgpack.decode(file.read_bytes(), type=list[Record])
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
    sums = Counter((r.moment // HOUR, r.verdict, _band(r), r.other_verdict or "") for r in records)
    if values := [dict(zip(hours.c.keys(), (*key, n), strict=True)) for key, n in sums.items()]:
        connection.execute(_ADD_TO_HOUR, values)


def _row_of(record: Record) -> dict[str, Any]:
    """Give the record's fields by name, with the columns that follow from them."""
    theirs = record.other_verdict if record.verdict in JUDGED else None
    doubt = round(1000 * min(record.probability, 1 - record.probability))
    return asdict(record) | {
        "reasons": "\n".join(record.reasons) or None,
        "disputed": theirs is not None and (theirs == "spam") != (record.verdict == "spam"),
        "corrected": False,
        "doubt": doubt if _is_by_score(record) else None,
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


def _is_by_score(record: Record) -> bool:
    return record.verdict != "unscored" and record.rule in (None, "personal")


def _band(record: Record) -> int:
    if _is_by_score(record) and record.verdict in JUDGED:
        return min(int(position_among_bands(record.probability)), BANDS - 1)
    return -1


def delete_user(connection: Connection, user: str) -> int:
    """Erase the entries of the mail that `user` sent or got, and count them.

    Shared mail loses only their name. The hourly sums stay: they name nobody.
    """
    _lock(connection)
    own, other = addresses.alias(), addresses.alias()
    is_shared = exists().where(
        other.c.moment == own.c.moment, other.c.position >= 0, other.c.mailbox != user
    )
    named = select(own.c.moment).where(own.c.mailbox == user)
    erased = named.where((own.c.position < 0) | ~is_shared)
    count = connection.scalar(select(func.count()).select_from(named.distinct().subquery()))
    for table in (entries, texts, addresses):
        connection.execute(delete(table).where(table.c.moment.in_(erased)))
    connection.execute(delete(addresses).where(addresses.c.mailbox == user))
    return count or 0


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
