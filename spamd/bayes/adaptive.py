"""The adaptive method: the evidence of token counts, plus a learned correction.

Does no I/O and knows nothing about mail.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.tokens import Ids, kind_edges

Floats = NDArray[np.float32]

DOUBT = 0.05
SLOPE = 6.0


def evidence(spam: Floats, ham: Floats, spam_lessons: int, ham_lessons: int) -> Floats:
    """The log odds that each token gives on its own; 0 for one never seen."""
    seen = spam + ham
    in_spam, in_ham = spam / max(spam_lessons, 1), ham / max(ham_lessons, 1)
    spammy = seen * in_spam / (in_spam + in_ham + 1e-20)
    return np.log((DOUBT + spammy) / (DOUBT + np.maximum(seen - spammy, 0)))


def features(ids: Ids, odds: Floats) -> tuple[Floats, Floats]:
    """What each token's counts add to the margin, and what its weight is multiplied by."""
    edges = kind_edges(ids)[[0, 1, 3, 4]]
    sizes = np.diff(edges)
    inputs = 1 + np.abs(odds)
    squares = np.diff(np.concatenate([[0], (inputs * inputs).cumsum()])[edges])
    inputs *= np.repeat((3 * (120 + squares)) ** -0.5, sizes)
    return (odds * np.repeat(0.5 / (sizes + 30), sizes)).astype(np.float32), inputs


def update(weight: Floats, variance: Floats, inputs: Floats, shortfall: float) -> None:
    """One AROW step."""
    step = variance * inputs
    rate = 1 / (0.1 + float(step @ inputs))
    weight += shortfall * rate * step
    variance -= rate * step * step
