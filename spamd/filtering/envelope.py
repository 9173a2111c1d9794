"""What the mail server knows of a message besides its bytes, and whom its addresses stand for.

One mailbox is one user, however its address is spelled.
"""

import re
import unicodedata
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address

from msgspec import Struct

from spamd.mail.addresses import unicode_label
from spamd.settings.schema import UserSettings
from spamd.text import storable

IpAddress = IPv4Address | IPv6Address


class Envelope(Struct, frozen=True):
    sender: str = ""
    """The bare address, without angle brackets; empty for a bounce."""
    recipients: Sequence[str] = ()
    """Bare addresses or logins. With none, the site's verdict is given."""
    client_address: str | None = None
    queue_id: str | None = None
    login: str | None = None
    """Set if the client logged in to the mail server."""
    is_traced: bool = False
    """Whether our mail server has put its Received field on top. A milter gets mail without it."""

    @property
    def client(self) -> IpAddress | None:
        return parse_ip(self.client_address) if self.client_address else None


def parse_ip(text: str) -> IpAddress | None:
    """An address in any of the ways that mail servers write one; None if it is none."""
    try:
        address = ip_address(text.lower().strip("[]").removeprefix("ipv6:"))
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def user_of(address: str, settings: UserSettings) -> str:
    """The name of a mailbox: without `+detail`, and in a local domain without the domain."""
    local_part, domain = split_address(address)
    for delimiter in settings.detail_delimiters:
        local_part = local_part.partition(delimiter)[0] or local_part
    if not domain or domain in map(domain_name, settings.local_domains):
        return local_part
    return f"{local_part}@{domain}"


def split_address(address: str) -> tuple[str, str]:
    """The local part and the domain, each in one spelling. A login has no domain."""
    address = address.strip().removeprefix("<").removesuffix(">")
    address = unicodedata.normalize("NFC", storable(address.replace("\0", "")))
    if address.startswith("@"):  # a source route (RFC 5321, 4.1.2)
        address = address.partition(":")[2] or address
    local_part, at, domain = address.lower().rpartition("@")
    if not at:
        local_part, domain = domain, ""
    if local_part.startswith('"') and local_part.endswith('"'):
        local_part = re.sub(r"\\(.)", r"\1", local_part[1:-1])
    return local_part, domain_name(domain)


def domain_name(domain: str) -> str:
    """Lower case, without the final dot, and with international labels in Unicode."""
    domain = domain.lower().rstrip(".")
    return ".".join(map(unicode_label, domain.split("."))) if "xn--" in domain else domain
