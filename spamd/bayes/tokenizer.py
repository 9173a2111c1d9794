"""Cut a message into tokens, with no Python object for each."""

from typing import NamedTuple

import numpy as np

from spamd.bayes.tokens import HASH_BITS, Ids, Indexes, Kind, Tokens, first_of_each
from spamd.bayes.vocabulary import Vocabulary
from spamd.mail.extract import Extract
from spamd.settings.scorer import ScorerSettings

VERSION = 1  # raise it with any change to the tokens or to the scorer's constants

_MAX_BYTES = 6000
_BASE = 0x9E3779B97F4A7C15
_POWERS = np.full(_MAX_BYTES + 2, _BASE, np.uint64).cumprod()
_INVERSES = np.full(_MAX_BYTES + 2, pow(_BASE, -1, 2**64), np.uint64).cumprod() * 0xD6E8FEB86659FD93


class Spelled(NamedTuple):
    view: str
    text: str
    id: int


class Tokenizer:
    def __init__(self, settings: ScorerSettings) -> None:
        self._vocabulary = Vocabulary(settings)
        self.fingerprint = f"{VERSION}-{self._vocabulary.fingerprint}".rstrip("-")

    def tokenize(self, extract: Extract) -> Tokens:
        ids = np.concatenate([ids for _, ids, *_ in self._cut(extract)])
        ids.sort()
        return Tokens(ids[first_of_each(ids)])

    def spell(self, extract: Extract) -> list[Spelled]:
        """The same tokens as `tokenize` gives, each with its text."""
        found = {
            token: Spelled(kind.view, data[start:end].decode(errors="backslashreplace"), token)
            for kind, ids, data, starts, ends in self._cut(extract)
            for token, start, end in zip(ids.tolist(), starts.tolist(), ends.tolist(), strict=True)
        }
        return list(found.values())

    def _cut(self, extract: Extract) -> list[tuple[Kind, Ids, bytes, Indexes, Indexes]]:
        text = self._vocabulary.rewrite(f"{extract.subject}\n{extract.text[:_MAX_BYTES]}")
        found = []
        for part, single, pair in (
            (extract.header, Kind.HEADER, Kind.HEADER),
            (text, Kind.WORD, Kind.PAIR),
        ):
            data = b" " + part.encode()[:_MAX_BYTES] + b" "
            codes = np.frombuffer(data, np.uint8)
            inside = codes > 32
            edges = (inside[1:] != inside[:-1]).nonzero()[0]
            starts, ends = edges[::2], edges[1::2]
            sums = (codes * inside * _POWERS[: len(codes)]).cumsum()
            words = (sums[ends] - sums[starts]) * _INVERSES[starts]
            found.append((single, _ids(words, single), data, starts + 1, ends + 1))
            found.append(
                (
                    pair,
                    _ids(words[:-1] * 0xA0761D6478BD642F + words[1:], pair),
                    data,
                    starts[:-1] + 1,
                    ends[1:] + 1,
                )
            )
        starts = np.arange(max(min(len(data), 1500) - 3, 0))
        pieces = np.ndarray(len(starts), "<u4", data, strides=(1,)) * np.uint64(_BASE)
        return [*found, (Kind.PIECE, _ids(pieces, Kind.PIECE), data, starts, starts + 4)]


def _ids(hashes: Ids, kind: Kind) -> Ids:
    return hashes >> (64 - HASH_BITS) | np.uint64(kind << HASH_BITS)
