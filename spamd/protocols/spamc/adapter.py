"""Answer spamc, Exim and our own commands: one request a connection, then one reply.

Every failure is a single status line, on which clients defer the mail or pass it on unfiltered.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Callable
from functools import partial

from spamd.errors import describe
from spamd.filtering.decision import Action
from spamd.logs import log
from spamd.protocols.service import Adapter, Connection, Service
from spamd.protocols.spamc import teaching
from spamd.protocols.spamc.replies import PONG, Reply, error_line, verdict_reply
from spamd.protocols.spamc.request import Refusal, Request, RequestReader

_LARGE_BYTES = 1024 * 1024  # a message that is all header takes 0.15 s a megabyte to edit
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid


class SpamcSession(Connection):
    protocol = "spamc"

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._reader: RequestReader | None = RequestReader(self._admit)
        self._has_spoken = self._has_finished = self._is_answered = False

    @property
    def is_idle(self) -> bool:
        return self._is_answered or not self._has_spoken

    def timed_out(self) -> None:
        if self._reader and self._has_spoken:
            self._refuse(self._deferral("timeout", "The request stalled"), self._reader.head)

    def data_received(self, data: bytes) -> None:
        if self._reader:
            self.heard()
            self._has_spoken = True
            self._serve(partial(self._reader.feed, data))

    def eof_received(self) -> bool:
        self._has_finished = True
        if self.is_idle:
            self.transport.close()
        elif self._reader:
            self._serve(self._reader.finish)
        return True  # clients close their half, and then wait for the reply

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader = None
        super().connection_lost(exc)

    def _admit(self, size: int) -> None:
        if size > self.service.settings.limits.message_bytes:
            raise self._deferral("too_large", "Message too large; raise limits.message_bytes")
        if not self.hold(size):
            raise self._deferral("overload", "Too busy; raise limits.bytes_in_flight")

    def _serve(self, read: Callable[[], Request | None]) -> None:
        try:
            if request := read():
                self._reader = None
                self.start(self._obey(request))
        except Exception as error:
            self._refuse(error, self._reader.head if self._reader else None)

    async def _obey(self, request: Request) -> None:
        try:
            if request.verb == "PING":
                self._answer([PONG])
            elif request.verb == "SKIP":
                self._answer([])
            elif request.verb == "TELL":
                self._answer(await self._tell(request))
            else:
                self._answer(await self._filter(request))
        except Exception as error:
            self._refuse(error, request)

    async def _filter(self, request: Request) -> Reply:
        envelope = request.envelope
        screening = await self.service.screen(request.message, envelope)
        self.service.record(self.protocol, request.message, envelope, screening, screening.single)
        reply = partial(verdict_reply, request, screening, self.service.settings)
        return reply() if len(request.message) < _LARGE_BYTES else await asyncio.to_thread(reply)

    async def _tell(self, request: Request) -> Reply:
        settings, teacher = self.service.settings, self._teacher(request)
        try:
            return await asyncio.to_thread(lambda: teaching.tell(request, teacher(), settings))
        except OSError as error:
            raise self._deferral("disk", f"Cannot keep the lesson: {describe(error)}") from None

    def _teacher(self, request: Request) -> Callable[[], teaching.Who]:
        """A call that names the client, or refuses it. It may block."""
        peer = self.transport.get_extra_info("peername")
        host = peer[0] if isinstance(peer, tuple) else None
        return partial(teaching.network_teacher, host, request.user, self.service.settings)

    def _deferral(self, reason: str, problem: str, **details: object) -> Refusal:
        self.service.defer(reason, protocol=self.protocol, problem=problem, **details)
        return Refusal(os.EX_TEMPFAIL, problem)

    def _refuse(self, error: Exception, request: Request | None) -> None:
        if not isinstance(error, Refusal):
            error = self._deferral("internal", "Internal error; see the log", exception=error)
        elif error.code != os.EX_TEMPFAIL:
            log.warning("bad_request", protocol=self.protocol, problem=str(error))
        if error.code == os.EX_TEMPFAIL and request and request.verb != "TELL":
            self.service.record_unread(self.protocol, request.envelope, Action.DEFERRED, str(error))
        self.hold(0)
        self._answer([error_line(error.code, str(error))])

    def _answer(self, reply: Reply) -> None:
        self._reader, self._is_answered = None, True
        if self.transport.is_closing():
            return
        self.transport.writelines(reply)
        if self._has_finished or self.winding_down:
            self.transport.close()
        else:  # closing on a client that is still sending would reset it before it reads the reply
            self.transport.write_eof()


class LocalSession(SpamcSession):
    protocol = "local"

    def _teacher(self, request: Request) -> Callable[[], teaching.Who]:
        connection = self.transport.get_extra_info("socket")
        credentials = connection.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        _, uid, _ = _CREDENTIALS.unpack(credentials)
        return partial(teaching.local_teacher, uid, request, self.service.settings)


class SpamcAdapter(Adapter):
    refusal = error_line(os.EX_TEMPFAIL, "Too busy, or the client is not in allowed_networks")

    def session(self) -> SpamcSession:
        return SpamcSession(self.service)


class LocalAdapter(Adapter):
    """The same protocol, where the kernel says who the client is."""

    refusal = error_line(os.EX_TEMPFAIL, "Too busy; raise limits.connections")

    def session(self) -> LocalSession:
        return LocalSession(self.service)
