"""Gather the prose of a message from its parts, within a budget that padding cannot use up.

Cipher text and other encoded blobs are not prose. They are left out, and only their kind is noted.
"""

import re
import string
from collections.abc import Iterable

from spamd.mail.attachments import pdf_file, read_calendar
from spamd.mail.decoding import MAX_REPAIRS, decode_document, decode_transfer
from spamd.mail.disguises import in_visual_order, undisguise
from spamd.mail.html import declared_charset, read_html, strip_tags
from spamd.mail.mime import Part
from spamd.mail.pdf import PdfReader

MAX_BODY_BYTES = 10 * 1024 * 1024  # all the text of any message that a stock Postfix accepts
MAX_STYLED_PAGES = 3  # of one message; further ones only have their tags stripped
MAX_PDFS = 2
LITTLE_TEXT_CHARS = 500  # a greeting and a signature
_CHARS_AT_ONCE = 4096
_END_CHARS = 64 * 1024
_SHORT_CHARS = 1500  # too short for padding to push anything out of a tokenizer's reach

_ODD_LINE_END = re.compile(r"\r\r*+\n?")
_WORD_CHARACTER = re.compile(r"\w")
_SPACES = re.compile(r"[ \t\f\v][ \t\f\v]+")
_BLANK_LINES = re.compile(r"\n\s+")

# A blob's lines are matched one by one, so that a pitch cannot hide between armour marks.
_B64 = "[A-Za-z0-9+/]"
_LAST_LINES = (
    rf"(?:{_B64}{{2,}}+={{1,2}}[\s>]*+|{_B64}++[\s>]++(?=={_B64}{{4}}|-----))?(?:={_B64}{{4}}\b)?"
)
_ARMOUR = re.compile(
    r"-----BEGIN ([A-Z0-9 ]{3,30})-----[\s>]*+"
    r"(?:(?:Version|Comment|Hash|Charset|MessageID): .{0,80}\n[\s>]*+){0,5}"
    rf"(?:{_B64}{{40,}}+={{0,2}}[\s>]*+)*+{_LAST_LINES}(?:[\s>]*+-----END \1-----)?"
)
_BASE64 = re.compile(
    rf"(?<![^\s>])(?={_B64}{{120}}|{_B64}{{56,}}+[\s>]++{_B64}{{56}})"
    rf"(?:{_B64}{{56,}}+={{0,2}}(?:[\s>]++|\Z))++{_LAST_LINES}"
)
_UUENCODED = re.compile(
    r"begin [0-7]{3} .{1,200}\n(?:M[ -`]{60}\n)++(?:[ -`]{0,61}\n){0,2}(?:end\b)?"
)
# Turns base64 into "a" and what may stand before it into " ". Searching that is far quicker.
_WORD_SHAPES = bytes.maketrans(
    f"{string.ascii_letters}{string.digits}+/\n\t>".encode(), b"a" * 64 + b"   "
)


class Body:
    """The text of a message's parts, sorted by whether a reader sees it, and not yet cut to size.

    Each part comes with its kind: "html", "svg", "calendar", "pdf", or "" for plain text.
    """

    def __init__(self, raw: bytes, parts: list[tuple[Part, str]], read_pdfs: PdfReader) -> None:
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self.alternative: list[str] = []
        self.urls: list[str] = []
        self.blobs: set[str] = set()
        self.disguises: set[str] = set()
        self.truncated = False
        self._raw = raw
        self._pages = 0
        self._allowance = MAX_BODY_BYTES
        if len(raw) > MAX_BODY_BYTES:
            self._allowance = _allowance([part for part, kind in parts if kind != "pdf"])
        pdfs, alternatives = [], []
        for part, kind in parts:
            if kind == "pdf":
                pdfs.append(part)
            # An invitation is shown beside the text, even if it is sent as one more version of it.
            elif part.shown or kind == "calendar":
                self.shown.append(self._read(part, kind))
            else:
                alternatives.append((part, kind))
        if pdfs and len(fit(self.shown, LITTLE_TEXT_CHARS, set())[0]) < LITTLE_TEXT_CHARS - 1:
            self._add_pdfs(pdfs[:MAX_PDFS], read_pdfs)
        if alternatives and not any(map(_WORD_CHARACTER.search, self.shown)):
            self.alternative = [self._read(part, kind) for part, kind in alternatives]

    def _read(self, part: Part, kind: str) -> str:
        data = decode_transfer(self._cut(part), part.content.encoding)
        charset = part.content.charset
        if kind == "calendar":
            text, markup, urls = read_calendar(data, charset)
            text += f"\n{self._read_page(markup)}" if markup else ""
            self.urls += urls
        elif kind:
            text = self._read_page(decode_document(data, charset or declared_charset(data)))
        else:
            text = decode_document(data, charset)
            if "\r" in text:
                text = _ODD_LINE_END.sub("\n", text.replace("\r\n", "\n"), MAX_REPAIRS)
        return self._without_blobs(text)

    def _cut(self, part: Part) -> bytes:
        if part.end - part.start <= self._allowance:
            return self._raw[part.start : part.end]
        self.truncated = True
        head = self._raw[part.start : part.start + self._allowance // 2]
        tail = self._raw[part.end - self._allowance // 2 : part.end]
        # Whole lines keep base64 in step.
        return head[: head.rfind(b"\n") + 1 or None] + tail[tail.find(b"\n", 0, 1000) + 1 :]

    def _read_page(self, markup: str) -> str:
        self._pages += 1
        page = read_html(markup) if self._pages <= MAX_STYLED_PAGES else strip_tags(markup)
        if page.hidden:
            self.hidden.append(page.hidden)
        if page.has_false_label:
            self.disguises.add("link-text")
        self.urls += page.urls
        return page.text

    def _add_pdfs(self, parts: list[Part], read_pdfs: PdfReader) -> None:
        for text, urls in read_pdfs(
            [data for part in parts if (data := pdf_file(self._raw, part))]
        ):
            self.shown.append(text)
            self.urls += urls

    def _without_blobs(self, text: str) -> str:
        # The middle of a long text is cut anyway.
        ends = text if len(text) < 2 * _END_CHARS else text[:_END_CHARS] + text[-_END_CHARS:]
        if "-----BEGIN " in ends:
            self.blobs.update(name.lower().replace(" ", "-") for name in _ARMOUR.findall(ends)[:5])
            text = _ARMOUR.sub("\n", text, MAX_REPAIRS)
        if b" " + b"a" * 56 in f" {ends}".encode().translate(_WORD_SHAPES):
            text = self._without(_BASE64, "base64", text)
        return self._without(_UUENCODED, "uuencode", text) if _UUENCODED.search(ends) else text

    def _without(self, pattern: re.Pattern[str], blob: str, text: str) -> str:
        text, count = pattern.subn("\n", text, MAX_REPAIRS)
        if count:
            self.blobs.add(blob)
        return text


def _allowance(parts: list[Part]) -> int:
    """How many bytes of each part may be read, so that a huge part starves no other."""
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
    text = in_visual_order(text, disguises)  # before slices part an override from its end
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
