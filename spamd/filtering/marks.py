"""The header fields that carry a verdict, in the forms that existing mail rules look for."""

from spamd import __version__
from spamd.filtering.decision import SPAM_POINTS, Decision, Screening, Verdict
from spamd.mail.editing import Edits, is_verdict_field, tag_note
from spamd.settings.schema import Settings

OUR_FIELD = "X-Spam-Probability"
MOST_STARS = 50
_BOGOSITY = {Verdict.SPAM: "Spam", Verdict.HAM: "Ham"}


def edits_for(screening: Screening, decision: Decision, settings: Settings) -> Edits:
    policy = settings.policy
    ours = (OUR_FIELD, _summary(screening, decision))
    if policy.shadow:
        return Edits(add=[ours], remove=OUR_FIELD.lower().__eq__, subject_tag=None)

    fields = [("X-Spam-Flag", "YES")] if decision.is_spam else []
    fields += [
        ("X-Spam-Status", _status(decision)),
        ("X-Spam-Level", "*" * min(int(decision.points), MOST_STARS)),
        ours,
    ]
    if decision.is_spam and "X-Spam" in policy.extra_fields:
        fields.append(("X-Spam", "Yes"))
    if "X-Bogosity" in policy.extra_fields:
        fields.append(("X-Bogosity", _bogosity(decision)))
    tag = policy.subject_tag if decision.is_spam else None
    if tag:
        fields += tag_note(tag)
    return Edits(add=fields, remove=is_verdict_field, subject_tag=tag)


def _status(decision: Decision) -> str:
    # Sieve rules search this for "yes" in any case, so it holds no text but ours, and no "BAYES".
    return (
        f"{'Yes' if decision.is_spam else 'No'}, score={decision.points:.1f} "
        f"required={SPAM_POINTS:.1f} tests={decision.verdict.upper()} version={__version__}"
    )


def _summary(screening: Screening, decision: Decision) -> str:
    summary = f"{decision.probability:.4f}; verdict={decision.verdict}; id={decision.id}"
    if decision.rule:
        summary += f"; rule={decision.rule.partition(' ')[0]}"  # the list's entry stays private
    if decision.verdict is Verdict.UNTRAINED:
        summary += "; lacks={} spam, {} ham".format(*screening.lacking)
    if screening.extract and screening.extract.truncated:
        summary += "; read=part"
    return summary


def _bogosity(decision: Decision) -> str:
    return (
        f"{_BOGOSITY.get(decision.verdict, 'Unsure')}, tests=bogofilter, "
        f"spamicity={decision.probability:.6f}, version={__version__}"
    )
