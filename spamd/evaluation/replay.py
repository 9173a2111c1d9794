"""Score mail and learn from it as the live filter would, with a model that is only in memory."""

from collections.abc import Iterable, Iterator
from typing import Literal

from spamd.bayes.model import Model
from spamd.bayes.scoring import Score, score
from spamd.bayes.training import Example, learn_one, rebuild
from spamd.evaluation.measures import Outcome
from spamd.learning.rebuilding import PROVISIONAL_SHARE
from spamd.settings.scorer import ScorerSettings

Feedback = Literal["all", "errors", "none"]

# The live learner rebuilds when single lessons pass PROVISIONAL_SHARE of its ledger. With every
# message a lesson, that would learn each one fifty times over. So here a rebuild also waits until
# the mail scored since the last one passes this share of the ledger.
PATIENCE = 0.1
# Each single lesson copies the model's overlay, so that must not grow long.
OVERLAY_LESSONS = 100


class Pupil:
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
    pupil: Pupil, stream: Iterable[Example], feedback: Feedback, threshold: float
) -> Iterator[Outcome]:
    """The score that each message gets before the pupil is told its label, if it ever is."""
    for example in stream:
        found = pupil.score(example)
        yield Outcome(example.is_spam, found.probability, found.log_odds)
        is_wrong = (found.probability > threshold) != example.is_spam
        if feedback == "all" or (feedback == "errors" and is_wrong):
            pupil.learn(example)
