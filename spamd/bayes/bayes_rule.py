"""Bayes' rule, and naive Bayes as the books have it, on the adaptive method's token counts.

Both classic methods read the distinct words of the subject and body, and optionally their pairs.
They differ in what a word's likelihood is a share of: the class's messages (`textbook`) or all the
words of those messages (`multinomial`). A word that no lesson held says nothing.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamd.bayes.model import Model, Rows, Summary
from spamd.bayes.tokens import Ids, Tokens
from spamd.settings.schema import ScorerSettings

# Unsmoothed, a word seen only in spam beside one seen only in ham would give 0/0. Taking the
# limit instead changes no other answer before its tenth digit.
LEAST_ALPHA = 1e-12
LARGEST_LOG = 700  # e to a higher power is not a float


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


def naive_bayes(
    model: Model, tokens: Tokens, settings: ScorerSettings
) -> tuple[float, Ids, Rows, NDArray[np.float64]]:
    """Return the log odds of spam, and the known words with their rows and likelihood ratios."""
    ids = tokens.words(settings.pairs)
    rows = model.lookup(ids)
    is_known = (rows["spam"] > 0) | (rows["ham"] > 0)
    ids, rows = ids[is_known], rows[is_known]
    likelihoods = _likelihoods(rows, model.summary, settings)
    spam, ham = posterior(_priors(model.summary, settings), likelihoods, log=True)
    return spam - ham, ids, rows, likelihoods[:, 0] / likelihoods[:, 1]


def odds(model: Model, tokens: Tokens, settings: ScorerSettings) -> tuple[float, float]:
    """The prior odds of spam, and the likelihood ratio by which the words multiply them."""
    spam, ham = _priors(model.summary, settings)
    log_ratio = naive_bayes(model, tokens, settings)[0] - math.log(spam / ham)
    return spam / ham, math.exp(min(max(log_ratio, -LARGEST_LOG), LARGEST_LOG))


def _priors(summary: Summary, settings: ScorerSettings) -> tuple[float, float]:
    prior = settings.prior or ("measured" if settings.method == "multinomial" else 0.5)
    if isinstance(prior, float):
        return prior, 1 - prior
    return max(summary.spam, 1), max(summary.ham, 1)


def _likelihoods(rows: Rows, summary: Summary, settings: ScorerSettings) -> NDArray[np.float64]:
    """For each word, its Laplace-smoothed probability in spam and in ham."""
    if settings.method == "textbook":
        totals, outcomes = (summary.spam, summary.ham), 2  # a message holds the word, or does not
    else:
        words = summary.words(settings.pairs)
        totals, outcomes = (words.spam, words.ham), words.tokens
    alpha = max(settings.alpha, LEAST_ALPHA)
    counts = np.column_stack([rows["spam"], rows["ham"]]).astype(np.float64)
    return (counts + alpha) / (np.array(totals, np.float64) + alpha * outcomes)
