"""Settings that turn a probability into a verdict: thresholds, users and trusted senders."""

from ipaddress import ip_network
from typing import Annotated, Literal

from msgspec import Meta

from spamd.settings.section import Conflict, Probability, Section, Word

SubjectTag = Annotated[
    str, Meta(pattern=r"^[^\x00-\x1f\x7f]{1,60}\Z", description='a short tag in quotes: "[SPAM]"')
]
Mailboxes = Annotated[
    str,
    Meta(
        pattern=r"^[^\s,;*<>/]*[^\s,;*<>/@.]\.?\Z",
        description="one address or domain to an entry, like sales@example.com or example.com",
    ),
]


class Network:
    """An IP network, or a single address."""

    def __init__(self, text: str) -> None:
        self.range = ip_network(text.replace("[", "").replace("]", ""), strict=False)

    def __repr__(self) -> str:
        return str(self.range)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.range == other.range

    def __hash__(self) -> int:
        return hash(self.range)


class RecipientPolicy(Section, frozen=True):
    """What differs for one domain or recipient. A key that is left out is inherited."""

    threshold: Probability | None = None
    reject_threshold: Probability | Literal["never", "inherit"] | None = "inherit"
    """As for the site, null means never."""
    opt_out: bool | None = None

    def __post_init__(self) -> None:
        _check_order(self.threshold, self.reject_threshold)


class PolicySettings(Section, frozen=True):
    threshold: Probability = 0.9
    reject_threshold: Probability | None = None
    subject_tag: SubjectTag | None = None
    extra_fields: tuple[Literal["X-Spam", "X-Bogosity"], ...] = ()
    shadow: bool = False
    recipients: dict[Mailboxes, RecipientPolicy] = {}  # noqa: RUF012 - msgspec copies it

    def __post_init__(self) -> None:
        _check_order(self.threshold, self.reject_threshold)


class UserSettings(Section, frozen=True):
    detail_delimiters: str = "+"
    local_domains: tuple[Word, ...] = ()


class TrustSettings(Section, frozen=True):
    authserv_id: Word | None = None
    allow_senders: tuple[Mailboxes, ...] = ()
    allow_networks: tuple[Network, ...] = ()
    block_senders: tuple[Mailboxes, ...] = ()
    block_networks: tuple[Network, ...] = ()

    def __post_init__(self) -> None:
        if self.allow_senders and not self.authserv_id:
            raise Conflict(
                "allow_senders",
                "matches only authenticated senders; set trust.authserv_id to the name that your "
                "server writes in Authentication-Results",
            )


def _check_order(threshold: float | None, reject_threshold: float | str | None) -> None:
    if threshold and isinstance(reject_threshold, float) and reject_threshold < threshold:
        raise Conflict(
            "reject_threshold",
            f"{reject_threshold} is below the threshold ({threshold}); raise it or lower that",
        )
