"""Turn the bytes of a message into an Extract. Never raises; time and memory are bounded.

Damaged mail gives whatever text it has. Past a limit, the extract says `truncated`.
"""

import re
from collections.abc import Iterable

from spamd.mail.authentication import read_authentication
from spamd.mail.decoding import MAX_REPAIRS, decode_field, decode_text, decode_transfer
from spamd.mail.disguises import undisguise
from spamd.mail.extract import Attachment, Extract
from spamd.mail.header import Fields, read_subject, read_top_header, sort_fields, with_line_feeds
from spamd.mail.html import declared_charset, read_html
from spamd.mail.mime import Part, Structure, describe_part
from spamd.text import storable

MAX_TEXT_CHARS = 32_768
MAX_UNSEEN_CHARS = 8192  # of hidden text, and again of the alternatives
MAX_HEADER_CHARS = 8192
MAX_SHOWN_FIELD_CHARS = 500
MAX_ITEM_CHARS = 200  # of any other field, a link or a file name
MAX_ITEMS = 50  # links, attachments, parts
MAX_BODY_BYTES = 10 * 1024 * 1024  # all the text of any message that a stock Postfix accepts
_CHARS_AT_ONCE = 4096
_SHORT_CHARS = 1500  # too short for padding to push anything out of a tokenizer's reach

_ODD_LINE_END = re.compile(r"\r\r*+\n?")
_SPACES = re.compile(r"[ \t\f\v][ \t\f\v]+")
_BLANK_LINES = re.compile(r"\n\s+")
_SIGNER = re.compile(r"[:; ](d=[\w.-]{1,253})", re.ASCII)
_LINK = re.compile(r"""://([^\s<>"')\]]++)""")
_BARE_LINK = re.compile(r"""www\.(?<![\w/.@]www\.)[^\s<>"')\]]++""")


def read_mail(raw: bytes, authserv_id: str | None = None) -> Extract:
    """Read a message. Only the Authentication-Results of `authserv_id` are believed."""
    raw = with_line_feeds(raw)
    header = read_top_header(raw)
    fields = sort_fields(header.lines)
    structure = Structure(raw, describe_part(fields.content, header.body_start, len(raw)))
    parts = structure.parts
    body = _Body(raw, parts)
    # Old mail programs wrote header fields in the charset of the text, without saying so.
    charset = next((part.content.charset for part in parts if part.content.charset), "")

    disguises: set[str] = set()
    subject = _one_line(read_subject(fields, charset), disguises)
    raw_sender = ", ".join([line.partition(":")[2].strip() for line in fields.sender])
    sender = _one_line(decode_field(raw_sender, charset), disguises)
    text, is_cut = _fit([header.stray_text, *body.shown], MAX_TEXT_CHARS, disguises)
    return Extract(
        subject=subject,
        sender=sender,
        text=text,
        truncated=is_cut or body.truncated or structure.truncated or header.truncated,
        header=_header_evidence(fields, subject, sender, charset),
        hidden=_fit(body.hidden, MAX_UNSEEN_CHARS, set())[0] if body.hidden else "",
        alternative=_fit(body.alternative, MAX_UNSEEN_CHARS, set())[0] if body.alternative else "",
        links=_links(body.links, text),
        attachments=_attachments(parts, charset),
        parts=[part.content.summary for part in parts[:MAX_ITEMS]],
        disguises=sorted(disguises),
        raw_sender=storable(raw_sender) if len(raw_sender) <= 2 * MAX_SHOWN_FIELD_CHARS else "",
        authentication=read_authentication(raw, authserv_id) if authserv_id else None,
    )


class _Body:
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
    """How many bytes of each part may be read, so that a huge part starves no other."""
    left = MAX_BODY_BYTES
    sizes = sorted(part.end - part.start for part in parts)
    for done, size in enumerate(sizes):
        share = left // (len(sizes) - done)
        if size > share:
            return share
        left -= size
    return MAX_BODY_BYTES


def _fit(texts: list[str], limit: int, disguises: set[str]) -> tuple[str, bool]:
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


def _one_line(value: str, disguises: set[str]) -> str:
    return " ".join(undisguise(value, disguises).split())[:MAX_SHOWN_FIELD_CHARS]


def _header_evidence(fields: Fields, subject: str, sender: str, charset: str) -> str:
    lines = [f"Subject: {subject}"] if subject else []
    if sender:
        lines.append(f"From: {sender}")
    lines += [line[:MAX_SHOWN_FIELD_CHARS] for line in fields.shown[:MAX_ITEMS]]
    lines += [line[:MAX_ITEM_CHARS] for line in fields.content + fields.other]
    for signature in fields.signatures[:MAX_ITEMS]:  # only the signer says anything
        if signer := _SIGNER.search(signature):
            lines.append(f"DKIM-Signature: {signer[1]}")
    text = "\n".join(lines)[:MAX_HEADER_CHARS]
    if "=?" in text or not text.isascii():
        decoded = [decode_field(line, charset).replace("\n", " ") for line in text.split("\n")]
        text = "\n".join(decoded)
    return undisguise(text, set())


def _links(in_markup: list[str], text: str) -> list[str]:
    found = in_markup + _LINK.findall(text) + _BARE_LINK.findall(text)
    links = list(dict.fromkeys([link[:MAX_ITEM_CHARS].rstrip(".,;:!?") for link in found]))
    if len(links) > MAX_ITEMS:  # the first link to each host goes before the second to any
        first = {link.partition("/")[0]: link for link in reversed(links)}
        chosen = set(first.values())
        links.sort(key=lambda link: link not in chosen)
    return links[:MAX_ITEMS]


def _attachments(parts: list[Part], charset: str) -> list[Attachment]:
    attachments = []
    for part in parts:
        name = part.content.file_name(charset) if part.content.is_named else ""
        if name or not (part.is_text or part.is_container):
            name = " ".join(undisguise(name, set()).split())[-MAX_ITEM_CHARS:]
            attachments.append(Attachment(name, part.content.type))
            if len(attachments) == MAX_ITEMS:
                break
    return attachments
