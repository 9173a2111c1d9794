"""A labelled corpus in memory, for any benchmark."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64

from spamd.evaluation.corpus import read_index


class Mail(NamedTuple):
    is_spam: bool
    raw: bytes


class Corpus(NamedTuple):
    name: str
    mail: list[Mail]  # in order of arrival

    @property
    def first_half(self) -> list[Mail]:
        return self.mail[: len(self.mail) // 2]

    @property
    def second_half(self) -> list[Mail]:
        return self.mail[len(self.mail) // 2 :]


def load(folder: Path) -> Corpus:
    """The corpus that `folder`/index lists."""
    mail = [Mail(is_spam, path.read_bytes()) for is_spam, path in read_index(folder / "index")]
    return Corpus(folder.resolve().name, mail)


def well_formed(corpus: Corpus) -> Corpus:
    """Add the empty line that Enron-Spam lacks after the Subject, and other filters rely on."""
    if not corpus.name.startswith("enron"):
        return corpus
    mail = [Mail(is_spam, raw.replace(b"\n", b"\n\n", 1)) for is_spam, raw in corpus.mail]
    return Corpus(corpus.name, mail)


def digest(mail: Iterable[Mail]) -> str:
    """A name for these very messages and labels, in this order."""
    hasher = xxh3_64()
    for is_spam, raw in mail:
        hasher.update(b"%d %d\n%b" % (is_spam, len(raw), raw))
    return hasher.hexdigest()
