"""Turn a margin into odds that mean what they say on this site, and doubt them on unfamiliar mail.

A rebuild weighs some lessons as if their senders had never been taught. Those *held-out* lessons
correct the default odds, show how familiar the site's spam usually is, and estimate its errors.

They say nothing of mail that is unlike all lessons. A site's ham repeats itself and its spam does
not, so such mail leans toward spam whatever it is. A ceiling keeps its odds below the threshold.
docs/scorer.md says how the constants were chosen.
"""

import math
from collections.abc import Sequence
from operator import mul, sub
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes.adaptive import PASSAGES
from spamd.bayes.table import Rows
from spamd.bayes.tokens import PLACES, Floats, Kind, Tokens

SPAM_LOG_ODDS = math.log(0.9 / 0.1)

# The default curve, whose doubt shrinks with the square root of the number of lessons.
EVEN_MARGIN = -0.15  # that of even odds, given endless lessons
HAM_DRIFT, SPAM_DRIFT = 9.6, 6.1  # few ham lessons raise all margins, and few spam lower them
GAP = 0.28  # between the margins of 0.5 and 0.9
GAP_DOUBT = 0.8  # how it widens with few lessons of either label
FEW_LESSONS = 50  # fewer than this are doubted no further
LEAST_SPAM_MARGIN = 0.1  # however lopsided the lessons, a lack of evidence tags nothing

# The precisions of the Gaussian prior that draws a site's stretch toward 1 and its shift toward 0.
PRIOR = np.diag([40.0, 4.0])
LEAST_STRETCH = 0.25  # lessons labelled at random must not turn the odds round
FITTING_STEPS = 12

# The ceiling, in log odds above those of 0.9, is the sum of these terms.
HEADROOM = 1.0
MARGIN_WEIGHT = 4.6  # times the margin beyond even odds
MARGIN_WEIGHT_GROWTH = 0.25  # with each doubling of the ham lessons, which can then vouch for more
# Times each known share's shortfall from the usual one of the site's spam. A surplus counts for
# nothing, or one lesson with a plain header would make all plain mail familiar.
SHORTFALL_WEIGHTS = (-22.5, -13.7, -11.2)
BENEFIT_OF_DOUBT = -40.0  # times the unknown share and `Tokens.good_faith`
# However much a site's spam repeats itself, these shares of known tokens are familiar.
HIGHEST_USUAL = (0.95, 0.75, 0.97)
LEAST_PIECES = 150  # of a passage that makes a text familiar
RARITY = 0.2  # of the tokens that a limit leaves out: halving a model adds 15% to unknown shares
FREE_PIECES = 30  # taken as familiar, so that a few unknown words in a short text say little

FEWEST_HELD_OUT = 10  # of each label, for an estimate
_ESTIMATED_AT = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999, 0.999999)


class Curve(NamedTuple):
    """The straight line from margins to log odds."""

    even: float  # the margin of even odds
    slope: float

    @classmethod
    def default(cls, spam: int, ham: int) -> Self:
        spam_doubt, ham_doubt = (max(lessons, FEW_LESSONS) ** -0.5 for lessons in (spam, ham))
        even = EVEN_MARGIN + HAM_DRIFT * ham_doubt - SPAM_DRIFT * spam_doubt
        gap = GAP + GAP_DOUBT * max(spam_doubt, ham_doubt)
        return cls(even if spam and ham else 0, SPAM_LOG_ODDS / gap)

    def log_odds(self, margin: float) -> float:
        return self.slope * (margin - self.even)

    def margin(self, log_odds: float) -> float:
        return self.even + log_odds / self.slope


class Familiarity(NamedTuple):
    """How much the lessons know of one message."""

    known: tuple[float, ...]
    """The share of known tokens in its text and, if it names a sender, its header and relations."""
    good_faith: float
    """That of its tokens, or none for a sender that only spam lessons have had."""

    @classmethod
    def of(cls, tokens: Tokens, rows: Rows, kept_share: float = 1) -> Self:
        """`kept_share` is that of the model's tokens which `learning.token_limit` has left it."""
        is_known = rows["spam"] + rows["ham"] > 0
        known, present = (
            np.bincount(tokens.places, counted, len(Kind) * PLACES).reshape(-1, PLACES) @ PASSAGES
            for counted in (is_known, None)
        )
        # The best-known passage stands for the text, or gibberish would buy any spam a way in.
        pieces = present[Kind.PIECE]
        passages = (known[Kind.PIECE] + FREE_PIECES * HIGHEST_USUAL[0]) / (pieces + FREE_PIECES)
        text = passages[pieces >= min(pieces[0], LEAST_PIECES)].max()
        kinds = (Kind.HEADER, Kind.RELATION) if present[Kind.RELATION, 0] else ()
        whole = (known[kind, 0] / max(present[kind, 0], 1) for kind in kinds)
        is_spammer = tokens.sender and rows["spam"][-1] > 0 and rows["ham"][-1] == 0
        # Tokens that were left out only look unknown.
        shares = tuple([1 - (1 - float(share)) * kept_share**RARITY for share in (text, *whole)])
        return cls(shares, 0 if is_spammer else tokens.good_faith)


class Calibration(Struct, frozen=True):
    """What a site's held-out lessons say about its margins. The default doubts nothing."""

    stretch: float = 1.0  # of the default log odds
    shift: float = 0.0
    usual: tuple[float, ...] = ()  # the medians of `Familiarity.known` in the site's spam


