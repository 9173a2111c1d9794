"""Turn a probability into a verdict, by the thresholds of the site, a domain or a recipient."""

import math
from typing import NamedTuple

from spamd.filtering.decision import SPAM_POINTS, Verdict
from spamd.filtering.envelope import domain_name, split_address, user_of
from spamd.settings.schema import RecipientPolicy, Settings

REJECT_POINTS = 15.0  # people delete mail at this level, so only the reject band reaches it
ALMOST_CERTAIN = 1 - 1e-9


class Policy(NamedTuple):
    threshold: float
    reject_threshold: float | None
    opt_out: bool = False
    shadow: bool = False
    rejecting_rules: frozenset[str] = frozenset()

    def verdict(self, probability: float) -> Verdict:
        if probability > self.threshold:
            return Verdict.SPAM
        return Verdict.UNSURE if probability >= 0.5 else Verdict.HAM

    def rejects(self, probability: float) -> bool:
        """Only spam is rejected, even if a recipient's threshold lies above the reject band."""
        if self.reject_threshold is None:
            return False
        return probability > max(self.threshold, self.reject_threshold)

    def points(self, probability: float) -> float:
        """SpamAssassin's scale. Exim and Sieve compare these, so none may round across a band."""
        if probability <= self.threshold:
            return min(round(SPAM_POINTS * probability / self.threshold, 1), 4.9)
        excess = _log_odds(probability) - _log_odds(self.threshold)
        if self.rejects(probability):
            return round(REJECT_POINTS + excess, 1)
        return min(round(SPAM_POINTS + excess, 1), 14.9)

    def overridden(self, change: RecipientPolicy | None) -> "Policy":
        if change is None:
            return self
        given = change.reject_threshold
        reject_threshold = self.reject_threshold if given == "inherit" else given
        return self._replace(
            threshold=change.threshold or self.threshold,
            reject_threshold=None if reject_threshold == "never" else reject_threshold,
            opt_out=self.opt_out if change.opt_out is None else change.opt_out,
        )


class Policies:
    """A recipient's own policy overrides their domain's, which overrides the site's."""

    def __init__(self, settings: Settings) -> None:
        site = settings.policy
        rejecting = frozenset(name for name, action in site.rules.items() if action == "reject")
        self.site = Policy(
            site.threshold, site.reject_threshold, shadow=site.shadow, rejecting_rules=rejecting
        )
        self._by_domain: dict[str, RecipientPolicy] = {}
        self._by_user: dict[str, RecipientPolicy] = {}
        for name, change in settings.policy.recipients.items():
            if "@" in name[1:]:
                self._by_user[user_of(name, settings.users)] = change
            else:
                self._by_domain[domain_name(name.removeprefix("@"))] = change

    def of(self, recipient: str, user: str) -> Policy:
        policy = self.site
        if self._by_domain:
            policy = policy.overridden(self._by_domain.get(split_address(recipient)[1]))
        return policy.overridden(self._by_user.get(user))


def _log_odds(probability: float) -> float:
    probability = min(probability, ALMOST_CERTAIN)
    return math.log(probability / (1 - probability))
