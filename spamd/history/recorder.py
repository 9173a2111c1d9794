"""Note each verdict in a worker, and hand the notes to the learner through a spool.

Nothing here waits for the database or raises: a note that cannot be kept is dropped and counted.
"""

import random
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from spamd import metrics
from spamd.bayes.scoring import Score
from spamd.errors import describe
from spamd.filtering.decision import Action, Decision, Screening, Verdict
from spamd.filtering.envelope import Envelope, user_of
from spamd.history.terms import bare_id
from spamd.logs import log
from spamd.mail.editing import field_values
from spamd.mail.extract import Extract, pack
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.text import storable

CLUES = 20
TEXT_LIMIT = 320  # characters: the longest address (RFC 5321, 4.5.3.1), and plenty of a subject

KEEPS_TEXT = {"none": (), "suspect": (Verdict.SPAM, Verdict.UNSURE), "all": tuple(Verdict)}
"""The verdicts whose text is kept, for each value of `history.keep_text`."""

# Writing up many messages in a row takes half the time, since the code stays in the CPU's cache.
MOST_WAITING = 16
MOST_WAITING_BYTES = 256 * 1024  # which bounds their memory, and the time that they take

# While the database is down the spool only grows, on the disk that the quarantine needs too.
SPOOL_BYTES = 256 * 1024 * 1024
SPOOL_FILES = 8192
MEASURE_EVERY = 10  # seconds

# What SpamAssassin and Amavis, Rspamd, and bogofilter write, for shadow mode to compare with.
OTHER_FILTERS_FIELDS = ("X-Spam-Flag", "X-Spam-Status", "X-Spam", "X-Bogosity")
_MEANS_SPAM = (b"yes", b"true", b"spam")
_MESSAGE_ID = re.compile(r"\n(?i:message-id):(.*)")


class Record(Struct, array_like=True, gc=False):
    """One verdict as the spool holds it. A field goes into the column of its name in `tables`.

    A spool may outlive an upgrade, so add fields only at the end, and with a default.
    """

    moment: int
    id: str
    verdict: str
    probability: float
    action: str
    rule: str | None
    protocol: str
    queue_id: str | None
    client: str | None
    subject: str
    size: int
    sender: str
    author: str
    recipients: Sequence[str]
    likeness: int | None = None
    identity: bytes | None = None
    other_verdict: str | None = None
    other_field: str | None = None
    extract: bytes | None = None
    strongest: bytes = b""
    reasons: Sequence[str] = ()
    author_name: str | None = None
    message_id: str | None = None
    cause: str | None = None


class Fate(StrEnum):
    RELEASED = "released"
    UNCONFIRMED = "unconfirmed"  # a release that the next hop did not answer; it is still held
    DELETED = "deleted"
    EXPIRED = "expired"


class Event(Struct, array_like=True):
    """What became of a held message, for one recipient or, without one, for all."""

    id: str
    recipient: str
    moment: int
    what: str
    by: str | None = None

    @property
    def time(self) -> float:
        return self.moment / 10**9


class Heading(NamedTuple):
    """What a user would tell of a message."""

    subject: str = ""
    author: str = ""
    author_name: str = ""
    message_id: str = ""

    @classmethod
    def of(cls, extract: Extract | None) -> "Heading":
        if not extract:
            return cls()
        name, author = extract.authors.first
        return cls(
            *map(clipped, (extract.subject, author, name, bare_id(extract.field("message-id"))))
        )


class _Note(Struct):
    moment: int
    protocol: str
    raw: bytes
    envelope: Envelope
    screening: Screening
    decision: Decision
    action: Action
    cause: str | None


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
        cause: str | None = None,
    ) -> None:
        """Note a verdict. With a `cause`, the message was deferred or refused."""
        if not self.settings.history.keep_days:
            return
        moment = self._next_moment()
        self._waiting.append(
            _Note(moment, protocol, raw, envelope, screening, decision, action, cause)
        )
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
                spool.put(msgpack.encode(records), durable=False)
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
        heading = Heading.of(extract)
        record = Record(
            moment=note.moment,
            id=decision.id,
            verdict=decision.verdict,
            probability=decision.probability,
            action=note.action,
            rule=clipped(str(decision.rule)) if decision.rule else None,
            reasons=[clipped(str(reason)) for reason in decision.reasons],
            protocol=note.protocol,
            queue_id=clipped(envelope.queue_id) if envelope.queue_id else None,
            client=envelope.client_address and clipped(envelope.client_address),
            subject=heading.subject,
            size=len(note.raw),
            sender=clipped(envelope.sender),
            author=heading.author,
            author_name=heading.author_name or None,
            message_id=heading.message_id or None,
            cause=note.cause and clipped(note.cause),
            recipients=[*map(clipped, decision.recipients)],
        )
        # Mail that could not be analysed is not read again: it might hang the worker.
        # Nor is an attempt that failed, since the next one gets an entry of its own.
        if extract and not note.cause:
            self._add_content(record, note.raw, extract, note.screening.score)
        return record

    def _add_content(
        self, record: Record, raw: bytes, extract: Extract, score: Score | None
    ) -> None:
        if self.settings.policy.shadow:
            record.other_verdict, field = other_opinion(raw)
            record.other_field = field and clipped(field)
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


def record_fate(
    settings: Settings,
    what: Fate,
    messages: Iterable[tuple[str, Sequence[str]]],
    by: str | None = None,
) -> None:
    """Note what became of held messages, each given by its id and the recipients concerned."""
    moment, by = time.time_ns(), by and clipped(by)
    events = [
        Event(id, mailbox, moment, what, by)
        for id, recipients in messages
        for mailbox in {clipped(user_of(clipped(r), settings.users)) for r in recipients} or [""]
    ]
    try:
        if events and settings.history.keep_days:
            event_spool(settings).put(msgpack.encode(events), durable=False)
    except OSError as error:
        _lost(len(events), describe(error))


def event_spool(settings: Settings) -> Spool:
    return Spool(settings.history_spool.with_name("events"))


def _lost(messages: int, cause: str) -> None:
    metrics.ERRORS["history"].inc()
    log.warning("history_lost", messages=messages, cause=cause)


def likeness(extract: Extract) -> int:
    """Hash a few fields, by which a later lesson on the message finds its verdicts.

    Its identity would do, but that reads the whole message: ten times the work, or far more.
    """
    found = _MESSAGE_ID.search(extract.header)
    parts = (found[1] if found else "", extract.sender, extract.subject, extract.text[:100])
    return xxh3_64_intdigest("\n".join(map(str.strip, parts)).encode()) >> 1


def clipped(text: str) -> str:
    """Cut text to what the history keeps of it."""
    return storable(text, TEXT_LIMIT)


def other_opinion(raw: bytes) -> tuple[str, str | None]:
    """Return another filter's `spam`, `ham` or `silent`, and the field that says so.

    A flag in any field counts, as it would for a Sieve rule. Some filters mark nothing but spam,
    so silence is reported apart.
    """
    found = [
        (name, value.strip())
        for name in OTHER_FILTERS_FIELDS
        for value in field_values(raw, name.lower())
    ]
    if not found:
        return "silent", None
    flags = [field for field in found if field[1].lower().startswith(_MEANS_SPAM)]
    name, value = max(flags or found, key=lambda field: len(field[1]))  # the one with a score
    return "spam" if flags else "ham", f"{name}: {' '.join(value.decode(errors='replace').split())}"
