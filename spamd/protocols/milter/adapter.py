"""Answer a mail server's milter client: tag a message, or refuse it during the SMTP session.

The server waits for us only at the end of a message. A message that breaks a limit is dropped from
memory at once, and its refusal kept for then. Our own faults are always "try again later".
"""

import asyncio
import socket
from collections import deque
from itertools import groupby
from operator import itemgetter

from spamd.errors import describe
from spamd.filtering.decision import Action
from spamd.filtering.marks import edits_for
from spamd.filtering.sent import spool_submitted
from spamd.logs import log
from spamd.protocols.milter import wire
from spamd.protocols.milter.message import Message, address
from spamd.protocols.service import Adapter, Connection, Service

SPAM = wire.smtp_reply("550 5.7.1 Message refused as spam")
TOO_LARGE = wire.smtp_reply("552 5.3.4 Message too large for the spam filter")
TOO_MANY_FIELDS = wire.smtp_reply("550 5.6.0 Too many spam filter fields in the header")

# Postfix reads the whole header for each field that it deletes, so a header full of forged fields
# could occupy it for minutes. Honest mail, at worst 50 fields in 100 kB, stays far below this.
MOST_BYTES_TO_REREAD = 20_000_000

# The server is silent for as long as its own client takes to upload a message. With the default
# limits.silence_seconds, this comes to the two hours that libmilter waits.
PATIENCE_WITH_SENDERS = 12


class MilterAdapter(Adapter):
    refusal = wire.TEMPFAIL

    def session(self) -> "MilterSession":
        return MilterSession(self.service)


