"""Naive Bayes as the books have it, on the same token counts as the adaptive method.

Both methods read the distinct words of the subject and body, and optionally their pairs. They
differ in what a word's likelihood is a share of: the class's messages (`textbook`) or all the
words of those messages (`multinomial`). A word that no lesson held says nothing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.bayes_rule import posterior
from spamd.bayes.model import Model, Rows, Summary
from spamd.bayes.scoring import Score
from spamd.bayes.tokens import Tokens
from spamd.settings.scorer import ScorerSettings

# Unsmoothed, a word seen only in spam beside one seen only in ham would give 0/0. Taking the
# limit instead changes no other answer before its tenth digit.
LEAST_ALPHA = 1e-12
LARGEST_LOG = 700  # e to a higher power is not a float


def classic_score(model: Model, tokens: Tokens, settings: ScorerSettings) -> Score:
    """The score by `settings.method`. A word contributes the log of its likelihood ratio."""
    ids = tokens.words(settings.pairs)
    rows = model.lookup(ids)
    is_known = (rows["spam"] > 0) | (rows["ham"] > 0)
    ids, rows = ids[is_known], rows[is_known]
    likelihoods = _likelihoods(rows, model.summary, settings)
    spam, ham = posterior(_priors(model.summary, settings), likelihoods, log=True)
    ratios = likelihoods[:, 0] / likelihoods[:, 1]
    return Score(spam - ham, ids, lambda: np.log(ratios), rows)


def odds(model: Model, tokens: Tokens, settings: ScorerSettings) -> tuple[float, float]:
    """The prior odds of spam, and the likelihood ratio by which the words multiply them."""
    spam, ham = _priors(model.summary, settings)
    log_ratio = classic_score(model, tokens, settings).log_odds - math.log(spam / ham)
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
