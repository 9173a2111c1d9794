"""What has been learned: a row for each token, and a summary of the whole.

A model never changes. Single lessons make a new one that shares the large base table and carries
the changed rows in a small overlay.
"""

from typing import Self

import msgspec
import numpy as np

from spamd.bayes.calibration import Calibration, Estimate
from spamd.bayes.table import ROW, Rows, SortedTable, Table, merge_rows, paged
from spamd.bayes.tokens import HASH_BITS, Ids, Kind

__all__ = ["ROW", "Model", "Rows", "Summary", "Tally", "merge_rows"]


class Tally(msgspec.Struct, frozen=True, array_like=True):
    """How many distinct tokens of some kind are known, and the sums of their counts."""

    tokens: int = 0
    spam: int = 0
    ham: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.tokens + other.tokens, self.spam + other.spam, self.ham + other.ham)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.tokens - other.tokens, self.spam - other.spam, self.ham - other.ham)


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Everything in a model but its rows. Whoever stores the model sets the last three fields."""

    spam: int = 0  # lessons
    ham: int = 0
    tokens: int = 0
    tokenizer: str = ""  # its fingerprint
    tallies: tuple[Tally, ...] = (Tally(),) * len(Kind)
    calibration: Calibration = Calibration()  # as of the last rebuild, like the estimate
    estimate: Estimate | None = None
    generation: int = 0
    base_generation: int = 0  # of the last rebuild
    updated_at: float = 0.0

    def words(self, pairs: bool) -> Tally:
        """The tally of the tokens that `Tokens.words` selects."""
        return self.tallies[Kind.WORD] + (self.tallies[Kind.PAIR] if pairs else Tally())


class Model:
    def __init__(self, summary: Summary, base: Table, overlay: Table | None = None) -> None:
        self.summary = summary
        self.base = base
        self.overlay = overlay

    @classmethod
    def from_rows(cls, rows: Rows, summary: Summary) -> Self:
        """A model of `rows`, which may come in any order."""
        return cls(summary, SortedTable(rows))

    @classmethod
    def empty(cls, fingerprint: str) -> Self:
        return cls.from_rows(np.zeros(0, ROW), Summary(tokenizer=fingerprint))

    @property
    def kept_share(self) -> float:
        """The share of the lessons' tokens that it holds, which is 1 below the token limit."""
        held = len(self.base) + len(self.overlay or ())
        return held / self.summary.tokens if held < self.summary.tokens else 1

    def with_changes(self, rows: Rows, summary: Summary) -> "Model":
        """This model, with `rows` added or in place of those of the same ids."""
        changes = merge_rows(self.overlay.in_order(), rows) if self.overlay else rows
        return Model(summary, self.base, SortedTable(changes))

    def lookup(self, ids: Ids) -> Rows:
        """The row of each id; all zeros for a token that was never seen."""
        rows = self.base.lookup(ids)
        if self.overlay:
            self.overlay.overwrite(rows, ids)
        return rows

    def rows(self) -> Rows:
        """All rows, sorted by id."""
        rows = self.base.in_order()
        return merge_rows(rows, self.overlay.in_order()) if self.overlay else rows


def tally(rows: Rows) -> tuple[Tally, ...]:
    """A tally for each kind of token in `rows`."""
    sums = np.zeros((3, len(Kind)))
    for page in paged(rows):
        kinds = (page["id"] >> HASH_BITS).view(np.intp)
        columns = page["id"] > 0, page["spam"], page["ham"]
        sums += [np.bincount(kinds, column, len(Kind)) for column in columns]
    return tuple(map(Tally, *sums.astype(int).tolist()))
