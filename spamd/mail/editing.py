"""Add and remove header fields and tag the subject, leaving every other byte as it was.

Mail programs disagree on where a damaged header ends. So fields are removed from all that any of
them might take for the header: up to the first empty line, and after a bare CR too.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from spamd.mail.decoding import decode_field
from spamd.mail.header import (
    EMPTY_LINE,
    MAX_HEADER_BYTES,
    SPAM_TAGS,
    TAG_FIELD,
    read_top_header,
    skip_envelope_lines,
    with_line_feeds,
)

_VERDICT_NAMES = ("x-spam", "x-bogosity")
_VERDICT_PREFIXES = ("x-spam-", "x-spamd-", "x-rspamd-")
# Finds the start of those fields and of Subject, and lets a few others through.
_STEMS = "|".join(name.removeprefix("x-") for name in (*_VERDICT_NAMES, *_VERDICT_PREFIXES))
EDITABLE_NAME = rb"[Xx]-(?i:%b)[!-9;-~]*+|[Ss](?i:ubject)" % _STEMS.encode()

_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?([!-9;-~]++)[ \t]*+:")
_EDITABLE = rb"(?:\xef\xbb\xbf)?(%b)[ \t]*+:" % EDITABLE_NAME
_FIELD_AFTER_LF = re.compile(rb"\n" + _EDITABLE)
_FIELD_AFTER_CR_OR_LF = re.compile(rb"[\r\n]" + _EDITABLE)  # several times slower
_BARE_CR = re.compile(rb"\r(?!\n)")
_FIELD_END = re.compile(rb"(?<!\r)\r*+\n(?![ \t])|\r(?![ \t\r\n])|\r(?=\r[^\r\n])")
_LINE_BREAK = re.compile(r"[\r\n]\s*")
_FOLD = "\n\t"
_STARTS_ENCODED = re.compile(rb"=\?[^?\s]++\?[bBqQ]\?[^?]*+\?=")
_CHARS_A_WORD = 11  # at four bytes each, an encoded word stays within its 75 characters


class Edits(Struct, frozen=True):
    """The changes that a verdict makes to a header."""

    add: Sequence[tuple[str, str]]
    remove: Callable[[str], bool]
    """Given a field's name in lower case. Only Subject and verdict fields can be removed."""
    subject_tag: str | None = None


class _Field(Struct):
    name: str
    start: int
    value_start: int
    value_end: int
    end: int


def edit(raw: bytes, edits: Edits) -> tuple[bytes, memoryview]:
    """The edited message in two pieces: a new head, and the rest, which is not copied."""
    lines = with_line_feeds(raw)
    start, end = _header_bounds(lines)
    has_header = _FIELD.match(lines, start) is not None
    tag = edits.subject_tag
    head = bytearray()
    position = start
    to_tag = "subject" if tag and has_header else None
    for field in _find_fields(lines, start, end, edits.remove, to_tag):
        if tag and field.name == to_tag:
            head += raw[position : field.value_start]
            head += tag_subject(raw[field.value_start : field.value_end] or b" ", tag)
            position, tag = field.value_end, None
        elif edits.remove(field.name):
            head += raw[position : field.start]
            if head.endswith(b"\r") and raw.endswith(b"\n", 0, field.end):
                _end_line(head, raw[field.value_end : field.end])
            position = field.end
    if end - position <= MAX_HEADER_BYTES:
        head += raw[position:end]
        position = end

    line_end = _line_end(raw, lines, start)
    ours = _format(edits.add, line_end)
    if tag:
        ours += b"Subject: " + tag_subject(b"", tag) + line_end
    if ours and not has_header and not lines.startswith((b"\n", b"\r\n"), start):
        ours += line_end  # or the text's first line would run on from our last field
    return b"".join([raw[:start], ours, head]), memoryview(raw)[position:]


