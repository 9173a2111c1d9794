"""Choose the bytes of a message that are evidence, and bound them.

Hidden text, and a version of the text that a mail program does not show, cost a spammer nothing to
fill with innocent words. So they are read only if the message shows no text at all.
"""

import re
from typing import NamedTuple

from spamd.mail.extract import Extract


class Ends(NamedTuple):
    """How much is read at each end of a text. Padding on one side cannot hide a pitch from both."""

    head: int
    tail: int

    def of(self, text: bytes) -> bytes:
        is_short = len(text) <= self.head + self.tail
        return text if is_short else text[: self.head] + b"\n" + text[-self.tail :]


WORD_BYTES = Ends(4500, 1500)
PIECE_BYTES = Ends(900, 300)
FIELD_BYTES = 1500
TRAIT_BYTES = 1000
MOST_LISTED = 10  # link domains, and attachments

# Fields are cut at punctuation too, so that parts of addresses and of Message-IDs are tokens. All
# digits become 0: the shape of a date or a serial number tells of the sending program, while its
# value only tells when the lesson was sent. Case tells of the program too.
_FIELD_FORM = bytes.maketrans(b'@<>"./=;,()123456789', b"           000000000")
# Names such as co.uk and com.br, below which domains are registered.
_REGISTRY = re.compile(r"(?:ac|com?|edu|gov?|net?|org?)\.[a-z]{2}")


def text_view(extract: Extract) -> str:
    return f"{extract.subject}\n{extract.text or extract.alternative or extract.hidden}".strip()


def header_view(extract: Extract) -> bytes:
    """The sender's fields, then the message's traits, as words."""
    fields = extract.header.encode()[:FIELD_BYTES].translate(_FIELD_FORM)
    return fields + b"\n" + " ".join(_traits(extract)).lower().encode()[:TRAIT_BYTES]


def _traits(extract: Extract) -> list[str]:
    """Who sent it, where it leads and what it is made of: all there is to some spam."""
    traits = ["from:" + extract.sender.rpartition("<")[2].rstrip(">")] if extract.sender else []
    if checks := extract.authentication:
        traits += ["spf:" + checks.spf, "dkim:" + checks.dkim, "dmarc:" + checks.dmarc]
    for disguise in extract.disguises:
        traits.append("disguise:" + disguise)
    if extract.hidden:
        traits.append("disguise:hidden")
    for part in extract.parts[1:MOST_LISTED]:  # the header has described the first
        traits.append("part:" + part.partition(" ")[0])
    for attachment in extract.attachments[:MOST_LISTED]:
        name = attachment.name.replace(" ", "_")
        traits += ["file:" + name[-40:], "file:*." + name.rpartition(".")[2]]
    if extract.links:
        hosts = dict.fromkeys([link.partition("/")[0] for link in extract.links])
        traits += ["link:" + _domain(host) for host in list(hosts)[:MOST_LISTED]]
    return traits


def _domain(host: str) -> str:
    """The registered end of a name: spammers change the front at will."""
    labels = host.split(".")
    domain = ".".join(labels[-2:])
    return ".".join(labels[-3:]) if _REGISTRY.fullmatch(domain) else domain
