"""Recommend a threshold that keeps the loss of ham within a budget, on future mail too.

The threshold that just fits the mail in hand would overspend about half of the time. So fewer
losses are allowed here than the budget would cover: few enough that luck is an unlikely cause.
"""

import math

import numpy as np
from msgspec import Struct

from spamd.evaluation.measures import Outcomes

CONFIDENCE = 0.95
LOWEST_THRESHOLD = 0.5  # below it, mail that is more likely ham would be called spam


class Advice(Struct, frozen=True):
    setting: str
    budget: float  # the share of ham that may be lost
    ham_needed: int  # with less, not even a spotless record is enough to know
    threshold: float | None = None  # None: too little ham, or too much of it scores a full 1
    ham_lost: int | None = None
    spam_missed: int | None = None


def advise(outcomes: Outcomes, setting: str, budget: float) -> Advice:
    """The lowest threshold that loses at most `budget` of the ham, with CONFIDENCE."""
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-budget))
    if outcomes.ham < needed:
        return Advice(setting, budget, needed)
    worst_first = np.sort(outcomes.probability[~outcomes.is_spam])[::-1]
    must_pass = float(worst_first[tolerable_losses(outcomes.ham, budget)])
    threshold = _rounded_up(max(must_pass, LOWEST_THRESHOLD))
    if threshold >= 1:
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
    """To two digits after the leading nines: 0.99871 becomes 0.9988."""
    if probability >= 1:
        return 1.0
    scale = 10 ** (1 - math.floor(math.log10(1 - probability)))
    return float(math.ceil(probability * scale) / scale)
