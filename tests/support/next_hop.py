"""A mail server to relay to, which keeps what it accepts and fails where a test tells it to.

It shares no code with the proxy. Like Postfix, it takes a bare LF for a line end, so a message
that could be split downstream is split here.
"""

import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from pathlib import Path

from tests.support.programs import free_port, wait_until

EXTENSIONS = (
    "PIPELINING",
    "8BITMIME",
    "SMTPUTF8",
    "DSN",
    "XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE",
)
STEPS = ("CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "BODY", "DOT")
"""Where it can fail. EHLO covers LHLO; BODY is the message's first line."""
_HANG_UP, _STALL = object(), object()


@dataclass
class Delivery:
    mail: bytes = b""
    """The MAIL command, as `rcpts` are the RCPT commands."""
    rcpts: list[bytes] = field(default_factory=list)
    xforward: dict[str, str] = field(default_factory=dict)
    content: bytes = b""

    @property
    def sender(self):
        return _address(self.mail)

    @property
    def recipients(self):
        return [_address(command) for command in self.rcpts]

    @property
    def headers(self):
        return message_from_bytes(self.content, policy=policy.default)


@dataclass
class _Fault:
    step: str
    outcome: object
    matching: bytes
    times: float


class NextHop:
    """`with NextHop(site.next_hop_port) as next_hop:`. A Path in place of a port is a socket."""

    def __init__(self, port=None, *, lmtp=False, extensions=EXTENSIONS):
        self.port = port or free_port()
        self.lmtp, self.extensions = lmtp, extensions
        self.accepted = []
        self.commands = []
        self.connections = 0
        self.stalled = threading.Event()
        """Set once a client is being kept waiting."""
        self._faults = []
        self._go_on = threading.Event()
        self.open_connections = set()
        self._server = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if isinstance(self.port, Path):
            self._server = _UnixServer(str(self.port), _Session)
        else:
            self._server = _TcpServer(("127.0.0.1", self.port), _Session)
        self._server.next_hop = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        self.drop_connections()
        self.recover()

    def refuse_at(self, step, reply, *, matching="", times=float("inf")):
        """`matching` picks commands by their text; at DOT, it picks by recipient."""
        self._faults.append(_Fault(step, reply, matching.encode(), times))

    def hang_up_at(self, step, **which):
        self.refuse_at(step, _HANG_UP, **which)

    def stall_at(self, step, **which):
        """Neither read nor answer until `recover`."""
        self.refuse_at(step, _STALL, **which)

    def recover(self):
        self._faults = []
        waiting, self._go_on = self._go_on, threading.Event()
        self.stalled.clear()
        waiting.set()

    def drop_connections(self, last_words=b""):
        for connection in list(self.open_connections):
            with suppress(OSError):
                if last_words:
                    connection.sendall(last_words)
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count=1):
        """The accepted messages, once there are at least `count`."""
        wait_until(lambda: len(self.accepted) >= count, f"{count} messages at the next hop")
        return list(self.accepted)

    def served(self):
        """Every recipient of every accepted message, in order."""
        return [address for delivery in self.accepted for address in delivery.recipients]

    def keep(self, delivery):
        self.accepted.append(delivery)

    def outcome(self, step, text, usual):
        for fault in self._faults:
            if fault.step == step and fault.matching in text and fault.times > 0:
                fault.times -= 1
                if fault.outcome is _HANG_UP:
                    raise ConnectionAbortedError
                if fault.outcome is not _STALL:
                    return fault.outcome
                go_on = self._go_on
                self.stalled.set()
                go_on.wait()
        return usual


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.hop = self.server.next_hop
        self.hop.connections += 1
        self.hop.open_connections.add(self.connection)
        if self.connection.family != socket.AF_UNIX:
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.delivery = Delivery()
        with suppress(OSError):
            self.reply("CONNECT", b"", "220 next-hop.example.net ready")
            while (line := self.read_line().rstrip(b"\r\n")).upper() != b"QUIT":
                self.hop.commands.append(line)
                self.obey(line.partition(b" ")[0].decode("latin-1").upper(), line)
            self.say("221 2.0.0 Bye")
        self.hop.open_connections.discard(self.connection)

    def obey(self, verb, line):
        delivery = self.delivery
        if verb in (["LHLO"] if self.hop.lmtp else ["EHLO", "HELO"]):
            *offers, last = "next-hop.example.net", *self.hop.extensions
            self.reply("EHLO", line, "".join(f"250-{o}\r\n" for o in offers) + f"250 {last}")
        elif verb == "XFORWARD" and not delivery.mail:
            if self.reply(verb, line):
                words = line.decode(errors="surrogateescape").split(" ")[1:]
                delivery.xforward.update(word.split("=", 1) for word in words)
        elif verb == "MAIL" and not delivery.mail:
            delivery.mail = line if self.reply(verb, line) else b""
        elif verb == "RCPT" and delivery.mail:
            delivery.rcpts += [line] if self.reply(verb, line) else []
        elif verb == "DATA" and delivery.rcpts:
            if self.reply(verb, line, "354 Go ahead"):
                self.take_message()
        elif verb == "RSET":
            self.delivery = Delivery()
            self.reply(verb, line)
        else:
            self.say("250 2.0.0 Ok" if verb == "NOOP" else "503 5.5.1 Bad sequence of commands")

    def take_message(self):
        delivery, self.delivery = self.delivery, Delivery()
        if early := self.hop.outcome("BODY", b"", None):
            self.say(early)
            raise ConnectionAbortedError
        lines = []
        while (line := self.read_line()) not in (b".\r\n", b".\n"):
            lines.append(line.removeprefix(b"."))
        content = b"".join(lines)
        for rcpts in [[r] for r in delivery.rcpts] if self.hop.lmtp else [delivery.rcpts]:
            reply = self.hop.outcome("DOT", b" ".join(rcpts), "250 2.0.0 Ok: queued")
            if reply.startswith("2"):
                self.hop.keep(Delivery(delivery.mail, rcpts, delivery.xforward, content))
            self.say(reply)

    def reply(self, step, line, usual="250 2.0.0 Ok"):
        reply = self.hop.outcome(step, line, usual)
        self.say(reply)
        return reply[0] == usual[0]

    def say(self, reply):
        self.wfile.write(reply.encode() + b"\r\n")

    def read_line(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            raise ConnectionAbortedError
        return line


class _TcpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256


class _UnixServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True


def _address(command):
    return command.partition(b"<")[2].rpartition(b">")[0].decode(errors="surrogateescape")
