"""Keep whom each user has written to, and publish each user's address book for the workers.

A book follows from the `correspondents` table and the user's own lessons. A message that they took
out of Junk adds its sender, and one that they put there removes its sender. For each address the
latest act counts, so undoing a lesson undoes its effect here too.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, select, text

from spamd.clock import DAY
from spamd.files import locked, replacing
from spamd.filtering.address_books import AddressBooks, key_of, mailbox_of, message_key
from spamd.filtering.sent import Sent
from spamd.learning.lesson import AUTOMATIC_TEACHERS, UserNames
from spamd.logs import log
from spamd.mail.extract import DamagedError, unpack
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store import ledger
from spamd.store.bulk import chunks
from spamd.store.database import Database
from spamd.store.state import State, changing, read_state
from spamd.store.tables import batches, correspondents, lessons

MESSAGE_DAYS = 90  # a later reply still counts if it is authentic
MOST_IN_A_BOOK = 50_000  # addresses, and again copies of messages; the newest count
ANY_MESSAGE = 0
_PROMPT_SECONDS = 5  # only a milter has a message noted so soon after it was written
_TURN_SECONDS = 0.5
_NOTES_AT_ONCE = 2_000
_AUTHORS_REMEMBERED = 100_000

_UPSERT = text(
    "INSERT INTO correspondents (scope, message, address, written_at, noted_at, serial) "
    "VALUES (:scope, :message, :address, :written_at, :noted_at, :serial) "
    "ON CONFLICT (scope, message, address) DO UPDATE "
    "SET written_at = excluded.written_at, noted_at = excluded.noted_at, serial = excluded.serial "
    "WHERE excluded.written_at > correspondents.written_at"
)


class Progress(msgspec.Struct, frozen=True):
    """How far this host's books have come. Rows are added in order, and removed in a new epoch."""

    epoch: int = 0
    serial: int = 0
    lesson: int = 0


