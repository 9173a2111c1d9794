"""What has been learned: a row for each token, and a summary of the whole.

A model never changes. Single lessons make a new one that shares the large base table and carries
the changed rows in a small overlay.
"""

from typing import Self

import msgspec
import numpy as np

from spamd.bayes.table import ROW, Rows, Table
from spamd.bayes.tokens import Ids, Kind, kind_edges

__all__ = ["ROW", "Model", "Rows", "Summary", "Tally", "merge_rows"]


class Tally(msgspec.Struct, frozen=True, array_like=True):
    """How many distinct tokens of some kind are known, and the sums of their counts."""

    tokens: int = 0
    spam: int = 0
    ham: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.tokens + other.tokens, self.spam + other.spam, self.ham + other.ham)


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Everything in a model but its rows. Whoever stores the model sets the last three fields."""

    spam: int = 0  # lessons
    ham: int = 0
    tokens: int = 0
    tokenizer: str = ""  # its fingerprint
    tallies: tuple[Tally, ...] = (Tally(),) * len(Kind)
    offset: float = 0.0  # added to every margin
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
        return cls(summary, Table(_sorted(rows)))

    @classmethod
    def empty(cls, fingerprint: str) -> Self:
        return cls.from_rows(np.zeros(0, ROW), Summary(tokenizer=fingerprint))

    def with_changes(self, rows: Rows, summary: Summary) -> "Model":
        """This model, with `rows` added or in place of those of the same ids."""
        changes = merge_rows(self.overlay.rows, rows) if self.overlay else _sorted(rows)
        return Model(summary, self.base, Table(changes))

    def lookup(self, ids: Ids) -> Rows:
        """The row of each id; all zeros for a token that was never seen."""
        rows = self.base.lookup(ids)
        if self.overlay:
            changed = self.overlay.lookup(ids)
            np.putmask(rows, changed["id"] == ids, changed)
        return rows

    def rows(self) -> Rows:
        """All rows, sorted by id."""
        return merge_rows(self.base.rows, self.overlay.rows) if self.overlay else self.base.rows


def merge_rows(rows: Rows, changes: Rows) -> Rows:
    """Sorted `rows`, with `changes` added or in place of the rows of the same ids."""
    changes = _sorted(changes)
    if not len(rows):
        return changes
    places = rows["id"].searchsorted(changes["id"])
    is_new = rows.take(places, mode="clip")["id"] != changes["id"]
    merged = np.insert(rows.view(_OPAQUE), places[is_new], changes.view(_OPAQUE)[is_new]).view(ROW)
    merged[places + is_new.cumsum() - is_new] = changes
    return merged


def tally(rows: Rows) -> tuple[Tally, ...]:
    """A tally for each kind of token in sorted `rows`."""
    parts = np.split(rows, kind_edges(rows["id"])[1:-1])
    return tuple(
        Tally(len(part), int(part["spam"].sum()), int(part["ham"].sum())) for part in parts
    )


# NumPy copies a record field by field, but plain bytes in one move.
_OPAQUE = np.dtype((np.void, ROW.itemsize))


def _sorted(rows: Rows) -> Rows:
    ids = rows["id"]
    return rows if (ids[:-1] < ids[1:]).all() else rows.take(ids.argsort())
