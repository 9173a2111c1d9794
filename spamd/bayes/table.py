"""Token rows sorted by id, and a directory that finds a thousand of them in a few array steps."""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.tokens import ID_BITS, Ids, Indexes

# How many lessons of each label held a token, and what was learned beyond those counts.
ROW = np.dtype([("id", "<u8"), ("spam", "<u4"), ("ham", "<u4"), ("weight", "<f8")])
Rows = NDArray[np.void]
Directory = NDArray[np.uint32]

_STEPS = 2  # from the directory's entry; they reach all but a few rows in a thousand
_CHUNK = 1 << 18  # rows indexed at a time, so that a large table needs no large temporary
_OPAQUE = np.dtype((np.void, ROW.itemsize))  # NumPy moves plain bytes faster than records
_UNSEEN = np.zeros(1, _OPAQUE)


class Table:
    """Ids are hashes, so their top bits nearly give their position.

    For each value of those bits, the directory holds the position of the first such row. That
    is several times as fast as a binary search, and unlike a hash table it keeps the rows sorted.
    """

    def __init__(self, rows: Rows, directory: Directory | None = None) -> None:
        self.rows = rows
        self._ids: Ids = rows["id"]
        self._shift = np.uint64(ID_BITS - len(rows).bit_length() - 1)
        self.directory = self._make_directory() if directory is None else directory

    def __len__(self) -> int:
        return len(self.rows)

    def lookup(self, ids: Ids) -> Rows:
        """The row of each id; all zeros for one that is not here."""
        if not self:
            return np.zeros(len(ids), ROW)
        rows = self.rows.take(self.find(ids))
        rows.view(_OPAQUE).put((rows["id"] != ids).nonzero()[0], _UNSEEN)
        return rows

    def overwrite(self, rows: Rows, ids: Ids) -> None:
        """In `rows`, which are those of `ids`, put this table's own wherever it has one."""
        positions = self.find(ids)
        held = (self._ids[positions] == ids).nonzero()[0]
        rows.view(_OPAQUE).put(held, self.rows.view(_OPAQUE).take(positions.take(held)))

    def find(self, ids: Ids) -> Indexes:
        """The position of each id's row, or of some other row. The table must not be empty."""
        known = self._ids
        ids = np.minimum(ids, known[-1])  # so that no search runs off the end
        entries = (ids >> self._shift).view(np.intp)
        positions: Indexes = self.directory.take(entries).astype(np.intp)
        for _ in range(_STEPS):
            positions += known[positions] < ids
        behind = (known[positions] < ids).nonzero()[0]
        positions[behind] = known.searchsorted(ids[behind])
        return positions

    def _make_directory(self) -> Directory:
        sizes = np.zeros(directory_size(len(self)) + 1, np.uint32)
        for start in range(0, len(self), _CHUNK):
            entries = (self._ids[start : start + _CHUNK] >> self._shift).view(np.intp)
            sizes[entries[0] + 1 : entries[-1] + 2] += np.bincount(entries - entries[0]).astype(
                "u4"
            )
        return sizes.cumsum(out=sizes)[:-1]


def directory_size(rows: int) -> int:
    return 2 << rows.bit_length()


def in_order(rows: Rows) -> Rows:
    """`rows` sorted by id; not a copy if they already are."""
    ids = rows["id"]
    return rows if (ids[:-1] < ids[1:]).all() else rows.take(ids.argsort())


def merge_rows(rows: Rows, changes: Rows) -> Rows:
    """Sorted `rows`, with `changes` added or in place of the rows of the same ids."""
    changes = in_order(changes)
    if not len(rows):
        return changes
    positions = rows["id"].searchsorted(changes["id"])
    is_new = rows.take(positions, mode="clip")["id"] != changes["id"]
    merged = np.insert(rows.view(_OPAQUE), positions[is_new], _UNSEEN)
    merged[positions + is_new.cumsum() - is_new] = changes.view(_OPAQUE)
    return merged.view(ROW)
