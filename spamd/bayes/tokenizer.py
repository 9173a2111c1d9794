"""Cut a message into tokens, with no Python object for each.

There are four views of a message, each a set:

- header: the words of the sender's fields and of the message's traits, and adjacent pairs;
- word: the words of the subject and text with A to Z in lower case, and adjacent pairs;
- piece: their overlapping 4-byte pieces, which keep case and serve scripts without spaces;
- relation: how its sender, fields and links agree, each trait alone and with each other one.

A word is whatever stands between white space. Several messages can be cut at once, which spreads
the fixed cost of each NumPy call; the tokens are the same.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from spamd.bayes.features import (
    FIELD_BYTES,
    PIECE_BYTES,
    TRAIT_BYTES,
    WORD_BYTES,
    Vocabulary,
    header_view,
    text_view,
)
from spamd.bayes.relations import TRAITS, Relations, relations_of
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
from spamd.mail.extract import Extract
from spamd.settings.schema import ScorerSettings

VERSION = 6  # raise it with any change to tokens or training, and every site retrains by itself
OLDEST_USABLE = 4  # raise it too if the ids of words change, which older models could not score
AT_ONCE = 16  # messages; the arrays of more would not fit a processor's cache

_PIECE = np.dtype("<u4")
_SPACE = np.array(ord(" "), np.uint8)
_LONGEST_TEXT = sum(WORD_BYTES) + 1

# A word's hash is a polynomial in its bytes, modulo 2**64. So one running sum over a text gives the
# hash of every word in it: a difference of two sums, divided by the power at which the word starts.
_BASE = 0x9E3779B97F4A7C15
_MOST_BYTES = AT_ONCE * (_LONGEST_TEXT + FIELD_BYTES + TRAIT_BYTES + 8)  # with the separators
_POWERS = np.full(_MOST_BYTES, _BASE, np.uint64).cumprod()
_INVERSES = np.full(_MOST_BYTES, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_PAIRING = np.uint64(0xA0761D6478BD642F)
_MIXING = np.uint64(0xD6E8FEB86659FD93)

# A key stands for one occurrence: the message's number, the token's id, and its place in the low
# byte. One sort then groups the tokens of each message, with the first occurrence of each ahead.
_PLACE_BITS = np.uint64(8)
_HASH_MASK = np.uint64((2**HASH_BITS - 1) << int(_PLACE_BITS))
_ID_MASK = np.uint64(2**ID_BITS - 1)
_FIRST_IDS = np.arange(AT_ONCE, dtype=np.uint64) << np.uint64(ID_BITS)


def _tags(messages: int) -> Ids:
    """A key without its hash: for words, pairs and pieces, each message, and each stretch."""
    kinds = np.array(
        [[kind] * STRETCHES + [Kind.HEADER] for kind in (Kind.WORD, Kind.PAIR, Kind.PIECE)],
        np.uint64,
    )[:, None]
    places = (kinds * PLACES + np.arange(PLACES)).astype(np.uint64)
    ids: Ids = _FIRST_IDS[:messages, None] | kinds << np.uint64(HASH_BITS)
    return np.ravel(ids << _PLACE_BITS | places)


def _layouts() -> tuple[Indexes, Indexes]:
    """For each length of text: where its stretches and the header start, and their pieces."""
    lengths = np.arange(_LONGEST_TEXT + 1)[:, None]
    starts = -(-(lengths + 1) * np.arange(PLACES) // STRETCHES)
    pieces = np.maximum(lengths - _PIECE.itemsize + 1, 0)
    tail_start = np.maximum(pieces - PIECE_BYTES.tail, PIECE_BYTES.head)
    upto = np.minimum(starts, pieces)
    before = np.minimum(upto, PIECE_BYTES.head) + np.maximum(upto - tail_start, 0)
    return starts, np.diff(before, append=before[:, -1:])


_TAGS = [_tags(messages) for messages in range(AT_ONCE + 1)]
_PAST_THE_END = np.array([_MOST_BYTES])
_STRETCH_STARTS, _PIECE_COUNTS = _layouts()

# A relation token is a pair of traits. A trait that is paired with itself stands alone, as
# does the sender's address, which comes last.
_TRAIT_PAIRS = [*combinations_with_replacement(range(len(TRAITS)), 2), (-1, -1)]
_FIRST_TRAITS, _SECOND_TRAITS = np.array(_TRAIT_PAIRS).T.copy()
_VALUE_BITS = HASH_BITS - 8
_RELATION_TAGS = np.array(
    [Kind.RELATION << HASH_BITS | pair << _VALUE_BITS for pair in range(len(_TRAIT_PAIRS))],
    np.uint64,
)
_RELATION_PLACES = np.full(len(_TRAIT_PAIRS), Kind.RELATION * PLACES + STRETCHES, np.uint8)


class Spelled(NamedTuple):
    view: str
    text: str
    id: int


class Tokenizer:
    def __init__(self, settings: ScorerSettings) -> None:
        self._vocabulary = Vocabulary(settings)
        self.fingerprint = f"{VERSION}-{self._vocabulary.fingerprint}".rstrip("-")

    def tokenize(self, extract: Extract) -> Tokens:
        return self.tokenize_all([extract])[0]

    def tokenize_all(self, extracts: Sequence[Extract]) -> list[Tokens]:
        """Tokenize up to AT_ONCE messages in one pass."""
        keys = _keys([*map(self._text, extracts)], [*map(header_view, extracts)])
        keys.sort()
        keys = keys.take(run_starts(keys >> _PLACE_BITS))
        ids, places = keys >> _PLACE_BITS, keys.astype(np.uint8)
        edges = [*ids.searchsorted(_FIRST_IDS[: len(extracts)]).tolist(), len(ids)]
        ids &= _ID_MASK
        return [
            _with_relations(ids[start:end], places[start:end], relations_of(extract))
            for extract, (start, end) in zip(extracts, pairwise(edges), strict=True)
        ]

    def spell(self, extract: Extract) -> list[Spelled]:
        """The same tokens as `tokenize` gives, each with its text, view by view."""
        text, header = self._text(extract), header_view(extract)
        lines = [re.findall(rb"[^\0- ]+", part) for part in (text.lower(), header)]
        spellings = [word for line in lines for word in line]
        spellings += [b" ".join(line[at : at + 2]) for line in lines for at in range(len(line))]
        spellings += [piece.tobytes() for run in _pieces(text) for piece in run]
        ids = (_keys([text], [header]) >> _PLACE_BITS).tolist()
        spelled = dict(zip(ids, spellings, strict=True))
        if (relations := relations_of(extract)).values:
            traits = [*map(":".join, zip(TRAITS, relations.values, strict=True))]
            traits.append("sender:" + relations.sender)
            pairs = (traits[a] if a == b else f"{traits[a]} {traits[b]}" for a, b in _TRAIT_PAIRS)
            related = _relation_ids(relations).tolist()
            spelled.update(zip(related, map(str.encode, pairs), strict=True))
        return [
            Spelled(Kind(token >> HASH_BITS).view, raw.decode(errors="backslashreplace"), token)
            for token, raw in sorted(spelled.items(), key=lambda item: item[0] >> HASH_BITS)
        ]

    def _text(self, extract: Extract) -> bytes:
        return WORD_BYTES.of(self._vocabulary.rewrite(text_view(extract)).encode())


def is_usable(model: str, fingerprint: str) -> bool:
    """Whether a model with the first fingerprint can score the tokens of the second.

    After an upgrade, that keeps mail filtered until the rebuild is published.
    """
    version, _, vocabulary = model.partition("-")
    versions = map(str, range(OLDEST_USABLE, VERSION + 1))
    return model == fingerprint or (
        version in versions and vocabulary == fingerprint.partition("-")[2]
    )


def _with_relations(ids: Ids, places: NDArray[np.uint8], relations: Relations) -> Tokens:
    if not relations.values:
        return Tokens(ids, places, good_faith=relations.good_faith)
    related = _relation_ids(relations)
    return Tokens(
        np.concatenate([ids, related]),
        np.concatenate([places, _RELATION_PLACES]),
        related.item(-1) if relations.sender else 0,
        relations.good_faith,
    )


def _relation_ids(relations: Relations) -> Ids:
    """Return an id for each pair of traits, then the sender's. Each starts with its number."""
    sender = xxh3_64_intdigest(relations.sender.encode())
    hashes = np.array([*map(_value_hash, relations.values), sender], np.uint64)
    pairs = hashes.take(_FIRST_TRAITS) * _PAIRING + hashes.take(_SECOND_TRAITS)
    ids: Ids = pairs >> np.uint64(64 - _VALUE_BITS) | _RELATION_TAGS
    return ids


