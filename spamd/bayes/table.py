"""Token rows in two layouts: sorted, which is quick to make, and hashed, which is quick to read.

The hashed layout gives each id a slot of its own, so that one read of memory finds its row. Ids
are dealt into small buckets. Each bucket has a multiplier, found by trial, that sends all its ids
to free slots: "hash and displace" (Belazzougui, Botelho and Dietzfelbinger, ESA 2009).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from random import Random
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from spamd.bayes.tokens import Ids, Indexes, run_starts

# How many lessons of each label held a token, and what was learned beyond those counts. NumPy
# gathers rows of 32 bytes faster than rows of 24. A row of zeros stands for no token.
ROW = np.dtype([("id", "<u8"), ("spam", "<i8"), ("ham", "<i8"), ("weight", "<f8")])
Rows = NDArray[np.void]

S = TypeVar("S", bound=np.generic)

_PAGE = 100_000
_OPAQUE = np.dtype((np.void, ROW.itemsize))  # NumPy moves plain bytes faster than records
_UNSEEN = np.zeros(1, _OPAQUE)


Multipliers = NDArray[np.uint32]

_LARGEST = 2**64 - 1


def bucket_count(ids: int) -> int:
    return ids // 2 + 2


def slot_count(ids: int) -> int:
    """Size a table with a quarter to spare, or its last buckets would take many more trials."""
    return ids + ids // 4 + 2


class PerfectHash:
    def __init__(self, size: int, seed: int, multipliers: Multipliers) -> None:
        self.size, self.seed, self.multipliers = size, seed, multipliers
        self._seed = np.uint64(seed)
        self._bucket_width = np.uint64(_LARGEST // bucket_count(size) + 1)
        self._slot_width = np.uint64(_LARGEST // slot_count(size) + 1)

    @classmethod
    def of(cls, ids: Ids) -> Self:
        # The seed depends on all of them, so no sender can write words that crowd one bucket.
        seed = xxh3_64_intdigest(np.ascontiguousarray(ids).data) | 1
        made = cls(len(ids), seed, np.ones(bucket_count(len(ids)), np.uint32))
        keys = np.sort(ids[ids > 0] * made._seed)
        made._choose_multipliers(keys.take(run_starts(keys)))  # twins would never find two slots
        return made

    def slots(self, ids: Ids) -> Indexes:
        """An id that is not of the set gets any slot."""
        keys = ids * self._seed
        keys *= self.multipliers.take((keys // self._bucket_width).view(np.intp))
        keys //= self._slot_width
        return keys.view(np.intp)

    def _choose_multipliers(self, keys: Ids) -> None:
        sizes = np.bincount((keys // self._bucket_width).view(np.intp), minlength=1)
        starts = sizes.cumsum() - sizes
        is_free = np.ones(slot_count(self.size), np.bool_)
        is_free[0] = False  # where every multiplier sends the id 0
        claimants = np.empty(len(is_free), np.uint32)
        trials = Random(self.seed)
        for size in range(sizes.max(), 0, -1):  # large buckets fit only while there is much room
            buckets = (sizes == size).nonzero()[0]
            members = keys.take(starts.take(buckets) + np.arange(size)[:, None])
            while len(buckets):
                multiplier = trials.getrandbits(32) | 1
                slots = (members * multiplier // self._slot_width).view(np.intp)
                is_placed = _claim(slots, is_free, claimants)
                self.multipliers[buckets.compress(is_placed)] = multiplier
                buckets, members = buckets.compress(~is_placed), members.compress(~is_placed, 1)


def _claim(
    slots: Indexes, is_free: NDArray[np.bool_], claimants: NDArray[np.uint32]
) -> NDArray[np.bool_]:
    """Give each column of `slots` all of them or none. Returns which columns got theirs."""
    succeeds: NDArray[np.bool_] = np.logical_and.reduce(is_free.take(slots))
    slots = slots.compress(succeeds, 1)
    claims = np.arange(slots.size, dtype=np.uint32).reshape(slots.shape)
    claimants.put(slots, claims)  # of two claims to one slot, the later stands
    is_unopposed = np.logical_and.reduce(claimants.take(slots) == claims)
    is_free.put(slots.compress(is_unopposed, 1), False)
    succeeds[succeeds.nonzero()[0]] = is_unopposed
    return succeeds


class Table(ABC):
    rows: Rows

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def find(self, ids: Ids) -> Indexes:
        """The position in `rows` of each id's row, or of some other row."""

    @abstractmethod
    def ids(self) -> Ids:
        """Return the ids of all tokens, sorted."""

    def in_order(self) -> Rows:
        return self.lookup(self.ids())

    def pages(self) -> Iterator[Rows]:
        """Yield the rows in order, a page at a time, so that a large table is not copied."""
        return map(self.lookup, paged(self.ids()))

    def lookup(self, ids: Ids) -> Rows:
        """The row of each id; all zeros for one that is not here."""
        if not len(self.rows):
            return np.zeros(len(ids), ROW)
        rows = self.rows.take(self.find(ids))
        rows.view(_OPAQUE).put((rows["id"] != ids).nonzero()[0], _UNSEEN)
        return rows

    def overwrite(self, rows: Rows, ids: Ids) -> None:
        """Replace the row of each of `ids` in `rows` with this table's, if it has one."""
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
        """Make a table with an empty slot for each of these ids."""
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
    """Sort rows by id, without copying those that are in order already."""
    ids = rows["id"]
    return rows if (ids[:-1] < ids[1:]).all() else rows.take(ids.argsort())
