"""Sources of evidence besides the score. Each looks at a message and says what it finds.

To add one, subclass `Source` in a module here, and give it its line in `precedence.SOURCES`.

`examine` must not wait, since the worker serves nobody else meanwhile. Whatever takes the network
goes in a finding's `lookup`, which is awaited only if the finding would change a verdict.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from ipaddress import ip_network
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from spamd.filtering.decision import Reason, Rule
from spamd.filtering.envelope import Envelope, parse_ip
from spamd.filtering.published import Published
from spamd.mail.extract import Extract, Result
from spamd.mail.trace import read_hops
from spamd.settings.schema import Settings

# Not `is_private`, which also takes in the ranges that documentation and tests use for outsiders.
_PRIVATE = [
    ip_network(network)
    for network in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
        *("100.64.0.0/10", "::1", "fc00::/7", "fe80::/10"),
    )
]


class Finding(Struct, frozen=True):
    reason: Reason
    users: frozenset[str] | None = None
    """The users for whom it holds. None is everyone."""
    lookup: Callable[[], Awaitable[bool]] | None = None
    """If given, the finding holds only once this has said so. A failure says nothing."""

    def concerns(self, user: str | None) -> bool:
        return self.users is None or user in self.users


class Mail:
    """One message, as the sources see it, and the means to check who sent it."""

    def __init__(
        self,
        raw: bytes,
        extract: Extract,
        envelope: Envelope,
        users: Mapping[str, str],
        settings: Settings,
    ) -> None:
        self.raw = raw
        self.extract = extract
        """Empty if the message could not be read."""
        self.envelope = envelope
        self.users = users
        """The user behind each recipient."""
        self._settings = settings
        self._checks: dict[str, Awaitable[bool | None]] = {}

    @property
    def author(self) -> str | None:
        """The one address in From, which anyone can write."""
        mailbox = self.extract.authors.only
        return mailbox.address if mailbox else None

    @cached_property
    def is_from_inside(self) -> bool:
        """Our users count wherever they are. XFORWARD omits their login, but Received has it."""
        if is_inside(self.envelope, self._settings):
            return True
        for hop in read_hops(self.raw) if self.envelope.is_traced else ():
            if (client := parse_ip(hop.client_address or "")) is None or not client.is_loopback:
                return hop.has_logged_in and client == self.envelope.client
        return False

    @property
    def is_from_outside(self) -> bool:
        """Without a client's address, a message is from neither side."""
        return self.envelope.client is not None and not self.is_from_inside

    def if_authentic(self, finding: Finding) -> Iterable[Finding]:
        """`finding`, provided that the message really comes from the author's domain."""
        if not (author := self.extract.authors.only):
            return []

        async def is_proven() -> bool:
            return bool(await self.is_authentic(author.domain))

        recorded = self._recorded(author.domain)
        if recorded is None:
            return [replace(finding, lookup=is_proven)]
        return [finding] if recorded else []

    def can_be_disproved(self, domain: str) -> bool:
        """The site's own programs send in its name without any proof, so they are not asked."""
        recorded = self._recorded(domain)
        return self.is_from_outside if recorded is None else not (recorded or self.is_from_inside)

    async def is_authentic(self, domain: str) -> bool | None:
        """Whether the message passes DMARC's checks for a domain. None if that is not known."""
        if (recorded := self._recorded(domain)) is not None:
            return recorded
        if domain not in self._checks:
            import asyncio

            from spamd.filtering import dmarc

            check = dmarc.is_authentic(domain, self.raw, self.envelope, self._settings)
            self._checks[domain] = asyncio.create_task(check)
        return await self._checks[domain]

    async def is_disowned(self, domain: str, by_policy: bool) -> bool:
        """Whether it fails those checks and, with `by_policy`, its domain asks that it be junk."""
        from spamd.filtering import dmarc

        if by_policy and not await dmarc.is_enforced(domain, self._settings.dns):
            return False
        return await self.is_authentic(domain) is False

    def _recorded(self, domain: str) -> bool | None:
        """What our own mail server found, which saves the lookups."""
        results = self.extract.authentication
        if results and results.vouches_for(domain):
            return True
        return False if results and Result("dmarc", "fail", domain) in results.results else None


def is_inside(envelope: Envelope, settings: Settings) -> bool:
    """Whether the client is this host, in a private network or in `trust.allow_networks`."""
    client, allowed = envelope.client, (network.range for network in settings.trust.allow_networks)
    return client is not None and any(client in inside for inside in (*_PRIVATE, *allowed))


class Source:
    rules: ClassVar[tuple[Rule, ...]]
    """Every rule that it may name."""

    def __init__(self, settings: Settings, published: Published) -> None:
        self.settings, self.published = settings, published

    def examine(self, mail: Mail) -> Iterable[Finding]:
        """What it finds, with the finding that should win first."""
        raise NotImplementedError
