"""Bind the daemon's sockets, and say who may connect.

The supervisor holds them, so a connection waits in the kernel's queue while a worker is replaced.
"""

import errno
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spamd.errors import SettingsError, SpamdError, describe
from spamd.filtering.evidence.lists import network_of
from spamd.settings.schema import ListenerSettings, Network, Settings
from spamd.sockets import Address, connect, short_name

BACKLOG = 1024
_LOOPBACK = (Network("127.0.0.0/8"), Network("::1"))


def may_connect(host: str, settings: Settings) -> bool:
    return host == "127.0.0.1" or bool(network_of(host, _LOOPBACK + settings.allowed_networks))


@contextmanager
def listening(settings: Settings) -> Iterator[dict[str, socket.socket]]:
    with ExitStack() as stack:
        sockets = {}
        for name, address in settings.listeners.items():
            try:
                sockets[name] = stack.enter_context(_bound(address, getattr(settings, name)))
            except OSError as error:
                remedy = "stop what uses it, or " if error.errno == errno.EADDRINUSE else ""
                reason = describe(error).partition(" (while")[0]
                raise SpamdError(
                    f"cannot listen on {address}: {reason}; {remedy}change {name}.listen"
                ) from None
            except LookupError as error:
                raise SettingsError(f"{name}.group: {error}; name one that exists") from None
        yield sockets


@contextmanager
def _bound(address: Address, listener: ListenerSettings) -> Iterator[socket.socket]:
    if address.path is None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        where = (address.host, address.port)
        with socket.create_server(where, family=family, backlog=BACKLOG) as server:
            yield server
        return
    _remove_if_stale(address.path)
    with socket.socket(socket.AF_UNIX) as server:
        with short_name(address.path) as name:
            server.bind(name)
        try:
            if group := listener.group:
                shutil.chown(address.path, group=int(group) if group.isdecimal() else group)
            address.path.chmod(int(listener.mode, 8))
            server.listen(BACKLOG)
            yield server
        finally:
            address.path.unlink(missing_ok=True)


def _remove_if_stale(path: Path) -> None:
    """A killed daemon leaves its socket's file behind."""
    if path.is_socket():
        try:
            connect(Address(path=path), timeout=1).close()
        except ConnectionRefusedError:
            with suppress(FileNotFoundError):
                path.unlink()
