"""What is kept of a message: enough to score it, learn it again and show it, and no more.

The ledger and the history store packed extracts for years, so a field may be added (with a
default) but never renamed or given another meaning. No string holds NUL or a lone surrogate.
"""

import re
import threading

import msgspec
import zstandard

from spamd.errors import SpamdError
from spamd.mail.addresses import Addresses, parse_addresses


class Attachment(msgspec.Struct, array_like=True, frozen=True):
    """A part that has a file name or is not text."""

    name: str
    """As it would be saved: without control characters, and not turned round by them."""
    content_type: str
    """As declared."""
    kind: str = ""
    """What it is by name, content or type: program, pdf, html, svg, calendar; or ""."""
    is_reversed: bool = False
    """Control characters turn a part of the name round, so that it shows another extension."""
    is_enclosed: bool = False
    """It lies within an attached message."""


class Result(msgspec.Struct, array_like=True, frozen=True):
    """One check, such as ("dkim", "pass", "example.com"). The domain may be empty."""

    method: str
    outcome: str
    domain: str


class Authentication(msgspec.Struct, frozen=True):
    """The SPF, DKIM and DMARC results that the site's own server recorded."""

    results: tuple[Result, ...] = ()

    @property
    def spf(self) -> str:
        return self._outcome("spf")

    @property
    def dkim(self) -> str:
        return self._outcome("dkim")

    @property
    def dmarc(self) -> str:
        return self._outcome("dmarc")

    def vouches_for(self, domain: str) -> bool:
        """Whether DMARC passed for `domain`, or DKIM or SPF for it or a domain above it.

        A pass for a domain below it does not count: that may be a customer's, and only DMARC
        knows whether the owner allows it. A DMARC failure overrules the other methods.
        """
        domain = domain.lower().rstrip(".")
        if not domain or Result("dmarc", "fail", domain) in self.results:
            return False
        return any(
            checked == domain or (method != "dmarc" and _is_below(domain, checked))
            for method, outcome, checked in map(msgspec.structs.astuple, self.results)
            if outcome == "pass"
        )

    def _outcome(self, method: str) -> str:
        """The method's outcome, or "none". One good signature among several is a pass."""
        outcomes = [result.outcome for result in self.results if result.method == method]
        return "pass" if "pass" in outcomes else next(iter(outcomes), "none")


def _is_below(domain: str, parent: str) -> bool:
    return "." in parent and domain.endswith("." + parent)


class Extract(msgspec.Struct, omit_defaults=True):
    """A bounded reading of one message, which knows nothing of tokens."""

    subject: str = ""
    """Decoded, without the tags of spam filters and gateways."""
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
    """Versions of the text that a mail program does not show. Read only if it shows no word."""
    links: list[str] = []
    """Where links and images lead, each once, without the scheme: `example.com/offer`."""
    attachments: list[Attachment] = []
    """If there are too many to keep, programs and reversed names are kept first."""
    parts: list[str] = []
    """Type, charset and transfer encoding of each MIME part: `text/html utf-8 base64`."""
    disguises: list[str] = []
    """The tricks met: invisible, styled, look-alike, reversed, link-text."""
    raw_sender: str = ""
    """The From field as sent, in which a display name cannot pose as the address."""
    authentication: Authentication | None = None
    blobs: list[str] = []
    """What was left out of the text because it is not prose: pgp-message, base64 and the like."""
    references: list[str] = []
    """The Message-IDs of In-Reply-To, then of References from the last, without brackets."""

    @property
    def authors(self) -> Addresses:
        """The mailboxes of the From field, and of any further From fields."""
        return parse_addresses(self.raw_sender)

    def field(self, name: str) -> str:
        """The decoded value of the first such field in `header`, which may have cut it; or ""."""
        line = re.search(rf"\n{re.escape(name)} *:(.*)", f"\n{self.header}", re.IGNORECASE)
        return line[1].strip() if line else ""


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
