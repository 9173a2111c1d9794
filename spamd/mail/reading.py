"""Turn the bytes of a message into an Extract. Never raises; time and memory are bounded.

Damaged mail gives whatever text it has. Past a limit, the extract says `truncated`.
"""

import re

from spamd.mail.addresses import parse_addresses
from spamd.mail.attachments import describe_attachment, kind_by_type
from spamd.mail.authentication import read_authentication
from spamd.mail.body import MAX_BODY_BYTES, Body, fit
from spamd.mail.decoding import MAX_FIELD_CHARS, decode_field
from spamd.mail.disguises import undisguise
from spamd.mail.extract import Attachment, Extract
from spamd.mail.header import Fields, read_subject, read_top_header, sort_fields, with_line_feeds
from spamd.mail.links import choose_links, urls_in_text
from spamd.mail.mime import Part, Structure, describe_part, with_encoded_messages
from spamd.mail.pdf import PdfReader, read_pdfs
from spamd.text import storable

MAX_TEXT_CHARS = 32_768
MAX_UNSEEN_CHARS = 8192  # of hidden text, and again of the alternatives
MAX_HEADER_CHARS = 8192
MAX_SHOWN_FIELD_CHARS = 500
MAX_FIELD_LINE_CHARS = 200  # of any other field
MAX_ITEMS = 50  # fields of one kind, attachments, parts
MAX_REFERENCES = 10

_SIGNER = re.compile(r"[:; ](d=[\w.-]{1,253})", re.ASCII)
_THREAD_FIELD = re.compile(r"\n([Ii](?i:n-reply-to)|[Rr](?i:eferences)) *:(.*)")
_MESSAGE_ID = re.compile(r"<([!-;=?-~]{1,250})>")


def read_mail(raw: bytes, authserv_id: str | None = None, pdfs: PdfReader = read_pdfs) -> Extract:
    """Read a message. Only the Authentication-Results of `authserv_id` are believed."""
    raw = with_line_feeds(raw)
    header = read_top_header(raw)
    fields = sort_fields(header.lines)
    structure = Structure(raw, describe_part(fields.content, header.body_start, len(raw)))
    parts = structure.parts
    if len(raw) <= MAX_BODY_BYTES:
        raw = with_encoded_messages(raw, parts)
    # Old mail programs wrote header fields in the charset of the text, without saying so.
    charset = next((part.content.charset for part in parts if part.content.charset), "")
    attachments, readable = _sort_parts(raw, parts, charset)
    body = Body(raw, readable, pdfs)

    disguises = body.disguises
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
        links=choose_links(body.urls + urls_in_text(text)),
        attachments=attachments,
        parts=[part.content.summary for part in parts[:MAX_ITEMS]],
        disguises=sorted(disguises),
        raw_sender=storable(_within_limit(raw_sender)),
        authentication=read_authentication(raw, authserv_id) if authserv_id else None,
        blobs=sorted(body.blobs)[:MAX_ITEMS],
        references=_references(fields),
    )


def _one_line(value: str, disguises: set[str]) -> str:
    return " ".join(undisguise(value, disguises).split())[:MAX_SHOWN_FIELD_CHARS]


def _header_evidence(fields: Fields, subject: str, sender: str, charset: str) -> str:
    lines = [f"Subject: {subject}"] if subject else []
    if sender:
        lines.append(f"From: {sender}")
    lines += [line[:MAX_SHOWN_FIELD_CHARS] for line in fields.shown[:MAX_ITEMS]]
    lines += [line[:MAX_FIELD_LINE_CHARS] for line in fields.content + fields.other]
    for signature in fields.signatures[:MAX_ITEMS]:  # only the signer says anything
        if signer := _SIGNER.search(signature):
            lines.append(f"DKIM-Signature: {signer[1]}")
    text = "\n".join(lines)[:MAX_HEADER_CHARS]
    if "=?" in text or not text.isascii():
        decoded = [decode_field(line, charset).replace("\n", " ") for line in text.split("\n")]
        text = "\n".join(decoded)
    return undisguise(text, set())


def _sort_parts(
    raw: bytes, parts: list[Part], charset: str
) -> tuple[list[Attachment], list[tuple[Part, str]]]:
    """The attachments; and the parts that have text to give, each with its kind."""
    attachments, readable = [], []
    for part in parts:
        attachment = describe_attachment(raw, part, charset)
        kind = attachment.kind if attachment else kind_by_type(part)
        if attachment:
            attachments.append(attachment)
        if kind and kind != "program":
            readable.append((part, kind))
        elif part.is_text:
            readable.append((part, kind_by_type(part)))
    if len(attachments) > MAX_ITEMS:
        attachments.sort(key=lambda one: not (one.kind == "program" or one.is_reversed))
    return attachments[:MAX_ITEMS], readable


def _within_limit(raw_sender: str) -> str:
    """A From field as it is; or, if padding makes it too long to keep, its first mailboxes."""
    if len(raw_sender) <= 2 * MAX_SHOWN_FIELD_CHARS:
        return raw_sender
    mailboxes = parse_addresses(raw_sender[:MAX_FIELD_CHARS]).mailboxes[:2]
    written = [
        f'"{name[:200].replace(chr(34), "")} " <{address[-254:]}>' for name, address in mailboxes
    ]
    return ", ".join([*written, "<>"])  # the last entry marks it as malformed


def _references(fields: Fields) -> list[str]:
    found = _THREAD_FIELD.findall("\n".join(["", *fields.other]))
    if not found:
        return []
    found.sort(key=lambda field: field[0].lower())
    ids = [one for _, value in found for one in reversed(_MESSAGE_ID.findall(value))]
    return list(dict.fromkeys(ids))[:MAX_REFERENCES]
