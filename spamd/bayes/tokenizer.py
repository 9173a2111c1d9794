"""Cut a message into tokens, with no Python object for each.

There are three views of a message, each a set:

- header: the words of the sender's fields and of the message's traits, and adjacent pairs;
- word: the words of the subject and text with A to Z in lower case, and adjacent pairs;
- piece: their overlapping 4-byte pieces, which keep case and serve scripts without spaces.

A word is whatever stands between white space.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spamd.bayes.tokens import (
    HASH_BITS,
    ID_BITS,
    PLACES,
    STRETCHES,
    Ids,
    Indexes,
    Kind,
    Tokens,
    run_starts,
)
from spamd.bayes.views import FIELD_BYTES, PIECE_BYTES, TRAIT_BYTES, WORD_BYTES, header_view
from spamd.bayes.vocabulary import Vocabulary
from spamd.mail.extract import Extract
from spamd.settings.scorer import ScorerSettings

VERSION = 2  # raise it with any change to tokens or training, and every site retrains by itself

_PIECE = np.dtype("<u4")

# A word's hash is a polynomial in its bytes, modulo 2**64. So one running sum over a text gives the
# hash of every word in it: a difference of two sums, divided by the power at which the word starts.
_BASE = 0x9E3779B97F4A7C15
_LONGEST = sum(WORD_BYTES) + FIELD_BYTES + TRAIT_BYTES + 8  # with the separators
_POWERS = np.full(_LONGEST, _BASE, np.uint64).cumprod()
_INVERSES = np.full(_LONGEST, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_PAIRING = np.uint64(0xA0761D6478BD642F)
_MIXING = np.uint64(0xD6E8FEB86659FD93)
_OFFSETS = np.arange(_LONGEST)

# A key is a token's id with its place in the byte below, so one sort finds each first occurrence.
_PLACE_BITS = np.uint64(64 - ID_BITS)
_HASH_MASK = np.uint64(2**HASH_BITS - 1) << _PLACE_BITS
_HEADER, _WORD, _PAIR, _PIECES = (
    np.uint64(kind << HASH_BITS) << _PLACE_BITS | np.uint64(kind * PLACES) for kind in Kind
)


class Spelled(NamedTuple):
    view: str
    text: str
    id: int


class Tokenizer:
    def __init__(self, settings: ScorerSettings) -> None:
        self._vocabulary = Vocabulary(settings)
        self.fingerprint = f"{VERSION}-{self._vocabulary.fingerprint}".rstrip("-")

    def tokenize(self, extract: Extract) -> Tokens:
        keys = _keys(self._text(extract), header_view(extract))
        keys.sort()
        keys = keys.take(run_starts(keys >> _PLACE_BITS))
        return Tokens(keys >> _PLACE_BITS, keys.astype(np.uint8))

    def spell(self, extract: Extract) -> list[Spelled]:
        """The same tokens as `tokenize` gives, each with its text, in the message's order."""
        text, header = self._text(extract), header_view(extract)
        pieces = [text[at : at + _PIECE.itemsize] for at in _piece_starts(text).tolist()]
        spellings = [*_words_and_pairs(header), *_words_and_pairs(text.lower()), *pieces]
        ids = (_keys(text, header) >> _PLACE_BITS).tolist()
        return [
            Spelled(Kind(token >> HASH_BITS).view, raw.decode(errors="backslashreplace"), token)
            for token, raw in dict(zip(ids, spellings, strict=True)).items()
        ]

    def _text(self, extract: Extract) -> bytes:
        text = self._vocabulary.rewrite(f"{extract.subject}\n{extract.text}".strip())
        return WORD_BYTES.of(text.encode())


def _keys(text: bytes, header: bytes) -> Ids:
    """A key for each occurrence: of the header's words and pairs, the text's, and its pieces."""
    words, starts = _words(b" %b %b " % (text.lower(), header))
    pairs = words[:-1] * _PAIRING + words[1:]
    word_count = int(starts.searchsorted(len(text)))
    pair_count = max(word_count - 1, 0)
    piece_starts = _piece_starts(text)
    pieces = np.ndarray(_piece_count(text), _PIECE, text, strides=(1,)).take(piece_starts)

    of_header = words[word_count:], pairs[word_count:]
    keys = np.concatenate([*of_header, words[:word_count], pairs[:pair_count], pieces])
    keys *= _MIXING
    keys &= _HASH_MASK

    stretches = np.concatenate([starts[:word_count], starts[:pair_count], piece_starts])
    stretches *= STRETCHES
    stretches //= len(text) + 1
    tags = stretches.view(np.uint64)
    tags[:word_count] += _WORD
    tags[word_count : word_count + pair_count] += _PAIR
    tags[word_count + pair_count :] += _PIECES
    text_start = len(keys) - len(tags)
    keys[:text_start] |= _HEADER + STRETCHES
    keys[text_start:] |= tags
    return keys


def _words(spaced: bytes) -> tuple[Ids, Indexes]:
    """The hash of each word in a text that has a space at both ends, and where the word starts."""
    codes = np.frombuffer(spaced, np.uint8)
    in_word = codes > ord(" ")
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    sums = (codes * _POWERS[: len(codes)]).cumsum().take(edges)
    starts = edges[::2]
    return (sums[1::2] - sums[::2]) * _INVERSES.take(starts), starts


def _piece_count(text: bytes) -> int:
    return max(len(text) - _PIECE.itemsize + 1, 0)


def _piece_starts(text: bytes) -> Indexes:
    count = _piece_count(text)
    if count <= sum(PIECE_BYTES):
        return _OFFSETS[:count]
    return np.concatenate(
        [_OFFSETS[: PIECE_BYTES.head], _OFFSETS[count - PIECE_BYTES.tail : count]]
    )


def _words_and_pairs(text: bytes) -> list[bytes]:
    words = re.findall(rb"[^\0- ]+", text)
    return [*words, *map(b" ".join, pairwise(words))]
