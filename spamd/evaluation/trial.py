"""One whole evaluation: divide the mail, replay it, and sum up what happened."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from spamd.bayes.training import Example
from spamd.evaluation.measures import WARM_UP, Band, Outcomes
from spamd.evaluation.replay import Feedback, Pupil, replay
from spamd.evaluation.thresholds import Advice, advise
from spamd.settings.schema import Settings

REJECT_SHARE = 0.1  # of the budget: a rejected message costs more than one in the Junk folder


class Trial(NamedTuple):
    feedback: Feedback
    taught: int  # the first so many messages were taught in bulk, and not scored
    warm_up: int  # lessons of each class before a score counts
    scored: Outcomes

    @property
    def measured(self) -> Outcomes:
        return self.scored.after_warm_up(self.warm_up)


class Report(Struct, frozen=True, kw_only=True):
    method: str
    feedback: Feedback
    taught: int
    warm_up: int  # messages that were scored but are in none of the figures below
    ham: int
    spam: int
    threshold: float
    ham_lost: int
    spam_missed: int
    auc: float | None
    brier_score: float
    calibration: list[Band]
    recommendations: list[Advice]


def run_trial(
    examples: Sequence[Example],
    settings: Settings,
    feedback: Feedback,
    split: float | None = None,
    progress: Callable[[Sequence[Example]], Iterable[Example]] = iter,
) -> Trial:
    """Teach the first `split` of `examples` in bulk, and replay the rest.

    By default that is none of them with `all` feedback, and otherwise half.
    """
    if split is None:
        split = 0 if feedback == "all" else 0.5
    taught = int(round(len(examples) * split, 6))  # 0.29 of 100 is 28.99999 in floats
    pupil = Pupil(settings.scorer, examples[:taught])
    stream = progress(examples[taught:])
    scored = Outcomes.of(replay(pupil, stream, feedback, settings.policy.threshold))
    # A small collection cannot spare a full warm-up.
    warm_up = 0 if taught else min(WARM_UP, scored.spam // 2, scored.ham // 2)
    return Trial(feedback, taught, warm_up, scored)


def report_on(trial: Trial, settings: Settings, budget: float) -> Report:
    """`budget` is the share of ham that may be tagged."""
    measured, threshold = trial.measured, settings.policy.threshold
    errors = measured.ranking_errors()
    return Report(
        method=settings.scorer.method,
        feedback=trial.feedback,
        taught=trial.taught,
        warm_up=len(trial.scored.is_spam) - len(measured.is_spam),
        ham=measured.ham,
        spam=measured.spam,
        threshold=threshold,
        ham_lost=measured.ham_lost(threshold),
        spam_missed=measured.spam_missed(threshold),
        auc=None if errors is None else 1 - errors,
        brier_score=measured.brier_score(),
        calibration=measured.calibration(),
        recommendations=[
            advise(measured, "policy.threshold", budget),
            advise(measured, "policy.reject_threshold", budget * REJECT_SHARE),
        ],
    )