class Odds:
    """Gives the log odds of margins, for a site with so many lessons of each label."""

    def __init__(self, calibration: Calibration, spam: int, ham: int) -> None:
        self._usual = calibration.usual
        self._default = default = Curve.default(spam, ham)
        doublings = math.log2(max(ham / FEW_LESSONS, 1))
        self._margin_weight = MARGIN_WEIGHT + MARGIN_WEIGHT_GROWTH * doublings
        slope = default.slope * calibration.stretch
        least_even = LEAST_SPAM_MARGIN - SPAM_LOG_ODDS / slope
        self.curve = Curve(max(default.even - calibration.shift / slope, least_even), slope)

    def doubted(self, margin: float, familiarity: Familiarity) -> tuple[float, bool]:
        """Return the log odds of a margin, and whether they were held down as unfamiliar."""
        log_odds = self.curve.log_odds(margin)
        if log_odds <= 0 or not self._usual:
            return log_odds, False
        known = familiarity.known
        shortfalls = (max(short, 0) for short in map(sub, self._usual, known))
        beyond_even = max(margin, self._default.margin(SPAM_LOG_ODDS)) - self._default.even
        room = (
            HEADROOM
            + self._margin_weight * beyond_even
            + sum(map(mul, SHORTFALL_WEIGHTS, shortfalls))
            + BENEFIT_OF_DOUBT * familiarity.good_faith * (1 - sum(known) / len(known))
        )
        if room >= 0:
            return min(log_odds, SPAM_LOG_ODDS + room), False
        # Unfamiliar mail keeps its order, between 0.5 and 0.9.
        return SPAM_LOG_ODDS * log_odds / (SPAM_LOG_ODDS + log_odds), True


class Estimate(Struct, frozen=True):
    """How the held-out lessons fared. It knows nothing of how spam will change."""

    ham: int
    spam: int
    ham_above: tuple[int, ...]  # how many were tagged, at each of a row of thresholds
    spam_above: tuple[int, ...]

    def ham_lost(self, threshold: float) -> float:
        """Return the share of ham that this threshold would tag."""
        return float(np.interp(threshold, _ESTIMATED_AT, self.ham_above)) / self.ham

    def spam_missed(self, threshold: float) -> float:
        """Return the share of spam that this threshold would let by."""
        return 1 - float(np.interp(threshold, _ESTIMATED_AT, self.spam_above)) / self.spam

    def describe(self, threshold: float) -> str:
        return (
            f"{self.ham_lost(threshold):.1%} of ham tagged and {self.spam_missed(threshold):.0%} "
            f"of spam missed at threshold {threshold:g}, "
            f"on {self.ham:,} ham and {self.spam:,} spam held out of training"
        )


class HeldOut(NamedTuple):
    """A lesson as the model weighed it before it knew anything of the sender."""

    is_spam: bool
    margin: float
    familiarity: Familiarity


def calibrate(held_out: Sequence[HeldOut], spam: int, ham: int) -> Calibration:
    """Fit the odds of a model that has so many lessons of each label."""
    known = [lesson.familiarity.known for lesson in held_out if lesson.is_spam]
    usual = tuple(
        float(min(np.median([each[part] for each in known if part < len(each)] or most), most))
        for part, most in enumerate(HIGHEST_USUAL)
    )
    # The curve has no say over unfamiliar mail, so such lessons have none over the curve. Nor have
    # those that name no sender: their like could not be held out with them, so they look too easy.
    unfitted = Odds(Calibration(usual=usual), spam, ham)
    with_sender = (lesson for lesson in held_out if len(lesson.familiarity.known) > 1)
    familiar = [lesson for lesson in with_sender if _log_odds(unfitted, lesson) is not None]
    default = Curve.default(spam, ham)
    log_odds = np.array([default.log_odds(lesson.margin) for lesson in familiar])
    is_spam = np.array([lesson.is_spam for lesson in familiar], np.bool_)
    # How much of each label was taught says nothing of how much arrives, so both weigh the same.
    weights = np.where(is_spam, ham, spam) * 2 / (spam + ham)
    stretch, shift = _fit_logistic(log_odds, is_spam, weights)
    return Calibration(stretch, shift, usual)


def estimate(held_out: Sequence[HeldOut], odds: Odds) -> Estimate | None:
    """Count the errors on the held-out lessons. Returns None if there are too few to tell."""
    ham, spam = (
        np.array([_log_odds(odds, each) or 0 for each in held_out if each.is_spam == is_spam])
        for is_spam in (False, True)
    )
    if min(len(ham), len(spam)) < FEWEST_HELD_OUT:
        return None
    bars = [math.log(threshold / (1 - threshold)) for threshold in _ESTIMATED_AT]
    ham_above, spam_above = (tuple(int((side > bar).sum()) for bar in bars) for side in (ham, spam))
    return Estimate(len(ham), len(spam), ham_above, spam_above)


def _log_odds(odds: Odds, lesson: HeldOut) -> float | None:
    """Return None for a lesson that leans toward spam and is unfamiliar."""
    log_odds, is_unfamiliar = odds.doubted(lesson.margin, lesson.familiarity)
    return None if is_unfamiliar else log_odds


def _fit_logistic(log_odds: Floats, is_spam: NDArray[np.bool_], weights: Floats) -> list[float]:
    """Find the most probable stretch and shift under the prior, by Newton's method."""
    inputs = np.array([log_odds, np.ones(len(log_odds))])
    fit = default = np.array([1.0, 0.0])
    for _ in range(FITTING_STEPS):
        expected = (1 + np.tanh(fit @ inputs / 2)) / 2  # the logistic function, without overflow
        gradient = inputs @ (weights * (is_spam - expected)) - PRIOR @ (fit - default)
        curvature = inputs * (weights * expected * (1 - expected)) @ inputs.T + PRIOR
        step = np.linalg.solve(curvature, gradient)
        fit = fit + step / max(1, 4 * abs(step[0]), abs(step[1]))  # a long step would overshoot
        fit[0] = max(fit[0], LEAST_STRETCH)
    return [round(float(value), 4) for value in fit]
