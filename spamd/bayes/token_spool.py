"""Keep the tokens of many lessons for a rebuild: the first in memory, the rest on disk."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from spamd.bayes.tokens import Tokens

MEMORY_LIMIT = 80 * 2**20  # about 7,500 lessons


class TokenSpool:
    """Its file in `folder` has no name, so not even a kill leaves it behind."""

    def __init__(self, folder: Path, memory_limit: int = MEMORY_LIMIT) -> None:
        self._folder = folder
        self._memory_left = memory_limit
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def keep(self, tokens: Tokens) -> Callable[[], Tokens]:
        """A function that gives `tokens` back for as long as the spool is open."""
        size = tokens.ids.nbytes + tokens.places.nbytes
        if size <= self._memory_left:
            self._memory_left -= size
            return lambda: tokens
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        start = self._file.tell()
        self._file.write(tokens.ids.tobytes() + tokens.places.tobytes())
        self._file.flush()
        return partial(_read, self._file, start, size, len(tokens.ids))


def _read(file: BinaryIO, start: int, size: int, count: int) -> Tokens:
    data = os.pread(file.fileno(), size, start)
    ids = np.frombuffer(data, np.uint64, count)
    return Tokens(ids, np.frombuffer(data, np.uint8, offset=ids.nbytes))
