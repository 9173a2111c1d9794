"""Turn the bytes of a message into an Extract. Never raises; time and memory are bounded.

Damaged mail gives whatever text it has. Past a limit, the extract says `truncated`.
"""

import re

from spamd.mail.authentication import read_authentication
from spamd.mail.body import Body, fit
from spamd.mail.decoding import decode_field
from spamd.mail.disguises import undisguise
from spamd.mail.extract import Attachment, Extract
from spamd.mail.fields import Fields, sort_fields
from spamd.mail.header import read_top_header, with_line_feeds
from spamd.mail.mime import Part, Structure, describe_part
from spamd.mail.subject import read_subject

MAX_TEXT_CHARS = 32_768
MAX_UNSEEN_CHARS = 8192  # of hidden text, and again of the alternatives
MAX_HEADER_CHARS = 8192
MAX_SHOWN_FIELD_CHARS = 500
MAX_ITEM_CHARS = 200  # of any other field, a link or a file name
MAX_ITEMS = 50  # links, attachments, parts

_SIGNER = re.compile(r"[:; ](d=[\w.-]{1,253})", re.ASCII)
_LINK = re.compile(r"""://([^\s<>"')\]]++)""")
_BARE_LINK = re.compile(r"""www\.(?<![\w/.@]www\.)[^\s<>"')\]]++""")


def read_mail(raw: bytes, authserv_id: str | None = None) -> Extract:
    """`authserv_id` names the server whose Authentication-Results are to be believed."""
    raw = with_line_feeds(raw)
    header = read_top_header(raw)
    fields = sort_fields(header.lines)
    structure = Structure(raw, describe_part(fields.content, header.body_start, len(raw)))
    parts = structure.parts
    body = Body(raw, parts)
    charset = _first_charset(parts)

    disguises: set[str] = set()
    subject = _one_line(read_subject(fields, charset), disguises)
    raw_sender = ", ".join([line.partition(":")[2].strip() for line in fields.sender])
    sender = _one_line(decode_field(raw_sender, charset), disguises)
    text, is_cut = fit([header.stray_text, *body.shown], MAX_TEXT_CHARS, disguises)
    return Extract(
        subject=subject,
        sender=sender,
        text=text,
        truncated=is_cut or body.truncated or structure.truncated or header.truncated,
        header=_header_evidence(fields, subject, sender, charset),
        hidden=fit(body.hidden, MAX_UNSEEN_CHARS, set())[0] if body.hidden else "",
        alternative=fit(body.alternative, MAX_UNSEEN_CHARS, set())[0] if body.alternative else "",
        links=_links(body.links, text),
        attachments=_attachments(parts, charset),
        parts=[part.content.summary for part in parts[:MAX_ITEMS]],
        disguises=sorted(disguises),
        raw_sender=_storable(raw_sender) if len(raw_sender) <= 2 * MAX_SHOWN_FIELD_CHARS else "",
        authentication=read_authentication(raw, authserv_id) if authserv_id else None,
    )


def _first_charset(parts: list[Part]) -> str:
    """Old mail programs wrote header fields in the charset of the text, without saying so."""
    for part in parts:
        if part.content.charset:
            return part.content.charset
    return ""


def _one_line(value: str, disguises: set[str]) -> str:
    return " ".join(undisguise(value, disguises).split())[:MAX_SHOWN_FIELD_CHARS]


def _storable(value: str) -> str:
    """The value with `?` for each byte that is not UTF-8, and nothing disguised or undisguised."""
    return value.encode("utf-8", "replace").decode().replace("\0", "?")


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
