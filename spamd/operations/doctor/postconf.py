"""Postfix's settings, as its own `postconf` reads them. `MAIL_CONFIG` names another instance."""

import os
import re
import shutil
import socket
import subprocess
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spamd.errors import SpamdError
from spamd.sockets import Address

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_RESTRICTIONS = ("client", "helo", "sender", "relay", "recipient", "data", "end_of_data")
_QUEUE_ACTION = re.compile(
    r"(?im)^ *(?:/.*/\w*|[^#\s]\S*?)[ \t=:]+(DISCARD|HOLD|REDIRECT|FILTER|BCC)\b"
)


class Service(NamedTuple):
    """An entry of master.cf. `values` holds its `-o` options, and main.cf for the rest."""

    name: str
    kind: str
    chrooted: bool
    program: str
    arguments: str
    values: Mapping[str, str]

    def words(self, parameter: str) -> list[str]:
        return re.findall(r"[^\s,{}]+", self.values.get(parameter, ""))

    def milters(self) -> list[str]:
        """Each entry of `smtpd_milters`, with the options that it has in braces."""
        return re.findall(r"\{[^}]*\}|[^\s,]+", self.values.get("smtpd_milters", ""))

    def is_on(self, parameter: str) -> bool:
        return self.values[parameter].lower() == "yes"

    def size_limit(self) -> float:
        return self._number("message_size_limit", {}) or float("inf")

    def seconds(self, parameter: str) -> int:
        return self._number(parameter, _SECONDS)

    def sends_to(self, parameter: str, address: Address | None) -> bool:
        return any(names(destination, address) for destination in self.words(parameter))

    def _number(self, parameter: str, units: Mapping[str, int]) -> int:
        text = self.values[parameter]
        digits, unit = (text[:-1], units[text[-1]]) if text[-1:] in units else (text, 1)
        if not digits.isdecimal():
            raise SpamdError(f"Postfix cannot read {parameter} = {text}; write a whole number")
        return int(digits) * unit


class Postfix(NamedTuple):
    main: Mapping[str, str]
    services: list[Service]

    def running(self, program: str) -> list[Service]:
        return [service for service in self.services if service.program == program]

    def internal(self, name: str) -> Service | None:
        return next((s for s in self.services if (s.name, s.kind) == (name, "unix")), None)

    def submission_ports(self) -> list[Service]:
        ports = Address("", 587), Address("", 465)
        return [s for s in self.running("smtpd") if any(names(s.name, port) for port in ports)]

    def port_25(self) -> Service | None:
        """The server for mail from outside, which may stand behind postscreen."""
        return next(
            (
                s
                for s in self.running("smtpd")
                if s.kind == "pass" or names(s.name, Address("", 25))
            ),
            None,
        )


def names(destination: str, address: Address | None) -> bool:
    """Whether a service's name or a destination like `scan:[127.0.0.1]:10025` means `address`.

    Hosts have too many spellings to compare, and socket paths start at Postfix's chroot.
    """
    if address is None:
        return False
    end = destination.rpartition(":")[2]
    if address.path:
        return str(address.path).endswith("/" + end.lstrip("/"))
    with suppress(OSError):
        end = str(socket.getservbyname(end))
    return end == str(address.port)


def restrictions(server: Service) -> str:
    """All of the server's restriction lists and classes, as one text."""
    lists = [f"smtpd_{name}_restrictions" for name in _RESTRICTIONS]
    lists += server.words("smtpd_restriction_classes")
    return " ".join(server.values.get(name, "") for name in lists)


def access_tables(server: Service) -> set[tuple[str, str]]:
    """Each access table of the server's restrictions, with the check that names it."""
    check = r"(check_\w+_access)[\s,]+(\w+:(?:\{.*?\}|[^\s,]+))"
    return set(re.findall(check, restrictions(server)))


def queue_actions(table: str) -> list[str]:
    """The table's actions that work on a queue file. A database's entries cannot be listed."""
    kind, _, text = table.partition(":")
    if kind in ("mysql", "pgsql", "sqlite", "ldap", "tcp", "socketmap", "proxy"):
        return ["any DISCARD or HOLD"]
    if text.startswith("/"):
        with suppress(OSError):
            table = Path(text).read_text(errors="replace")
    return sorted({action.upper() for action in _QUEUE_ACTION.findall(re.sub("[{,]", "\n", table))})


def removes_field(cleanup: Service, field: str) -> bool:
    """Whether the service's header checks delete this header field."""
    postmap = Path(find_postconf() or "postconf").with_name("postmap")
    for table in cleanup.words("header_checks"):
        found = subprocess.run([postmap, "-q", field, table], capture_output=True).stdout
        if found:
            return found.upper().startswith((b"IGNORE", b"STRIP", b"REPLACE"))
    return False


def find_postconf() -> str | None:
    return shutil.which("postconf", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def read_postfix() -> Postfix:
    main, options = _assignments(_postconf("-x")), _assignments(_postconf("-Px"))
    services = []
    for line in _postconf("-M"):
        name, kind, _, _, chroot, _, _, program, *arguments = line.split()
        prefix = f"{name}/{kind}/"
        own = {key.removeprefix(prefix): options[key] for key in options if key.startswith(prefix)}
        chrooted = chroot == "y" or (chroot == "-" and main["compatibility_level"] == "0")
        values = ChainMap(own, main)
        services.append(Service(name, kind, chrooted, program, " ".join(arguments), values))
    return Postfix(main, services)


def _assignments(lines: list[str]) -> dict[str, str]:
    return {name: value.strip() for name, _, value in (line.partition(" =") for line in lines)}


def _postconf(option: str) -> list[str]:
    command = [find_postconf() or "postconf", option]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("fatal: ")[2]
        raise SpamdError(f"Postfix cannot read its settings: {reason}; run postfix check")
    return done.stdout.splitlines()
