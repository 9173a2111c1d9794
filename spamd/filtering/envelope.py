"""What the mail server knows of a message besides its bytes, and whom its addresses stand for.

One mailbox is one user, however its address is spelled.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from spamd.settings.schema import UserSettings


class Envelope(Struct, frozen=True):
    sender: str = ""
    """The bare address, without angle brackets; empty for a bounce."""
    recipients: Sequence[str] = ()
    """Bare addresses or logins. With none, the site's verdict is given."""
    client_address: str | None = None
    queue_id: str | None = None
    login: str | None = None
    """Set if the client logged in to the mail server."""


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
    if not address.isascii():  # no database takes the surrogates that stand for stray bytes
        address = unicodedata.normalize("NFC", address.encode(errors="replace").decode())
    if address.startswith("@"):  # a source route (RFC 5321, 4.1.2)
        address = address.partition(":")[2] or address
    local_part, at, domain = address.replace("\0", "").lower().rpartition("@")
    if not at:
        local_part, domain = domain, ""
    if local_part.startswith('"') and local_part.endswith('"'):
        local_part = re.sub(r"\\(.)", r"\1", local_part[1:-1])
    return local_part, domain_name(domain)


def domain_name(domain: str) -> str:
    """Lower case, without the final dot, and with international labels in Unicode."""
    domain = domain.lower().rstrip(".")
    if "xn--" not in domain:
        return domain
    with suppress(UnicodeError):
        return ".".join(map(_decoded_label, domain.split(".")))
    return domain


def _decoded_label(label: str) -> str:
    # Python's own `idna` codec follows the 2003 rules, which refuse today's labels with ß.
    if not label.startswith("xn--"):
        return label
    decoded = label.removeprefix("xn--").encode().decode("punycode")
    # Anyone can register the encoded form of a plain name: it is another domain.
    return label if decoded.isascii() or not decoded.isprintable() else decoded
