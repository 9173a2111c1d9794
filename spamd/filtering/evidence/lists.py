"""What the postmaster has settled in advance: the allow and block lists, logins, and the test line.

Anyone can write any sender, so an allow list matches only an authentic one. A block list matches
any.
"""

import re
from collections.abc import Iterable

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import domain_name, parse_ip, split_address
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.published import Published
from spamd.settings.schema import Network, Settings

LOGGED_IN = Rule("logged-in", "its sender logged in to the mail server", Verdict.HAM)
TEST_LINE = Rule("gtube", "it holds the test line", Verdict.SPAM)
BLOCK_NETWORK = Rule("block-network", "it came from a blocked network", Verdict.SPAM)
ALLOW_NETWORK = Rule("allow-network", "it came from an allowed network", Verdict.HAM)
BLOCK_SENDER = Rule("block-sender", "its sender is blocked", Verdict.SPAM)
ALLOW_SENDER = Rule("allow-sender", "its sender is allowed, and authentic", Verdict.HAM)

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
LONGEST_DOMAIN = 255  # RFC 5321, 4.5.3.1.2
_BETWEEN_ADDRESSES = re.compile(r"""[\s<>,;:"'()]""")


class LoggedIn(Source):
    rules = (LOGGED_IN,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        return [Finding(Reason(LOGGED_IN))] if mail.envelope.login else []


class Gtube(Source):
    rules = (TEST_LINE,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        return [Finding(Reason(TEST_LINE))] if GTUBE in mail.extract.text else []


class BlockedNetworks(Source):
    rules = (BLOCK_NETWORK,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        network = network_of(mail.envelope.client_address, self.settings.trust.block_networks)
        return [Finding(Reason(BLOCK_NETWORK, str(network)))] if network else []


class AllowedNetworks(Source):
    rules = (ALLOW_NETWORK,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        network = network_of(mail.envelope.client_address, self.settings.trust.allow_networks)
        return [Finding(Reason(ALLOW_NETWORK, str(network)))] if network else []


class ListedSenders(Source):
    """The narrowest matching entry wins; of two as narrow, the block."""

    rules = (BLOCK_SENDER, ALLOW_SENDER)

    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(settings, published)
        self._allowed = set(map(_entry, settings.trust.allow_senders))
        self._blocked = set(map(_entry, settings.trust.block_senders))

    def allows(self, address: str) -> bool:
        return bool(self._allowed) and not self._allowed.isdisjoint(_entries_for(address))

    def examine(self, mail: Mail) -> Iterable[Finding]:
        if not (self._allowed or self._blocked):
            return
        senders = [mail.envelope.sender, *([mail.author] if mail.author else _named_in_from(mail))]
        blocked = self._blocked & {entry for one in senders for entry in _entries_for(one)}
        allowed = self._allowed.intersection(_entries_for(mail.author) if mail.author else ())
        for entry in sorted(blocked | allowed, key=lambda e: ("@" not in e, -len(e), e in allowed)):
            if entry in blocked:
                yield Finding(Reason(BLOCK_SENDER, entry))
                return
            yield from mail.if_authentic(Finding(Reason(ALLOW_SENDER, entry)))


def network_of(client: str | None, networks: Iterable[Network]) -> Network | None:
    """The first of `networks` that holds the client's address."""
    if not (client and networks):
        return None
    address = parse_ip(client)
    return next((network for network in networks if address and address in network.range), None)


def _named_in_from(mail: Mail) -> list[str]:
    """Every address in a From field that is malformed or has several, as spam's often is."""
    return [word for word in _BETWEEN_ADDRESSES.split(mail.extract.raw_sender) if "@" in word]


def _entry(text: str) -> str:
    return "@".join(split_address(text)) if "@" in text[1:] else domain_name(text.lstrip("@."))


def _entries_for(address: str) -> list[str]:
    """The address, its domain and every parent of that domain."""
    local_part, domain = split_address(address)
    labels = domain[-LONGEST_DOMAIN:].split(".")
    return [f"{local_part}@{domain}", *(".".join(labels[n:]) for n in range(len(labels)))]
