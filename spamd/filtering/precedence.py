"""Decide a message from its evidence. The order of precedence stands here, and nowhere else.

A recipient who has opted out gets everything. Otherwise the first finding with a verdict decides,
in the order of `SOURCES`. With none, the score does. Nothing here reads, waits or fails.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spamd.bayes.scoring import Score
from spamd.filtering.decision import Decision, Lacking, Reason, Rule, Screening, Verdict, new_id
from spamd.filtering.evidence import (
    Finding,
    Source,
    blocklists,
    correspondents,
    forgery,
    lists,
    programs,
    reports,
    upstream,
)
from spamd.filtering.policy import REJECT_POINTS, Policy
from spamd.mail.extract import Extract

SOURCES: Sequence[type[Source]] = (
    lists.LoggedIn,
    lists.Gtube,
    lists.BlockedNetworks,
    lists.ListedSenders,
    lists.AllowedNetworks,
    forgery.Forgery,
    programs.Programs,
    upstream.Upstream,
    correspondents.Correspondents,
    forgery.Imitation,
    reports.DeliveryReports,
    blocklists.Blocklists,
)

OPT_OUT = Rule("opt-out", "the recipient has opted out of filtering", Verdict.HAM)
PERSONAL = Rule("personal", "it resembles mail that the recipient has taught")
UNFAMILIAR = Rule("unfamiliar", "it is too unfamiliar to be called spam on its score")
RELEASED = Rule("released", "it was released from the quarantine", Verdict.HAM)

RULES = {
    rule.name: rule
    for rule in (
        OPT_OUT,
        *(r for source in SOURCES for r in source.rules),
        PERSONAL,
        UNFAMILIAR,
        RELEASED,
    )
}


def parse_reason(text: str) -> Reason:
    """The inverse of `str(reason)`. Another host may have stored a rule that is newer than ours."""
    name, _, detail = text.partition(" ")
    return Reason(RULES.get(name) or Rule(name, f"the rule {name} applied"), detail)


class Recipient(Struct, frozen=True):
    address: str | None
    """None stands for the site, when the envelope names nobody."""
    user: str | None
    policy: Policy


class Evidence(Struct, frozen=True):
    """All that is known of one message."""

    recipients: Sequence[Recipient]
    """At least one."""
    findings: Sequence[Finding]
    """In order of precedence. One that still has its lookup counts for nothing."""
    extract: Extract | None = None
    score: Score | None = None
    """The site's score; None if the message could not be scored."""
    lacking: Lacking = Lacking()
    personal: Mapping[str, float] = {}
    """The probability for each user whose own lessons change the site's."""


class _Case(Struct, frozen=True):
    """What a verdict depends on. Recipients for whom it is equal are judged once."""

    policy: Policy
    reasons: tuple[Reason, ...]
    personal: float | None = None


def decide(evidence: Evidence) -> Screening:
    found = [finding for finding in evidence.findings if not finding.lookup]
    cases: dict[_Case, list[Recipient]] = {}
    for recipient in evidence.recipients:
        cases.setdefault(_case(evidence, found, recipient), []).append(recipient)
    decisions = _grouped((_judge(evidence, case), members) for case, members in cases.items())

    site = decisions[0]
    if len(cases) > 1 or evidence.personal:
        common = (f.reason for f in found if all(f.concerns(r.user) for r in evidence.recipients))
        most_lenient = max((case.policy for case in cases), key=_leniency)
        site = _judge(evidence, _Case(most_lenient, tuple(common)))
        if site.reject and not all(decision.reject for decision in decisions):
            site = _spared(site)
        site = _addressed(site, evidence.recipients)
    return Screening(decisions, site, evidence.extract, evidence.score, evidence.lacking)


def worth_asking(evidence: Evidence) -> list[Finding]:
    """The findings whose lookups could change what happens to someone's copy."""
    if not (unanswered := [finding for finding in evidence.findings if finding.lookup]):
        return []
    # One recipient stands for all whom the same evidence concerns.
    typical = {_case(evidence, evidence.findings, each): each for each in evidence.recipients}

    def fates(assumed: Finding | None) -> list[tuple[Verdict, bool]]:
        found = [f for f in evidence.findings if f is assumed or not f.lookup]
        judged = (_judge(evidence, _case(evidence, found, each)) for each in typical.values())
        return [(decision.verdict, decision.reject) for decision in judged]

    now = fates(None)
    return [finding for finding in unanswered if fates(finding) != now]


