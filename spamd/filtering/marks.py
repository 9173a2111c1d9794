"""The header fields that carry a verdict, in the forms that existing mail rules look for."""

from collections.abc import Callable

from spamd.filtering.decision import SPAM_POINTS, Decision, Reason, Screening, Verdict
from spamd.filtering.evidence.upstream import UPSTREAM
from spamd.filtering.precedence import RELEASED
from spamd.mail.editing import Edits, is_verdict_field, tag_note
from spamd.settings.schema import Settings
from spamd.version import current_version

OUR_FIELD = "X-Spam-Probability"
MOST_STARS = 50
_FLAG_FIELDS = {"x-spam", "x-spam-flag"}
_SCORE_FIELDS = {"x-spam-status", "x-spam-level", "x-spam-probability", "x-spam-tag", "x-bogosity"}
_BOGOSITY = {Verdict.SPAM: "Spam", Verdict.HAM: "Ham"}


def edits_for(screening: Screening, decision: Decision, settings: Settings) -> Edits:
    summary = _summary(decision)
    if decision.verdict is Verdict.UNTRAINED:
        summary += f"; lacks={screening.lacking.spam} spam, {screening.lacking.ham} ham"
    if screening.extract and screening.extract.truncated:
        summary += "; read=part"
    if settings.policy.shadow:
        return Edits(add=[(OUR_FIELD, summary)], remove=OUR_FIELD.lower().__eq__)
    return _edits(decision, decision.verdict, summary, settings)


def edits_for_release(id: str, probability: float, settings: Settings) -> Edits:
    """Fields by which no rule files a released message as junk again."""
    reason = Reason(RELEASED)
    decision = Decision(Verdict.HAM, probability, rule=reason, reasons=(reason,), id=id)
    return _edits(decision, RELEASED.name, _summary(decision), settings)


def _edits(decision: Decision, test: str, summary: str, settings: Settings) -> Edits:
    policy = settings.policy
    # Sieve rules search this for "yes" in any case, so it holds no text but ours, and no "BAYES".
    status = (
        f"{'Yes' if decision.is_spam else 'No'}, score={decision.points:.1f} "
        f"required={SPAM_POINTS:.1f} tests={test.upper()} version={current_version()}"
    )
    fields = [("X-Spam-Flag", "YES")] if decision.is_spam else []
    fields += [
        ("X-Spam-Status", status),
        ("X-Spam-Level", "*" * min(int(decision.points), MOST_STARS)),
        (OUR_FIELD, summary),
    ]
    is_upstream_spam = UPSTREAM.name in decision.rule_names
    if decision.is_spam and (is_upstream_spam or "X-Spam" in policy.extra_fields):
        fields.append(("X-Spam", "Yes"))
    if "X-Bogosity" in policy.extra_fields:
        fields.append(("X-Bogosity", _bogosity(decision)))
    tag = policy.subject_tag if decision.is_spam else None
    if tag:
        fields += tag_note(tag)
    return Edits(add=fields, remove=_to_remove(decision, settings), subject_tag=tag)


def _to_remove(decision: Decision, settings: Settings) -> Callable[[str], bool]:
    """Every verdict field goes, but for the reports of a filter in front that we trust."""
    # Where we overrule that filter, a rule on any of its fields would junk the message.
    overrules = not decision.is_spam and {UPSTREAM.name, RELEASED.name} & {*decision.rule_names}
    if overrules or not settings.trust.upstream_verdict:
        return is_verdict_field
    is_unread = decision.verdict is Verdict.UNSCORED  # so its flag may be all that marks spam
    return (_SCORE_FIELDS if is_unread else _SCORE_FIELDS | _FLAG_FIELDS).__contains__


def _summary(decision: Decision) -> str:
    """Names each rule without its detail, so that the entries of lists stay private."""
    summary = f"{decision.probability:.4f}; verdict={decision.verdict}; id={decision.id}"
    names = decision.rule_names
    if decision.rule:
        summary += f"; rule={decision.rule.name}"
    if len(names) > bool(decision.rule):
        summary += f"; reasons={','.join(names)}"
    return summary


def _bogosity(decision: Decision) -> str:
    return (
        f"{_BOGOSITY.get(decision.verdict, 'Unsure')}, tests=bogofilter, "
        f"spamicity={decision.probability:.6f}, version={current_version()}"
    )
