"""The folder in which a daemon's processes share their counters and orders.

It is not in the state folder, since counting must go on when that disk is full. It is locked while
in use, which tells it from one that a killed daemon left, and keeps systemd-tmpfiles away from it.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "spamd-runtime-"


@contextmanager
def runtime_folder() -> Iterator[Path]:
    parent = Path(os.environ.get("RUNTIME_DIRECTORY") or tempfile.gettempdir())
    for other in parent.glob(PREFIX + "*"):
        with suppress(OSError):
            # An empty one may be that of a daemon which is about to lock it.
            if other.lstat().st_uid == os.geteuid() and any(other.iterdir()):
                with _locked(other):
                    shutil.rmtree(other)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as name, _locked(Path(name)):
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
