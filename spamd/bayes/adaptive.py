"""The adaptive method: the evidence of token counts, plus a learned correction.

Each kind of token casts a vote between -1 and 1: the sum of its tokens' evidence, over the sum of
their strengths. A long message is thus no surer than a short one that is as one-sided. Learned
weights then correct what counts get wrong, which is that tokens are not independent. The result is
a margin, which training pushes to about 1 for spam and -1 for ham.

Does no I/O and knows nothing about mail. docs/scorer.md has the measurements behind the constants.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes.tokens import PLACES, STRETCHES, Floats, Indexes, Kind, Tokens

Counts = NDArray[np.int64]

# A token's evidence is the log of its frequency in spam over that in ham.
SMOOTHING = 0.05  # of a lesson, added to both frequencies
DISCOUNT = 0.4  # of a lesson, taken off both counts: one sighting is often chance
# A site's ham repeats itself more than its spam does, so counts understate the case for spam.
SPAM_FACTOR = 1.45  # on the frequency in spam
NOVELTY = 0.12  # added to all evidence; more would tag a site's first ham in a new language
BASE_STRENGTH = 0.8  # a token's strength is this plus the size of its evidence

# For each kind: header, word, pair, piece, relation.
VOTES = np.array([0.95, 1.15, 0.75, 1.15, 0.3])  # what a unanimous kind adds to the margin
DAMPINGS = np.array([80.0, 50, 50, 80, 30])  # added to strengths: few tokens are never unanimous
CORRECTIONS = np.array([1.3, 0.8, 0.8, 1.3, 1.5])  # how much its learned weights count

# A pitch padded with innocent text is still a start or an end of the message. Each of those is
# weighed too, with the header, and the highest margin stands.
PASSAGE_HANDICAP = 0.9
PASSAGE_DAMPING = 1.6  # times that of the whole text

CAUTION = 1.5  # keeps a message of very few tokens from getting huge weights


def _passages() -> Floats:
    """A column for the whole text and for each start and end: 1 for the places that it covers."""
    cuts = range(1, STRETCHES)
    spans = [(0, STRETCHES), *((0, cut) for cut in cuts), *((cut, STRETCHES) for cut in cuts)]
    passages = np.zeros((PLACES, len(spans)))
    for column, (start, end) in enumerate(spans):
        passages[start:end, column] = 1
    passages[STRETCHES] = 1
    return passages


PASSAGES = _passages()
_COVERED = PASSAGES.T[:, None].copy()  # by passage, for every kind
_IS_PART = ~PASSAGES.all(axis=0)
_HANDICAPS = PASSAGE_HANDICAP * _IS_PART
_IS_TEXT = np.c_[[kind not in (Kind.HEADER, Kind.RELATION) for kind in Kind]]
_DAMPINGS = np.c_[DAMPINGS] * np.where(_IS_PART & _IS_TEXT, PASSAGE_DAMPING, 1)
_BINS = len(Kind) * PLACES


class Scale(NamedTuple):
    """The tables that depend only on how many lessons of each label there are."""

    in_spam: Floats  # by a token's count, the log of its frequency
    in_ham: Floats
    votes: Floats = VOTES


@lru_cache(maxsize=2)
def scale_for(spam: int, ham: int) -> Scale:
    knows_both = spam > 0 and ham > 0
    spam, ham = max(spam, 1), max(ham, 1)
    smoothing = SMOOTHING / math.sqrt(spam * ham)
    return Scale(
        in_spam=np.log(SPAM_FACTOR * _frequencies(spam) + smoothing) + NOVELTY * knows_both,
        in_ham=np.log(_frequencies(ham) + smoothing),
    )


def _frequencies(lessons: int) -> Floats:
    counts: Floats = np.maximum(np.arange(lessons + 1) - DISCOUNT, 0)
    return counts / lessons


class CountEvidence(Struct, frozen=True):
    """What the counts say of one or more messages. Training does not change it."""

    scale: Scale
    bins: Indexes  # by token: its message, kind and place, as one number
    evidence: Floats  # by token
    strengths: Floats  # by token
    totals: Floats  # of strengths, damped; by message, kind and passage
    votes: Floats  # by message and passage
    shares: Floats  # of the margin for a unit of correction; by message, then a row of kinds

    @classmethod
    def of(cls, messages: Sequence[Tokens], spam: Counts, ham: Counts, scale: Scale) -> Self:
        """Weigh the counts of the messages' tokens, which `spam` and `ham` hold end to end."""
        places = [tokens.places for tokens in messages]
        bins = np.concatenate(places, dtype=np.intp)
        if (count := len(places)) > 1:
            bins += np.arange(0, count * _BINS, _BINS).repeat([*map(len, places)])
        evidence = scale.in_spam.take(spam, mode="clip")
        evidence -= scale.in_ham.take(ham, mode="clip")
        strengths = np.abs(evidence)
        strengths += BASE_STRENGTH
        totals = _by_place(strengths, bins, count) @ PASSAGES + _DAMPINGS
        votes = scale.votes @ (_by_place(evidence, bins, count) @ PASSAGES / totals) - _HANDICAPS
        shares = CORRECTIONS / np.sqrt(totals[:, None, :, 0])
        return cls(scale, bins, evidence, strengths, totals, votes, shares)

    def only(self, number: int, tokens: slice) -> "CountEvidence":
        """Cut out one message's evidence, given its number and where its tokens lie."""
        message = slice(number, number + 1)
        return CountEvidence(
            scale=self.scale,
            bins=self.bins[tokens] - number * _BINS,
            evidence=self.evidence[tokens],
            strengths=self.strengths[tokens],
            totals=self.totals[message],
            votes=self.votes[message],
            shares=self.shares[message],
        )