def field_values(raw: bytes, lower_name: str) -> list[bytes]:
    """The unfolded values of the header's fields of this name, from the top."""
    values = read_top_header(with_line_feeds(raw), with_trace=True).values(lower_name)
    return [value.encode("utf-8", "surrogateescape") for value in values]


def is_verdict_field(lower_name: str) -> bool:
    """Whether delivery rules may take this field for our verdict, so that a copy must go."""
    return lower_name in _VERDICT_NAMES or lower_name.startswith(_VERDICT_PREFIXES)


def tag_note(tag: str) -> list[tuple[str, str]]:
    """The field to add beside an unusual tag, so that the tag is never learned as evidence."""
    return [] if SPAM_TAGS.fullmatch(tag) else [(TAG_FIELD, _encode(tag).decode())]


def tag_subject(value: bytes, tag: str) -> bytes:
    """A raw Subject value that decodes to the tag, a space and the subject. Tags only once."""
    subject = value.lstrip()
    decoded = decode_field(subject.decode("utf-8", "surrogateescape"), "")
    if f"{decoded} ".split()[: len(tag.split())] == tag.split():
        return value
    indent = value[: len(value) - len(subject)]
    if not subject:
        return indent[:1].strip(b"\r\n") + _encode(tag)
    # Space between two encoded words is not shown (RFC 2047 section 6.2), so it goes inside.
    both_encoded = not _is_plain(tag) and _STARTS_ENCODED.match(subject)
    return indent + _encode(f"{tag} " if both_encoded else tag) + b" " + subject


def _header_bounds(lines: bytes) -> tuple[int, int]:
    """Find the header: from after any mbox `From ` line to after the first empty line."""
    start = skip_envelope_lines(lines)
    if lines.startswith((b"\n", b"\r\n"), start):
        return start, lines.index(b"\n", start) + 1
    empty = EMPTY_LINE.search(lines, start)
    return start, empty.end() if empty else len(lines)


def _find_fields(
    lines: bytes, start: int, end: int, is_wanted: Callable[[str], bool], also: str | None
) -> Iterator[_Field]:
    first = _FIELD.match(lines, start, end)
    later = _FIELD_AFTER_CR_OR_LF if _BARE_CR.search(lines, start, end) else _FIELD_AFTER_LF
    for match in chain([first] if first else [], later.finditer(lines, start, end)):
        name = match[1].decode().lower()
        if name == also or is_wanted(name):
            ending = _FIELD_END.search(lines, match.end(), end)
            value_end, field_end = ending.span() if ending else (end, end)
            field_start = match.start() + (match is not first)
            yield _Field(name, field_start, match.end(), value_end, field_end)


def _end_line(head: bytearray, line_end: bytes) -> None:
    """Give a line back the ending that went with a field removed from behind a bare CR."""
    while head.endswith(b"\r"):
        head.pop()
    if head and not head.endswith(b"\n"):
        head += line_end


def _line_end(raw: bytes, lines: bytes, start: int) -> bytes:
    """How the header's first line ends. An mbox `From ` line may end in another way."""
    found = lines.find(b"\n", start)
    if found < 0:
        return b"\r\n"
    return b"\r\n" if raw.endswith(b"\r\n", 0, found + 1) else raw[found : found + 1]


def _format(fields: Sequence[tuple[str, str]], line_end: bytes) -> bytes:
    """One field for each, whatever its value holds: a line break in it becomes a fold."""
    text = ""
    for name, value in fields:
        value = value.rstrip()
        text += f"{name}: {value if value.isprintable() else _LINE_BREAK.sub(_FOLD, value)}\n"
    return text.encode("utf-8", "surrogateescape").replace(b"\n", line_end)


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "=?" not in text


def _encode(text: str) -> bytes:
    if _is_plain(text):
        return text.encode()
    words = (text[at : at + _CHARS_A_WORD] for at in range(0, len(text), _CHARS_A_WORD))
    return b" ".join(b"=?UTF-8?B?%b?=" % b64encode(word.encode()) for word in words)
