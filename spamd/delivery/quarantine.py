"""Rejected mail that could not be refused: one file a message, whole or absent.

A file is one line of JSON, the label, followed by the message as it arrived. It needs no database,
so mail can be held and released while that is down.
"""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec

from spamd.delivery.commands import address_in
from spamd.delivery.next_hop import Dialect
from spamd.errors import SpamdError
from spamd.files import replacing, sync_folder
from spamd.settings.schema import Settings

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,63}")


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

    @property
    def sender(self) -> str:
        return address_in(self.mail) or ""

    @property
    def recipients(self) -> list[str]:
        return [address_in(command) or "" for command in self.rcpts]


class NotHeld(SpamdError):
    def __init__(self, id: str) -> None:
        super().__init__(
            f"{id} is not in quarantine: it was released, deleted or has expired; "
            "see `spamd quarantine list`"
        )


class Quarantine:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.quarantine_dir
        self._keep_seconds = settings.quarantine.keep_days * 86_400

    def __contains__(self, id: str) -> bool:
        return bool(_ID.fullmatch(id)) and (self._folder / id).exists()

    def hold(self, held: Held, raw: bytes) -> None:
        """When this returns, the message survives a power cut."""
        with replacing(self._folder / held.id) as file:
            # Unlike msgspec, `json` can write the stand-ins for an address's undecodable bytes.
            file.write(json.dumps(msgspec.structs.asdict(held)).encode() + b"\n")
            file.write(raw)

    def ids(self) -> list[str]:
        try:
            return [path.name for path in self._folder.iterdir() if _ID.fullmatch(path.name)]
        except FileNotFoundError:
            return []

    def label(self, id: str) -> Held:
        with self._open(id) as file:
            return _read_label(file)

    def read(self, id: str) -> tuple[Held, bytes]:
        with self._open(id) as file:
            return _read_message(file)

    @contextmanager
    def claim(self, id: str) -> Iterator[tuple[Held, bytes]]:
        """Read a message and keep others from claiming it, so that it is released only once."""
        with self._open(id) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink == 0:
                raise NotHeld(id)
            yield _read_message(file)

    def delete(self, id: str) -> None:
        if id not in self:
            raise NotHeld(id)
        (self._folder / id).unlink(missing_ok=True)
        sync_folder(self._folder)

    def expire(self) -> int:
        """Delete what has been kept long enough. Returns how many. 0 days means for ever."""
        cutoff = time.time() - self._keep_seconds if self._keep_seconds else 0
        old = [id for id, status in self._statuses() if status.st_mtime < cutoff]
        for id in old:
            (self._folder / id).unlink(missing_ok=True)
        return len(old)

    def usage(self) -> tuple[int, int]:
        """Messages and bytes."""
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


def _read_label(file: BinaryIO) -> Held:
    try:
        return Held(**json.loads(file.readline()))
    except (ValueError, TypeError):
        raise SpamdError(f"{file.name} is damaged; look at it, then delete it") from None


def _read_message(file: BinaryIO) -> tuple[Held, bytes]:
    held = _read_label(file)
    raw = file.read(held.size)
    if len(raw) != held.size:
        raise SpamdError(f"{file.name} is cut short; look at it, then delete it")
    return held, raw
