"""Time and memory of the SMTP proxy on large and awkward mail; prints docs/reliability.md's table.

    .venv/bin/python -m benchmarks.sizes [--megabytes 1 10 100] [--cap 512]

Needs Debian's postfix, for smtp-sink. Each message goes to a fresh daemon with one worker, whose
processes may each allocate `--cap` MB. Meanwhile another client measures how long it is kept
waiting. Exits 1 if a message is not scored and relayed.
"""

import asyncio
import base64
import os
import re
import resource
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed_rig import sink
from spamd.demo import sample
from spamd.mail.body import MAX_STYLED_PAGES
from spamd.mail.html import MAX_TAGS
from tests.support.daemon import Site
from tests.support.pdf import packed_spaces, pdf
from tests.support.proxy import Client, stuffed

MB = 1_000_000
HEAD = b"From: sender@example.org\r\nSubject: A large message\r\n"
HTML = HEAD + b"Content-Type: text/html\r\n\r\n"
PDF_FIELDS = b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
MULTIPART = b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n"
PROSE = sample.ham(0).partition(b"\r\n\r\n")[2]


def repeated(start: bytes, unit: bytes) -> Callable[[int], bytes]:
    return lambda size: start + unit * (size // len(unit)) + b"\r\n"


def nested(size: int) -> bytes:
    return HEAD + b"".join(MULTIPART % (n, n) for n in range(MB * 10, MB * 10 + size // 64))


def deep_html(size: int) -> bytes:
    """Three pages at the limit of tags, and text up to the size."""
    page = b"Content-Type: text/html\r\n\r\n" + b"<div>word\r\n" * MAX_TAGS + b"--0\r\n"
    return repeated(HEAD + MULTIPART % (0, 0) + page * MAX_STYLED_PAGES + b"\r\n", PROSE)(size)


def with_pdf(pages: list[str | bytes]) -> bytes:
    return HEAD + PDF_FIELDS + base64.encodebytes(pdf(pages)).replace(b"\n", b"\r\n")


SHAPES = {
    "Attachment": repeated(
        HEAD + PDF_FIELDS,
        base64.encodebytes(os.urandom(5700)).replace(b"\n", b"\r\n"),
    ),
    "Plain text": repeated(HEAD + b"\r\n", PROSE),
    "One line": repeated(HEAD + b"\r\n", b"word "),
    "Lines of one dot": repeated(HEAD + b"\r\n", b".\r\n"),
    "Bare line feeds": repeated(HEAD + b"\r\n", b"x\n"),
    "Header fields": repeated(HEAD, b"X-Note: one of very many\r\n"),
    "Forged verdict fields": repeated(HEAD, b"X-Spam-Flag: NO\r\n"),
    "Nested MIME": nested,
    "Many MIME parts": repeated(HEAD + MULTIPART % (0, 0), b"\r\nA part\r\n--0\r\n"),
    "Nested HTML": repeated(HTML, b"<div><b>word \r\n"),
    "The deepest HTML that is parsed": deep_html,
    "PDF": lambda size: with_pdf(["A line of text"] * (size // 350)),
    "PDF that unpacks 1000-fold": lambda size: with_pdf([packed_spaces(size * 700)]),
}


def peak_memory(pid: int) -> int:
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


async def measure(site: Site, message: bytes) -> tuple[float, float, float]:
    """The CPU seconds of the worker and its children, its growth in MB, and the longest wait."""
    worker, wire = psutil.Process(site.pids("worker")[0]), stuffed(message)
    with (
        await Client.connect(site.smtp_port) as client,
        await Client.connect(site.smtp_port) as other,
    ):
        await client.send(sample.ham(100))
        await client.begin()
        Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # forget the peak so far
        cpu, memory, longest_wait = sum(worker.cpu_times()[:4]), peak_memory(worker.pid), 0.0
        client.write(wire)
        sending = asyncio.create_task(client.reply())
        while not sending.done():
            asked = time.monotonic()
            await other.say("NOOP")
            longest_wait = max(longest_wait, time.monotonic() - asked)
            await asyncio.sleep(0.005)
    if not sending.result().startswith("250") or site.events("unscored"):
        sys.exit(f"not scored and relayed: {sending.result()}\n{site.log_file.read_text()[-2000:]}")
    return sum(worker.cpu_times()[:4]) - cpu, (peak_memory(worker.pid) - memory) / MB, longest_wait


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--cap", type=int, default=512, help="MB that a process may allocate")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (options.cap * MB,) * 2)

    print("| Message |", *(f"{size} MB |" for size in options.megabytes), "Longest wait |")
    print("| --- " * (len(options.megabytes) + 2) + "|")
    with TemporaryDirectory() as folder, Site(Path(folder)) as site, sink(site.next_hop_port):
        site.train()
        for name in options.only:
            cells, waits = [], []
            for size in options.megabytes:
                site.serve(preexec_fn=cap)
                cpu, memory, wait = asyncio.run(measure(site, SHAPES[name](size * MB)))
                site.kill()
                cells.append(f"{cpu:.2f} s, {memory:.0f} MB |")
                waits.append(wait)
            print(f"| {name} |", *cells, f"{max(waits):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
