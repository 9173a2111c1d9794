"""Give each of a fixed set of ids a slot of its own, so that one read of memory finds its row.

Ids are dealt into small buckets. Each bucket has a multiplier, found by trial, that sends all its
ids to free slots: "hash and displace" (Belazzougui, Botelho and Dietzfelbinger, ESA 2009).
"""

from random import Random
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from spamd.bayes.tokens import Ids, Indexes, operand, run_starts

Multipliers = NDArray[np.uint32]

_LARGEST = 2**64 - 1


def bucket_count(ids: int) -> int:
    return ids // 2 + 2


def slot_count(ids: int) -> int:
    """With fewer spare slots, the last buckets would take many more trials."""
    return ids + ids // 4 + 2


class PerfectHash:
    def __init__(self, size: int, seed: int, multipliers: Multipliers) -> None:
        self.size, self.seed, self.multipliers = size, seed, multipliers
        self._seed = operand(seed)
        self._bucket_width = operand(_LARGEST // bucket_count(size) + 1)
        self._slot_width = operand(_LARGEST // slot_count(size) + 1)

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
    """Each column asks for its slots, and gets all or none. Says which columns got theirs."""
    succeeds: NDArray[np.bool_] = np.logical_and.reduce(is_free.take(slots))
    slots = slots.compress(succeeds, 1)
    claims = np.arange(slots.size, dtype=np.uint32).reshape(slots.shape)
    claimants.put(slots, claims)  # of two claims to one slot, the later stands
    is_unopposed = np.logical_and.reduce(claimants.take(slots) == claims)
    is_free.put(slots.compress(is_unopposed, 1), False)
    succeeds[succeeds.nonzero()[0]] = is_unopposed
    return succeeds
