"""Put a peer through the same replays as spamd. That is slow, so its scores are cached."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.corpus import Corpus, Mail, digest
from benchmarks.peers import Peer

THRESHOLD = 0.9


class PeerReplays:
    """Every replay starts from the peer as the first half of the corpus left it."""

    def __init__(self, kind: type[Peer], corpus: Corpus, cache: Path) -> None:
        self._kind = kind
        self._corpus = corpus
        self._folder = cache / f"{kind.name}-{kind.version()}-{corpus.name}-{digest(corpus.mail)}"
        self._taught = self._folder / "taught"

    def scores(self, feedback: str) -> np.ndarray:
        """Of the whole corpus with `all` feedback; otherwise of its second half."""
        later = self.after_first_half(self._corpus.second_half, feedback)
        return np.concatenate([self._first_half(), later]) if feedback == "all" else later

    def after_first_half(self, mail: Sequence[Mail], feedback: str = "none") -> np.ndarray:
        saved = self._folder / f"{feedback}-{digest(mail)}.txt"
        if not saved.exists():
            self._first_half()
            with _scratch() as home:
                shutil.copytree(self._taught, home, dirs_exist_ok=True)
                np.savetxt(saved, self._replay(home, mail, feedback))
        return np.loadtxt(saved)

    def _first_half(self) -> np.ndarray:
        saved = self._folder / "first-half.txt"
        if not saved.exists():
            with _scratch() as home:
                scores = self._replay(home, self._corpus.first_half, "all")
                shutil.copytree(home, self._taught, dirs_exist_ok=True)
            np.savetxt(saved, scores)
        return np.loadtxt(saved)

    def _replay(self, home: Path, mail: Sequence[Mail], feedback: str) -> list[float]:
        print(f"{self._kind.name}: {len(mail)} of {self._corpus.name}", file=sys.stderr)
        scores = []
        with self._kind(home) as peer:
            for is_spam, raw in mail:
                scores.append(score := peer.score(raw))
                if feedback == "all" or (feedback == "errors" and (score > THRESHOLD) != is_spam):
                    peer.learn(raw, is_spam, score)
        return scores


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="peer-") as folder:
        yield Path(folder)
