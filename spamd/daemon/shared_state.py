"""What the supervisor and its children share: a status slot each, and the settings in force."""

import ctypes
import fcntl
import mmap
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from spamd.files import replacing
from spamd.logs import set_up_logging
from spamd.settings.schema import Settings

RUNTIME_PREFIX = "spamd-runtime-"


class Slot(ctypes.Structure):
    """One child's status, in memory that it writes and every process reads."""

    _fields_ = (
        ("heartbeat", ctypes.c_double),  # on the monotonic clock
        ("ready", ctypes.c_bool),
        ("connections", ctypes.c_uint32),
        ("analysing", ctypes.c_uint64),  # the mark of the message in hand, or 0
    )

    def beat(self) -> None:
        self.heartbeat = time.monotonic()

    def clear(self) -> None:
        self.ready, self.connections, self.analysing = False, 0, 0


class Broadcast(NamedTuple):
    """What the supervisor tells every child."""

    settings: Settings
    reloads: int = 0
    suspects: tuple[int, ...] = ()
    """Marks of the messages that a worker was analysing when it died."""


class SharedState:
    """The memory that all the daemon's processes share. Make it before the first fork."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.learner, self.web, *self.workers = (
            Slot.from_buffer(mmap.mmap(-1, ctypes.sizeof(Slot)))
            for _ in range(settings.workers + 2)
        )
        self.learner_succeeded_at = ctypes.c_double.from_buffer(mmap.mmap(-1, 8))
        self.broadcast = Broadcast(settings)
        self._file = folder / "broadcast"
        self._published = ctypes.c_uint64.from_buffer(mmap.mmap(-1, 8))
        self._seen = 0

    @property
    def settings(self) -> Settings:
        return self.broadcast.settings

    def publish(self, broadcast: Broadcast) -> None:
        """Pass the supervisor's news to the children, who see it at their next `refresh`."""
        with replacing(self._file, durable=False) as file:
            pickle.dump(broadcast, file)
        self.broadcast = broadcast
        self._seen = self._published.value = self._seen + 1

    def refresh(self) -> bool:
        """Take up a new broadcast, in a child. Says whether the settings were reloaded."""
        if self._seen == self._published.value:
            return False
        self._seen = self._published.value
        latest: Broadcast = pickle.loads(self._file.read_bytes())
        before, self.broadcast = self.broadcast, latest
        set_up_logging(self.settings.log_level)
        return latest.reloads != before.reloads


@contextmanager
def runtime_folder() -> Iterator[Path]:
    """The folder for the counters and the broadcast.

    It is not in the state folder, since counting must go on when that disk is full. Its lock tells
    it from one that a killed daemon left, and keeps systemd-tmpfiles away from it.
    """
    parent = Path(os.environ.get("RUNTIME_DIRECTORY") or tempfile.gettempdir())
    for other in parent.glob(RUNTIME_PREFIX + "*"):
        with suppress(OSError):
            # An empty one may be that of a daemon which is about to lock it.
            if other.lstat().st_uid == os.geteuid() and any(other.iterdir()):
                with _locked(other):
                    shutil.rmtree(other)
    with (
        tempfile.TemporaryDirectory(prefix=RUNTIME_PREFIX, dir=parent) as name,
        _locked(Path(name)),
    ):
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
