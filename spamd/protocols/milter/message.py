"""Put a message together from the mail server's steps, and turn edits into milter packets."""

import re
from collections import Counter
from io import BytesIO

from spamd.filtering.envelope import Envelope
from spamd.mail.editing import EDITABLE_NAME, Edits, is_verdict_field, tag_subject
from spamd.protocols.milter import wire

_MAY_BE_EDITED = re.compile(EDITABLE_NAME)
_ADDRESS_OVERHEAD = 64  # what Python spends on a string besides its text


class Message:
    """`space` is that of `wire.Terms`."""

    def __init__(self, space: bytes) -> None:
        self.sender = ""
        self.recipients: list[str] = []
        self.verdict_fields: list[str] = []
        """The lower-case name of each field that claims to be a filter's verdict."""
        self.header_size = 0
        self._space = space
        self._subject: bytes | None = None
        self._content = BytesIO()
        self._in_body = False
        self._envelope_size = 0

    @property
    def size(self) -> int:
        return self._content.tell()

    @property
    def memory(self) -> int:
        return self.size + self._envelope_size

    def add_recipients(self, steps: list[bytes]) -> None:
        self.recipients += map(address, steps)
        self._envelope_size += sum(map(len, steps)) + len(steps) * _ADDRESS_OVERHEAD

    def add_fields(self, fields: list[bytes]) -> None:
        """Append header fields, each given as a name and a value that both end in NUL."""
        colon = b":" + self._space
        lines = [field.replace(b"\0", colon, 1).partition(b"\0")[0] + b"\r\n" for field in fields]
        # A folded field comes with bare line feeds, unlike the body.
        block = b"".join(lines).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self.header_size += self._content.write(block)
        for field in filter(_MAY_BE_EDITED.match, fields):
            name, _, value = field.partition(b"\0")
            lower_name = name.decode("latin-1").rstrip().lower()
            if is_verdict_field(lower_name):
                self.verdict_fields.append(lower_name)
            elif lower_name == "subject" and self._subject is None:
                self._subject = self._space + value.partition(b"\0")[0]

    def add_body(self, chunks: list[bytes]) -> None:
        if not self._in_body:
            self._in_body = True
            self._content.write(b"\r\n")
        self._content.writelines(chunks)

    def raw(self) -> bytes:
        return self._content.getvalue()

    def envelope(self, client: str | None, macros: dict[bytes, str]) -> Envelope:
        queue_id, login = macros.get(b"i"), macros.get(b"auth_authen")
        return Envelope(self.sender, self.recipients, client, queue_id or None, login or None)

    def edit_packets(self, edits: Edits) -> list[bytes]:
        # Deleting a field renumbers those below it, so go upwards, and before adding our own.
        doomed = Counter(filter(edits.remove, self.verdict_fields)) if self.verdict_fields else {}
        packets = [
            wire.change_field(name.encode("latin-1"), index, b"")
            for name, count in doomed.items()
            for index in range(count, 0, -1)
        ]
        if edits.subject_tag:
            packets.append(self._subject_packet(edits.subject_tag))
        return packets + [
            wire.insert_field(name.encode(), self._for_server(value.encode()))
            for name, value in reversed(edits.add)
        ]

    def _subject_packet(self, tag: str) -> bytes:
        tagged = tag_subject(self._subject or b"", tag)
        value = self._for_server(tagged.replace(b"\r\n", b"\n").removeprefix(b" "))
        if self._subject is None:
            return wire.insert_field(b"Subject", value)
        return wire.change_field(b"Subject", 1, value)

    def _for_server(self, value: bytes) -> bytes:
        return value if self._space else b" " + value


def address(data: bytes) -> str:
    """The bare address of a MAIL or RCPT step, without the parameters that follow it."""
    return data.partition(b"\0")[0].decode(errors="replace").removeprefix("<").removesuffix(">")
