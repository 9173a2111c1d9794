"""Measure a run of scores: errors, ranking, calibration, and the thresholds that it supports."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Lessons of each class that SpamAssassin and Rspamd ask for, so figures compare with theirs.
WARM_UP = 200
BAND_EDGES = (0.0, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999, 1.0)
CONFIDENCE = 0.95
LOWEST_THRESHOLD = 0.5  # below it, mail that is more likely ham would be called spam


class Outcome(NamedTuple):
    is_spam: bool
    probability: float
    log_odds: float  # ranks the messages whose probabilities round to the same 0 or 1


class Band(Struct, frozen=True):
    """The messages whose probability was above `low`, up to `high`."""

    low: float
    high: float
    messages: int
    predicted: float  # the share of spam that their probabilities promised
    observed: float


class Outcomes:
    """The outcomes of a replay, in order."""

    def __init__(self, is_spam: NDArray[np.bool_], probability: Floats, log_odds: Floats) -> None:
        self.is_spam = is_spam
        self.probability = probability
        self.log_odds = log_odds
        self.spam = int(is_spam.sum())
        self.ham = len(is_spam) - self.spam

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Self:
        labels, probability, log_odds = np.array(list(outcomes), float).reshape(-1, 3).T
        return cls(labels > 0, probability, log_odds)

    def after_warm_up(self, lessons: int) -> "Outcomes":
        """Keep the messages that were scored after `lessons` of each class had been learned."""
        spam_before = self.is_spam.cumsum() - self.is_spam
        ham_before = np.arange(len(spam_before)) - spam_before
        warm = np.minimum(spam_before, ham_before) >= lessons
        return Outcomes(self.is_spam[warm], self.probability[warm], self.log_odds[warm])

    def ham_lost(self, threshold: float) -> int:
        return int((self.probability[~self.is_spam] > threshold).sum())

    def spam_missed(self, threshold: float) -> int:
        return int((self.probability[self.is_spam] <= threshold).sum())

    def ranking_errors(self) -> float | None:
        """1 - AUC: the share of (ham, spam) pairs in which the ham scores higher. Ties are half."""
        if not (self.spam and self.ham):
            return None
        ham_lost, spam_caught = self.roc()
        return float(np.trapezoid(1 - spam_caught, ham_lost))

    def roc(self) -> tuple[Floats, Floats]:
        """The shares of ham lost and of spam caught, as the threshold falls past each score."""
        scores, ranks = np.unique(-self.log_odds, return_inverse=True)
        ham, spam = (
            np.bincount(ranks[members] + 1, minlength=len(scores) + 1).cumsum()
            for members in (~self.is_spam, self.is_spam)
        )
        return ham / max(self.ham, 1), spam / max(self.spam, 1)

    def brier_score(self) -> float:
        """The mean squared distance of probability from truth: 0 is perfect, 0.25 a shrug."""
        return float(np.mean((self.probability - self.is_spam) ** 2))

    def calibration(self) -> list[Band]:
        """What share of spam was promised and found, in each band that holds any mail."""
        places = np.searchsorted(BAND_EDGES[1:], self.probability)
        bands = []
        for place, (low, high) in enumerate(pairwise(BAND_EDGES)):
            if (inside := places == place).any():
                predicted, observed = self.probability[inside].mean(), self.is_spam[inside].mean()
                bands.append(Band(low, high, int(inside.sum()), float(predicted), float(observed)))
        return bands


class Advice(Struct, frozen=True):
    setting: str
    budget: float  # the share of ham that may be lost
    ham_needed: int  # with less, not even a spotless record is enough to know
    threshold: float | None = None  # None: too little ham, or too much of it scores a full 1
    ham_lost: int | None = None
    spam_missed: int | None = None


def advise(outcomes: Outcomes, setting: str, budget: float) -> Advice:
    """Recommend the lowest threshold that loses at most `budget` of future ham, with CONFIDENCE.

    The threshold that just fits the mail in hand would overspend about half of the time. So fewer
    losses are allowed here than the budget would cover: few enough that luck is an unlikely cause.
    """
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-budget))
    if outcomes.ham < needed:
        return Advice(setting, budget, needed)
    worst_first = np.sort(outcomes.probability[~outcomes.is_spam])[::-1]
    must_pass = float(worst_first[tolerable_losses(outcomes.ham, budget)])
    if must_pass >= 1 or (threshold := _rounded_up(max(must_pass, LOWEST_THRESHOLD))) >= 1:
        return Advice(setting, budget, needed)
    errors = outcomes.ham_lost(threshold), outcomes.spam_missed(threshold)
    return Advice(setting, budget, needed, threshold, *errors)


def smallest_budget(ham: int) -> float:
    """The least loss that so much ham can vouch for."""
    return -math.expm1(math.log(1 - CONFIDENCE) / ham) if ham else 1.0


def tolerable_losses(ham: int, budget: float) -> int:
    """The most losses among `ham` that still show a rate within `budget`: a binomial test."""
    losses = np.arange(ham)
    steps = np.log((ham - losses) / (losses + 1) * budget / (1 - budget))
    log_chances = ham * math.log1p(-budget) + np.concatenate([[0], steps.cumsum()])
    return max(int((np.exp(log_chances).cumsum() <= 1 - CONFIDENCE).sum()) - 1, 0)


def _rounded_up(probability: float) -> float:
    """Round up to two digits after the leading nines: 0.99871 becomes 0.9988."""
    scale = 10 ** (1 - math.floor(math.log10(1 - probability)))
    return float(math.ceil(probability * scale) / scale)
