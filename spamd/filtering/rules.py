"""Rules that decide a message whatever its score: the test pattern, and allow and block lists.

Anyone can write any sender, so an allow list matches only one that the site's own server
authenticated. A block list matches any.
"""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

from spamd.filtering.envelope import Envelope
from spamd.filtering.users import domain_name, split_address
from spamd.mail.authentication import from_address
from spamd.mail.extract import Extract
from spamd.settings.policy import Network, TrustSettings

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
LONGEST_DOMAIN = 255  # RFC 5321, 4.5.3.1.2
_BETWEEN_ADDRESSES = re.compile(r"""[\s<>,;:"'()]""")


class Ruling(NamedTuple):
    rule: str
    is_spam: bool


class Rules:
    def __init__(self, trust: TrustSettings) -> None:
        self._trust = trust
        self._allowed = set(map(_entry, trust.allow_senders))
        self._blocked = set(map(_entry, trust.block_senders))

    def ruling(self, extract: Extract | None, envelope: Envelope) -> Ruling | None:
        if envelope.login:
            return Ruling("logged-in", is_spam=False)
        if extract and GTUBE in extract.text:
            return Ruling("gtube", is_spam=True)
        client = envelope.client_address
        if network := network_of(client, self._trust.block_networks):
            return Ruling(f"block-network {network}", is_spam=True)
        if (self._allowed or self._blocked) and (ruling := self._by_sender(extract, envelope)):
            return ruling
        if network := network_of(client, self._trust.allow_networks):
            return Ruling(f"allow-network {network}", is_spam=False)
        return None

    def _by_sender(self, extract: Extract | None, envelope: Envelope) -> Ruling | None:
        """The narrowest matching entry wins; of two as narrow, the block."""
        author = from_address(extract) if extract else None
        senders = [envelope.sender, *([author] if author else _named_in_from(extract))]
        matches = [(e, True) for one in senders for e in _entries_for(one) if e in self._blocked]
        proof = extract.authentication if extract else None
        if author and proof and proof.vouches_for(author.rpartition("@")[2].lower()):
            matches += [(e, False) for e in _entries_for(author) if e in self._allowed]
        if not matches:
            return None
        entry, is_spam = max(matches, key=lambda match: ("@" in match[0], len(match[0]), match[1]))
        return Ruling(f"{'block' if is_spam else 'allow'}-sender {entry}", is_spam)


def network_of(client: str | None, networks: Iterable[Network]) -> Network | None:
    """The first of `networks` that holds the client's address."""
    if not (client and networks):
        return None
    try:
        address = ip_address(client.lower().strip("[]").removeprefix("ipv6:"))
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return next((network for network in networks if address in network.range), None)


def _named_in_from(extract: Extract | None) -> list[str]:
    """Every address in a From field that is malformed or has several, as spam's often is."""
    words = _BETWEEN_ADDRESSES.split(extract.raw_sender) if extract else []
    return [word for word in words if "@" in word]


def _entry(text: str) -> str:
    return "@".join(split_address(text)) if "@" in text[1:] else domain_name(text.lstrip("@."))


def _entries_for(address: str) -> list[str]:
    """The address, its domain and every parent of that domain."""
    local_part, domain = split_address(address)
    labels = domain[-LONGEST_DOMAIN:].split(".")
    return [f"{local_part}@{domain}", *(".".join(labels[n:]) for n in range(len(labels)))]
