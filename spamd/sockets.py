"""Addresses as the settings spell them, and sockets for them."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LONGEST_SOCKET_PATH = 107  # sun_path in sockaddr_un


class Address:
    """`HOST:PORT`, or `unix:PATH` when `path` is set."""

    def __init__(self, host: str = "", port: int = 0, path: Path | None = None) -> None:
        self.host, self.port, self.path = host, port, path

    @classmethod
    def parse(cls, text: str, start: Path = Path()) -> "Address":
        """Postfix's spellings, `[HOST]:PORT` and `inet:HOST:PORT`, are understood too."""
        if text.startswith("unix:") and text != "unix:":
            return cls(path=start / text.removeprefix("unix:"))
        host, _, port = text.removeprefix("inet:").rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        host = host[1:-1] if bracketed else host
        if not host or set(host) & set(" /[]" if bracketed else " /[]:"):
            raise ValueError(f"{text!r} is not HOST:PORT or unix:PATH")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError(f"{text!r} does not end in a port from 1 to 65535")
        return cls(host, int(port))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


@contextmanager
def short_name(path: Path) -> Iterator[str]:
    """A name for a Unix socket that the kernel accepts, however deep its folder lies."""
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def connect(address: Address, timeout: float) -> socket.socket:
    """A blocking connection, for commands. The daemon uses its event loop."""
    if address.path is None:
        return socket.create_connection((address.host, address.port), timeout)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        with short_name(address.path) as name:
            connection.connect(name)
    except OSError:
        connection.close()
        raise
    return connection
