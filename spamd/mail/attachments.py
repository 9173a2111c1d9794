"""Tell what an attachment is, as a mail program would, and read calendars.

A declared type proves nothing: a file opens by its name, or by its first bytes.
"""

import re

from spamd.mail.decoding import decode_document, decode_transfer
from spamd.mail.disguises import RIGHT_TO_LEFT_OVERRIDE, without_controls
from spamd.mail.extract import Attachment
from spamd.mail.mime import TRANSFER_ENCODINGS, Part

MAX_NAME_CHARS = 200
MAX_PDF_BYTES = 5 * 1024 * 1024  # as encoded
_MAX_CALENDAR_BYTES = 1024 * 1024
_SNIFFED_BYTES = 1500  # a PDF may start anywhere in its first kilobyte

# What Windows or Java runs at a double click.
_PROGRAMS = """appx appxbundle bat chm cmd com cpl exe hta jar js jse lnk msc msi msix msp pif ps1
    reg scf scr vbe vbs wsf wsh xll"""
_BY_EXTENSION = {
    **dict.fromkeys(_PROGRAMS.split(), "program"),
    **dict.fromkeys(["htm", "html", "shtm", "shtml", "xht", "xhtml"], "html"),
    **dict.fromkeys(["ics", "ical", "vcs"], "calendar"),
    "svg": "svg",
    "pdf": "pdf",
}
_BY_TYPE = {
    **dict.fromkeys(["text/html", "application/xhtml+xml"], "html"),
    **dict.fromkeys(["text/calendar", "text/x-vcalendar", "application/ics"], "calendar"),
    "image/svg+xml": "svg",
    "application/pdf": "pdf",
}
_OPAQUE_TYPES = ("application/octet-stream", "application/x-ms", "application/x-dos")
# Windows, ELF and Mach-O executables, and Windows shortcuts.
_EXECUTABLE = re.compile(rb"MZ[^\0]{0,60}\0|\x7fELF|[\xce\xcf]\xfa\xed\xfe|L\0\0\0\x01\x14\x02\0")
_BY_CONTENT = re.compile(
    r"""\s*+ (?:<\?xml[^>]*+>\s*+ | <!--.*?-->\s*+){0,3}
    (?: (?P<svg><(?:!doctype\ )?svg\b) | (?P<calendar>begin:vcalendar) | (?P<pdf>%pdf-)
      | (?P<html><(?:!doctype\ html|html|head|title|meta|style|script|body|center|div|table|form
                    |iframe|h1|font|span|img|a|b|p)[\s>]) )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)

_FOLD = re.compile(rb"\r?\n[ \t]")
_PROPERTY = re.compile(
    r"""^(summary|description|location|comment|x-alt-desc|url|attach)(?:;(?:[^:"\n]|"[^"\n]*+")*+)?:(.*)""",
    re.IGNORECASE | re.MULTILINE,
)
_ESCAPED = re.compile(r"\\([nN,;\\])")


def describe_attachment(raw: bytes, part: Part, charset: str) -> Attachment | None:
    """What a part is, unless it is a container or a part of the message's own text."""
    names = part.content.file_names(charset) if part.content.is_named else []
    declared = part.content.type
    if not names and (part.is_text or part.is_container):
        return None
    # Windows drops dots and spaces from the end of a name.
    saved = [" ".join(without_controls(name).split()).rstrip(". ") for name in names]
    kind = "" if part.is_container else _kind(raw, part, saved)
    is_reversed = any(RIGHT_TO_LEFT_OVERRIDE in name for name in names)
    name = saved[0][-MAX_NAME_CHARS:] if saved else ""
    return Attachment(name, declared, kind, is_reversed, part.is_enclosed)


def kind_by_type(part: Part) -> str:
    return _BY_TYPE.get(part.content.type, "")


def _first_bytes(raw: bytes, part: Part) -> bytes:
    end = min(part.end, part.start + _SNIFFED_BYTES)
    return decode_transfer(raw[part.start : end], part.content.encoding)


def _kind(raw: bytes, part: Part, names: list[str]) -> str:
    start = _first_bytes(raw, part)
    if _EXECUTABLE.match(start):
        return "program"
    is_opaque = part.content.type.startswith(_OPAQUE_TYPES) and not start.startswith(b"%PDF-")
    extensions = [name.rpartition(".")[2].lower() for name in names if "." in name]
    # Honest files are named after domains too, but they say what they are.
    kinds = [_BY_EXTENSION.get(one, "") for one in extensions if one != "com" or is_opaque]
    if "program" in kinds:
        return "program"
    sniffed = _BY_CONTENT.match(decode_document(start, ""))
    by_content = sniffed.lastgroup if sniffed else ""
    if by_content == "pdf":
        return by_content
    if part.is_text and part.content.type != "text/xml":  # is shown as the text that it is
        by_content = ""
    by_name = next(filter(None, kinds), "")
    if by_content and "pdf" in (by_name, kind_by_type(part)):
        return by_content
    return by_name or kind_by_type(part) or by_content or ""


def read_calendar(data: bytes, charset: str) -> tuple[str, str, list[str]]:
    """The text, the HTML and the URLs that an invitation shows (RFC 5545 sections 3.1, 3.3.11)."""
    # A fold may cut a character in two, unless the file is UTF-16.
    text = decode_document(_FOLD.sub(b"", data[:_MAX_CALENDAR_BYTES]), charset)
    text = text.replace("\r", "").replace("\n ", "").replace("\n\t", "")
    prose, markup, urls = [], [], []
    for name, escaped in _PROPERTY.findall(text):
        value = _ESCAPED.sub(lambda mark: "\n" if mark[1] in "nN" else mark[1], escaped)
        if name.lower() in ("url", "attach"):
            urls.append(value)
        elif name.lower() == "x-alt-desc" or "</" in value:
            markup.append(value)
        else:
            prose.append(value)
    return "\n".join(prose), "<br>".join(markup), urls


def pdf_file(raw: bytes, part: Part) -> bytes:
    """The PDF that a part holds. Empty if it is too large, or no PDF after all."""
    if part.end - part.start > MAX_PDF_BYTES or b"%PDF" not in _first_bytes(raw, part):
        return b""
    data = raw[part.start : part.end]
    is_encoded = part.content.encoding in TRANSFER_ENCODINGS
    return decode_transfer(data, part.content.encoding) if is_encoded else data
