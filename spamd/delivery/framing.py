"""A message as DATA carries it (RFC 5321, 4.5.2), piece by piece, with no object for each line.

Only CRLF . CRLF ends a message on the way in, and no bare LF leaves on the way out, so neither hop
can be made to take one message for two.
"""

import re
from collections.abc import Iterable, Iterator

PIECE_BYTES = 256 * 1024
_DOT_LINE = b"\r\n."
_END = b"\r\n.\r\n"
_BARE_LF = re.compile(rb"\n(?<!\r\n)(?<!^\n)")
_NEEDS_CARE = re.compile(rb"\n(?:\.|(?<!\r\n)(?<!^\n))")  # most mail has neither dot nor bare LF


class DataDecoder:
    def __init__(self) -> None:
        self.surplus: bytes | None = None
        """What followed the final dot; None until that has come."""
        # The line end of the DATA command stands in front, so the first line is like any other.
        self._held = b"\r\n"
        self._lead = len(self._held)

    def feed(self, received: bytes) -> bytes:
        """The next piece of the message."""
        text = self._held + received
        # Looking for one byte is many times quicker, and an attachment has no dot.
        dot = text.find(_DOT_LINE) if b"." in text else -1
        end = text.find(_END, dot) if dot >= 0 else -1
        if end >= 0:
            text, self.surplus = text[: end + 2], text[end + len(_END) :]
        else:
            cut = len(text) - next(n for n in (4, 3, 2, 1, 0) if text.endswith(_END[:n]))
            text, self._held = text[:cut], text[cut:]
        is_stuffed = dot not in (-1, end)
        piece = (text.replace(_DOT_LINE, b"\r\n") if is_stuffed else text)[self._lead :]
        if text:
            self._lead = 0
        return piece


def encode_data(
    parts: Iterable[bytes | memoryview], piece_bytes: int = PIECE_BYTES
) -> Iterator[tuple[bytes, bool]]:
    """Yields what to send for the joined `parts`, and whether it holds the final dot."""
    wire, previous = b"", b"\n"
    for part in parts:
        for start in range(0, len(part), piece_bytes):
            if len(wire) >= piece_bytes:
                yield wire, False
                wire = b""
            text = previous + part[start : start + piece_bytes]
            wire += _stuffed(text)
            previous = text[-1:]
    yield wire + (b".\r\n" if previous == b"\n" else _END), True


def _stuffed(text: bytes) -> bytes:
    """The first byte has been sent already, and only tells where a line begins."""
    if not _NEEDS_CARE.search(text):
        return text[1:]
    if not _BARE_LF.search(text):
        return text.replace(b"\n.", b"\n..")[1:]
    sent = len(b"\r\n") if text.startswith(b"\n") else 1
    return text.replace(b"\r\n", b"\n").replace(b"\n.", b"\n..").replace(b"\n", b"\r\n")[sent:]
