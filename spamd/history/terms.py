"""Read a search term as a user would give it, for the history and the quarantine alike.

It may be an id, or any mix of addresses and words, typed or pasted from a header.
"""

import re
from typing import NamedTuple

from spamd.mail.decoding import decode_field
from spamd.text import folded, storable

LONGEST_TERM = 1000
MOST_PARTS = 12

# What comes along with pasted text: a field's name, a link's scheme, or a forward's prefix.
_LABEL = re.compile(
    r"(?i)(?<!\S)(?:message-id|from|to|cc|subject|mailto|re|fwd?):|\b(?:from|to) (?=<?\S+@)"
)
# Names are spelled in too many ways to be asked for as well as the address that follows them.
_NAMED_ADDRESS = re.compile(
    r"(?:^|(?<=\s))(?:[^<>@\s]+\s+)*[^<>@\s]*(?:<|\[mailto:)(\S+?@\S+?)[>\]]"
)
_QUOTED_NAME = re.compile(r'"[^"]*"\s*(?=<)')  # which may hold an address too
_PART = re.compile(r"""[^\s<>",;()“”„]+""")
_QUOTES = "'\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"  # a name may hold one
_ADDRESS = re.compile(r"[^@]+@[^@]+\.[^@]+")


class Term(NamedTuple):
    whole: str
    """For a search by id, queue id, Message-ID or login."""
    addresses: tuple[str, ...]
    words: tuple[str, ...]
    """Folded. Each must be part of what `searchable` gives for the message."""


def read_term(text: str) -> Term:
    text = storable(decode_field(storable(text, LONGEST_TERM), ""))
    text = _LABEL.sub(" ", text).strip()
    parts = _PART.findall(_NAMED_ADDRESS.sub(r" \1 ", _QUOTED_NAME.sub(" ", text))) or text.split()
    parts = list(dict.fromkeys(part.strip(_QUOTES) or part for part in parts))[:MOST_PARTS]
    return Term(
        whole=bare_id(text) or text,
        addresses=tuple(part for part in parts if _ADDRESS.fullmatch(part)),
        words=tuple(folded(part) for part in parts if not _ADDRESS.fullmatch(part)),
    )


def searchable(subject: str, author_name: str, author: str, sender: str) -> str:
    """Return the text in which words are looked for. It names no recipient."""
    return folded(f"{subject} {author_name} {author} {sender if sender != author else ''}")


def bare_id(message_id: str) -> str:
    """Take the angle brackets off a Message-ID, and any comment after them."""
    text = message_id.strip()
    found = re.fullmatch(r"<([^<>]*)>(?:\s*\(.*)?", text)
    return found[1] if found else text
