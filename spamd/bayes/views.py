"""Choose the bytes of a message that are evidence, and bound them.

Hidden text, and a version of the text that a mail program does not show, are never chosen: they
cost a spammer nothing to fill with innocent words. Only the fact of hidden text counts.
"""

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
PIECE_BYTES = Ends(1000, 500)
FIELD_BYTES = 3000
TRAIT_BYTES = 1000
MOST_LISTED = 10  # link domains, and attachments

# Fields are cut at punctuation too, so that parts of addresses and of Message-IDs are tokens. All
# digits become 0: the shape of a date or a serial number tells of the sending program, while its
# value only tells when the lesson was sent.
_FIELD_FORM = bytes.maketrans(b'@<>"./=;,()123456789', b"           000000000").lower()


def header_view(extract: Extract) -> bytes:
    """The sender's fields, then the message's traits, as words in lower case."""
    fields = extract.header.encode()[:FIELD_BYTES].translate(_FIELD_FORM)
    return fields + b"\n" + " ".join(_traits(extract)).lower().encode()[:TRAIT_BYTES]


def _traits(extract: Extract) -> list[str]:
    """Who sent it, where it leads and what it is made of: all there is to some spam."""
    traits = ["from:" + extract.sender.rpartition("<")[2].rstrip(">")] if extract.sender else []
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
        for host in list(hosts)[:MOST_LISTED]:  # spammers change the front of a name at will
            traits.append("link:" + ".".join(host.split(".")[-2:]))
    return traits
