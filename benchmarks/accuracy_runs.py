"""The runs that the accuracy tables are made of: spamd's and its peers', on one corpus."""

import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.accuracy_padding import padded_spam
from benchmarks.accuracy_peers import THRESHOLD, PeerReplays
from benchmarks.corpus import Corpus, Mail, well_formed
from benchmarks.peers import Peer
from spamd.bayes.calibration import Estimate
from spamd.bayes.training import Example, rebuild
from spamd.evaluation.corpus import Labelled, Sample, sampled
from spamd.evaluation.measures import WARM_UP, Outcomes
from spamd.evaluation.replay import Feedback, ReplayFilter, replay, run_trial
from spamd.settings.schema import Settings

DEFAULTS = Settings()
US = "spamd"
FEEDBACKS: tuple[Feedback, ...] = ("all", "errors", "none")
LOPSIDED = ((50, 50), (500, 50), (1000, 200))  # spam and ham taught
SEEDS = 10


class Runs:
    """Where several filters take part, their outcomes come by name, with spamd's first."""

    def __init__(
        self, corpus: Corpus, peers: Sequence[type[Peer]], cache: Path, foreign: Sequence[Corpus]
    ) -> None:
        """The ham of the `foreign` corpora is scored by a model of this one."""
        self.name = corpus.name
        spam = sum(is_spam for is_spam, _ in corpus.mail)
        self.is_large = spam > max(LOPSIDED)[0] and len(corpus.mail) - spam > WARM_UP
        self._warm_up = WARM_UP if self.is_large else 0
        self.corpus = corpus
        self._foreign = foreign
        self._lopsided: dict[tuple[int, int], tuple[float, float]] = {}
        self._well_formed = well_formed(corpus)
        self._peers = {peer.name: PeerReplays(peer, self._well_formed, cache) for peer in peers}
        self._replays: dict[Feedback, dict[str, Outcomes]] = {}

    def replays(self, feedback: Feedback) -> dict[str, Outcomes]:
        if feedback not in self._replays:
            warm_up = self._warm_up if feedback == "all" else 0
            found = {US: run_trial(self._samples, DEFAULTS, feedback).scored.after_warm_up(warm_up)}
            for name, peer in self._peers.items():
                if feedback == "all":
                    whole = _outcomes(self.corpus.mail, peer.scores(feedback))
                    found[name] = whole.after_warm_up(warm_up)
                else:
                    found[name] = _outcomes(self.corpus.second_half, peer.scores(feedback))
            self._replays[feedback] = found
        return self._replays[feedback]

    def with_patience(self, patience: float) -> Outcomes:
        """The replay with all feedback, with rebuilds spaced otherwise."""
        outcomes = replay(ReplayFilter(DEFAULTS, patience=patience), self._samples, "all")
        return Outcomes.of(outcomes).after_warm_up(self._warm_up)

    def with_settings(self, settings: Settings) -> Outcomes:
        """The second half, after the first was taught."""
        return run_trial(_samples(self.corpus.mail, settings), settings, "none").measured

    def estimate(self) -> Estimate | None:
        """What a model of the first half expects of its own errors."""
        first_half = self._samples[: len(self._samples) // 2]
        examples = {sample.example.identity: sample.example for sample in first_half}
        return rebuild(list(examples.values()), "").summary.estimate

    @cached_property
    def foreign_ham(self) -> dict[str, float]:
        """The share of each foreign corpus's ham that is tagged, once all of this one is taught."""
        spam_filter = ReplayFilter(DEFAULTS, self._samples)
        tagged = {}
        for corpus in self._foreign:
            if corpus.name != self.name:
                ham = _samples([mail for mail in corpus.mail if not mail.is_spam])
                outcomes = Outcomes.of(replay(spam_filter, ham, "none"))
                tagged[corpus.name] = outcomes.ham_lost(THRESHOLD) / outcomes.ham
        return tagged

    def lopsided(self, spam: int, ham: int) -> tuple[float, float]:
        """The mean shares of ham tagged and spam missed, after so many lessons picked at random."""
        if (spam, ham) not in self._lopsided:
            tagged, missed = zip(
                *(rates(self._after(spam, ham, n)) for n in range(SEEDS)), strict=True
            )
            self._lopsided[spam, ham] = fmean(tagged), fmean(missed)
        return self._lopsided[spam, ham]

    def _after(self, spam: int, ham: int, seed: int) -> Outcomes:
        lessons, rest, wanted = [], [], {True: spam, False: ham}
        for sample in random.Random(seed).sample(self._samples, len(self._samples)):
            wanted[sample.is_spam] -= 1
            (lessons if wanted[sample.is_spam] >= 0 else rest).append(sample)
        return Outcomes.of(replay(ReplayFilter(DEFAULTS, lessons), rest, "none"))

    @cached_property
    def padded(self) -> dict[str, Outcomes]:
        """The second half with its spam padded, after the first was taught."""
        corpus = self._well_formed
        is_ham = np.array([not is_spam for is_spam, _ in corpus.second_half])
        spam = padded_spam(corpus)
        mail = [message for message in corpus.second_half if not message.is_spam] + spam
        spam_filter = ReplayFilter(DEFAULTS, _samples(corpus.first_half))
        found = {US: Outcomes.of(replay(spam_filter, _samples(mail), "none"))}
        for name, peer in self._peers.items():
            scores = np.concatenate([peer.scores("none")[is_ham], peer.after_first_half(spam)])
            found[name] = _outcomes(mail, scores)
        return found

    @cached_property
    def _samples(self) -> list[Sample]:
        return _samples(self.corpus.mail)


def has_opinion(outcomes: Outcomes) -> bool:
    """Some filters give all mail the same score until they have hundreds of lessons."""
    return bool(np.ptp(outcomes.probability))


def ranking_errors(outcomes: Outcomes) -> float:
    return 100 * outcomes.ranking_errors()


def rates(outcomes: Outcomes) -> tuple[float, float]:
    """Return the shares of ham tagged and of spam missed."""
    lost, missed = outcomes.ham_lost(THRESHOLD), outcomes.spam_missed(THRESHOLD)
    return lost / outcomes.ham, missed / outcomes.spam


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
