"""How a command talks to the running daemon. Runs for every message, so it imports nothing slow."""

import re
from contextlib import suppress

from spamd.errors import SpamdError, describe
from spamd.settings.schema import Settings
from spamd.sockets import connect

_STATUS = re.compile(rb"SPAMD/\S+ (\d+) (.*)\r\n")
_LENGTH = re.compile(rb"Content-length: (\d+)\r\n")


class NoAnswer(SpamdError):
    """The daemon neither did what was asked nor refused it."""


class NoDaemon(NoAnswer):
    """Nothing that this user can reach listens on the local socket."""


def process(settings: Settings, raw: bytes, user: str | None) -> bytes:
    """The message with its verdict fields."""
    fields, message = _ask(settings, "PROCESS", {"Mailbox": user}, raw)
    length = _LENGTH.search(fields)
    if not length or int(length[1]) != len(message):
        raise SpamdError("the daemon's reply is cut short; see its log")
    return message


def tell(
    settings: Settings, raw: bytes, label: str | None, user: str | None, teacher: str | None
) -> None:
    """Returns once the lesson is on the daemon's disk. No label means to forget the message."""
    action = {"Message-class": label, "Set": "local"} if label else {"Remove": "local"}
    _ask(settings, "TELL", {**action, "Mailbox": user, "Teacher": teacher}, raw)


def _ask(
    settings: Settings, verb: str, fields: dict[str, str | None], raw: bytes
) -> tuple[bytes, bytes]:
    """The head and the body of a successful reply."""
    lines = [f"{verb} SPAMC/1.5", f"Content-length: {len(raw)}"]
    for name, value in fields.items():
        if value and re.search(r"[\r\n]", value):
            raise SpamdError(f"{value} holds a line break; give one name")
        lines += [f"{name}: {value}"] if value else []
    reply = _exchange(settings, "\r\n".join([*lines, "", ""]).encode(errors="replace"), raw)
    head, empty_line, body = reply.partition(b"\r\n\r\n")
    status = _STATUS.match(reply)
    if status and int(status[1]):
        raise SpamdError(f"the daemon refused: {status[2].decode(errors='replace')}")
    if not (status and empty_line):
        raise NoAnswer("the daemon hung up without an answer; see its log")
    return head + empty_line, body


def _exchange(settings: Settings, head: bytes, raw: bytes) -> bytes:
    address = settings.local_socket
    try:
        connection = connect(address, settings.limits.reply_seconds)
    except PermissionError:
        raise NoDaemon(
            f"this user may not open {address.path}; "
            "set local.listen to a socket outside the private state folder"
        ) from None
    except (FileNotFoundError, ConnectionRefusedError):
        raise NoDaemon(f"no daemon listens on {address.path}; start `spamd serve`") from None
    chunks = []
    with connection:
        try:
            with suppress(ConnectionError):  # a daemon that hangs up early has said why
                connection.sendall(head)
                connection.sendall(raw)
            with suppress(ConnectionError):
                while chunk := connection.recv(1024 * 1024):
                    chunks.append(chunk)
        except OSError as error:
            raise NoAnswer(f"no answer from the daemon ({describe(error)}); see its log") from None
    return b"".join(chunks)
