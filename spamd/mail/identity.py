"""Recognise one message in all its copies, so that it is one lesson however often it is taught.

Ledgers hold these digests for years: a change here makes every taught message look new.
"""

import hashlib
import re
from collections.abc import Iterator

from spamd.mail.decoding import without_mbox_escapes
from spamd.mail.editing import Edits, edit, field_values
from spamd.mail.header import (
    NOT_BLANK,
    Fields,
    Header,
    read_top_header,
    sort_fields,
    subject_after_spam_tag,
    with_line_feeds,
    without_tags,
)
from spamd.mail.mime import Structure, describe_part

# A list of what counts, since no list of what filters and mail stores add could be complete.
_ALSO_IDENTIFYING = re.compile(r"(?:message-id|in-reply-to|list-id) *:", re.IGNORECASE)
_SUBJECT_CHARS = 10_000  # well short of where decoding stops, which a tag would shift
_BLOCK_BYTES = 1024 * 1024
_WRAPPER_BYTES = 64 * 1024  # SpamAssassin's header and report are a few kilobytes


def identity(raw: bytes) -> bytes:
    """16 bytes that cover the sender's main fields and the whole body, attachments included."""
    return identities(raw)[0]


def identities(raw: bytes) -> tuple[bytes, bytes | None]:
    """The identity; and the one that version 0.1 gave, which counted most tags, if that differs."""
    raw = with_line_feeds(raw)
    header = read_top_header(raw)
    fields = sort_fields(header.lines)
    tagged = subject_after_spam_tag(fields)
    subject = without_tags(tagged)
    former = None if tagged == subject else _digest(raw, header, fields, tagged)
    return _digest(raw, header, fields, subject), former


def _digest(raw: bytes, header: Header, fields: Fields, subject: str) -> bytes:
    lines = fields.sender + fields.shown + fields.content
    # With no From this may be bare text, whose first lines only look like fields.
    lines += filter(_ALSO_IDENTIFYING.match, fields.other) if fields.sender else fields.other
    values = sorted("".join(line.split()) for line in lines)  # a hop may fold a field anew
    subject = " ".join(subject.split())[:_SUBJECT_CHARS]
    head = "\n".join([subject, *values, "", header.stray_text])
    digest = hashlib.sha256(head.encode("utf-8", "surrogatepass"))
    for block in _body_blocks(raw, header.body_start):
        digest.update(without_mbox_escapes(block.replace(b"\r", b"")))
    return digest.digest()[:16]


def _body_blocks(raw: bytes, start: int) -> Iterator[bytes]:
    """The body in blocks of whole lines, without the white space around it."""
    end = len(raw)
    while end > start:
        block_start = max(start, end - 4096)
        end = block_start + len(raw[block_start:end].rstrip())
        if end > block_start:
            break
    text = NOT_BLANK.search(raw, start, end)
    start = text.start() if text else end
    while start < end:
        stop = raw.find(b"\n", start + _BLOCK_BYTES, end) + 1 or end
        yield raw[start:stop]
        start = stop


def original(raw: bytes) -> bytes:
    """The message as it was before SpamAssassin wrapped it in a report or rewrote its subject."""
    if raw.find(b"x-spam-type=original", 0, _WRAPPER_BYTES) >= 0:
        header = read_top_header(raw)
        top = describe_part(sort_fields(header.lines).content, header.body_start, len(raw))
        parts = Structure(raw, top).parts
        # The wrapper, the report, the original. One that lies deeper was forwarded by someone.
        if len(parts) > 2 and parts[2].content.parameters.get("x-spam-type") == "original":
            wrapped = raw[parts[2].start : parts[2].end]
            if parts[0].content.type == "multipart/mixed" and not parts[1].is_container:
                return wrapped
    if raw.find(b"\nX-Spam-Prev-Subject:", 0, _WRAPPER_BYTES) >= 0:
        return _with_previous_subject(raw)
    return raw


def _with_previous_subject(raw: bytes) -> bytes:
    previous = field_values(raw, "x-spam-prev-subject")[:1]
    current = field_values(raw, "subject")[:1]
    if previous == [b"(nonexistent)"]:
        previous = [b""]
    if not (previous and current and current[0].endswith(previous[0])):
        return raw
    restored = [("Subject", previous[0].decode("utf-8", "surrogateescape"))]
    return b"".join(edit(raw, Edits(restored, {"subject", "x-spam-prev-subject"}.__contains__)))