def _case(evidence: Evidence, found: Iterable[Finding], recipient: Recipient) -> _Case:
    reasons = tuple([finding.reason for finding in found if finding.concerns(recipient.user)])
    return _Case(recipient.policy, reasons, evidence.personal.get(recipient.user or ""))


def _judge(evidence: Evidence, case: _Case) -> Decision:
    policy, reasons = case.policy, case.reasons
    if policy.opt_out:
        reasons = (Reason(OPT_OUT), *reasons)
    by_score = _by_score(evidence, case, reasons)
    for reason in reasons:
        if reason.rule.verdict is Verdict.HAM:
            return _by_probability(policy, 0.0, reason, reasons)
        if reason.rule.verdict is Verdict.SPAM:
            decision = _by_probability(policy, 1.0, reason, reasons)
            may_reject = not reason.rule.tags_only or reason.name in policy.rejecting_rules
            return decision if may_reject or by_score.reject else _spared(decision)
    doubt = next((reason for reason in reasons if reason.rule.verdict is Verdict.UNSURE), None)
    if doubt and by_score.verdict not in (Verdict.UNSURE, Verdict.SPAM):
        points = policy.points(min(0.5, policy.threshold))
        return Decision(Verdict.UNSURE, 0.5, points, rule=doubt, reasons=reasons)
    return by_score


def _by_score(evidence: Evidence, case: _Case, reasons: tuple[Reason, ...]) -> Decision:
    if evidence.score is None:
        return Decision(Verdict.UNSCORED, reasons=reasons)
    site = evidence.score.probability
    probability = site if case.personal is None else case.personal
    # No threshold lets a guess count, unless the recipient's own lessons have raised it.
    if evidence.score.is_unfamiliar and evidence.lacking.is_trained and 0.5 <= probability <= site:
        points = case.policy.points(min(probability, case.policy.threshold))
        return Decision(Verdict.UNSURE, probability, points, reasons=(*reasons, Reason(UNFAMILIAR)))
    if case.personal is not None:
        personal = Reason(PERSONAL)
        return _by_probability(case.policy, case.personal, personal, (*reasons, personal))
    if not evidence.lacking.is_trained:
        return Decision(Verdict.UNTRAINED, site, reasons=reasons)
    return _by_probability(case.policy, site, None, reasons)


def _by_probability(
    policy: Policy, probability: float, rule: Reason | None, reasons: tuple[Reason, ...]
) -> Decision:
    verdict, points = policy.verdict(probability), policy.points(probability)
    decision = Decision(verdict, probability, points, policy.rejects(probability), rule, reasons)
    return _spared(decision) if policy.shadow else decision


def _spared(decision: Decision) -> Decision:
    """Delivered after all, and so without the points at which people delete mail."""
    return replace(decision, reject=False, points=min(decision.points, REJECT_POINTS - 0.1))


def _grouped(judged: Iterable[tuple[Decision, list[Recipient]]]) -> list[Decision]:
    """One decision for all who can share a copy. It shows the mildest of their scores."""
    groups: dict[object, tuple[list[Decision], list[Recipient]]] = {}
    for decision, recipients in judged:
        key = decision.verdict, decision.reject, decision.reasons
        alike, members = groups.setdefault(key, ([], []))
        alike.append(decision)
        members += recipients
    return [_addressed(min(alike, key=_severity), members) for alike, members in groups.values()]


def _severity(decision: Decision) -> tuple[float, float]:
    return decision.probability, decision.points


def _leniency(policy: Policy) -> tuple[bool, float, float]:
    # An opt-out ranks last, or adding such a recipient would get spam past everyone else.
    return not policy.opt_out, policy.threshold, policy.reject_threshold or 1


def _addressed(decision: Decision, recipients: Iterable[Recipient]) -> Decision:
    addresses = tuple([each.address for each in recipients if each.address is not None])
    return replace(decision, recipients=addresses, id=new_id())
