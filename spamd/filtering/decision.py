"""What the pipeline concludes about a message, and why."""

import random
import time
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from spamd.bayes.scoring import Score
from spamd.mail.extract import Extract

SPAM_POINTS = 5.0
"""SpamAssassin's customary `required` score; our threshold lies exactly there."""


class Verdict(StrEnum):
    HAM = "ham"
    UNSURE = "unsure"
    SPAM = "spam"
    UNTRAINED = "untrained"
    UNSCORED = "unscored"


class Action(StrEnum):
    """What became of a message."""

    DELIVERED = "delivered"
    TAGGED = "tagged"
    REJECTED = "rejected"
    QUARANTINED = "quarantined"
    DEFERRED = "deferred"
    REFUSED = "refused"  # by the next hop, for good


class Rule(Struct, frozen=True):
    """A kind of reason for a verdict, besides the site's score."""

    name: str
    """As header fields, the log, the history and the metrics spell it."""
    meaning: str
    """Completes "because...", for a person."""
    verdict: Verdict | None = None
    """HAM and SPAM settle a message whatever its score. UNSURE only keeps it from being ham."""
    tags_only: bool = False
    """Honest mail can trip it, so it gets none rejected unless `policy.rules` says so."""


class Reason(Struct, frozen=True):
    rule: Rule
    detail: str = ""
    """What matched, such as the entry of a list. It is for the postmaster, never the sender."""

    @property
    def name(self) -> str:
        return self.rule.name

    def __str__(self) -> str:
        return f"{self.name} {self.detail}" if self.detail else self.name


class Lacking(NamedTuple):
    """The lessons of each label that a filter needs before it gives verdicts."""

    spam: int = 0
    ham: int = 0

    @classmethod
    def of(cls, spam: int, ham: int, minimum: int) -> "Lacking":
        return cls(max(minimum - spam, 0), max(minimum - ham, 0))

    @property
    def is_trained(self) -> bool:
        return not (self.spam or self.ham)


class Decision(Struct, frozen=True):
    """The outcome for the recipients who get the same copy."""

    verdict: Verdict
    probability: float = 0.5
    points: float = 0.0
    """The probability on SpamAssassin's scale, with one decimal."""
    reject: bool = False
    rule: Reason | None = None
    """What decided, if the site's score did not."""
    reasons: tuple[Reason, ...] = ()
    """All that applied, in order of precedence, with `rule` among them."""
    recipients: tuple[str, ...] = ()
    """As the envelope spells them."""
    id: str = ""
    """Names this outcome in the header, the log and the history."""

    @property
    def is_spam(self) -> bool:
        return self.verdict is Verdict.SPAM

    @property
    def rule_names(self) -> list[str]:
        """What may be told of the reasons to a sender or a recipient."""
        return list(dict.fromkeys([reason.name for reason in self.reasons]))


def new_id() -> str:
    """Make a decision's id. Ids sort by time, which keeps the history's index compact."""
    return f"{time.time_ns() // 1_000_000:011x}{random.getrandbits(36):09x}"


class Screening(Struct, frozen=True):
    decisions: list[Decision]
    """At least one. Each recipient is in exactly one."""
    site: Decision
    """One answer for all, from the site's statistics. It rejects only if every recipient would."""
    extract: Extract | None
    score: Score | None
    """The site's score; None if the message was not scored."""
    lacking: Lacking = Lacking()

    @property
    def single(self) -> Decision:
        """Choose one decision for all: the recipients' own if they agree, else the site's."""
        if len(self.decisions) == 1:
            return self.decisions[0]
        if any(decision.is_spam == self.site.is_spam for decision in self.decisions):
            return self.site
        mildest = min(self.decisions, key=lambda decision: (decision.reject, decision.probability))
        return replace(mildest, recipients=self.site.recipients, id=self.site.id)
