"""The runs that the accuracy tables are made of: spamd's and its peers', on one corpus."""

import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.accuracy_padding import padded_spam
from benchmarks.accuracy_peers import PeerReplays
from benchmarks.corpus import Corpus, Mail, well_formed
from benchmarks.peers import Peer
from spamd.bayes.training import Example
from spamd.evaluation.corpus import Labelled, Sample, sampled
from spamd.evaluation.measures import WARM_UP, Outcomes
from spamd.evaluation.replay import Feedback, ReplayFilter, replay, run_trial
from spamd.settings.schema import Settings

DEFAULTS = Settings()
US = "spamd"


class Runs:
    """Where several filters take part, their outcomes come by name, with spamd's first."""

    def __init__(self, corpus: Corpus, peers: Sequence[type[Peer]], cache: Path) -> None:
        self.name = corpus.name
        self._corpus = corpus
        self._well_formed = well_formed(corpus)
        self._peers = {peer.name: PeerReplays(peer, self._well_formed, cache) for peer in peers}
        self._replays: dict[Feedback, dict[str, Outcomes]] = {}

    def replays(self, feedback: Feedback) -> dict[str, Outcomes]:
        if feedback not in self._replays:
            found = {US: run_trial(self._samples, DEFAULTS, feedback).measured}
            for name, peer in self._peers.items():
                if feedback == "all":
                    whole = _outcomes(self._corpus.mail, peer.scores(feedback))
                    found[name] = whole.after_warm_up(WARM_UP)
                else:
                    found[name] = _outcomes(self._corpus.second_half, peer.scores(feedback))
            self._replays[feedback] = found
        return self._replays[feedback]

    def with_patience(self, patience: float) -> Outcomes:
        """The replay with all feedback, with rebuilds spaced otherwise."""
        outcomes = replay(ReplayFilter(DEFAULTS, patience=patience), self._samples, "all")
        return Outcomes.of(outcomes).after_warm_up(WARM_UP)

    def with_settings(self, settings: Settings) -> Outcomes:
        """The second half, after the first was taught."""
        return run_trial(_samples(self._corpus.mail, settings), settings, "none").measured

    def lopsided(self, spam: int, ham: int, seed: int) -> Outcomes:
        """All the other mail, after a random sample of so many spam and ham was taught."""
        lessons, rest, wanted = [], [], {True: spam, False: ham}
        for sample in random.Random(seed).sample(self._samples, len(self._samples)):
            wanted[sample.is_spam] -= 1
            (lessons if wanted[sample.is_spam] >= 0 else rest).append(sample)
        return Outcomes.of(replay(ReplayFilter(DEFAULTS, lessons), rest, "none"))

    def padded(self, place: str) -> dict[str, Outcomes]:
        """The second half with its spam padded, after the first was taught."""
        corpus = self._well_formed
        is_ham = np.array([not is_spam for is_spam, _ in corpus.second_half])
        spam = padded_spam(corpus, place)
        mail = [message for message in corpus.second_half if not message.is_spam] + spam
        spam_filter = ReplayFilter(DEFAULTS, _samples(corpus.first_half))
        found = {US: Outcomes.of(replay(spam_filter, _samples(mail), "none"))}
        for name, peer in self._peers.items():
            scores = np.concatenate([peer.scores("none")[is_ham], peer.after_first_half(spam)])
            found[name] = _outcomes(mail, scores)
        return found

    @cached_property
    def _samples(self) -> list[Sample]:
        return _samples(self._corpus.mail)


def _samples(mail: Sequence[Mail], settings: Settings = DEFAULTS) -> list[Sample]:
    """With all their tokens in memory, so that they outlive the spool."""
    with sampled((Labelled("", is_spam, raw) for is_spam, raw in mail), settings) as samples:
        return [sample._replace(example=_in_memory(sample.example)) for sample in samples]


def _in_memory(example: Example) -> Example:
    tokens = example.tokens()
    return example._replace(tokens=lambda: tokens)


def _outcomes(mail: Sequence[Mail], scores: np.ndarray) -> Outcomes:
    """A peer's scores, which rank as well as their log odds would."""
    return Outcomes(np.array([is_spam for is_spam, _ in mail]), scores, scores)