class Correspondents:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._names = UserNames(settings.users)
        self._books = AddressBooks(settings.address_books_dir)
        self._authors: dict[bytes, str | None] = {}  # by a message's identity
        self._rest_until = 0.0

    def keep_up(self) -> None:
        """Do the learner's part, in a quarter of its time at most, so that lessons do not wait."""
        if (start := time.monotonic()) >= self._rest_until:
            self.take_spooled()
            with suppress(BlockingIOError):
                self.publish(_TURN_SECONDS)
            self._rest_until = start + 4 * (time.monotonic() - start)

    def note(self, messages: Iterable[Sent]) -> int:
        """Note whom the messages went to, and count them. A repeat changes nothing."""
        count = 0
        for chunk in chunks(messages if self._settings.correspondents.keep_days else ()):
            with changing(self._database) as (connection, _):  # so that serials rise in order
                noted = {"noted_at": time.time(), "serial": _last_serial(connection) + 1}
                if rows := [row | noted for sent in chunk for row in self._rows(sent)]:
                    connection.execute(_UPSERT, rows)
            count += len(chunk)
        return count

    def take_spooled(self) -> None:
        """Note what this host's workers have seen submitted."""
        for entries in chunks(Spool(self._settings.sent_spool).entries(), _NOTES_AT_ONCE):
            self.note(filter(None, map(_read_note, entries)))
            for entry in entries:
                entry.unlink(missing_ok=True)

    def expire(self, now: float) -> None:
        days, row = self._settings.correspondents.keep_days, correspondents.c
        old_copies = (row.message != ANY_MESSAGE) & (row.noted_at < now - MESSAGE_DAYS * DAY)
        self._remove((row.noted_at < now - days * DAY) | old_copies)

    def delete_user(self, scopes: Collection[str]) -> None:
        self._remove(correspondents.c.scope.in_(scopes))

    def publish(self, seconds: float = math.inf) -> None:
        """Bring the books up to date. With a limit of `seconds`, the next call does the rest."""
        note = self._books.folder / "progress"
        with (
            locked(self._books.folder / "lock", wait=seconds == math.inf),
            self._database.reading() as connection,
        ):
            before, state = _read_progress(note), read_state(connection)
            now = Progress(self._epoch(state), _last_serial(connection), state.last_lesson)
            if now == before:
                return
            if now.epoch == before.epoch and now.serial >= before.serial:
                stamps = self._stamps(connection, self._changed_since(connection, before))
            else:
                stamps = self._stamps(connection, None)
                self._books.keep_only(stamps)
            deadline = time.monotonic() + seconds
            for user, stamp in stamps.items():
                if not (book := self._books.get(user)) or book.stamp != stamp:
                    self._write(connection, user, stamp)
                    if time.monotonic() > deadline:
                        return
            with replacing(note, durable=False) as file:
                file.write(msgspec.json.encode(now))

    def _rows(self, sent: Sent) -> Iterator[dict[str, object]]:
        messages = [ANY_MESSAGE, *([message_key(sent.message_id)] if sent.message_id else [])]
        written_at = min(sent.written_at, time.time())
        users = set(map(self._names.of_address, sent.users))
        for recipient in sent.recipients:
            # A copy to oneself must not vouch for the forgeries that claim one's own address.
            if self._names.of_address(recipient) not in users:
                row = {"address": mailbox_of(recipient), "written_at": written_at}
                yield from (row | {"scope": u, "message": m} for u in users for m in messages)

    def _remove(self, condition: ColumnElement[bool]) -> None:
        with changing(self._database) as (connection, state):
            # Every host's learner notices the request, and then looks over all its books.
            if connection.execute(delete(correspondents).where(condition)).rowcount:
                state.rebuild_requests += 1

    def _epoch(self, state: State) -> int:
        """Return a number that changes with any removal, and with who is who."""
        rebuilt_at, domains = state.rebuild.summary.updated_at, self._names.local_domains
        return key_of(state.rebuild_requests, rebuilt_at, domains)

    def _changed_since(self, connection: Connection, before: Progress) -> set[str]:
        wrote = select(correspondents.c.scope).where(correspondents.c.serial > before.serial)
        taught = select(lessons.c.scope).where(lessons.c.id > before.lesson)
        changed = {*connection.scalars(wrote), *connection.scalars(taught)} - {ledger.SITE}
        return {s for scope in changed for s in self._names.scopes(self._names.of_scope(scope))}

    def _stamps(self, connection: Connection, scopes: Collection[str] | None) -> dict[str, int]:
        """Return a number for each user that changes with their book. None asks for everyone."""
        stamps: dict[str, int] = defaultdict(int)
        for newest in (correspondents.c.noted_at, lessons.c.id):
            scope = newest.table.c.scope
            query = select(scope, func.count(), func.max(newest)).group_by(scope)
            parts = [scope != ledger.SITE] if scopes is None else map(scope.in_, chunks(scopes))
            for part in parts:
                for row in connection.execute(query.where(part)):
                    stamps[self._names.of_scope(row.scope)] ^= key_of(*row)
        return stamps

    def _write(self, connection: Connection, user: str, stamp: int) -> None:
        scopes, row = self._names.scopes(user), correspondents.c
        newest = select(correspondents).where(row.scope.in_(scopes))
        newest = newest.order_by(row.written_at.desc()).limit(MOST_IN_A_BOOK)
        wrote = connection.execute(newest.where(row.message == ANY_MESSAGE))
        acts = [(each.written_at, each.address, True) for each in wrote]
        moves = self._moves(connection, scopes)
        known, rescued = _trusted_after(acts + moves), _trusted_after(moves)
        copies = connection.execute(newest.where(row.message != ANY_MESSAGE)).all()
        is_watched = any(copy.noted_at - copy.written_at < _PROMPT_SECONDS for copy in copies)
        sent = [(copy.message, copy.address) for copy in copies]
        self._books.write(user, stamp, known, sent, is_watched, rescued)

    def _moves(self, connection: Connection, scopes: set[str]) -> list[tuple[float, str, bool]]:
        """Return the time and sender of a person's own lessons, and whether each was a rescue."""
        query = select(batches.c.taught_at, lessons.c.identity, lessons.c.is_spam)
        query = query.join_from(lessons, batches).order_by(lessons.c.id)
        by_hand = batches.c.teacher.not_in(AUTOMATIC_TEACHERS)
        moves = connection.execute(query.where(lessons.c.scope.in_(scopes), by_hand)).all()
        if len(self._authors) > _AUTHORS_REMEMBERED:
            self._authors.clear()
        for part in chunks({move.identity for move in moves} - self._authors.keys()):
            for identity, packed in ledger.extracts(connection, part).items():
                self._authors[identity] = _author(packed)
        return [
            (taught_at, author, not is_spam)
            for taught_at, identity, is_spam in moves
            if (author := self._authors[identity])
        ]


def _trusted_after(acts: Iterable[tuple[float, str, bool]]) -> set[str]:
    latest = {address: trusts for _, address, trusts in sorted(acts, key=itemgetter(0))}
    return {address for address, trusts in latest.items() if trusts}


def _author(packed: bytes) -> str | None:
    with suppress(DamagedError):
        if author := unpack(packed).authors.only:
            return mailbox_of(author.address)
    return None


def _last_serial(connection: Connection) -> int:
    return connection.scalar(select(func.max(correspondents.c.serial))) or 0


def _read_note(entry: Path) -> Sent | None:
    try:
        return msgspec.msgpack.decode(entry.read_bytes(), type=Sent)
    except FileNotFoundError:  # a command has just taken it
        return None
    except (msgspec.DecodeError, UnicodeError):  # the spool is not synced; a power cut tore it
        log.warning("sent_mail_not_noted", problem=f"{entry} is damaged")
        return None


def _read_progress(note: Path) -> Progress:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(note.read_bytes(), type=Progress)
    return Progress()
