"""Rejected mail that could not be refused: one file a message, whole or absent.

A file is one line of JSON, the label, followed by the message as it arrived. It needs no database,
so mail can be held and released while that is down.
"""

import fcntl
import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec

from spamd.delivery.commands import address_in
from spamd.delivery.next_hop import Dialect
from spamd.errors import SpamdError
from spamd.files import replacing, sync_folder
from spamd.history.recorder import Fate, Heading, record_fate
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,63}")
_HEADER_BYTES = 32 * 1024
CLAIM_SECONDS = 5  # to wait for another release of the same message


class Held(msgspec.Struct, frozen=True):
    """The label of a message in quarantine."""

    id: str
    """The decision's, as in the log and the history."""
    time: float
    probability: float
    subject: str
    size: int
    dialect: Dialect
    """Which proxy held it, and so to which next hop it is released."""
    mail: str
    """The MAIL command, with its parameters."""
    rcpts: Sequence[str]
    xforward: dict[str, str]
    author: str = ""
    """The address in From."""
    author_name: str = ""
    message_id: str = ""
    damage: str | None = None
    """Why the file cannot be released. The other fields may then be empty."""

    @property
    def sender(self) -> str:
        return address_in(self.mail) or ""

    @property
    def recipients(self) -> list[str]:
        return [address_in(command) or "" for command in self.rcpts]


class NotHeld(SpamdError):
    def __init__(self, id: str, user: str | None = None) -> None:
        super().__init__(
            f"{id} is not in quarantine for {user}: it is not theirs, or was released or deleted, "
            "or has expired"
            if user
            else f"{id} is not in quarantine: it was released, deleted or has expired; "
            "see `spamd quarantine list`"
        )


class Quarantine:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.quarantine_dir
        self._keep_seconds = settings.quarantine.keep_days * 86_400

    def __contains__(self, id: str) -> bool:
        return bool(_ID.fullmatch(id)) and (self._folder / id).exists()

    def hold(self, held: Held, raw: bytes) -> None:
        """Store a message. Once this returns, it survives a power cut."""
        with replacing(self._folder / held.id) as file:
            file.writelines([_label_line(held), raw])

    def ids(self) -> list[str]:
        try:
            return list(filter(_ID.fullmatch, os.listdir(self._folder)))  # noqa: PTH208 - far quicker
        except FileNotFoundError:
            return []

    def label(self, id: str) -> Held:
        with self._open(id) as file:
            return _read_label(file, id)

    def labels(self, ids: Iterable[str]) -> Iterator[Held]:
        """Yield the labels of those that are still held."""
        for id in ids:
            with suppress(NotHeld):
                yield self.label(id)

    def read(self, id: str) -> tuple[Held, bytes]:
        with self._open(id) as file:
            return _read_message(file, id)

    @contextmanager
    def claim(self, id: str) -> Iterator[tuple[Held, bytes]]:
        """Read a message and keep others from claiming it, so that it is released only once."""
        deadline = time.monotonic() + CLAIM_SECONDS
        while time.monotonic() < deadline:
            with self._open(id) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.05)
                    continue
                if os.fstat(file.fileno()).st_nlink:  # or it has just been replaced, or deleted
                    yield _read_message(file, id)
                    return
        raise SpamdError(f"{id} is being released just now; look again in a minute")

    def drop_recipients(self, held: Held, raw: bytes, rcpts: Collection[str]) -> None:
        """Keep a claimed message for the other recipients only, and no longer than before."""
        path, left = self._folder / held.id, [c for c in held.rcpts if c not in rcpts]
        with suppress(NotHeld, FileNotFoundError):  # it may have been deleted or expired meanwhile
            if not left:
                self.delete(held.id)
            elif rcpts:
                held_since = path.stat().st_mtime
                with replacing(path) as file:
                    file.writelines([_label_line(msgspec.structs.replace(held, rcpts=left)), raw])
                    file.flush()
                    os.utime(file.fileno(), (held_since, held_since))

    def delete(self, id: str) -> None:
        if id not in self:
            raise NotHeld(id)
        (self._folder / id).unlink(missing_ok=True)
        sync_folder(self._folder)

    def expire(self, now: float | None = None) -> int:
        """Delete what has been kept long enough. Returns how many. 0 days means for ever."""
        cutoff = (now or time.time()) - self._keep_seconds if self._keep_seconds else 0
        old = [id for id, status in self._statuses() if status.st_mtime < cutoff]
        expired = [(held.id, held.recipients) for held in self.labels(old)]
        for id in old:
            (self._folder / id).unlink(missing_ok=True)
        record_fate(self._settings, Fate.EXPIRED, expired)
        return len(old)

    def usage(self) -> tuple[int, int]:
        """Return the number of messages, and their bytes."""
        sizes = [status.st_size for _, status in self._statuses()]
        return len(sizes), sum(sizes)

    def _statuses(self) -> Iterator[tuple[str, os.stat_result]]:
        for id in self.ids():
            with suppress(FileNotFoundError):
                yield id, (self._folder / id).stat()

    def _open(self, id: str) -> BinaryIO:
        if _ID.fullmatch(id):
            with suppress(FileNotFoundError):
                return (self._folder / id).open("rb")
        raise NotHeld(id)


def _label_line(held: Held) -> bytes:
    # Unlike msgspec, `json` can write the stand-ins for an address's undecodable bytes.
    return json.dumps(msgspec.structs.asdict(held)).encode() + b"\n"


def _read_label(file: BinaryIO, id: str) -> Held:
    status = os.fstat(file.fileno())
    remedy = f"look at it, then run `spamd quarantine delete {id}`"
    try:
        fields = json.loads(line := file.readline())
        if "author" not in fields:  # as version 0.1 wrote it
            fields = Heading.of(read_mail(file.read(_HEADER_BYTES)))._asdict() | fields
            file.seek(len(line))
        held = msgspec.convert(fields | {"id": id}, Held)
    except (ValueError, TypeError, msgspec.ValidationError):
        damage = f"{file.name} is damaged; {remedy}"
        return Held(id, status.st_mtime, 0, "", status.st_size, "smtp", "", [], {}, damage=damage)
    if status.st_size < len(line) + held.size:
        return msgspec.structs.replace(held, damage=f"{file.name} is cut short; {remedy}")
    return held


def _read_message(file: BinaryIO, id: str) -> tuple[Held, bytes]:
    held = _read_label(file, id)
    return held, file.read(held.size)
