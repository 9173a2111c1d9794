"""Count in how many lessons of each label each token occurs, in linear time and little memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from spamd.bayes.table import HashedTable
from spamd.bayes.tokens import Ids, Indexes, Tokens, run_starts

Sources = Sequence[Callable[[], Tokens]]

BATCH = 1500  # lessons sorted at a time: about 15 MB


class _Run(NamedTuple):
    ids: Ids  # distinct and sorted
    counts: Indexes


def count_tokens(spam: Sources, ham: Sources) -> HashedTable:
    """A row for each token, with no weight yet."""
    with ThreadPoolExecutor(1) as helper:  # NumPy sorts without the interpreter's lock
        in_spam = helper.submit(_count, spam)
        runs = {"ham": _count(ham), "spam": in_spam.result()}
    ids = np.concatenate([run.ids for run in runs.values()])
    ids.sort(kind="stable")  # which merges runs
    table = HashedTable.blank(ids.take(run_starts(ids)))
    for label, run in runs.items():
        table.rows[label][table.find(run.ids)] = run.counts
    return table


def _count(sources: Sources) -> _Run:
    runs = [_Run(np.zeros(0, np.uint64), np.zeros(0, np.intp))]
    for start in range(0, len(sources), BATCH):
        whole, *recent = (len(run.ids) for run in runs)
        if sum(recent) > whole / 2:  # merging sooner would be quadratic
            runs = [_merged(runs)]
        ids = np.concatenate([tokens().ids for tokens in sources[start : start + BATCH]])
        ids.sort()
        starts = run_starts(ids)
        runs.append(_Run(ids.take(starts), np.diff(starts, append=len(ids))))
    return _merged(runs)


def _merged(runs: list[_Run]) -> _Run:
    ids, counts = map(np.concatenate, zip(*runs, strict=True))
    order = ids.argsort(kind="stable")
    ids = ids.take(order)
    starts = run_starts(ids)
    return _Run(ids.take(starts), np.add.reduceat(counts.take(order), starts))
