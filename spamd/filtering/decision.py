"""What the pipeline concludes about a message."""

from enum import StrEnum

from msgspec import Struct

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


class Decision(Struct, frozen=True):
    """The outcome for the recipients who get the same copy."""

    id: str
    """Names this outcome in the header, the log and the history."""
    recipients: tuple[str, ...]
    """As the envelope spells them."""
    verdict: Verdict
    probability: float
    points: float
    """The probability on SpamAssassin's scale, with one decimal."""
    reject: bool = False
    rule: str | None = None
    """What decided, if not the score: `gtube`, `allow-sender example.com`, `opt-out`..."""

    @property
    def is_spam(self) -> bool:
        return self.verdict is Verdict.SPAM


class Screening(Struct, frozen=True):
    decisions: list[Decision]
    """At least one. Each recipient is in exactly one."""
    site: Decision
    """One answer for all, from the site's statistics. It rejects only if every recipient would."""
    extract: Extract | None
    score: Score | None
    """The site's score; None if the message was not scored."""
    lacking: tuple[int, int] = (0, 0)
    """The spam and ham lessons that an untrained filter still needs."""

    @property
    def single(self) -> Decision:
        """For a protocol with one answer: the recipients' own if they agree, else the site's."""
        return self.decisions[0] if len(self.decisions) == 1 else self.site
