"""Read one spamc request: `VERB SPAMC/1.5`, fields, an empty line and a message. Does no I/O."""

import os
import re
import zlib
from collections.abc import Callable
from io import BytesIO

from msgspec import Struct
from msgspec.structs import replace

from spamd.filtering.envelope import Envelope
from spamd.mail.header import EMPTY_LINE

LONGEST_HEAD = 8 * 1024  # real clients send about 100 bytes
SITE_LOGINS = frozenset(
    {"root", "nobody", "daemon", "mail", "vmail", "postfix", "dovecot", "amavis", "filter"}
    | {"exim", "debian-exim", "mailnull", "spamass-milter", "sa-milt"}
    | {"spamd", "debian-spamd", "spamassassin", "spampd", "spamfilter", "spamd-filter"}
)
"""The accounts under which mail systems customarily run spamc."""
_INFLATE_STEP = 1024 * 1024
_NUMBER = re.compile(r"[0-9]{1,18}")
_FIRST_LINE = re.compile(
    rb"(PING|SKIP|CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL) "
    rb"SPAMC/(\d{1,3})\.(\d{1,3})\r?\n"
)


class Refusal(Exception):
    """Ends a request with one status line. The codes are those of sysexits.h."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


class Request(Struct, frozen=True):
    verb: str
    version: tuple[int, int]
    fields: dict[str, str]
    """By lower-case name."""
    message: bytes = b""

    @property
    def user(self) -> str | None:
        """Whose verdict or lesson it is; None is the whole site.

        Without `-u`, spamc sends the login that it runs under, and a script run by root means the
        site, not root's mailbox. Our own commands send `Mailbox`, which needs no such guess.
        """
        user = self.fields.get("user", "")
        return self.fields.get("mailbox") or ("" if user.lower() in SITE_LOGINS else user) or None

    @property
    def envelope(self) -> Envelope:
        return Envelope(recipients=[user] if (user := self.user) else [])


class RequestReader:
    """`admit` is told the size of the message as it grows, and raises Refusal to stop it."""

    def __init__(self, admit: Callable[[int], None]) -> None:
        self._admit = admit
        self._head = b""
        self._request: Request | None = None
        self._message = BytesIO()
        self._due: int | None = None  # without Content-length, the message ends with the input
        self._inflater: zlib._Decompress | None = None

    @property
    def head(self) -> Request | None:
        """The request without its message, once that much has been read."""
        return self._request

    def feed(self, data: bytes) -> Request | None:
        """The request, once it is complete."""
        if self._request is None:
            data = self._read_head(self._head + data)
        if self._request is None:
            return None
        if self._due is not None:
            data = data[: self._due]
            self._due -= len(data)
        if self._inflater:
            self._inflate(self._inflater, data)
        else:
            self._keep(data)
        return self.finish() if self._due == 0 else None

    def finish(self) -> Request:
        """The client has sent all that it will."""
        if self._request is None:
            raise _bad_line("the request ends before its empty line")
        if self._due:
            raise _bad_line(f"the message is {self._due} bytes short of its Content-length")
        if self._inflater and not self._inflater.eof:
            raise Refusal(os.EX_DATAERR, "The compressed message is cut short")
        return replace(self._request, message=self._message.getvalue())

    def _read_head(self, data: bytes) -> bytes:
        """Returns what follows the head."""
        first = _FIRST_LINE.match(data)
        if not first and b"\n" in data:
            raise _bad_line("expected a verb and SPAMC/1.5")
        if first and first[1] in (b"PING", b"SKIP"):  # health checks often send this line alone
            self._request, self._due = _request(first, b""), 0
        elif first and (end := EMPTY_LINE.search(data, 0, LONGEST_HEAD)):
            self._begin(_request(first, data[first.end() : end.start()]))
            return data[end.end() :]
        elif len(data) >= LONGEST_HEAD:
            raise _bad_line(f"no empty line within {LONGEST_HEAD} bytes")
        else:
            self._head = data
        return b""

    def _begin(self, request: Request) -> None:
        self._request = request
        if (length := request.fields.get("content-length")) is not None:
            if not _NUMBER.fullmatch(length):
                raise _bad_line("Content-length is not a number")
            self._due = int(length)
        if (compression := request.fields.get("compress")) is not None:
            if compression.lower() != "zlib":
                raise _bad_line("the only compression is zlib")
            self._inflater = zlib.decompressobj()

    def _inflate(self, inflater: "zlib._Decompress", data: bytes) -> None:
        try:
            while not inflater.eof and (piece := inflater.decompress(data, _INFLATE_STEP)):
                self._keep(piece)
                data = inflater.unconsumed_tail
        except zlib.error:
            raise Refusal(os.EX_DATAERR, "The compressed message is damaged") from None

    def _keep(self, data: bytes) -> None:
        self._admit(self._message.tell() + len(data))
        self._message.write(data)


def _request(first: re.Match[bytes], lines: bytes) -> Request:
    fields = {}
    for line in lines.splitlines():
        name, colon, value = line.decode(errors="replace").partition(":")
        if not colon:
            raise _bad_line("a field has no colon")
        fields[name.lower()] = value.strip()
    return Request(first[1].decode(), (int(first[2]), int(first[3])), fields)


def _bad_line(problem: str) -> Refusal:
    return Refusal(os.EX_PROTOCOL, f"Bad header line: {problem}")
