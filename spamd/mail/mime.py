"""List the parts of a message as offsets into its bytes, so that no attachment is ever copied.

What cannot be taken apart, for damage or for a limit, is listed as plain text.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import count, islice, takewhile
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from spamd.mail.decoding import MAX_FIELD_CHARS, decode_field, decode_text, decode_transfer
from spamd.mail.header import MAX_HEADER_BYTES, read_header, skip_envelope_lines, sort_fields

MAX_DEPTH = 100  # Postfix's mime_nesting_limit
MAX_PARTS = 10_000
MAX_ENCODED_MESSAGES = 3
# Each level of nesting searches the bytes once more, so a huge message gets fewer levels.
_MAX_SEARCHED_BYTES = 1024**3

_TYPE = re.compile(r'(?:[ "]|\([^()]*+\)){0,99}([\w.+-]{1,40}/[\w.+-]{1,100})', re.ASCII)
_WORD = re.compile(r"[\w.:-]{1,40}", re.ASCII)
# A bare value may hold spaces, and ends where a comment or, even with no ";", a parameter begins.
_PARAMETER = re.compile(
    r"""[;\ ] ([\w*-]++) \ *+=\ *+
    (?: "([^"\\]*+ (?:\\.[^"\\]*+)*)"? | ([^;\ ]*+ (?:\ [^;\ =(]++(?![=(]))*) )""",
    re.VERBOSE,
)
_AFTER_BOUNDARY = re.compile(rb"--|[ \t\r]*+(?:\n|\Z)")
_MESSAGE_TYPES = ("message/rfc822", "message/global")
_MESSAGE_EXTENSIONS = (".eml", ".mht", ".mhtml")
TRANSFER_ENCODINGS = ("base64", "quoted-printable")


class Content(NamedTuple):
    """What the Content-* fields say of a part."""

    type: str
    encoding: str
    charset: str
    parameters: Mapping[str, str]
    summary: str
    is_named: bool

    def file_names(self, charset: str) -> list[str]:
        """The decoded names, the preferred one first. Raw bytes are taken to be in `charset`."""
        parameters = self.parameters
        names = [_extended(parameters, "filename"), parameters.get("filename")]
        names += [_extended(parameters, "name"), parameters.get("name")]
        return [decode_field(name, charset) for name in dict.fromkeys(names) if name]


class Part(Struct):
    """One MIME part, whose body lies between two offsets of the message."""

    start: int
    end: int
    content: Content
    is_text: bool
    is_container: bool = False
    shown: bool = True
    """False within an alternative that a mail program passes over."""
    is_enclosed: bool = False
    """True within an attached message."""


def describe_part(lines: list[str], start: int, end: int, default: str = "text/plain") -> Part:
    """The part that has these Content-* fields and its body at these offsets."""
    fields = "\n".join(lines)
    content = (_usual_content if len(fields) < 200 else _content)(fields, default)
    return Part(start, end, content, content.type.startswith(("text/", "message/", "multipart/")))


def _content(fields: str, default: str) -> Content:
    content_type = encoding = ""
    parameters: dict[str, str] = {}
    for line in fields.split("\n"):
        name, _, value = line[:MAX_FIELD_CHARS].partition(":")
        name = name.rstrip().lower()
        if name == "content-transfer-encoding":
            encoding = encoding or _first_word(value)
            continue
        if name == "content-type" and not content_type and (word := _TYPE.match(value)):
            content_type = word[1].lower()
        for key, quoted, bare in _PARAMETER.findall(value):
            parameters.setdefault(key.lower(), quoted or bare.rstrip())
    content_type = content_type or default
    charset = _first_word(parameters.get("charset", ""))
    summary = " ".join(filter(None, (content_type, charset, encoding)))
    is_named = "name" in " ".join(parameters)
    return Content(content_type, encoding, charset, parameters, summary, is_named)


# Most parts are described in one of a few hundred ways.
_usual_content = lru_cache(maxsize=1024)(_content)


def _first_word(value: str) -> str:
    word = _WORD.search(value)
    return word[0].lower() if word else ""


def _extended(parameters: Mapping[str, str], key: str) -> str:
    """A parameter that is written in the sections or percent escapes of RFC 2231, or ""."""
    if key + "*" in parameters:
        value = parameters[key + "*"]
    elif key + "*0" in parameters or key + "*0*" in parameters:
        sections = (parameters.get(f"{key}*{n}") or parameters.get(f"{key}*{n}*") for n in count())
        value = "".join(filter(None, takewhile(bool, sections)))
    else:
        return ""
    charset, _, text = value.split("'", 2) if value.count("'") > 1 else ("", "", value)
    return decode_text(unquote_to_bytes(text.encode("utf-8", "surrogateescape")), charset)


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
        is_multipart = part.content.type.startswith("multipart/")
        is_message = part.content.type in _MESSAGE_TYPES
        if not (is_multipart or (is_message and part.content.encoding not in TRANSFER_ENCODINGS)):
            return
        if not levels_left:
            self.truncated = True
            return
        if is_multipart:
            children = self._split(part)
        else:
            children = [self._read_part(skip_envelope_lines(self._raw, part.start), part.end)]
        part.is_container, part.is_text = bool(children), not children
        chosen = _preferred(children) if part.content.type == "multipart/alternative" else None
        for child in children:
            child.shown = part.shown and (chosen is None or child is chosen)
            child.is_enclosed = part.is_enclosed or is_message
            self._add(child, levels_left - 1)

    def _split(self, parent: Part) -> list[Part]:
        boundary = parent.content.parameters.get("boundary") or _extended(
            parent.content.parameters, "boundary"
        )
        if not boundary:
            return []
        raw = self._raw
        delimiter = b"\n--" + boundary.rstrip().encode("utf-8", "surrogateescape")
        default = "message/rfc822" if parent.content.type == "multipart/digest" else "text/plain"
        children: list[Part] = []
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
            if start is not None and start <= found:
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
        self._header_bytes_left -= header.body_start - start
        self.truncated |= header.truncated
        return describe_part(sort_fields(header.lines).content, header.body_start, end, default)


def with_encoded_messages(raw: bytes, parts: list[Part]) -> bytes:
    """Open the attached messages that are encoded, or known only by name, and add their parts.

    Returns the bytes that all offsets now refer to: `raw`, and then those messages.
    """
    # The list grows as it is searched, so a message within such a message is found too.
    for part in islice(filter(_is_closed_message, parts), MAX_ENCODED_MESSAGES):
        start = len(raw)
        raw += decode_transfer(raw[part.start : part.end], part.content.encoding)
        header = read_header(raw, skip_envelope_lines(raw, start), len(raw))
        if header.lines:
            part.is_container, part.is_text = True, False
            top = describe_part(sort_fields(header.lines).content, header.body_start, len(raw))
            top.is_enclosed, top.shown = True, part.shown
            parts += Structure(raw, top).parts
    return raw


def _is_closed_message(part: Part) -> bool:
    content = part.content
    if content.type in _MESSAGE_TYPES:
        return content.encoding in TRANSFER_ENCODINGS
    names = content.file_names("") if content.is_named and not part.is_container else ()
    return any(name.lower().endswith(_MESSAGE_EXTENSIONS) for name in names)


def _preferred(alternatives: list[Part]) -> Part | None:
    """The version that mail programs show: the last rich one, or else the last plain one."""
    for kinds in (("text/html", "multipart/"), ("text/plain",)):
        for part in reversed(alternatives):
            if part.content.type.startswith(kinds):
                return part
    return None
