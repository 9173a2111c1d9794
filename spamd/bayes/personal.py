"""A user's own lessons, as a small layer on the site's score.

A layer keeps a sketch of each lesson. Mail that resembles one is pulled toward its label, and all
other mail keeps the site's score exactly. So a user who only ever reports spam loses no ham by it.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.model import Model
from spamd.bayes.scoring import Score
from spamd.bayes.tokens import Ids, Kind, Tokens, kind_edges
from spamd.bayes.training import Example
from spamd.files import replacing

# A sketch samples the tokens of the header and of the text, and keeps the low 16 bits of each id.
HEADER_SAMPLE, TEXT_SAMPLE = 96, 160
HEADER_SHARE = 0.4
SKETCH = np.dtype(
    [
        ("keys", "<u2", HEADER_SAMPLE + TEXT_SAMPLE),
        ("shares", "<f4", HEADER_SAMPLE + TEXT_SAMPLE),  # add up to 1; rare tokens have more
        ("is_spam", "<u4"),
    ]
)

# Resemblance is the share of a sketch that a message holds.
UNRELATED = 0.2  # up to here, a lesson has no say
AKIN = 0.35  # here, it has as much say as the site; beyond, steeply more
STEEPNESS = 3
NEAREST = 3  # only so many lessons of each label have a say
CONVICTION = 9.0  # the log odds toward which they pull
NEGLIGIBLE = 0.01


class Layer:
    def __init__(self, sketches: NDArray[np.void]) -> None:
        self.sketches = sketches

    def adjust(self, tokens: Tokens, site: Score) -> Score:
        """The user's score: `site` itself, unless the message resembles one of their lessons."""
        present = np.zeros(1 << 16, np.bool_)
        present[tokens.ids.astype(np.uint16)] = True
        resemblance = np.vecdot(present.take(self.sketches["keys"]), self.sketches["shares"])
        if resemblance.max(initial=0) <= UNRELATED:
            return site
        say = (np.maximum(resemblance - UNRELATED, 0) / (AKIN - UNRELATED)) ** STEEPNESS
        is_spam = self.sketches["is_spam"] > 0
        spam, ham = (float(np.sort(say[side])[-NEAREST:].sum()) for side in (is_spam, ~is_spam))
        before = min(max(site.log_odds, -CONVICTION), CONVICTION)
        after = (before + CONVICTION * (spam - ham)) / (1 + spam + ham)
        return site if abs(after - before) < NEGLIGIBLE else site._replace(log_odds=after)


def train_layer(site: Model, examples: Sequence[Example]) -> Layer:
    """`site` says which tokens are too common to tell messages apart."""
    sketches = np.zeros(len(examples), SKETCH)
    for sketch, example in zip(sketches, sorted(examples, key=lambda e: e[:2]), strict=True):
        ids = example.tokens().ids
        header, text = np.split(ids, [kind_edges(ids)[Kind.WORD]])
        _fill(sketch, slice(HEADER_SAMPLE), header, HEADER_SHARE, site)
        _fill(sketch, slice(HEADER_SAMPLE, None), text, 1 - HEADER_SHARE, site)
        sketch["shares"] /= sketch["shares"].sum() or 1
        sketch["is_spam"] = example.is_spam
    return Layer(sketches)


def _fill(sketch: np.void, part: slice, ids: Ids, share: float, site: Model) -> None:
    keys, shares = sketch["keys"][part], sketch["shares"][part]
    if size := min(len(ids), len(keys)):
        sample = ids[np.arange(size) * len(ids) // size]  # ids are hashes, so any sample is fair
        rows, lessons = site.lookup(sample), site.summary.spam + site.summary.ham
        rarity = np.log((lessons + 2) / (rows["spam"] + rows["ham"] + 1)) ** 2
        keys[:size] = sample.astype(np.uint16)
        # A handful of tokens, such as a lone Content-Type, must not count as a whole header.
        shares[:size] = rarity / rarity.sum() * share * min(1, 4 * size / len(keys))


class Layers:
    """One small file a user, read when that user gets mail: no process holds idle users."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._prefix = f"{folder}{os.sep}"

    def get(self, user: str) -> Layer | None:
        try:
            with open(self._prefix + _file_name(user), "rb", buffering=0) as file:  # noqa: PTH123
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
