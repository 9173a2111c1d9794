"""Token ids, and the set of them that stands for one message.

The top bits of an id name the token's kind and the rest are a hash of its text, so sorting ids
groups them by kind. An id is small enough for SQL's BIGINT.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Ids = NDArray[np.uint64]
Indexes = NDArray[np.intp]
Floats = NDArray[np.float64]

ID_BITS = 52  # of the tokens that are cut from text; relations have one more
HASH_BITS = 50

# The scorer is told in which of so many equal stretches of the text each token first occurs.
STRETCHES = 16
PLACES = STRETCHES + 1  # the last is for tokens that are not from the text


class Kind(IntEnum):
    HEADER = 0
    WORD = 1
    PAIR = 2
    PIECE = 3
    RELATION = 4

    @property
    def view(self) -> str:
        """The name that users see, in which words and their pairs are one."""
        return "word" if self is Kind.PAIR else self.name.lower()


_FIRST_IDS = np.arange(len(Kind) + 1, dtype=np.uint64) << HASH_BITS


def kind_edges(ids: Ids) -> Indexes:
    """Where each kind starts in sorted `ids`, and where the last one ends."""
    return ids.searchsorted(_FIRST_IDS)


def run_starts(ids: Ids) -> Indexes:
    """Where each distinct value of sorted `ids` first stands."""
    is_first = np.empty(len(ids), np.bool_)
    is_first[:1] = True
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


class Tokens(Struct, frozen=True):
    """The tokens of one message."""

    ids: Ids  # distinct and sorted
    places: NDArray[np.uint8]  # for each: its kind times PLACES, plus its stretch
    sender: int = 0  # the id of the From address, if there is one; it is the last of `ids`
    good_faith: float = 0.0  # see `Relations.good_faith`

    def words(self, pairs: bool) -> Ids:
        """The single words of the subject and body, and optionally their adjacent pairs."""
        edges = kind_edges(self.ids)
        return self.ids[edges[Kind.WORD] : edges[Kind.PIECE if pairs else Kind.PAIR]]


def spans(messages: Iterable[Tokens]) -> Iterator[slice]:
    """Where each message's tokens lie, when those of all stand end to end."""
    end = 0
    for tokens in messages:
        start, end = end, end + len(tokens.ids)
        yield slice(start, end)
