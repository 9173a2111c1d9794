"""Find the messages that are most likely filed under the wrong label.

A replay judges early mail on little training, and mail taught in bulk not at all. So here every
message is judged by a filter that was taught most of the others, later ones too.
"""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import itemgetter

from msgspec import Struct

from spamd.evaluation.replay import Pupil
from spamd.evaluation.samples import Sample
from spamd.settings.scorer import ScorerSettings

FOLDS = 4


class Suspect(Struct, frozen=True):
    source: str
    label: str
    probability: float
    subject: str


def find_suspects(samples: Sequence[Sample], settings: ScorerSettings, most: int) -> list[Suspect]:
    """Those that the rest of the mail contradicts, the most firmly contradicted first."""
    found = nlargest(most, _contradicted(samples, settings), key=itemgetter(0))
    return [suspect for _, suspect in found]


def _contradicted(
    samples: Sequence[Sample], settings: ScorerSettings
) -> Iterator[tuple[float, Suspect]]:
    for fold in range(FOLDS):
        pupil = Pupil(settings, (sample.example for sample in samples if _fold(sample) != fold))
        for sample in samples:
            if _fold(sample) == fold:
                found = pupil.score(sample.example)
                against = -found.log_odds if sample.example.is_spam else found.log_odds
                if against > 0:
                    yield (
                        against,
                        Suspect(sample.source, sample.label, found.probability, sample.subject),
                    )


def _fold(sample: Sample) -> int:
    """Copies of a message share a fold, so that none vouches for another."""
    return sample.example.identity[-1] % FOLDS
