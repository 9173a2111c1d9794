"""Replay labelled mail through a filter whose model is only in memory, and report on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from spamd.bayes.model import Model
from spamd.bayes.scoring import Score, score
from spamd.bayes.training import Example, learn_one, rebuild
from spamd.evaluation.corpus import Sample
from spamd.evaluation.measures import WARM_UP, Advice, Band, Outcome, Outcomes, advise
from spamd.learning.rebuilding import PROVISIONAL_SHARE
from spamd.settings.schema import Settings
from spamd.settings.scorer import ScorerSettings

Feedback = Literal["all", "errors", "none"]

# The live learner rebuilds when single lessons pass PROVISIONAL_SHARE of its ledger. With every
# message a lesson, that would learn each one fifty times over. So here a rebuild also waits until
# the mail scored since the last one passes this share of the ledger.
PATIENCE = 0.1
# Each single lesson copies the model's overlay, so that must not grow long.
OVERLAY_LESSONS = 100
REJECT_SHARE = 0.1  # of the budget: a rejected message costs more than one in the Junk folder
FOLDS = 4


class ReplayFilter:
    """A filter that starts from `lessons`, taught in bulk, and then takes one at a time."""

    def __init__(
        self, settings: ScorerSettings, lessons: Iterable[Example] = (), patience: float = PATIENCE
    ) -> None:
        self._settings = settings
        self._patience = patience
        self._ledger = {lesson.identity: lesson for lesson in lessons}
        self._rebuild()

    def _rebuild(self) -> None:
        self._model = rebuild(list(self._ledger.values()), "replay")
        self._provisional = self._scored = 0

    def score(self, example: Example) -> Score:
        self._scored += 1
        return score(self._model, example.tokens(), self._settings)

    def learn(self, lesson: Example) -> None:
        """As in the live ledger, a message counts once, under its latest label."""
        known = self._ledger.get(lesson.identity)
        counted_as = known.is_spam if known else None
        if counted_as == lesson.is_spam:
            return
        self._ledger[lesson.identity] = lesson
        self._provisional += 1
        size = len(self._ledger)
        if self._provisional > PROVISIONAL_SHARE * size and self._scored > self._patience * size:
            self._rebuild()
            return
        changes = learn_one(self._model, lesson.tokens(), lesson.is_spam, counted_as)
        self._model = self._model.with_changes(*changes)
        if self._provisional % OVERLAY_LESSONS == 0:
            self._model = Model.from_rows(self._model.rows(), self._model.summary)


def replay(
    spam_filter: ReplayFilter, stream: Iterable[Example], feedback: Feedback, threshold: float
) -> Iterator[Outcome]:
    """The score that each message gets before the filter is told its label, if it ever is."""
    for example in stream:
        found = spam_filter.score(example)
        yield Outcome(example.is_spam, found.probability, found.log_odds)
        is_wrong = (found.probability > threshold) != example.is_spam
        if feedback == "all" or (feedback == "errors" and is_wrong):
            spam_filter.learn(example)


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
    spam_filter = ReplayFilter(settings.scorer, examples[:taught])
    stream = progress(examples[taught:])
    scored = Outcomes.of(replay(spam_filter, stream, feedback, settings.policy.threshold))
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


class Suspect(Struct, frozen=True):
    source: str
    label: str
    probability: float
    subject: str


def find_suspects(samples: Sequence[Sample], settings: ScorerSettings, most: int) -> list[Suspect]:
    """Find the messages that are most likely mislabelled, the most firmly contradicted first.

    A replay judges early mail on little training, and mail taught in bulk not at all. So here every
    message is judged by a filter that was taught most of the others, later ones too.
    """
    found = nlargest(most, _contradicted(samples, settings), key=itemgetter(0))
    return [suspect for _, suspect in found]


def _contradicted(
    samples: Sequence[Sample], settings: ScorerSettings
) -> Iterator[tuple[float, Suspect]]:
    for fold in range(FOLDS):
        spam_filter = ReplayFilter(
            settings, (sample.example for sample in samples if _fold(sample) != fold)
        )
        for sample in samples:
            if _fold(sample) == fold:
                found = spam_filter.score(sample.example)
                against = -found.log_odds if sample.example.is_spam else found.log_odds
                if against > 0:
                    yield (
                        against,
                        Suspect(sample.source, sample.label, found.probability, sample.subject),
                    )


def _fold(sample: Sample) -> int:
    """Copies of a message share a fold, so that none vouches for another."""
    return sample.example.identity[-1] % FOLDS
