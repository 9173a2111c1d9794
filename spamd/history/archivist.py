"""Move the workers' records from the spool into the database, and keep the history in order.

Runs in the learner's process. While the database is down, records wait in the spool.
"""

import time
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path

from msgspec import DecodeError

from spamd import metrics
from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import user_of
from spamd.history.corrections import compare_with_lessons
from spamd.history.record import JUDGED, KEEPS_TEXT, TEXT_LIMIT, Record, decode_records
from spamd.logs import log
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store import history
from spamd.store.database import Database, open_database
from spamd.store.history_tables import BANDS, HOUR, Role, position_among_bands

# In seconds. A transaction costs far more than a record, so records are gathered for a while.
ROUND = 1
RETRY_AFTER = 5
EXPIRE_EVERY = 60
# So much at a time, that lessons never wait long for the learner or for SQLite's one writer.
RECORDS_AT_ONCE = 10_000
EXPIRED_AT_ONCE = 5_000
LESSONS_AT_ONCE = 1_000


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
        """One portion of each job. Returns whether there is more to do at once."""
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
                history.lock(connection)
                # A crash may have come between the commit and the removal of the files.
                known = history.moments_between(connection, min(records), max(records))
                new = [records[moment] for moment in sorted(records.keys() - known)]
                history.append(connection, rows_of(new, self.settings))
        for file in taken:
            file.unlink(missing_ok=True)
        return len(taken) < len(waiting)

    def _count_corrections(self, database: Database) -> bool:
        """Follows the ledger, so it sees a lesson by whichever route and on whichever host."""
        # One round behind, since a prompt lesson may overtake the record of its message.
        seen = self._lesson_seen
        with database.reading() as connection:
            self._lesson_seen = history.last_lesson(connection)
        if not seen or seen == self._lesson_compared:
            return False
        with database.writing() as connection:
            after = history.lock(connection)
            # Another host may be ahead; and after a restore or an undo, the ledger may be behind.
            after = min(after, history.last_lesson(connection))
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
            history.lock(connection)
            has_more = history.expire(connection, before, EXPIRED_AT_ONCE)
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
                history.lock(connection)
                kept = KEEPS_TEXT[keep_text]
                start = history.drop_texts(connection, kept, start, EXPIRED_AT_ONCE)
        self._texts_checked = keep_text, start
        return start is not None


def _read(file: Path) -> list[Record]:
    try:
        return decode_records(file.read_bytes())
    except (DecodeError, UnicodeError):  # the spool is not synced, so a power cut can tear a file
        metrics.ERRORS["history"].inc()
        log.warning("history_lost", cause=f"{file} is damaged")
        return []


def rows_of(records: Iterable[Record], settings: Settings) -> history.Rows:
    rows = history.Rows([], [], [], Counter())
    mailbox_of = lru_cache(None)(partial(user_of, settings=settings.users))
    for r in records:
        is_judged = r.verdict in JUDGED
        is_disputed = bool(
            is_judged and r.other_verdict and (r.other_verdict == "spam") != (r.verdict == "spam")
        )
        rows.entries.append((
            r.moment, r.id, r.verdict, r.probability, r.action, r.rule, r.protocol, r.queue_id,
            r.client, r.subject, r.size, r.sender, r.author, r.likeness, r.identity,
            r.other_verdict, r.other_field, is_disputed, False,
        ))  # fmt: skip

        named = (r.sender, r.author if r.author != r.sender else "", *r.recipients)
        for position, address in enumerate(named, Role.SENDER):
            if address:
                mailbox = mailbox_of(address)[:TEXT_LIMIT]
                spelled = address if address != mailbox else None
                rows.addresses.append((r.moment, position, mailbox, spelled))

        by_score = r.verdict != "unscored" and r.rule in (None, "personal")
        if r.extract:
            doubt = round(1000 * min(r.probability, 1 - r.probability)) if by_score else None
            rows.texts.append((r.moment, doubt, r.strongest, r.extract))

        band = -1
        if by_score and is_judged:
            band = min(int(position_among_bands(r.probability)), BANDS - 1)
        rows.hours[r.moment // HOUR, r.verdict, band, r.other_verdict or ""] += 1
    return rows
