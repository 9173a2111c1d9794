"""Note each verdict in a worker, and hand the notes to the learner through a spool.

Nothing here waits for the database or raises: a note that cannot be kept is dropped and counted.
"""

import random
import time
from contextlib import suppress

from msgspec import Struct

from spamd import metrics
from spamd.bayes.scoring import Score
from spamd.errors import describe
from spamd.filtering.decision import Action, Decision, Screening
from spamd.filtering.envelope import Envelope
from spamd.history.record import KEEPS_TEXT, Record, encode_records, likeness, storable
from spamd.history.shadow import other_opinion
from spamd.logs import log
from spamd.mail.authentication import from_address
from spamd.mail.extract import Extract, pack
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings
from spamd.spool import Spool

CLUES = 20

# Writing up many messages in a row takes half the time, since the code stays in the CPU's cache.
MOST_WAITING = 16
MOST_WAITING_BYTES = 256 * 1024  # which bounds their memory, and the time that they take

# While the database is down the spool only grows, on the disk that the quarantine needs too.
SPOOL_BYTES = 256 * 1024 * 1024
SPOOL_FILES = 8192
MEASURE_EVERY = 10  # seconds


class _Note(Struct):
    moment: int
    protocol: str
    raw: bytes
    envelope: Envelope
    screening: Screening
    decision: Decision
    action: Action


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """Replaced on a reload."""
        self._waiting: list[_Note] = []
        self._waiting_bytes = 0
        self._records: list[Record] = []
        self._moment = 0
        self._spool_is_full = False
        self._measure_at = 0.0

    def add(
        self,
        protocol: str,
        raw: bytes,
        envelope: Envelope,
        screening: Screening,
        decision: Decision,
        action: Action,
    ) -> None:
        if not self.settings.history.keep_days:
            return
        moment = self._next_moment()
        self._waiting.append(_Note(moment, protocol, raw, envelope, screening, decision, action))
        self._waiting_bytes += len(raw)
        if len(self._waiting) == MOST_WAITING or self._waiting_bytes > MOST_WAITING_BYTES:
            self._write_up()

    def flush(self) -> None:
        self._write_up()
        records, self._records = self._records, []
        if not records:
            return
        spool = Spool(self.settings.history_spool)
        try:
            if self._has_room(spool):
                spool.put(encode_records(records), durable=False)
            else:
                _lost(len(records), "the history's spool is full; is the database down?")
        except Exception as error:
            _lost(len(records), describe(error))

    def _write_up(self) -> None:
        notes, self._waiting, self._waiting_bytes = self._waiting, [], 0
        for note in notes:
            try:
                self._records.append(self._record_of(note))
            except Exception as error:
                _lost(1, describe(error))

    def _record_of(self, note: _Note) -> Record:
        envelope, decision, extract = note.envelope, note.decision, note.screening.extract
        record = Record(
            moment=note.moment,
            id=decision.id,
            verdict=decision.verdict,
            probability=decision.probability,
            action=note.action,
            rule=storable(str(decision.rule)) if decision.rule else None,
            protocol=note.protocol,
            queue_id=storable(envelope.queue_id) if envelope.queue_id else None,
            client=envelope.client_address and storable(envelope.client_address),
            subject=storable(extract.subject) if extract else "",
            size=len(note.raw),
            sender=storable(envelope.sender),
            author=storable(from_address(extract) or "") if extract else "",
            recipients=[*map(storable, decision.recipients)],
        )
        # Mail that could not be analysed is not read again: it might hang the worker.
        if extract:
            self._add_content(record, note.raw, extract, note.screening.score)
        return record

    def _add_content(
        self, record: Record, raw: bytes, extract: Extract, score: Score | None
    ) -> None:
        if self.settings.policy.shadow:
            record.other_verdict, field = other_opinion(raw)
            record.other_field = field and storable(field)
        # Of another filter's report, a lesson takes the message inside.
        if (inner := original(raw)) is not raw:
            extract = read_mail(inner, self.settings.trust.authserv_id)
        record.likeness = likeness(extract)
        if record.verdict in KEEPS_TEXT[self.settings.history.keep_text]:
            record.identity, record.extract = identity(inner), pack(extract)
            record.strongest = score.strongest(CLUES) if score else b""

    def _next_moment(self) -> int:
        # The random nanoseconds keep two workers apart where the clock is coarse.
        now = time.time_ns() ^ random.getrandbits(16)
        clock_was_set_back = now < self._moment - 10**9
        self._moment = now if clock_was_set_back else max(now, self._moment + 1)
        return self._moment

    def _has_room(self, spool: Spool) -> bool:
        if time.monotonic() >= self._measure_at:
            self._measure_at = time.monotonic() + MEASURE_EVERY
            files, size = spool.entries(), 0
            for file in files:
                with suppress(FileNotFoundError):  # archived meanwhile
                    size += file.stat().st_size
            self._spool_is_full = len(files) >= SPOOL_FILES or size >= SPOOL_BYTES
        return not self._spool_is_full


def _lost(messages: int, cause: str) -> None:
    metrics.ERRORS["history"].inc()
    log.warning("history_lost", messages=messages, cause=cause)
