"""Checks of the addresses that the settings name: our own, and those of the next hops."""

import errno
import os
import pwd
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from smtplib import SMTP

from spamd.errors import describe
from spamd.operations.doctor.findings import Findings, error, warning
from spamd.settings.schema import Settings
from spamd.sockets import Address, connect

PATIENCE_SECONDS = 10
SPAMASSASSIN_PORT = 783
SO_PEERGROUPS = 59  # from Linux's socket.h
RUNTIME_FOLDER = Path("/run/spamd-filter")  # systemd makes it as the daemon starts
_EVERY_INTERFACE = ("0.0.0.0", "::")


def check_listeners(settings: Settings) -> Findings:
    running = _answers(settings.local_socket)
    if not running:
        yield warning(
            f"no daemon is running with these settings (none answers on {settings.local_socket})",
            "run systemctl start spamd-filter, or spamd serve",
        )
    for name, address in settings.listeners.items():
        if running and not _answers(address):
            yield error(
                f"the daemon does not listen on {address}",
                f"restart it: a reload does not change {name}.listen",
            )
        elif address.path:
            yield from _check_folder(name, address.path.parent, settings)
        elif not running:
            yield from _check_free(name, address)
        if address.host in _EVERY_INTERFACE and not settings.allowed_networks:
            yield warning(
                f"{name}.listen is open to the network, but other hosts are turned away",
                "name them in allowed_networks, or listen on 127.0.0.1",
            )


def _answers(address: Address) -> bool:
    try:
        connect(address, PATIENCE_SECONDS).close()
    except PermissionError as denied:
        denied.filename = address
        raise
    except OSError:
        return False
    return True


def _check_folder(name: str, folder: Path, settings: Settings) -> Findings:
    if folder not in (settings.state_dir, RUNTIME_FOLDER) and not folder.is_dir():
        yield error(
            f"{folder} does not exist, so spamd cannot listen there",
            f"create it for the user that runs spamd, or change {name}.listen",
        )


def _check_free(name: str, address: Address) -> Findings:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as fault:
        if fault.errno != errno.EADDRINUSE:
            reason = describe(fault).partition(" (while")[0]
            yield error(f"spamd cannot listen on {address}: {reason}", f"change {name}.listen")
        elif address.port == SPAMASSASSIN_PORT:
            yield error(
                f"{address} is taken, probably by SpamAssassin's spamd",
                f"run systemctl disable --now spamd, or change {name}.listen",
            )
        else:
            yield error(
                f"{address} is taken",
                f"stop what uses it, or change {name}.listen; "
                "if that is spamd, give its settings file with --config",
            )


def check_next_hops(settings: Settings) -> Findings:
    for name, proxy, hello in (("smtp", settings.smtp, "EHLO"), ("lmtp", settings.lmtp, "LHLO")):
        if not proxy.listen:
            continue
        try:
            with _as_the_daemon(settings):
                extensions = _greet(proxy.next_hop, hello).upper()
        except PermissionError:
            yield error(
                f"the user that runs spamd may not open {name}.next_hop {proxy.next_hop}",
                "name a socket that it may open, such as Dovecot's unix:/run/dovecot/lmtp",
            )
            continue
        except OSError as fault:
            yield error(
                f"{name}.next_hop {proxy.next_hop} takes no mail: {describe(fault)}",
                f"start or reload the mail server, or correct {name}.next_hop; "
                f"if you do not use this proxy, set {name}.listen to null",
            )
            continue
        if name == "smtp" and b"XFORWARD" not in extensions and b"XCLIENT" not in extensions:
            yield warning(
                f"{proxy.next_hop} does not offer XFORWARD, so its log names spamd as the client",
                "give that Postfix service -o smtpd_authorized_xforward_hosts=127.0.0.0/8",
            )


@contextmanager
def _as_the_daemon(settings: Settings) -> Iterator[None]:
    """Root may open any socket, which says nothing of what the daemon may."""
    if os.geteuid() != 0:
        yield
        return
    own_group, own_groups = os.getegid(), os.getgroups()
    user, groups = _daemon_identity(settings)
    try:
        os.setgroups(groups)
        os.setegid(groups[0])
        os.seteuid(user)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)


def _daemon_identity(settings: Settings) -> tuple[int, list[int]]:
    """The user and groups of the running daemon, or else of the state folder's owner."""
    with suppress(OSError), connect(settings.local_socket, PATIENCE_SECONDS) as daemon:
        credentials = daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, user, group = struct.unpack("iII", credentials)
        groups = daemon.getsockopt(socket.SOL_SOCKET, SO_PEERGROUPS, 1024)
        return user, [group, *memoryview(groups).cast("I")]
    with suppress(OSError, KeyError):
        owner = pwd.getpwuid(settings.state_dir.stat().st_uid)
        return owner.pw_uid, [owner.pw_gid, *os.getgrouplist(owner.pw_name, owner.pw_gid)]
    return 0, [0]


def _greet(address: Address, hello: str) -> bytes:
    """The extensions that the server offers."""
    with SMTP(local_hostname="localhost") as client:
        client.sock = connect(address, PATIENCE_SECONDS)
        code, text = client.getreply()
        if code == 220:
            code, text = client.docmd(hello, "localhost")
            if code == 250:
                return text
        client.close()
    raise ConnectionError(errno.EPROTO, f"it answers {code} {text[:100].decode('latin-1')}")
