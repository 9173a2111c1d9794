"""A folder as a queue between processes: one file an entry, whole or absent, oldest first."""

import os
import time
from contextlib import suppress
from pathlib import Path

from spamd.files import UNFINISHED_PREFIX, replacing


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, *parts: bytes | memoryview, durable: bool = True) -> Path:
        path = self.folder / f"{time.time_ns():016x}{os.urandom(2).hex()}"
        with replacing(path, durable=durable) as file:
            file.writelines(parts)
        return path

    def entries(self) -> list[Path]:
        """Return the entries, each of which the reader unlinks once it is dealt with."""
        return [self.folder / name for name in sorted(self._names())]

    def size(self) -> int:
        """Return the bytes in all entries."""
        size = 0
        for name in self._names():
            with suppress(FileNotFoundError):  # dealt with as we looked
                size += os.lstat(f"{self.folder}/{name}").st_size
        return size

    def __len__(self) -> int:
        return len(self._names())

    def _names(self) -> list[str]:
        try:
            with os.scandir(self.folder) as found:
                return [e.name for e in found if not e.name.startswith(UNFINISHED_PREFIX)]
        except FileNotFoundError:
            return []
