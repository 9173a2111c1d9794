"""What is kept of a message: enough to score it, learn it again and show it, and no more.

The ledger and the history store packed extracts for years, so a field may be added (with a
default) but never renamed or given another meaning. No string holds NUL or a lone surrogate.
"""

import threading

import msgspec
import zstandard

from spamd.errors import SpamdError
from spamd.mail.authentication import Authentication


class Attachment(msgspec.Struct, array_like=True, frozen=True):
    """A part that has a file name or is not text. Its content is never read."""

    name: str
    content_type: str


class Extract(msgspec.Struct, omit_defaults=True):
    """A bounded reading of one message, which knows nothing of tokens."""

    subject: str = ""
    """Decoded, without any spam tag."""
    sender: str = ""
    """The From field, decoded."""
    text: str = ""
    """What a reader sees. Of a long text, the start and the end."""
    truncated: bool = False
    """An analysis limit left something unread."""
    header: str = ""
    """The sender's fields as decoded `Name: value` lines, those that a reader sees first."""
    hidden: str = ""
    """HTML text that is styled out of sight."""
    alternative: str = ""
    """The versions of the text that a mail program does not show, usually the plain one."""
    links: list[str] = []
    """Addresses of links and images, each once, without the scheme: `example.com/offer`."""
    attachments: list[Attachment] = []
    parts: list[str] = []
    """Type, charset and transfer encoding of each MIME part: `text/html utf-8 base64`."""
    disguises: list[str] = []
    """The tricks undone in subject, sender and text: invisible, styled, look-alike."""
    raw_sender: str = ""
    """The From field as sent, in which a display name cannot pose as the address."""
    authentication: Authentication | None = None


class DamagedError(SpamdError):
    """A packed extract is not what was stored."""


class _Zstandard(threading.local):
    """Making these takes as long as using them, and threads cannot share them."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.stream = zstandard.ZstdDecompressor().decompressobj


_ZSTANDARD = _Zstandard()
_DECODER = msgspec.msgpack.Decoder(Extract)


def pack(extract: Extract) -> bytes:
    return _ZSTANDARD.compress(msgspec.msgpack.encode(extract))


def unpack(packed: bytes) -> Extract:
    try:
        # As a stream, or a damaged size field would have us allocate whatever it says.
        return _DECODER.decode(_ZSTANDARD.stream().decompress(packed))
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError):
        raise DamagedError(
            "a message in the database is damaged; if that stops learning, "
            "run spamd retrain --forget-damaged, or restore an earlier backup"
        ) from None
