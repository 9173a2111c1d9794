"""Read the start of a PDF in a child process, where a crash or a hang costs only its text.

A PDF may be a payslip, and the ledger keeps what we return. So every digit becomes 0, and of a
link, whose path may open an account, only the host is left.
"""

import os
import re
import resource
from collections.abc import Callable
from contextlib import closing, suppress
from ctypes import create_string_buffer
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spamd.mail.links import follow, link_hosts, urls_in_text
from spamd.processes import ChildFailed, Job, run_in_child

MAX_PDF_PAGES = 3
MAX_PDF_CHARS = 2000
PDF_SECONDS = 1.0  # an invoice takes a thirtieth of this
_PDF_MEMORY = 256 * 1024 * 1024
_MAX_PDF_LINKS = 50
_DIGIT = re.compile(r"\d")
# PdfiumError is a RuntimeError, and TimeoutError an OSError.
_FAILURES = (ChildFailed, OSError, MemoryError, RuntimeError)


class PdfText(NamedTuple):
    text: str
    urls: list[str]


PdfReader = Callable[[list[bytes]], list[PdfText]]


def read_pdfs(files: list[bytes]) -> list[PdfText]:
    """Read each of the files that is not locked, damaged or too costly."""
    texts = []
    for data in files:
        with suppress(*_FAILURES):
            texts.append(run_in_child(partial(_read_in_child, data), PDF_SECONDS))
    return texts


async def await_pdfs(files: list[bytes]) -> list[PdfText]:
    """Do as `read_pdfs` does, while the event loop serves other mail."""
    import asyncio  # most commands never need it

    texts = []
    for data in files:
        with suppress(*_FAILURES):
            async with asyncio.timeout(PDF_SECONDS):
                texts.append(await Job(partial(_read_in_child, data)).wait())
    return texts


def _read_in_child(data: bytes) -> PdfText:
    _close_sockets()
    text, urls = _parse_pdf(data)
    hosts = link_hosts(link for url in urls + urls_in_text(text) for link in follow(url))
    words = [word for word in text.split() if not urls_in_text(word)]
    return PdfText(_DIGIT.sub("0", " ".join(words)), [f"//{host}" for host in hosts])


def _close_sockets() -> None:
    """Let go of the parent's connections, or a client would not see the parent close one."""
    for descriptor in Path("/proc/self/fd").glob("*"):
        if descriptor.is_socket():
            os.close(int(descriptor.name))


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
