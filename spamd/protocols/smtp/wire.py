"""aiosmtpd's command loop, fitted for a proxy's traffic. Knows nothing about transactions.

It adds what aiosmtpd lacks: DATA read in bulk with lines of any length, one write for a batch of
pipelined replies, and a timeout that counts silence alone. The first two need aiosmtpd's private
`_reader`, which is why pyproject.toml pins its version. No other module touches aiosmtpd.
"""

import asyncio
import logging
import math
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from time import monotonic
from typing import ClassVar, cast

from aiosmtpd.smtp import SMTP

from spamd.delivery.alarm import Alarm
from spamd.delivery.framing import PIECE_BYTES, DataDecoder
from spamd.protocols.service import Service
from spamd.text import printable

LONGEST_COMMAND = 8192  # Postfix takes 2,048, and adds parameters of its own
LONGEST_BATCH = 256  # commands answered in one write, before other sessions get a turn

# Below this level aiosmtpd logs each connection and each command that a client sends.
logging.getLogger("mail.log").setLevel(logging.ERROR)


class Wire(SMTP):
    verbs: ClassVar[tuple[str, ...]] = ()
    """The commands that are understood; each has a method `smtp_VERB`."""

    command_size_limit = LONGEST_COMMAND
    line_length_limit = PIECE_BYTES  # aiosmtpd sizes the read buffer by it

    def __init__(self, service: Service, greeting: str) -> None:
        _, name, software = greeting.split(" ", 2)
        super().__init__(
            handler=None,  # its hooks come too late to keep an envelope as it was spelled
            hostname=name,
            ident=software,
            enable_SMTPUTF8=True,
            timeout=math.inf,  # its own timer would cut off a slow upload
            loop=asyncio.get_running_loop(),
        )
        self.service = service
        self._unsent: list[str] = []
        self._batched = 0
        self._has_greeted = False
        self._silence = Alarm(self._time_out)
        self.is_working = False
        """A client that waits for us is not silent."""

    def __dir__(self) -> Iterable[str]:
        """aiosmtpd finds its commands here. Naming only ours keeps out AUTH, STARTTLS and VRFY."""
        return [f"smtp_{verb}" for verb in self.verbs]

    def session_ended(self) -> None:
        """Called once the last command has finished or been cancelled."""

    def batch_goes_on(self) -> bool:
        """Whether the reply to this command may wait for the reply to the next."""
        self._batched += 1
        return self._batched < LONGEST_BATCH and b"\n" in self._unread

    def answer(self, *replies: str) -> None:
        """Queue replies until `flush`."""
        self._unsent += replies

    async def push(self, status: str | bytes) -> None:
        """Send what aiosmtpd itself says: the greeting, and errors that quote the client."""
        if not self._has_greeted and (command_loop := asyncio.current_task()):
            self._has_greeted = True
            command_loop.add_done_callback(self._end)
        self.answer(printable(str(status)))
        await self.flush()

    async def flush(self) -> None:
        if self._socket.is_closing():
            raise asyncio.CancelledError  # aiosmtpd's word for a client that has gone
        self._note_activity()
        if self._unsent:
            await super().push(self._take_unsent())
        if self._unread:
            await asyncio.sleep(0)  # reading what is there already would not yield
        self._batched = 0

    async def pieces_of_data(self) -> AsyncIterator[bytes]:
        decoder = DataDecoder()
        while decoder.surplus is None:
            received = await self._reader.read(sys.maxsize)
            if not received:
                raise asyncio.CancelledError
            yield decoder.feed(received)
        self._reader.feed_data(decoder.surplus)

    def hang_up(self, last_words: str) -> None:
        if not self._socket.is_closing():
            self.answer(last_words)
            self._socket.write(self._take_unsent() + b"\r\n")
            self._socket.close()
            if self._socket.get_write_buffer_size():
                self._socket.abort()  # or a client that does not read would keep it open

    @property
    def _unread(self) -> bytearray:
        return cast(bytearray, self._reader._buffer)  # type: ignore[attr-defined]

    def _take_unsent(self) -> bytes:
        replies, self._unsent = self._unsent, []
        return "\r\n".join(replies).encode(errors="surrogateescape")

    def _note_activity(self) -> None:
        self._silence.set(monotonic() + self.service.settings.limits.silence_seconds)

    def _time_out(self) -> None:
        if self.is_working:
            self._note_activity()
        else:
            self.hang_up("421 4.4.2 Silent for too long")

    def _end(self, command_loop: asyncio.Task[None]) -> None:
        self.session_ended()
        # Until its outcome is collected, a task keeps its frames, a whole message among them.
        with suppress(asyncio.CancelledError, ConnectionError):
            command_loop.result()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._silence.cancel()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._note_activity()
        super().data_received(data)
