"""Stopwatches, mail clients and sinks for the speed benchmarks. Everything stays on loopback."""

import compileall
import os
import re
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import spamd
from tests.support.daemon import Site
from tests.support.milter import MilterClient
from tests.support.programs import is_listening, require, wait_until

CLIENTS = 4
RECIPIENT = "office@example.net"
Sender = Callable[[int, Sequence[bytes]], None]


class Cost(NamedTuple):
    wall: float
    cpu: float


def run_as_installed() -> None:
    """pip compiles the source, and nobody turns off the buffering of output."""
    compileall.compile_dir(spamd.__path__[0], quiet=1)
    os.environ.pop("PYTHONUNBUFFERED", None)


def cost_of(*command: object, stdin: bytes = b"") -> Cost:
    """Of a command and all its children, in seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode and "bogofilter" not in command:  # whose exit code is its verdict
        raise RuntimeError(done.stderr.decode())
    return Cost(wall, sum(after[:2]) - sum(before[:2]))


def family(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def cpu_of(processes: Iterable[psutil.Process]) -> float:
    """Their own seconds and those of children that have ended, without the kernel's 10 ms ticks."""
    seconds = 0.0
    for process in processes:
        clock = ~process.pid << 3 | 2  # as clock_getcpuclockid(3) makes it
        with suppress(OSError, psutil.NoSuchProcess):
            seconds += time.clock_gettime(clock) + sum(process.cpu_times()[2:4])
    return seconds


def memory_of(processes: Iterable[psutil.Process]) -> float:
    """PSS in MB, which counts a shared page once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def on_the_wire(raw: bytes) -> bytes:
    raw = raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw
    return re.sub(rb"\r?\n", b"\r\n", raw).removesuffix(b"\r\n") + b"\r\n"


def daemon_cpu(site: Site, send: Sender, port: int, messages: Sequence[bytes]) -> float:
    """The CPU seconds of all the daemon's processes for each message, until its history is in."""
    before = cpu_of(family(site.process.pid))
    in_parallel(send, port, messages)
    time.sleep(0.3)  # for the workers' next flush
    spool = site.settings.history_spool
    wait_until(lambda: not any(spool.glob("*")), "the history")
    return (cpu_of(family(site.process.pid)) - before) / len(messages)


def in_parallel(send: Sender, port: int, messages: Sequence[bytes], clients: int = CLIENTS) -> None:
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda n: send(port, messages[n::clients]), range(clients)))


class SmtpClient:
    """Talks as Postfix does to a content filter: XFORWARD up to DATA in one write."""

    def __init__(self, port: int, hello: str = "EHLO") -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), 300)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        self._reply()
        self._forwards = b"XFORWARD" in self._say(f"{hello} mx.example.net")

    def send(self, message: bytes, recipients: Sequence[str] = (RECIPIENT,)) -> None:
        forwarded = ["XFORWARD NAME=a.example ADDR=192.0.2.1", "XFORWARD PROTO=ESMTP IDENT=4F2A"]
        envelope = ["MAIL FROM:<news@example.org>", *(f"RCPT TO:<{r}>" for r in recipients)]
        self._say(*forwarded * self._forwards, *envelope, "DATA")
        self._socket.sendall((b"\n" + message).replace(b"\n.", b"\n..")[1:] + b".\r\n")
        self._reply()

    def close(self) -> None:
        self._say("QUIT")
        self._replies.close()
        self._socket.close()

    def _say(self, *commands: str) -> bytes:
        self._socket.sendall("".join(f"{command}\r\n" for command in commands).encode())
        return b"".join(self._reply() for _ in commands)

    def _reply(self) -> bytes:
        lines = [self._replies.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._replies.readline())
        if lines[-1][:1] not in (b"2", b"3"):
            raise RuntimeError(f"the server said {lines[-1]!r}")
        return b"".join(lines)


def smtp_reused(port: int, messages: Sequence[bytes], hello: str = "EHLO") -> None:
    client = SmtpClient(port, hello)
    for message in messages:
        client.send(message)
    client.close()


def smtp_new(port: int, messages: Sequence[bytes]) -> None:
    for message in messages:
        smtp_reused(port, [message])


def lmtp_new(port: int, messages: Sequence[bytes]) -> None:
    for message in messages:
        smtp_reused(port, [message], "LHLO")


def milter_new(port: int, messages: Sequence[bytes]) -> None:
    for message in messages:
        with MilterClient(port) as client:
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if (answer := client.filter(message)[-1][0]) not in b"ac":
                raise RuntimeError(f"the milter said {answer!r}")


def spamc_new(port: int, messages: Sequence[bytes]) -> None:
    for message in messages:
        with socket.create_connection(("127.0.0.1", port), 300) as link:
            head = b"PROCESS SPAMC/1.5\r\nUser: office\r\nContent-length: %d\r\n\r\n" % len(message)
            link.sendall(head + message)
            with link.makefile("rb") as answer:
                if b"EX_OK" not in (reply := answer.read())[:20]:
                    raise RuntimeError(f"the daemon said {reply[:80]!r}")


@contextmanager
def running(*command: object, port: int) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command))) as server:
        try:
            wait_until(lambda: is_listening(port), str(command[0]))
            yield
        finally:
            with suppress(ProcessLookupError):
                server.terminate()


def sink(port: int, *options: str):
    """Postfix's smtp-sink, which takes mail and throws it away."""
    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    program = require("smtp-sink", "postfix")
    return running(program, *user, *options, f"127.0.0.1:{port}", 256, port=port)


def save(folder: Path, messages: Iterable[bytes]) -> Path:
    folder.mkdir(parents=True)
    for number, message in enumerate(messages):
        (folder / f"{number:06}").write_bytes(message)
    return folder
