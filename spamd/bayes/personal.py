"""A user's own lessons, as a small layer on the site's score.

A layer keeps a sketch of each lesson. Mail that resembles one is pulled toward its label, and all
other mail keeps the site's score exactly. So a user who only ever reports spam loses no ham by it.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.bayes.model import Model
from spamd.bayes.scoring import Score, adaptive_score
from spamd.bayes.tokens import Ids, Kind, Tokens, kind_edges
from spamd.bayes.training import Example
from spamd.files import replacing

# A sketch samples the tokens of the header and of the text, and keeps 16 bits of each id.
HEADER_SAMPLE, TEXT_SAMPLE = 96, 160
SAMPLE = HEADER_SAMPLE + TEXT_SAMPLE
SKETCH = np.dtype(
    [
        ("keys", "<u2", SAMPLE),
        ("shares", "<f4", SAMPLE),  # add up to 1; rare tokens have more
        ("usual", "<f4"),  # the share that any message is likely to hold
        ("size", "<f4"),  # all the lesson's tokens
        ("is_spam", "<u4"),
    ]
)

# Resemblance runs from 0 for any message to 1 for a copy.
UNRELATED = 0.12  # up to here, a lesson has no say
AKIN = 0.25  # here, it has as much say as the site; beyond, steeply more
STEEPNESS = 3
NEAREST = 3  # only so many lessons of each label have a say
CONVICTION = 9.0  # the log odds toward which they pull
NEGLIGIBLE = 0.01


class Layer:
    def __init__(self, sketches: NDArray[np.void]) -> None:
        self.sketches = sketches

    def adjust(self, tokens: Tokens, site: Score) -> Score:
        """The user's score: `site` itself, unless the message resembles one of their lessons."""
        resemblance = self._resemblance(tokens.ids)
        if resemblance.max(initial=0) <= UNRELATED:
            return site
        say = (np.maximum(resemblance - UNRELATED, 0) / (AKIN - UNRELATED)) ** STEEPNESS
        is_spam = self.sketches["is_spam"] > 0
        spam, ham = (float(np.sort(say[side])[-NEAREST:].sum()) for side in (is_spam, ~is_spam))
        before = min(max(site.log_odds, -CONVICTION), CONVICTION)
        after = (before + CONVICTION * (spam - ham)) / (1 + spam + ham)
        if site.is_unfamiliar and 0 < before < after and spam < 1:
            return site  # a faint likeness must not turn the site's guess into a verdict
        return site if abs(after - before) < NEGLIGIBLE else replace(site, log_odds=after)

    def _resemblance(self, ids: Ids) -> NDArray[np.float32]:
        present = np.zeros(1 << 16, np.bool_)
        present[_keys(ids)] = True
        held = np.vecdot(present.take(self.sketches["keys"]), self.sketches["shares"])
        usual = self.sketches["usual"]
        # A long message holds all of a very short one by chance.
        proportion = np.sqrt(np.minimum(self.sketches["size"] / max(len(ids), 1), 1))
        resemblance: NDArray[np.float32] = (held - usual) / (1 - usual) * proportion
        return resemblance


def train_layer(site: Model, examples: Sequence[Example]) -> Layer:
    """`site` says which tokens are too common to tell messages apart."""
    in_order = sorted(examples, key=lambda example: example[:2])
    return Layer(np.array([_sketch(site, example) for example in in_order], SKETCH))


def _sketch(site: Model, example: Example) -> tuple[object, ...]:
    tokens = example.tokens()
    ids = tokens.ids
    # Relations are left out: they tell how mail is sent, and little of which mail it is.
    header, text, _ = np.split(ids, kind_edges(ids)[[Kind.WORD, Kind.RELATION]])
    header, text = _sample(header, HEADER_SAMPLE), _sample(text, TEXT_SAMPLE)
    sample = np.concatenate([header, text])
    rows = site.lookup(sample)
    frequency = (rows["spam"] + rows["ham"] + 1) / (site.summary.spam + site.summary.ham + 20)
    shares = np.log(frequency) ** 2
    shares /= shares.sum()
    keys, padded = np.zeros(SAMPLE, np.uint16), np.zeros(SAMPLE)
    keys[: len(sample)], padded[: len(sample)] = _keys(sample), shares
    usual = shares @ frequency
    usual += (1 - usual) * _reticence(site, tokens, example.is_spam)
    return keys, padded, usual, len(ids), example.is_spam


def _reticence(site: Model, tokens: Tokens, is_spam: bool) -> float:
    """How much closer than usual mail must be before this lesson speaks for it.

    A short lesson says little about other mail, and spam that the site knows says nothing new.
    """
    known = adaptive_score(site, tokens).probability if is_spam else 0
    return min(max(2 / math.sqrt(len(tokens.ids) + 1), known / 3), 0.5)


def _keys(ids: Ids) -> NDArray[np.uint16]:
    return (ids >> 24).astype(np.uint16)  # the lowest bits of a hash are poorly mixed


def _sample(ids: Ids, most: int) -> Ids:
    """Ids are hashes, so evenly spaced ones are a fair sample."""
    size = min(len(ids), most)
    return ids[np.arange(size) * len(ids) // max(size, 1)]


class Layers:
    """One small file a user, read when that user gets mail: no process holds idle users."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, user: str) -> Layer | None:
        try:
            with open(f"{self._folder}/{_file_name(user)}", "rb") as file:  # noqa: PTH123
                data = file.read()
        except OSError:
            return None
        return Layer(np.frombuffer(data, SKETCH, len(data) // SKETCH.itemsize))

    def write(self, user: str, layer: Layer) -> None:
        with replacing(self._folder / _file_name(user), durable=False) as file:
            file.write(layer.sketches.tobytes())

    def remove(self, user: str) -> None:
        (self._folder / _file_name(user)).unlink(missing_ok=True)

    def keep_only(self, users: Iterable[str]) -> None:
        wanted = set(map(_file_name, users))
        for path in self._folder.glob("*.layer"):
            if path.name not in wanted:
                path.unlink(missing_ok=True)


def _file_name(user: str) -> str:
    return hashlib.blake2b(user.encode(errors="replace"), digest_size=16).hexdigest() + ".layer"
