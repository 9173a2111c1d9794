"""Cut a stream into messages if it is an mbox, of any variant, holding one message at a time.

Messages come out as stored, `From ` line and escapes included: spamd.mail looks past both.
"""

import re
from collections.abc import Iterator
from itertools import chain

from spamd.mail.editing import field_values
from spamd.mail.header import EMPTY_LINE

MAX_MESSAGE_BYTES = 200 * 1024 * 1024

# Prose can begin with "From " too, and is not always escaped. So a line starts a message only if
# it is a sender alone or ends in a date, and a header field follows it.
_POSTMARK = (
    rb"From (?:(?:[^\s@]{1,64}@\S{1,255}|MAILER-DAEMON|-|)[ \r]{0,9}"
    rb"|[^\n]{0,320}? (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{5,16} \d\d?:\d\d[^\n]{0,80})"
    rb"\n(?:>From [^\n]{0,400}\n)?[!-9;-~]{1,76}:"
)
_SEPARATOR = re.compile(rb"\n" + _POSTMARK)
_AFTER_BODY = re.compile(rb"[\r\n]{0,4}(?:(?=%b)|\Z)" % _POSTMARK)
_LOOKAHEAD = 1024  # more than those patterns can match
_OPENINGS = (b"From ", b"\xef\xbb\xbfFrom ")
_EMPTY_LINES_ON_TOP = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]{1,99}(?=%b)" % _POSTMARK)
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,9})\s", re.IGNORECASE)


class TooLargeError(Exception):
    """A message is above MAX_MESSAGE_BYTES, or a file expands beyond reason."""


def may_be_mailbox(data: bytes) -> bool:
    """False if mail that starts on its first line is one message, and needs no splitting."""
    return data.startswith(_OPENINGS) and bool(
        _SEPARATOR.search(data) or _is_folder_data(data) or _has_cr_lines(data)
    )


def _has_cr_lines(data: bytes | bytearray) -> bool:
    """Whether lines end in a bare CR, as the classic Mac OS wrote them."""
    return data.find(b"\n", 0, _LOOKAHEAD) < 0 <= data.find(b"\r", 0, _LOOKAHEAD)


def _is_folder_data(message: bytes) -> bool:
    """Whether this is the pseudo-message in which an IMAP server keeps its notes on an mbox."""
    return message.find(b"\nX-IMAP:", 0, 1024) >= 0 and bool(field_values(message, "x-imap"))


def split_messages(blocks: Iterator[bytes], *, single: bool = False) -> Iterator[bytes]:
    stream = _Stream(blocks)
    stream.fill(_LOOKAHEAD)
    if not single and (empty_lines := _EMPTY_LINES_ON_TOP.match(stream.buffer)):
        stream.take(empty_lines.end())
    if single or not stream.buffer.startswith(_OPENINGS):
        while stream.read_more():
            pass
        yield stream.take(len(stream.buffer))
    elif _has_cr_lines(stream.buffer):
        blocks = chain([bytes(stream.buffer)], blocks)
        stream = _Stream(block.replace(b"\r", b"\n") for block in blocks)
    while stream.fill(1):
        end = _next_separator(stream)
        message = stream.take(_declared_end(stream, end) or end)
        if not _is_folder_data(message):
            yield message


class _Stream:
    """What has been read, from the start of the current message."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.buffer = bytearray()
        self._blocks = blocks

    def read_more(self) -> bool:
        if len(self.buffer) > MAX_MESSAGE_BYTES + _LOOKAHEAD:
            raise TooLargeError
        block = next(self._blocks, None)
        self.buffer += block or b""
        return block is not None

    def fill(self, size: int) -> bool:
        while len(self.buffer) < size:
            if not self.read_more():
                return False
        return True

    def take(self, size: int) -> bytes:
        taken = bytes(memoryview(self.buffer)[:size])
        del self.buffer[:size]
        return taken


def _next_separator(stream: _Stream) -> int:
    searched = 0
    while (separator := _SEPARATOR.search(stream.buffer, searched)) is None:
        searched = max(0, len(stream.buffer) - _LOOKAHEAD)
        if not stream.read_more():
            return len(stream.buffer)
    return separator.start() + 1


def _declared_end(stream: _Stream, separator: int) -> int | None:
    """The end by Content-Length (mboxcl2), trusted only if a message or the file's end is there."""
    empty = EMPTY_LINE.search(stream.buffer, 0, separator)
    if empty is None:
        return None
    body_start = empty.end()
    declared = _CONTENT_LENGTH.search(stream.buffer, 0, body_start)
    if declared is None:
        return None
    end = body_start + int(declared[1])
    if not separator < end < MAX_MESSAGE_BYTES:
        return None
    stream.fill(end + _LOOKAHEAD)
    after = _AFTER_BODY.match(stream.buffer, end) if end <= len(stream.buffer) else None
    return after.end() if after else None
