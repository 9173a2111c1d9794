"""Read the text parts of a message, within a budget that padding cannot use up unnoticed."""

import re
from collections.abc import Iterable

from spamd.mail.decoding import MAX_REPAIRS, decode_text, decode_transfer
from spamd.mail.disguises import undisguise
from spamd.mail.html import declared_charset, read_html
from spamd.mail.mime import Part

MAX_BODY_BYTES = 10 * 1024 * 1024  # all the text of any message that a stock Postfix accepts
_CHARS_AT_ONCE = 4096
_SHORT_CHARS = 1500  # too short for padding to push anything out of a tokenizer's reach

_ODD_LINE_END = re.compile(r"\r\r*+\n?")
_SPACES = re.compile(r"[ \t\f\v][ \t\f\v]+")
_BLANK_LINES = re.compile(r"\n\s+")


class Body:
    """The text of the parts, sorted by whether a reader sees it. It is not yet cut to size."""

    def __init__(self, raw: bytes, parts: list[Part]) -> None:
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self.alternative: list[str] = []
        self.links: list[str] = []
        self.truncated = False
        parts = [part for part in parts if part.is_text]
        allowance = _allowance(parts) if len(raw) > MAX_BODY_BYTES else MAX_BODY_BYTES
        for part in parts:
            self._add(part, decode_transfer(self._cut(raw, part, allowance), part.content.encoding))

    def _cut(self, raw: bytes, part: Part, allowance: int) -> bytes:
        if part.end - part.start <= allowance:
            return raw[part.start : part.end]
        self.truncated = True
        head = raw[part.start : part.start + allowance // 2]
        tail = raw[part.end - allowance // 2 : part.end]
        # Whole lines keep base64 in step.
        return head[: head.rfind(b"\n") + 1 or None] + tail[tail.find(b"\n", 0, 1000) + 1 :]

    def _add(self, part: Part, data: bytes) -> None:
        if part.content.type == "text/html":
            markup = decode_text(data, part.content.charset or declared_charset(data))
            text, hidden, links = read_html(markup)
            self.hidden.append(hidden)
            self.links += links
        else:
            text = decode_text(data, part.content.charset)
            if "\r" in text:
                text = _ODD_LINE_END.sub("\n", text.replace("\r\n", "\n"), MAX_REPAIRS)
        (self.shown if part.shown else self.alternative).append(text)


def _allowance(parts: list[Part]) -> int:
    """The most bytes a part for all to fit the budget, so that a huge one starves no other."""
    left = MAX_BODY_BYTES
    sizes = sorted(part.end - part.start for part in parts)
    for done, size in enumerate(sizes):
        share = left // (len(sizes) - done)
        if size > share:
            return share
        left -= size
    return MAX_BODY_BYTES


def fit(texts: list[str], limit: int, disguises: set[str]) -> tuple[str, bool]:
    """The texts as one, undisguised, in at most `limit` characters; and whether any was lost."""
    text = "\n\n".join(filter(None, map(str.strip, texts)))
    if len(text) <= _SHORT_CHARS:
        return undisguise(text, disguises).strip(), False
    starts = range(0, len(text), _CHARS_AT_ONCE)
    head = "".join(_condense(text, starts, limit, disguises))
    if len(head) <= limit:
        return head.strip(), False
    tail = "".join(reversed(_condense(text, reversed(starts), limit // 4, disguises)))
    return f"{head[: limit - limit // 4 - 1]}\n{tail[-(limit // 4) :]}".strip(), True


def _is_mostly_blank(text: str) -> bool:
    return 2 * len(text.encode().translate(None, b" \t\n\f\v")) < len(text)


def _condense(text: str, starts: Iterable[int], wanted: int, disguises: set[str]) -> list[str]:
    """Slices of the text without their padding, until they hold more than is wanted."""
    slices = []
    for start in starts:
        plain = undisguise(text[start : start + _CHARS_AT_ONCE], disguises)
        if _is_mostly_blank(plain):
            plain = _BLANK_LINES.sub("\n", _SPACES.sub(" ", plain))
        slices.append(plain)
        wanted -= len(plain)
        if wanted < 0:
            break
    return slices
