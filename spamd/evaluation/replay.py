"""Replay labelled mail through the pipeline, on a model that is only in memory, and report on it.

Lookups are never made, so a rule that needs one does not apply.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from spamd.bayes.model import Model
from spamd.bayes.personal import Layers
from spamd.bayes.training import rebuild
from spamd.evaluation.corpus import Sample
from spamd.evaluation.measures import WARM_UP, Advice, Band, Outcome, Outcomes, advise
from spamd.filtering.address_books import AddressBooks
from spamd.filtering.decision import Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.precedence import decide
from spamd.filtering.published import Published
from spamd.learning.model import count_lesson, rebuild_is_due
from spamd.mail.extract import unpack
from spamd.settings.schema import Settings

Feedback = Literal["all", "errors", "none"]

# With every message a lesson, the live learner's rebuilds would learn each one fifty times over.
# So here a rebuild also waits until the mail scored since the last passes this share of the ledger.
PATIENCE = 0.1
# Each single lesson copies the model's overlay, so that must not grow long.
OVERLAY_LESSONS = 100
REJECT_SHARE = 0.1  # of the budget: a rejected message costs more than one in the Junk folder
FOLDS = 4


class _InMemory(Published):
    """Stands in for the live model and personal layers, which may know the mail under test."""

    model: Model

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.layers = Layers(Path(os.devnull))
        self.address_books = AddressBooks(Path(os.devnull))
        self.lists.refresh()

    def model_for(self, fingerprint: str) -> Model:
        return self.model


class ReplayFilter:
    """A filter that starts from `lessons`, taught in bulk, and then takes one at a time.

    With a `user`, all mail is addressed to them.
    """

    def __init__(
        self,
        settings: Settings,
        lessons: Iterable[Sample] = (),
        user: str | None = None,
        patience: float = PATIENCE,
    ) -> None:
        settings = replace(settings, scorer=replace(settings.scorer, minimum_lessons=0))
        self._published = _InMemory(settings)
        self._pipeline = Pipeline(settings, self._published)
        self._recipients = [user] if user else []
        self._patience = patience
        self._ledger = {lesson.example.identity: lesson.example for lesson in lessons}
        self._rebuild()

    @property
    def threshold(self) -> float:
        [recipient] = self._pipeline.unscored(Envelope("", self._recipients)).recipients
        return recipient.policy.threshold

    def screen(self, sample: Sample) -> Screening:
        self._scored += 1
        envelope = Envelope(sample.envelope_sender, self._recipients)
        # Without the stored bytes, in which an earlier verdict would give the label away.
        mail = self._pipeline.mail(b"", unpack(sample.extract), envelope)
        [evidence] = self._pipeline.analyse_all([mail], [sample.example.tokens()])
        return decide(evidence)

    def learn(self, sample: Sample) -> None:
        """As in the live ledger, a message counts once, under its latest label."""
        lesson, known = sample.example, self._ledger.get(sample.example.identity)
        counted_as = known.is_spam if known else None
        if counted_as == lesson.is_spam:
            return
        self._ledger[lesson.identity] = lesson
        self._provisional += 1
        size = len(self._ledger)
        if rebuild_is_due(self._provisional, size) and self._scored > self._patience * size:
            self._rebuild()
            return
        model = count_lesson(self._published.model, lesson.tokens(), lesson.is_spam, counted_as)
        if self._provisional % OVERLAY_LESSONS == 0:
            model = Model.from_rows(model.rows(), model.summary)
        self._published.model = model

    def _rebuild(self) -> None:
        fingerprint = self._pipeline.tokenizer.fingerprint
        self._published.model = rebuild(list(self._ledger.values()), fingerprint)
        self._provisional = self._scored = 0


def replay(
    spam_filter: ReplayFilter, stream: Iterable[Sample], feedback: Feedback
) -> Iterator[Outcome]:
    """Yield what each message gets before the filter is told its label, if it ever is."""
    for sample in stream:
        screening = spam_filter.screen(sample)
        decision = screening.single
        yield Outcome(sample.is_spam, decision.probability, _log_odds(screening))
        if feedback == "all" or (feedback == "errors" and decision.is_spam != sample.is_spam):
            spam_filter.learn(sample)


def _log_odds(screening: Screening) -> float:
    """Return the score's log odds, or those of the probability that a rule put in its place."""
    probability = screening.single.probability
    if screening.score and not screening.single.rule:
        return screening.score.log_odds
    if probability in (0, 1):
        return math.inf if probability else -math.inf
    return math.log(probability / (1 - probability))


class Trial(NamedTuple):
    feedback: Feedback
    threshold: float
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
    samples: Sequence[Sample],
    settings: Settings,
    feedback: Feedback,
    split: float | None = None,
    user: str | None = None,
    progress: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
) -> Trial:
    """Teach the first `split` of `samples` in bulk, and replay the rest.

    By default that is none of them with `all` feedback, and otherwise half.
    """
    if split is None:
        split = 0 if feedback == "all" else 0.5
    taught = int(round(len(samples) * split, 6))  # 0.29 of 100 is 28.99999 in floats
    spam_filter = ReplayFilter(settings, samples[:taught], user)
    scored = Outcomes.of(replay(spam_filter, progress(samples[taught:]), feedback))
    # A small collection cannot spare a full warm-up.
    warm_up = 0 if taught else min(WARM_UP, scored.spam // 2, scored.ham // 2)
    return Trial(feedback, spam_filter.threshold, taught, warm_up, scored)


def report_on(trial: Trial, settings: Settings, budget: float) -> Report:
    """`budget` is the share of ham that may be tagged."""
    measured, threshold = trial.measured, trial.threshold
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


def find_suspects(samples: Sequence[Sample], settings: Settings, most: int) -> list[Suspect]:
    """Find the messages that are most likely mislabelled, the most firmly contradicted first.

    A replay judges early mail on little training, and mail taught in bulk not at all. So here every
    message is judged by a filter that was taught most of the others, later ones too.
    """
    found = []
    for fold in range(FOLDS if most > 0 else 0):
        judge = ReplayFilter(settings, (sample for sample in samples if _fold(sample) != fold))
        for sample in samples:
            if _fold(sample) == fold and (score := judge.screen(sample).score):
                against = -score.log_odds if sample.is_spam else score.log_odds
                found.append((against, sample, score.probability))
    return [
        Suspect(sample.source, sample.label, probability, unpack(sample.extract).subject)
        for against, sample, probability in nlargest(most, found, key=itemgetter(0))
        if against > 0
    ]


def _fold(sample: Sample) -> int:
    """Copies of a message share a fold, so that none vouches for another."""
    return sample.example.identity[-1] % FOLDS
