"""Read labelled mail once, and keep what a replay needs of it."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example, TokenSpool
from spamd.evaluation.arrival import arrival_order, arrival_time
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings


class Labelled(NamedTuple):
    source: str
    is_spam: bool
    raw: bytes


class Sample(NamedTuple):
    """Only `example` reaches the scorer: a file's name often gives its label away."""

    example: Example
    source: str
    subject: str
    arrived: float | None

    @property
    def label(self) -> str:
        return "spam" if self.example.is_spam else "ham"


@contextmanager
def sampled(mail: Iterable[Labelled], settings: Settings) -> Iterator[list[Sample]]:
    """Tokens that do not fit in memory lie in a nameless temporary file until the block ends."""
    tokenizer = Tokenizer(settings.scorer)
    with TokenSpool(Path(tempfile.gettempdir())) as spool:
        samples = []
        for source, is_spam, saved in mail:
            raw = original(saved)
            extract = read_mail(raw, settings.trust.authserv_id)
            example = Example(identity(raw), is_spam, spool.keep(tokenizer.tokenize(extract)))
            samples.append(Sample(example, source, extract.subject, arrival_time(raw)))
        yield samples


def by_arrival(samples: Sequence[Sample]) -> list[Sample]:
    labels = [sample.example.is_spam for sample in samples]
    return [samples[n] for n in arrival_order(labels, [sample.arrived for sample in samples])]
