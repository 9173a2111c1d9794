"""Count in how many lessons of each label each token occurs, in linear time and little memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from spamd.bayes.table import ROW, Rows, Table
from spamd.bayes.tokens import Ids, Indexes, Tokens, run_starts

Sources = Sequence[Callable[[], Tokens]]

BATCH = 2000  # lessons sorted at a time: about 20 MB


def count_tokens(spam: Sources, ham: Sources) -> Table:
    """A row for each token, with no weight yet.

    The lessons are read twice, first for the ids alone, so that the rows never have to be moved.
    """
    table = Table(_blank_rows([*spam, *ham]))
    for label, sources in (("spam", spam), ("ham", ham)):
        for ids, counts in _batches(sources):
            table.rows[label][table.find(ids)] += counts.astype(np.uint32)
    return table


def _blank_rows(sources: Sources) -> Rows:
    runs = [np.zeros(0, np.uint64)]
    for ids, _ in _batches(sources):
        runs.append(ids)
        if sum(map(len, runs[1:])) > len(runs[0]) / 2:  # merging sooner would be quadratic
            _unite(runs)
    _unite(runs)
    rows = np.zeros(len(runs[0]), ROW)
    rows["id"] = runs[0]
    return rows


def _unite(runs: list[Ids]) -> None:
    """Replace sorted runs by their union."""
    ids = np.concatenate(runs)
    runs.clear()
    ids.sort(kind="stable")  # which merges runs
    runs.append(ids.take(run_starts(ids)))


def _batches(sources: Sources) -> Iterator[tuple[Ids, Indexes]]:
    """For each batch that has tokens, their ids in order and the number of lessons with each."""
    for start in range(0, len(sources), BATCH):
        ids = np.concatenate([tokens().ids for tokens in sources[start : start + BATCH]])
        if len(ids):
            ids.sort()
            starts = run_starts(ids)
            yield ids.take(starts), np.diff(starts, append=len(ids))
