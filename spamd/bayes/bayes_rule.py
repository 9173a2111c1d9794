"""Bayes' rule, for any number of classes and observations."""

import numpy as np
from numpy.typing import ArrayLike


def posterior(priors: ArrayLike, likelihoods: ArrayLike, *, log: bool = False) -> list[float]:
    """The probability of each class, given what was observed.

    `priors` holds a probability or a count for each class. `likelihoods` holds, in the same order,
    the probability of the observation in each class. For several observations give a row for
    each: they are taken as independent within a class, which is what makes naive Bayes naive.

    One person in 1,000 is ill, and a test is positive for 99% of the ill and 2% of the others:

    >>> ill, well = posterior([0.001, 0.999], [0.99, 0.02])
    >>> round(ill, 4)
    0.0472

    With `log`, the answers are natural logarithms, which stay exact where thousands of
    observations would round a probability to 0 or 1.

    Raises ValueError if the numbers do not fit together, or rule out every class.
    """
    before, rows = np.asarray(priors, float), np.atleast_2d(np.asarray(likelihoods, float))
    if before.ndim != 1 or rows.shape[1:] != before.shape:
        raise ValueError("give one prior for each class, and as many likelihoods in each row")
    factors = np.vstack([before, rows])
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("priors and likelihoods must be finite numbers from 0 up")
    with np.errstate(divide="ignore"):
        joint = np.log(factors).sum(axis=0)
    total = np.logaddexp.reduce(joint)
    if total == -np.inf:
        raise ValueError("what was observed is impossible in every class")
    answers: list[float] = (joint - total if log else np.exp(joint - total)).tolist()
    return answers
