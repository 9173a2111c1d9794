"""Count in how many lessons of each label each token occurs, in linear time and little memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.table import HashedTable, paged
from spamd.bayes.tokens import Ids, Tokens, run_starts

Sources = Sequence[Callable[[], Tokens]]

BATCH = 2000  # lessons sorted at a time: about 20 MB


class _Run(NamedTuple):
    ids: Ids  # distinct and sorted
    counts: NDArray[np.uint32]


def count_tokens(spam: Sources, ham: Sources) -> HashedTable:
    """A row for each token, with no weight yet."""
    runs = {"spam": _count(spam), "ham": _count(ham)}
    table = HashedTable.blank(_union(*runs.values()))
    for label, run in runs.items():
        for ids, counts in zip(paged(run.ids), paged(run.counts), strict=True):
            positions = table.find(ids)
            table.rows["id"][positions], table.rows[label][positions] = ids, counts
    return table


def _union(*runs: _Run) -> Ids:
    ids = np.concatenate([run.ids for run in runs])
    ids.sort(kind="stable")  # which merges runs
    return ids.take(run_starts(ids))


def _count(sources: Sources) -> _Run:
    runs = [_Run(np.zeros(0, np.uint64), np.zeros(0, np.uint32))]
    for start in range(0, len(sources), BATCH):
        whole, *recent = (len(run.ids) for run in runs)
        if sum(recent) > whole / 2:  # merging sooner would be quadratic
            runs = [_merged(runs)]
        ids = np.concatenate([tokens().ids for tokens in sources[start : start + BATCH]])
        ids.sort()
        starts = run_starts(ids)
        runs.append(_Run(ids.take(starts), np.diff(starts, append=len(ids)).astype(np.uint32)))
    return _merged(runs)


def _merged(runs: list[_Run]) -> _Run:
    ids, counts = map(np.concatenate, zip(*runs, strict=True))
    order = ids.argsort(kind="stable")
    ids = ids.take(order)
    starts = run_starts(ids)
    return _Run(ids.take(starts), np.add.reduceat(counts.take(order), starts, dtype=np.uint32))