def _by_place(values: Floats, bins: Indexes, messages: int) -> Floats:
    """The sums of the tokens' values by message, kind and place."""
    sums: Floats = np.bincount(bins, values, messages * _BINS)  # type: ignore[assignment]
    return sums.reshape(messages, -1, PLACES)


class Margins:
    """The margin of each message: its counts' evidence plus its tokens' learned weights."""

    def __init__(self, counted: CountEvidence, weights: Floats) -> None:
        self._counted = counted
        self._contributions: Floats | None = None
        self._corrections = corrections = counted.strengths * weights
        by_place = counted.shares @ _by_place(corrections, counted.bins, len(counted.votes))
        margins = by_place[:, 0].dot(PASSAGES) + counted.votes
        self._passages = margins.argmax(1)
        self.margins: list[float] = [*map(margins.item, enumerate(self._passages.tolist()))]

    def contributions(self, tokens: slice, even: float, slope: float) -> Floats:
        """What these tokens add to the log odds of spam's deciding passage, or of all of a ham."""
        if self._contributions is None:
            self._contributions = slope * self._to_margins(even)
        return self._contributions[tokens]

    def _to_margins(self, even: float) -> Floats:
        counted, scale = self._counted, self._counted.scale
        passages = self._passages * np.greater(self.margins, even)
        totals = counted.totals[np.arange(len(passages)), :, passages]
        votes = self._by_token(scale.votes / totals, passages) * counted.evidence
        corrections = self._by_token(counted.shares[:, 0], passages) * self._corrections
        return votes + corrections

    def step_to(self, margin: float, kinds: Floats | float = 1) -> Floats:
        """The least change to the weights that gives a single message nearly that margin.

        It is the passive-aggressive step of Crammer and others (JMLR 7, 2006). The weights of a
        kind of token stay as they are if `kinds` has 0 for it.
        """
        (now,) = self.margins
        shares = self._counted.shares[:, 0] * kinds
        inputs = self._by_token(shares, self._passages) * self._counted.strengths
        return inputs * ((margin - now) / (CAUTION + float(inputs.dot(inputs))))

    def _by_token(self, by_kind: Floats, passages: Indexes) -> Floats:
        """Each token's value, or 0 if it lies outside its message's passage."""
        by_place: Floats = by_kind[..., None] * _COVERED.take(passages, 0)
        return by_place.take(self._counted.bins)
