"""The one way from a message to its verdicts. Every protocol and command takes it."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple, replace

from spamd.bayes.personal import Layer
from spamd.bayes.scoring import Score, score_all
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.tokens import Tokens
from spamd.filtering.decision import Decision, Screening, Verdict
from spamd.filtering.envelope import Envelope
from spamd.filtering.policy import REJECT_POINTS, Policies, Policy
from spamd.filtering.published import Published
from spamd.filtering.rules import Rules, Ruling
from spamd.filtering.users import user_of
from spamd.mail.extract import Extract
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings

OPT_OUT = Ruling("opt-out", is_spam=False)


class _Outcome(Struct, frozen=True):
    verdict: Verdict
    probability: float = 0.5
    points: float = 0.0
    reject: bool = False
    rule: str | None = None

    def spared(self) -> "_Outcome":
        """Delivered after all, and so without the points at which people delete mail."""
        return replace(self, reject=False, points=min(self.points, REJECT_POINTS - 0.1))


_Judge = Callable[[Policy, Layer | None], _Outcome]
"""The outcome under a policy, with a user's personal layer or without."""


class Pipeline:
    def __init__(self, settings: Settings, published: Published) -> None:
        self.settings, self.published = settings, published
        self.tokenizer = Tokenizer(settings.scorer)
        self._policies, self._rules = Policies(settings), Rules(settings.trust)
        self._who_is = lru_cache(maxsize=1024)(self._look_up)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """A pipeline on the model as it is published now."""
        published = Published(settings)
        published.refresh()
        return cls(settings, published)

    def screen(self, raw: bytes, envelope: Envelope) -> Screening:
        return self.screen_all([self.read(raw)], envelope)[0]

    def read(self, raw: bytes) -> Extract:
        return read_mail(raw, self.settings.trust.authserv_id)

    def screen_all(self, extracts: Sequence[Extract], envelope: Envelope) -> list[Screening]:
        """Up to `tokenizer.AT_ONCE` messages, for less than each would cost alone."""
        model = self.published.model_for(self.tokenizer.fingerprint)
        if model is None:
            return [self.unscored(envelope, extract) for extract in extracts]
        minimum = self.settings.scorer.minimum_lessons
        lacking = max(minimum - model.summary.spam, 0), max(minimum - model.summary.ham, 0)
        all_tokens = self.tokenizer.tokenize_all(extracts)
        scores = score_all(model, all_tokens, self.settings.scorer)

        screenings = []
        for extract, tokens, scored in zip(extracts, all_tokens, scores, strict=True):
            if any(lacking):
                judge = _always(_Outcome(Verdict.UNTRAINED, scored.probability))
            else:
                judge = partial(_by_score, tokens, scored)
            decisions, site = self._decide(envelope, extract, judge)
            screenings.append(Screening(decisions, site, extract, scored, lacking))
        return screenings

    def unscored(self, envelope: Envelope, extract: Extract | None = None) -> Screening:
        """For a message that cannot be scored. The rules still hold."""
        decisions, site = self._decide(envelope, extract, _always(_Outcome(Verdict.UNSCORED)))
        return Screening(decisions, site, extract, None)

    def _decide(
        self, envelope: Envelope, extract: Extract | None, by_score: _Judge
    ) -> tuple[list[Decision], Decision]:
        """The decisions for each group of recipients, and the site's."""
        ruling = self._rules.ruling(extract, envelope)

        def judge(policy: Policy, layer: Layer | None) -> _Outcome:
            if fixed := OPT_OUT if policy.opt_out else ruling:
                outcome = _outcome(policy, float(fixed.is_spam), fixed.rule)
            else:
                outcome = by_score(policy, layer)
            return outcome.spared() if self.settings.policy.shadow else outcome

        # Recipients with the same policy and no lessons of their own fare alike.
        cases: dict[tuple[Policy, Layer | None], list[str]] = {}
        for recipient in envelope.recipients:
            policy, user = self._who_is(recipient)
            cases.setdefault((policy, self.published.layers.get(user)), []).append(recipient)
        policy, layer = next(iter(cases), (self._policies.site, None))
        if len(cases) <= 1 and not layer:
            site = _decision(judge(policy, None), envelope.recipients)
            return [site], site

        shared = judge(max([policy for policy, _ in cases], key=_leniency), None)
        decisions = _grouped((judge(*case), recipients) for case, recipients in cases.items())
        if shared.reject and not all(decision.reject for decision in decisions):
            shared = shared.spared()
        return decisions, _decision(shared, envelope.recipients)

    def _look_up(self, recipient: str) -> tuple[Policy, str]:
        user = user_of(recipient, self.settings.users)
        return self._policies.of(recipient, user), user


def _grouped(outcomes: Iterable[tuple[_Outcome, list[str]]]) -> list[Decision]:
    """One decision for all who can share a copy. It shows the mildest of their scores."""
    groups: dict[object, tuple[list[_Outcome], list[str]]] = {}
    for outcome, recipients in outcomes:
        alike, members = groups.setdefault(
            (outcome.verdict, outcome.reject, outcome.rule), ([], [])
        )
        alike.append(outcome)
        members += recipients
    return [_decision(min(alike, key=_severity), members) for alike, members in groups.values()]


def _by_score(tokens: Tokens, site: Score, policy: Policy, layer: Layer | None) -> _Outcome:
    if layer and (personal := layer.adjust(tokens, site)) is not site:
        return _outcome(policy, personal.probability, "personal")
    return _outcome(policy, site.probability)


def _always(outcome: _Outcome) -> _Judge:
    return lambda _policy, _layer: outcome


def _outcome(policy: Policy, probability: float, rule: str | None = None) -> _Outcome:
    verdict, points = policy.verdict(probability), policy.points(probability)
    return _Outcome(verdict, probability, points, policy.rejects(probability), rule)


def _severity(outcome: _Outcome) -> tuple[float, float]:
    return outcome.probability, outcome.points


def _leniency(policy: Policy) -> tuple[bool, float, float]:
    # An opt-out ranks last, or adding such a recipient would get spam past everyone else.
    return not policy.opt_out, policy.threshold, policy.reject_threshold or 1


def _decision(outcome: _Outcome, recipients: Sequence[str]) -> Decision:
    # Ids sort by time, which keeps the history's index compact.
    decision_id = f"{time.time_ns() // 1_000_000:011x}{random.getrandbits(36):09x}"
    return Decision(decision_id, tuple(recipients), *astuple(outcome))
