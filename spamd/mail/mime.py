"""List the parts of a message as offsets into its bytes, so that no attachment is ever copied.

What cannot be taken apart, for damage or for a limit, is listed as plain text.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from spamd.mail.decoding import decode_field, decode_text
from spamd.mail.fields import Role, role_of
from spamd.mail.header import MAX_HEADER_BYTES, read_header, skip_envelope_lines

MAX_DEPTH = 100  # Postfix's mime_nesting_limit
MAX_PARTS = 10_000
# Each level of nesting searches the bytes once more, so a huge message gets fewer levels.
_MAX_SEARCHED_BYTES = 1024**3
_MAX_FIELD_CHARS = 4096

_TYPE = re.compile(r'[ "]*+([\w.+-]{1,40}/[\w.+-]{1,100})', re.ASCII)
_ENCODING = re.compile(r"[\w-]{1,20}", re.ASCII)
_PARAMETER = re.compile(r'[; ]([\w*-]++) *+= *+(?:"((?:[^"\\]|\\.)*)"?|([^;]*+))')
_NAME_SECTION = re.compile(r"(?:file)?name\*(\d{0,3})(\*?)")
_AFTER_BOUNDARY = re.compile(rb"--|[ \t\r]*+(?:\n|\Z)")
_EMPTY_HEADER = re.compile(rb"\r*+\n")
_MESSAGE_TYPES = ("message/rfc822", "message/global")
_TRANSFER_ENCODINGS = ("base64", "quoted-printable")


@dataclass(slots=True)
class Part:
    start: int
    end: int
    content_type: str
    encoding: str
    parameters: dict[str, str]
    """Those of Content-Type and Content-Disposition."""
    is_container: bool = False
    shown: bool = True
    """False within an alternative that a mail program passes over."""

    @property
    def charset(self) -> str:
        return self.parameters.get("charset", "").strip("' ")

    @property
    def is_text(self) -> bool:
        kind = self.content_type
        return not self.is_container and kind.startswith(("text/", "message/", "multipart/"))

    def file_name(self, charset: str) -> str:
        """The decoded name, or "". Raw bytes in it are taken to be in `charset`."""
        name = self.parameters.get("filename") or self.parameters.get("name", "")
        return _extended_name(self.parameters) or decode_field(name, charset)


def describe_part(lines: Iterable[str], start: int, end: int, default: str = "text/plain") -> Part:
    """The part whose header has these lines and whose body is at these offsets."""
    content_type = encoding = ""
    parameters: dict[str, str] = {}
    for line in lines:
        name, _, value = line[:_MAX_FIELD_CHARS].partition(":")
        if role_of(name) is not Role.CONTENT:
            continue
        name = name.rstrip().lower()
        if name == "content-transfer-encoding":
            if not encoding and (word := _ENCODING.search(value)):
                encoding = word[0].lower()
            continue
        if name == "content-type" and not content_type and (word := _TYPE.match(value)):
            content_type = word[1].lower()
        for key, quoted, bare in _PARAMETER.findall(value):
            key = key.lower()
            if bare and key in ("charset", "boundary"):
                bare = bare.partition(" ")[0]  # a comment or a parameter may follow with no ";"
            parameters.setdefault(key, quoted or bare.rstrip())
    return Part(start, end, content_type or default, encoding, parameters)


def _extended_name(parameters: dict[str, str]) -> str:
    """A file name in the sections and percent escapes of RFC 2231."""
    sections = {
        int(section[1] or 0): value
        for key, value in sorted(parameters.items(), reverse=True)
        if "*" in key and (section := _NAME_SECTION.fullmatch(key))
    }
    if not sections:
        return ""
    *labels, name = "".join(sections[number] for number in sorted(sections)).split("'", 2)
    data = unquote_to_bytes(name.encode("utf-8", "surrogateescape"))
    return decode_text(data, labels[0] if labels else "")


class Structure:
    """The parts of one message, containers included, in the order in which they stand."""

    def __init__(self, raw: bytes, top: Part) -> None:
        self.parts: list[Part] = []
        self.truncated = False
        self._raw = raw
        self._boundaries_left = MAX_PARTS
        self._header_bytes_left = MAX_HEADER_BYTES
        self._add(top, min(MAX_DEPTH, _MAX_SEARCHED_BYTES // (len(raw) + 1)))

    def _add(self, part: Part, levels_left: int) -> None:
        self.parts.append(part)
        is_multipart = part.content_type.startswith("multipart/")
        is_message = part.content_type in _MESSAGE_TYPES
        if not (is_multipart or (is_message and part.encoding not in _TRANSFER_ENCODINGS)):
            return
        if not levels_left:
            self.truncated = True
            return
        if is_multipart:
            children = self._split(part)
        else:
            children = [self._read_part(skip_envelope_lines(self._raw, part.start), part.end)]
        part.is_container = bool(children)
        chosen = _preferred(children) if part.content_type == "multipart/alternative" else None
        for child in children:
            child.shown = part.shown and (chosen is None or child is chosen)
            self._add(child, levels_left - 1)

    def _split(self, parent: Part) -> list[Part]:
        boundary = parent.parameters.get("boundary", "").rstrip()
        if not boundary:
            return []
        raw = self._raw
        delimiter = b"\n--" + boundary.encode("utf-8", "surrogateescape")
        default = "message/rfc822" if parent.content_type == "multipart/digest" else "text/plain"
        children = []
        start = None
        position = parent.start - 1
        while (found := raw.find(delimiter, position, parent.end)) >= 0:
            if not self._boundaries_left:
                self.truncated = True
                break
            self._boundaries_left -= 1
            position = found + len(delimiter)
            ending = _AFTER_BOUNDARY.match(raw, position, parent.end)
            if ending is None:
                continue  # a longer boundary that begins like this one
            if start is not None and start < found:
                children.append(self._read_part(start, found, default))
            if ending[0] == b"--":
                return children
            start = ending.end()
        if start is not None:
            children.append(self._read_part(start, parent.end, default))
        return children

    def _read_part(self, start: int, end: int, default: str = "text/plain") -> Part:
        if self._header_bytes_left <= 0:
            self.truncated = True
            return describe_part([], start, end)
        header = read_header(self._raw, start, end)
        body_start = header.body_start
        self._header_bytes_left -= body_start - start
        if not header.lines and (empty := _EMPTY_HEADER.match(self._raw, start, end)):
            body_start = empty.end()
        return describe_part(header.lines, body_start, end, default)


def _preferred(alternatives: list[Part]) -> Part | None:
    """The version that mail programs show: the last rich one, or else the last plain one."""
    for kinds in (("text/html", "multipart/"), ("text/plain",)):
        for part in reversed(alternatives):
            if part.content_type.startswith(kinds):
                return part
    return None
