"""Tell what an attachment is, as a mail program would, and read calendars and PDFs.

A declared type proves nothing: a file opens by its name, or by its first bytes. PDFs are parsed in
a child process, so that a crash or a hang of the library costs only their text.
"""

import re
import resource
from contextlib import closing, suppress
from ctypes import create_string_buffer
from functools import partial
from itertools import islice
from pathlib import Path

from spamd.mail.decoding import decode_document, decode_transfer
from spamd.mail.disguises import RIGHT_TO_LEFT_OVERRIDE, without_controls
from spamd.mail.extract import Attachment
from spamd.mail.links import follow, link_hosts, urls_in_text
from spamd.mail.mime import TRANSFER_ENCODINGS, Part
from spamd.processes import ChildFailed, run_in_child

MAX_NAME_CHARS = 200
MAX_PDF_BYTES = 5 * 1024 * 1024  # as encoded
MAX_PDF_PAGES = 3
MAX_PDF_CHARS = 2000
PDF_SECONDS = 1.0  # the worker waits meanwhile; an invoice takes a thirtieth of this
_PDF_MEMORY = 256 * 1024 * 1024
_MAX_PDF_LINKS = 50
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
      | (?P<html><(?:!doctype\ html|html|head|body|meta|script|div|table|form|a|p)[\s>]) )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)

_FOLD = re.compile(rb"\r?\n[ \t]")
_PROPERTY = re.compile(
    r"""^(summary|description|location|comment|x-alt-desc|url|attach)(?:;(?:[^:"\n]|"[^"\n]*+")*+)?:(.*)""",
    re.IGNORECASE | re.MULTILINE,
)
_ESCAPED = re.compile(r"\\([nN,;\\])")
_DIGIT = re.compile(r"\d")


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
    sniffed = None if part.is_text else _BY_CONTENT.match(decode_document(start, ""))
    by_content = sniffed.lastgroup if sniffed else ""
    if by_content == "pdf":
        return by_content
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


def read_pdf(raw: bytes, part: Part) -> tuple[str, list[str]] | None:
    """The start of a PDF's text, and its links. None if it is locked, damaged or too costly.

    A PDF may be a payslip, and the ledger keeps what we return. So every digit becomes 0, and of a
    link, whose path may open an account, only the host is left.
    """
    if part.end - part.start > MAX_PDF_BYTES or b"%PDF" not in _first_bytes(raw, part):
        return None
    data = raw[part.start : part.end]
    if part.content.encoding in TRANSFER_ENCODINGS:
        data = decode_transfer(data, part.content.encoding)
    try:
        text, urls = run_in_child(partial(_parse_pdf, data), PDF_SECONDS)
    except (ChildFailed, OSError, MemoryError, RuntimeError):  # PdfiumError is a RuntimeError
        return None
    hosts = link_hosts(link for url in urls + urls_in_text(text) for link in follow(url))
    words = [word for word in text.split() if not urls_in_text(word)]
    return _DIGIT.sub("0", " ".join(words)), [f"//{host}" for host in hosts]


def _parse_pdf(data: bytes) -> tuple[str, list[str]]:
    import pypdfium2  # only the child ever loads it
    from pypdfium2 import raw as pdfium

    _limit_memory(_PDF_MEMORY)
    text, urls = "", []
    with closing(pypdfium2.PdfDocument(data)) as document:
        for page in islice(document, MAX_PDF_PAGES):
            text += page.get_textpage().get_text_bounded() + "\n"
            for index in range(min(pdfium.FPDFPage_GetAnnotCount(page), _MAX_PDF_LINKS)):
                link = pdfium.FPDFAnnot_GetLink(pdfium.FPDFPage_GetAnnot(page, index))
                url = create_string_buffer(8192)
                pdfium.FPDFAction_GetURIPath(
                    document, pdfium.FPDFLink_GetAction(link), url, len(url)
                )
                urls.append(url.value.decode(errors="ignore"))
    return " ".join(text.split())[:MAX_PDF_CHARS], urls


def _limit_memory(more: int) -> None:
    """Let this process grow by so many bytes only: a small PDF can unpack to gigabytes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the library aborts, and a dump holds mail
    with suppress(OSError, ValueError):  # a lower limit is in force already
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + more
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
