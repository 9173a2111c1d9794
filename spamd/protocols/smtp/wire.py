"""aiosmtpd's command loop, fitted for a proxy's traffic. Knows nothing about transactions.

It adds what aiosmtpd lacks: DATA read in bulk with lines of any length, one write for a batch of
pipelined replies, and a timeout that counts silence alone.
"""

import asyncio
import logging
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from time import monotonic
from typing import ClassVar, cast

import aiosmtpd.smtp

from spamd.delivery.alarm import Alarm
from spamd.delivery.framing import PIECE_BYTES, DataDecoder
from spamd.protocols.service import Service

LONGEST_COMMAND = 8192  # Postfix takes 2,048, and adds parameters of its own
LONGEST_BATCH = 256  # commands answered in one write, before other sessions get a turn

# aiosmtpd would print clients' commands, unescaped, among our log lines. Even when told not to,
# it would search each of them twice for a password to hide.
logging.getLogger("mail.log").disabled = True
aiosmtpd.smtp.sanitized_log = lambda *_: None


class Wire(aiosmtpd.smtp.SMTP):
    verbs: ClassVar[tuple[str, ...]] = ()
    """The commands that are understood; each has a method `smtp_VERB`."""

    command_size_limit = LONGEST_COMMAND
    command_size_limits = defaultdict(lambda: LONGEST_COMMAND)  # noqa: RUF012 - aiosmtpd's table
    line_length_limit = PIECE_BYTES  # aiosmtpd sizes the read buffer by it

    def __init__(self, service: Service, greeting: str) -> None:
        _, name, software = greeting.split(" ", 2)
        loop = asyncio.get_running_loop()
        super().__init__(_NO_HOOKS, hostname=name, ident=software, enable_SMTPUTF8=True, loop=loop)
        # Naming only our commands keeps out AUTH, STARTTLS and VRFY.
        self._smtp_methods = {verb: getattr(self, "smtp_" + verb) for verb in self.verbs}
        self.service = service
        self._received: bytearray = self._stream_reader._buffer  # type: ignore[attr-defined]
        self._unsent: list[str] = []
        self._batched = 0
        self._silence = Alarm(self._time_out)
        self._timeout_handle = cast(asyncio.TimerHandle, self._silence)  # aiosmtpd cancels it
        self.is_working = False
        """A client that waits for us is not silent."""

    def __dir__(self) -> Iterable[str]:
        return ()  # aiosmtpd searches it for commands and AUTH mechanisms at every connection

    def batch_goes_on(self) -> bool:
        """Asked after each command: whether its reply may wait for that to the next."""
        self._batched += 1
        return self._batched < LONGEST_BATCH and b"\n" in self._received

    def answer(self, *replies: str) -> None:
        """Replies wait for `flush`."""
        self._unsent += replies

    async def flush(self) -> None:
        self._write()
        self._note_activity()
        if self._socket.get_write_buffer_size():
            await self._writer.drain()
        if self._received:
            await asyncio.sleep(0)  # reading what is there already would not yield
        self._batched = 0

    async def pieces_of_data(self) -> AsyncIterator[bytes]:
        decoder = DataDecoder()
        while decoder.surplus is None:
            received = await self._reader.read(sys.maxsize)
            if not received:
                raise asyncio.CancelledError  # aiosmtpd's word for a client that has gone
            yield decoder.feed(received)
        self._reader.feed_data(decoder.surplus)

    def hang_up(self, *last_words: str) -> None:
        if not self._socket.is_closing():
            self.answer(*last_words)
            self._write()
            self._socket.close()
            if self._socket.get_write_buffer_size():
                self._socket.abort()  # or a client that does not read would keep it open
        if self._handler_coroutine:
            self._handler_coroutine.cancel()

    def _write(self) -> None:
        if self._socket.is_closing():
            raise asyncio.CancelledError
        if self._unsent:
            text = "\r\n".join(self._unsent) + "\r\n"
            self._socket.write(text.encode(errors="surrogateescape"))
            self._unsent.clear()

    def _note_activity(self) -> None:
        self._silence.set(monotonic() + self.service.settings.limits.silence_seconds)

    def _time_out(self) -> None:
        if self.is_working:
            self._note_activity()
        else:
            self.hang_up("421 4.4.2 Silent for too long")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # The cancelled task keeps its frames, a whole message among them, while we keep it.
        self._handler_coroutine = None

    def data_received(self, data: bytes) -> None:
        self._note_activity()
        super().data_received(data)

    def _reset_timeout(self, duration: float | None = None) -> None:
        """aiosmtpd's own timer would cut off a slow upload, so it is never started."""


class _NoHooks:
    """aiosmtpd's handler. Its hooks come too late to keep an envelope as it was spelled."""

    def __dir__(self) -> Iterable[str]:
        return ()


_NO_HOOKS = _NoHooks()
