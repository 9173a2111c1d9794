"""Recognise a user's report: a message that only forwards others, as attachments, to be taught.

Teaching the report itself would make a spammer of the reporter. But spam carries attached
messages too, and teaching those would let its sender choose what we learn. So a message is a
report only if nothing says that it is forged, and two of these hold: it comes from our own domain,
it goes to an address such as `spam@`, and what it carries had been sent to its author.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from spamd.mail.decoding import decode_transfer
from spamd.mail.header import Header, read_subject, read_top_header, sort_fields
from spamd.mail.mime import Part, Structure, describe_part
from spamd.mailboxes.flags import stored_header
from spamd.mailboxes.roles import NOT_SPAM

_FOR_SPAM = re.compile(r"(?:^|[^a-z])(?:is|learn|report)?(?:spam|junk|phish(?:ing)?|abuse)\b")
_FOR_HAM = re.compile(NOT_SPAM)
_FORWARD = re.compile(
    r"(?:\[[^]]*\] *)*\[?(?:fwd?|wg|tr|rv|enc|i|doorst|vb|vs|pd|转发) ?[:\uff1a]", re.IGNORECASE
)
_MESSAGE_TYPES = ("message/rfc822", "message/global")
_RECIPIENT_FIELDS = ("to", "cc", "delivered-to", "x-original-to", "envelope-to", "received")

# RFC 3848 names the protocols of a client that logged in.
_LOGGED_IN = re.compile(r"\bwith (?:E|UTF8)SMTPS?A\b|\(Authenticated sender:", re.IGNORECASE)
_BRACKETED = re.compile(r"\[(?:IPv6:)?([0-9a-f:.]{3,45})\]", re.IGNORECASE)
_PRIVATE = re.compile(r"127\.|10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[cde]\w\w:")


class Report(NamedTuple):
    originals: list[bytes]
    """Empty if they were quoted in the text, or attached in Outlook's own format."""
    says_spam: bool | None
    """What the address that it was sent to stands for, if it is one for reports."""


def read_report(raw: bytes, our_domains: Collection[str]) -> Report | None:
    """Return None for ordinary mail. With no `our_domains`, the recipient's domain is ours."""
    brief = read_top_header(raw)
    fields = sort_fields(brief.lines)
    is_forward = bool(_FORWARD.match(read_subject(fields)))
    top = describe_part(fields.content, brief.body_start, len(raw))
    may_carry = top.content.type in ("multipart/mixed", *_MESSAGE_TYPES)
    attached = list(_attached_messages(raw, top)) if may_carry else []
    if not (attached or is_forward) or brief.values("list-id"):
        return None
    header = stored_header(raw)
    authors, recipients = _addresses(header, "from"), _addresses(header, "to", "cc")
    if len(authors) != 1 or authors[0] in recipients:  # spam likes to pose as its own recipient
        return None
    delivered = _addresses(header, "delivered-to")[:1] or recipients
    ours = our_domains or list(map(_domain, delivered))
    is_insider = _domain(authors[0]) in ours
    # A stranger can put any `ham@` of their own in To.
    desks = [each for each in recipients if is_insider or _domain(each) in ours]
    says_spam = next((says for says in map(_stands_for, desks) if says is not None), None)
    if _may_be_forged(header):
        return None
    originals = [original for original in attached if original]
    sent_to = " ".join(_recipient_text(original) for original in originals)
    was_theirs = authors[0] in sent_to
    if is_insider and is_forward and attached:  # perhaps it reached them through an alias
        was_theirs |= not any(recipient in sent_to for recipient in recipients)
    signs = is_insider + (says_spam is not None) + was_theirs
    return Report(originals, says_spam) if signs >= 2 else None


def _addresses(header: Header, *names: str) -> list[str]:
    from spamd.mail.addresses import parse_addresses  # most moves to Junk need not wait for it

    values = (value for name in names for value in header.values(name))
    return [mailbox.address for value in values for mailbox in parse_addresses(value).mailboxes]


def _domain(address: str) -> str:
    return address.rpartition("@")[2]


def _stands_for(address: str) -> bool | None:
    local_part = address.rpartition("@")[0]
    return False if _FOR_HAM.search(local_part) else bool(_FOR_SPAM.search(local_part)) or None


def _recipient_text(raw: bytes) -> str:
    header = stored_header(raw)
    return " ".join(value for name in _RECIPIENT_FIELDS for value in header.values(name)).lower()


def _may_be_forged(header: Header) -> bool:
    """Tell whether it failed a check, or came from the internet with neither login nor proof."""
    results = " ".join(header.values("authentication-results")).lower()
    if "dmarc=fail" in results:
        return True
    is_proven = "dmarc=pass" in "".join(header.values("authentication-results")[:1]).lower()
    for received in header.values("received"):  # newest first, so ours come before any forged
        client, _, _ = received.partition(" by ")
        if any(map(_is_public, _BRACKETED.findall(client))):
            return not (is_proven or _LOGGED_IN.search(received))
    return not is_proven and bool(re.search(r"spf=(?:soft)?fail", results))


def _is_public(address: str) -> bool:
    with suppress(ValueError):
        return not _PRIVATE.match(str(ip_address(address)))
    return False


def _attached_messages(raw: bytes, top: Part) -> Iterator[bytes]:
    """Yield each attached message but none inside another, and b"" for one that we cannot read."""
    covered = 0
    for part in Structure(raw, top).parts:
        if part.start < covered:
            continue
        content, name = part.content, "".join(part.content.file_names("")[:1]).lower()
        if content.type in _MESSAGE_TYPES or name.endswith(".eml"):
            covered = part.end
            yield decode_transfer(raw[part.start : part.end], content.encoding)
        elif content.type == "application/vnd.ms-outlook" or name.endswith(".msg"):
            yield b""
