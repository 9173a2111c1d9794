"""Read what mail servers wrote of their clients in Received fields (RFC 5321 section 4.4).

A sender can write such fields too, so the caller must know who wrote the ones that it uses.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from spamd.mail.addresses import without_comments
from spamd.mail.header import EMPTY_LINE, MAX_HEADER_BYTES

MOST_HOPS, LONGEST_FIELD = 20, 2000

_RECEIVED = re.compile(rb"^Received:(.*+(?:\n[ \t].*+)*+)", re.IGNORECASE | re.MULTILINE)
_FROM = re.compile(r"\s*from\s+(\S+)(.*?)\sby\s", re.IGNORECASE)
# Exim and qmail quote what the client said of itself.
_CLAIM = re.compile(r"[( ](?:helo[= ]|ident=)\S+", re.IGNORECASE)
_ADDRESS = re.compile(r"[\[(]((?:IPv6:)?[\da-f]*+[.:][\da-f.:]++)[\])]", re.IGNORECASE)
_WITH = re.compile(
    r"\s*from\s+\S+\s+by\s+\S+\s+with\s+(?P<protocol>\w+)(?:\s+id\s+(?P<id>\w+))?", re.IGNORECASE
)
_WITH_LOGIN = {"esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa"}  # RFC 3848, RFC 6531


class Hop(NamedTuple):
    client_address: str | None
    has_logged_in: bool
    queue_id: str | None


def read_hops(raw: bytes) -> Iterator[Hop]:
    """Yield the message's hops, the latest first."""
    blank = EMPTY_LINE.search(raw, 0, MAX_HEADER_BYTES)
    fields = _RECEIVED.finditer(raw, 0, blank.start() if blank else MAX_HEADER_BYTES)
    return (read_hop(field[1]) for field in islice(fields, MOST_HOPS))


def read_hop(value: bytes) -> Hop:
    text = " ".join(value[:LONGEST_FIELD].decode(errors="replace").split())
    address = None
    if source := _FROM.match(text):
        # The first word is the client's own greeting, unless no address follows it.
        address = _ADDRESS.search(_CLAIM.sub("", source[2])) or _ADDRESS.fullmatch(source[1])
    how = _WITH.match(without_comments(text) or "")
    has_logged_in = bool(how and how["protocol"].lower() in _WITH_LOGIN)
    return Hop(address[1] if address else None, has_logged_in, how["id"] if how else None)
