"""Token ids, and the set of them that stands for one message.

An id is a 63-bit number, so that it fits SQL's BIGINT. Its top bits name the token's kind and the
rest are a hash of its text. Sorting ids therefore groups them by kind.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.uint64]
Indexes = NDArray[np.intp]

ID_BITS = 63
HASH_BITS = 61


class Kind(IntEnum):
    HEADER = 0
    WORD = 1
    PAIR = 2
    PIECE = 3

    @property
    def view(self) -> str:
        """The name that users see, in which words and their pairs are one."""
        return "word" if self is Kind.PAIR else self.name.lower()


_FIRST_IDS = np.arange(len(Kind) + 1, dtype=np.uint64) << HASH_BITS


def kind_edges(ids: Ids) -> Indexes:
    """Where each kind starts in sorted `ids`, and where the last one ends."""
    return ids.searchsorted(_FIRST_IDS)


def first_of_each(ids: Ids) -> NDArray[np.bool_]:
    """Which of sorted `ids` differ from the one before."""
    first = np.empty(len(ids), np.bool_)
    first[:1] = True
    np.not_equal(ids[1:], ids[:-1], out=first[1:])
    return first


class Tokens(NamedTuple):
    """The tokens of one message."""

    ids: Ids  # distinct and sorted

    def words(self, pairs: bool) -> Ids:
        """The single words of the subject and body, and optionally their adjacent pairs."""
        edges = kind_edges(self.ids)
        return self.ids[edges[Kind.WORD] : edges[Kind.PIECE if pairs else Kind.PAIR]]
