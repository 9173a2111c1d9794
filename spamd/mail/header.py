"""Find where a header starts and ends, and cut it into unfolded lines, however damaged it is."""

import re

from msgspec import Struct

MAX_HEADER_BYTES = 1024 * 1024
_MAX_LINE_BYTES = 1000
BOM = b"\xef\xbb\xbf"

# Space before the colon is obsolete but legal (RFC 5322 section 4.5). It counts only after a
# name that is spelled like a field's, so that "note : ..." in a bare text stays text.
_NAME = rb"(?:[!-9;-~]++:(?!//)|(?:\xef\xbb\xbf)?(?:[A-Z]|[a-z]++-)[\w-]*+[ \t]*+:)"
_FIELD_START = re.compile(_NAME)
NOT_BLANK = re.compile(rb"\S")
_NO_FIELDS = re.compile(rb"\r*+\n")
EMPTY_LINE = re.compile(rb"\n\r?\n")
_BLANK_LINE = re.compile(rb"\n\r*+\n")  # also after line ends were converted twice
_END_OF_FIELDS = re.compile(rb"\n(?![ \t]|%b)" % _NAME)
_TRACE = re.compile(
    rb"(?:(?:Received|Return-Path|Delivered-To|X-Original-To):.*+\n|[ \t].*+\n){1,999}(?=%b)"
    % _NAME
)
_FOLD = re.compile("\n ")  # quicker than str.replace, which stops at every space
_FIELD_AFTER_CR = re.compile(rb"\r(?=%b)" % _NAME)
_SURELY_A_FIELD = re.compile(
    r"(?:from|to|cc|subject|date|received|sender|references|precedence|[a-z]++-[\w-]++):",
    re.IGNORECASE | re.ASCII,
)
_ENVELOPE_LINES = re.compile(
    rb"(?:(?:\xef\xbb\xbf)?>?From (?![ \t]*+:)(?:[^\r\n]{0,999}+\r*+\n(?=%b)"
    rb"|[^\r\n]{0,999} \d\d?:\d\d[^\r\n]{0,99}\r*+\n)){1,2}" % _NAME
)


class Header(Struct):
    lines: list[str]
    """`Name: value`, unfolded. Bytes that are not UTF-8 are held as surrogate escapes."""
    body_start: int
    stray_text: str = ""
    """Lines between the fields that are not fields themselves."""
    truncated: bool = False
    """The header is too long, and its end counts as body."""

    def values(self, lower_name: str) -> list[str]:
        fields = (line.partition(":") for line in self.lines)
        return [value.strip() for name, _, value in fields if name.rstrip().lower() == lower_name]


def with_line_feeds(raw: bytes) -> bytes:
    """The message itself, unless all its lines end in a bare CR."""
    return raw if b"\n" in raw else raw.replace(b"\r", b"\n")


def skip_envelope_lines(raw: bytes, start: int = 0) -> int:
    """The offset after the `From sender date` line of an mbox, and a second from an earlier one."""
    lines = _ENVELOPE_LINES.match(raw, start)
    return lines.end() if lines else start


def read_top_header(raw: bytes, *, with_trace: bool = False) -> Header:
    start = skip_envelope_lines(raw)
    if raw.startswith(BOM, start):
        start += len(BOM)
    return read_header(raw, start, len(raw), with_trace=with_trace)


def read_header(raw: bytes, start: int, end: int, *, with_trace: bool = False) -> Header:
    """The header at `start`. As in Postfix, text that does not open with a field has none.

    The trace fields on top are half of most headers, and are passed over unless asked for.
    """
    limit = min(end, start + MAX_HEADER_BYTES)
    if not _FIELD_START.match(raw, start, limit):
        empty = _NO_FIELDS.match(raw, start, end)
        return Header([], empty.end() if empty else start)
    if not with_trace and (trace := _TRACE.match(raw, start, limit)):
        start = trace.end()
    last = _END_OF_FIELDS.search(raw, start, limit)
    stop = last.start() if last else limit
    lines = _unfold(raw[start:stop])
    if limit < end and stop > limit - _MAX_LINE_BYTES:  # the limit may have cut a name in two
        return Header(lines, stop, truncated=True)
    empty = _BLANK_LINE.search(raw, stop, limit)
    if empty and empty.start() == stop:
        return Header(lines, empty.end())
    if empty is None or not NOT_BLANK.search(raw, empty.end(), end):
        return Header(lines, min(stop + 1, end))
    # Either the body began with no empty line, or the header goes on after a broken line.
    rest = _unfold(raw[stop + 1 : empty.start()])
    if not _SURELY_A_FIELD.match(rest[-1]) or any(line.startswith("--") for line in rest):
        return Header(lines, stop + 1)
    stray: list[str] = []
    for line in rest:
        (lines if _SURELY_A_FIELD.match(line) else stray).append(line)
    return Header(lines, empty.end(), "\n".join(stray))


def _unfold(block: bytes) -> list[str]:
    if b"\r" in block:
        block = _FIELD_AFTER_CR.sub(b"\n", block).replace(b"\r", b"")
    text = block.decode("utf-8", "surrogateescape").replace("\ufeff", "").replace("\t", " ")
    return _FOLD.sub(" ", text).split("\n")