@lru_cache(maxsize=1024)
def _value_hash(value: str) -> int:
    return xxh3_64_intdigest(value.encode())


def _keys(texts: list[bytes], headers: list[bytes]) -> Ids:
    """A key for each word, then for the pair that each word begins, then for each piece."""
    spaced, stretch_starts, pieces, piece_counts = bytearray(b" "), [], [], []
    for text, header in zip(texts, headers, strict=True):
        stretch_starts.append(_STRETCH_STARTS[len(text)] + (len(spaced) - 1))
        spaced += b"%b %b " % (text.lower(), header)
        pieces += _pieces(text)
        piece_counts.append(_PIECE_COUNTS[len(text)])
    words, word_starts = _words(spaced)
    pairs = words * _PAIRING
    pairs[:-1] += words[1:]
    keys = np.concatenate([words, pairs, *pieces])
    keys *= _MIXING
    keys &= _HASH_MASK

    first_words = word_starts.searchsorted(np.concatenate([*stretch_starts, _PAST_THE_END]))
    word_counts = first_words[1:] - first_words[:-1]
    keys |= _TAGS[len(texts)].repeat(np.concatenate([word_counts, word_counts, *piece_counts]))
    # The last word of a text or a header begins no pair, so it just counts again.
    ends = first_words.tolist()
    for end in filter(None, ends[STRETCHES::PLACES] + ends[PLACES::PLACES]):
        keys[len(words) + end - 1] = keys[end - 1]
    return keys


def _words(spaced: bytearray) -> tuple[Ids, Indexes]:
    """The hash of each word in a text that has a space at both ends, and where the word starts."""
    codes = np.frombuffer(spaced, np.uint8)
    in_word = codes > _SPACE
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    sums = np.add.accumulate(codes * _POWERS[: len(codes)]).take(edges)
    starts = edges[::2]
    return (sums[1::2] - sums[::2]) * _INVERSES.take(starts), starts


def _pieces(text: bytes) -> list[NDArray[np.uint32]]:
    """All the pieces of a short text, or those at each end of a long one."""
    count = max(len(text) - _PIECE.itemsize + 1, 0)
    pieces: NDArray[np.uint32] = np.ndarray(count, _PIECE, text, 0, (1,))
    if count <= sum(PIECE_BYTES):
        return [pieces]
    return [pieces[: PIECE_BYTES.head], pieces[-PIECE_BYTES.tail :]]
