"""Token rows in two layouts: sorted, which is quick to make, and hashed, which is quick to read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.perfect_hash import PerfectHash, slot_count
from spamd.bayes.tokens import Ids, Indexes

# How many lessons of each label held a token, and what was learned beyond those counts. NumPy
# gathers rows of 32 bytes faster than rows of 24. A row of zeros stands for no token.
ROW = np.dtype([("id", "<u8"), ("spam", "<i8"), ("ham", "<i8"), ("weight", "<f8")])
Rows = NDArray[np.void]

S = TypeVar("S", bound=np.generic)

_PAGE = 100_000
_OPAQUE = np.dtype((np.void, ROW.itemsize))  # NumPy moves plain bytes faster than records
_UNSEEN = np.zeros(1, _OPAQUE)


class Table(ABC):
    rows: Rows

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def find(self, ids: Ids) -> Indexes:
        """The position in `rows` of each id's row, or of some other row."""

    @abstractmethod
    def ids(self) -> Ids:
        """Those of all tokens, sorted."""

    def in_order(self) -> Rows:
        return self.lookup(self.ids())

    def pages(self) -> Iterator[Rows]:
        """The same a part at a time, which needs no second copy of a large table."""
        return map(self.lookup, paged(self.ids()))

    def lookup(self, ids: Ids) -> Rows:
        """The row of each id; all zeros for one that is not here."""
        if not len(self.rows):
            return np.zeros(len(ids), ROW)
        rows = self.rows.take(self.find(ids))
        rows.view(_OPAQUE).put((rows["id"] != ids).nonzero()[0], _UNSEEN)
        return rows

    def overwrite(self, rows: Rows, ids: Ids) -> None:
        """In `rows`, which are those of `ids`, put this table's own wherever it has one."""
        own = self.rows.take(self.find(ids))
        held = (own["id"] == ids).nonzero()[0]
        rows.view(_OPAQUE).put(held, own.view(_OPAQUE).take(held))


class SortedTable(Table):
    def __init__(self, rows: Rows) -> None:
        """`rows` may come in any order."""
        self.rows = _sorted(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, ids: Ids) -> Indexes:
        positions: Indexes = self.rows["id"][:-1].searchsorted(ids)
        return positions

    def ids(self) -> Ids:
        return self.rows["id"]

    def in_order(self) -> Rows:
        return self.rows


class HashedTable(Table):
    """A row for each slot of a perfect hash, the spare ones included."""

    def __init__(self, rows: Rows, hashing: PerfectHash) -> None:
        self.rows, self.hashing = rows, hashing

    @classmethod
    def blank(cls, ids: Ids) -> Self:
        """With a slot for each of these ids, and nothing in it yet."""
        return cls(np.zeros(slot_count(len(ids)), ROW), PerfectHash.of(ids))

    @classmethod
    def of(cls, source: Table, ids: Ids) -> Self:
        """A copy of the rows that `source` has for these ids."""
        table = cls.blank(ids)
        for page in paged(ids):
            table.rows.view(_OPAQUE).put(table.find(page), source.lookup(page).view(_OPAQUE))
        return table

    def __len__(self) -> int:
        return self.hashing.size

    def find(self, ids: Ids) -> Indexes:
        return self.hashing.slots(ids)

    def ids(self) -> Ids:
        ids = np.sort(self.rows["id"])
        return ids[len(ids) - np.count_nonzero(ids) :]


def paged(array: NDArray[S]) -> Iterator[NDArray[S]]:
    return (array[start : start + _PAGE] for start in range(0, len(array), _PAGE))


def merge_rows(rows: Rows, changes: Rows) -> Rows:
    """Sorted `rows`, with `changes` added or in place of the rows of the same ids."""
    changes = _sorted(changes)
    if not len(rows):
        return changes
    positions = rows["id"].searchsorted(changes["id"])
    is_new = rows.take(positions, mode="clip")["id"] != changes["id"]
    merged = np.insert(rows.view(_OPAQUE), positions[is_new], _UNSEEN)
    merged[positions + is_new.cumsum() - is_new] = changes.view(_OPAQUE)
    return merged.view(ROW)


def _sorted(rows: Rows) -> Rows:
    """Not a copy if they already are."""
    ids = rows["id"]
    return rows if (ids[:-1] < ids[1:]).all() else rows.take(ids.argsort())