class MilterSession(Connection):
    wants_body = True

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._packets = wire.PacketReader()
        self._unread: deque[tuple[bytes, list[bytes]]] = deque()
        """Runs of packets with the same command. The long runs are those of header fields."""
        self._tcp: socket.socket | None = None
        self._has_replied = False
        self._terms: wire.Terms | None = None
        self._client: str | None = None
        self._macros: dict[bytes, str] = {}
        self._message: Message | None = None
        self._refusal: bytes | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._message or self._refusal or self._packets.unfinished)

    @property
    def patience(self) -> float:
        owes_data = not self._terms or self._packets.unfinished or self._has_content
        return super().patience * (1 if owes_data else PATIENCE_WITH_SENDERS)

    @property
    def _has_content(self) -> bool:
        return bool(self._message and self._message.size)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if isinstance(transport.get_extra_info("peername"), tuple):
            self._tcp = transport.get_extra_info("socket")

    def timed_out(self) -> None:
        if not self.is_idle:
            self.service.defer("timeout", protocol="milter")
            self._record_unread(Action.DEFERRED, "the mail server fell silent")

    def data_received(self, data: bytes) -> None:
        self._has_replied = False
        try:
            for command, packets in groupby(self._packets.feed(data), itemgetter(0)):
                self._unread.append((command, [payload for _, payload in packets]))
            if self.task:  # a server waits for our verdict, so this one is running ahead
                self.transport.pause_reading()
            self._read_on()
        except Exception as error:
            self._hang_up(error)

    def _read_on(self) -> None:
        while self._unread and not self.task:
            self._obey(*self._unread.popleft())
        if not self.task:
            self._enforce_limits()
            self._acknowledge()
        self.heard()
        if self.winding_down:
            self.wind_down()

    def _reply(self, packets: bytes) -> None:
        self._has_replied = True
        self.transport.write(packets)

    def _acknowledge(self) -> None:
        """Send TCP's ACK now. With no reply to carry it, Postfix would wait 40 ms for it."""
        if self._tcp and not (self._has_replied or self.transport.is_closing()):
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _hang_up(self, error: Exception) -> None:
        if isinstance(error, wire.ProtocolError):
            log.warning("bad_request", protocol="milter", problem=str(error))
        else:
            self.service.defer("internal", protocol="milter", exception=error)
            self._record_unread(Action.DEFERRED, describe(error))
        if not self.transport.is_closing():
            self._reply(wire.TEMPFAIL)
            self.transport.close()

    def _obey(self, command: bytes, payloads: list[bytes]) -> None:
        if command == b"D":
            for data in payloads:
                self._note_macros(data)
        elif command == b"O":
            for data in payloads:
                self._terms = wire.negotiate(data, self.wants_body)
                self._reply(self._terms.reply)
        elif not self._terms:
            raise wire.ProtocolError("the client did not negotiate; is it a milter client?")
        elif command in wire.STEPS:
            self._take_steps(command, payloads, self._terms)
            if command in self._terms.awaited:
                self._reply(wire.CONTINUE * len(payloads))
        elif command == b"E":
            self._take_steps(b"B", payloads, self._terms)  # it may carry the last of the body
            self._end_message()
        elif command in (b"A", b"K"):  # the message, or the server's client, has gone
            self._forget_message()
        elif command == b"Q":
            self.transport.close()
        else:
            raise wire.ProtocolError(f"unknown command {command!r}")

    def _take_steps(self, command: bytes, payloads: list[bytes], terms: wire.Terms) -> None:
        if command == b"C":
            self._client = _client_address(payloads[-1])
        elif command == b"M":
            self._message, self._refusal = Message(terms.space), None
            self._message.sender = address(payloads[-1])
        elif self._refusal or command not in (b"L", b"B", b"R"):
            return
        elif not self._message:
            raise wire.ProtocolError("a message without MAIL")
        elif command == b"L":
            self._message.add_fields(payloads)
        elif command == b"B":
            self._message.add_body(payloads)
        else:
            self._message.add_recipients(payloads)

    def _note_macros(self, data: bytes) -> None:
        words = data[1:].split(b"\0")
        for name, value in zip(words[::2], words[1::2], strict=False):
            if (name := name.strip(b"{}")) in (b"i", b"auth_authen"):
                self._macros[name] = value.decode(errors="replace")

    def _enforce_limits(self) -> None:
        if self._message and (refusal := self._refusal_of(self._message)):
            self._message, self._refusal = None, refusal
        if not self._message:
            self.hold(0)

    def _refusal_of(self, message: Message) -> bytes | None:
        limits = self.service.settings.limits
        if message.size > limits.message_bytes:
            log.warning("refused", protocol="milter", remedy="raise limits.message_bytes")
            self._record_unread(Action.REFUSED, "larger than limits.message_bytes")
            return TOO_LARGE
        if len(message.verdict_fields) * message.header_size > MOST_BYTES_TO_REREAD:
            log.warning("refused", protocol="milter", problem="too many forged verdict fields")
            self._record_unread(Action.REFUSED, "too many forged verdict fields")
            return TOO_MANY_FIELDS
        if len(message.recipients) > limits.recipients:
            self.service.defer("too_large", protocol="milter", remedy="raise limits.recipients")
            self._record_unread(Action.DEFERRED, "more recipients than limits.recipients")
            return wire.TEMPFAIL
        if not self.hold(message.memory):
            self.service.defer("overload", protocol="milter", remedy="raise limits.bytes_in_flight")
            self._record_unread(Action.DEFERRED, "limits.bytes_in_flight is used up")
            return wire.TEMPFAIL
        return None

    def _record_unread(self, action: Action, cause: str) -> None:
        if self._message:
            envelope = self._message.envelope(self._client, self._macros)
            self.service.record_unread("milter", envelope, action, cause)

    def _end_message(self) -> None:
        self._enforce_limits()
        if self._message:
            self.start(self._answer(self._message))
        elif self._refusal:
            self._reply(self._refusal)
            self._forget_message()

    async def _answer(self, message: Message) -> None:
        try:
            reply = await self._filter(message)
            self.task = None
            self._forget_message()
            if not self.transport.is_closing():
                self.transport.resume_reading()
                self._reply(reply)
                self._read_on()
        except Exception as error:
            self._hang_up(error)

    async def _filter(self, message: Message) -> bytes:
        raw, envelope = message.raw(), message.envelope(self._client, self._macros)
        screening = await self.service.screen(raw, envelope)
        decision = screening.single
        if decision.reject:
            reply, action = SPAM, Action.REJECTED
        else:
            edits = edits_for(screening, decision, self.service.settings)
            reply, action = b"".join([*message.edit_packets(edits), wire.CONTINUE]), None
        if envelope.login and not decision.reject:
            spool_submitted(self.service.settings, raw, envelope)
        self.service.record("milter", raw, envelope, screening, decision, action)
        return reply

    def _forget_message(self) -> None:
        self._message = self._refusal = None
        self._macros.clear()


def _client_address(data: bytes) -> str | None:
    """After the host name come a family letter, a two-byte port and the address."""
    rest = data.partition(b"\0")[2]
    if rest[:1] not in (b"4", b"6"):
        return None
    return rest[3:].partition(b"\0")[0].decode(errors="replace").removeprefix("IPv6:") or None
