"""One connection to the next hop: commands out, replies in, each by a deadline.

A connection that fails in any way is closed at once. Closing before the final dot is also how a
message is taken back: the next hop then queues nothing.
"""

import asyncio
import re
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Literal, cast

from spamd.delivery.alarm import Alarm
from spamd.delivery.commands import fitted
from spamd.delivery.framing import encode_data

Failure = Literal["unreachable", "dropped", "timeout", "temporary", "loop"]
LONGEST_REPLY = 64 * 1024
_REPLY = re.compile(r"((?:[2-5]\d\d-[^\r\n]*\r\n)*[2-5]\d\d(?: [^\r\n]*)?)\r\n")
_UNFINISHED_REPLY = re.compile(r"(?:[2-5]\d\d-[^\r\n]*\r\n)*[^\n]*")


class Reply(str):
    """A whole reply as it goes over the wire, without its last line end."""

    __slots__ = ()

    @property
    def ok(self) -> bool:
        return self[0] == "2"

    @property
    def permanent(self) -> bool:
        return self[0] == "5"


class RelayError(Exception):
    """The next hop gave no usable answer, and its connection is closed. Trying later may help."""

    def __init__(self, kind: Failure, problem: str, replies: Sequence[Reply] = ()) -> None:
        super().__init__(problem)
        self.kind = kind
        self.replies = replies
        """What it did answer first. In LMTP those recipients are settled."""


class Refused(Exception):
    """The next hop will not take the message, for any recipient."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self.reply = reply


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.extensions: dict[str, list[str]] = {}
        """What the next hop offers, each keyword with its parameters."""
        self.transactions = 0
        self.needs_reset = False
        self.was_refused = False
        self.awaits_content = False
        self.is_open = True
        self._alarm = Alarm(self._time_out)
        self._unread = ""
        self._replies: list[Reply] = []
        self._expected = 0
        self._waiter: asyncio.Future[None] | None = None
        self._is_congested = False
        self._ending: tuple[Failure, str] = ("dropped", "")
        self._greeted = self._expect(1)

    async def greeting(self, deadline: float) -> Reply:
        self._alarm.set(deadline)
        await self._greeted
        if self._expected:
            raise RelayError(*self._ending)
        return self._replies[0]

    async def ask(self, commands: Sequence[str], deadline: float) -> list[Reply]:
        """One reply for each command. They go in one write if the next hop allows it."""
        if self.awaits_content:
            self.abort()  # the only way out of DATA
        if len(commands) > 1 and "PIPELINING" not in self.extensions:
            return [(await self.ask([command], deadline))[0] for command in commands]
        text = "".join(f"{fitted(command, self.extensions)}\r\n" for command in commands)
        wire = text.encode(errors="surrogateescape")
        replies = await self._exchange(wire, len(commands), deadline)
        self.awaits_content = replies[-1].startswith("354")
        return replies

    async def send(
        self, parts: Iterable[bytes | memoryview], replies: int, deadline: float
    ) -> list[Reply]:
        """Send a message after a 354, and return the answers to its final dot."""
        self.awaits_content = False
        for wire, is_last in encode_data(parts):
            if not is_last:
                self._write(wire, deadline)
                # Other sessions get a turn between the pieces of a huge message.
                await (self._expect(0) if self._is_congested else asyncio.sleep(0))
        return await self._exchange(wire, replies, deadline)

    def rest(self, seconds: float) -> None:
        """Say goodbye unless used again in time."""
        self._alarm.set(monotonic() + seconds)

    def quit(self) -> None:
        if self.is_open and not self.awaits_content:
            self._transport.write(b"QUIT\r\n")
        self.abort()

    def abort(self, kind: Failure = "dropped", problem: str = "closed the connection") -> None:
        if self.is_open:
            self.is_open = False
            self._ending = kind, problem
            self._alarm.cancel()
            self._transport.abort()
            self._wake()

    async def _exchange(self, wire: bytes, replies: int, deadline: float) -> list[Reply]:
        self._write(wire, deadline)
        await self._expect(replies)
        if self._expected:
            raise RelayError(*self._ending, self._replies)
        return self._replies

    def _write(self, wire: bytes, deadline: float) -> None:
        if monotonic() > deadline:
            self.abort("timeout", "could not be served in time")
        if not self.is_open:
            raise RelayError(*self._ending)
        self._alarm.set(deadline)
        self._transport.write(wire)

    def _expect(self, replies: int) -> asyncio.Future[None]:
        self._replies, self._expected = [], replies
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _time_out(self) -> None:
        if self._waiter and not self._waiter.done():
            self.abort("timeout", "did not answer in time")
        else:
            self.quit()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def eof_received(self) -> None:
        self.abort()  # `connection_lost` comes a turn later, when a message may have been sent

    def connection_lost(self, error: Exception | None) -> None:
        self.abort()

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        if not self._expected:
            self._wake()

    def data_received(self, data: bytes) -> None:
        text = self._unread + data.decode(errors="surrogateescape")
        position = 0
        while found := _REPLY.match(text, position):
            reply = Reply(found[1])
            # A reply out of turn would be taken for the answer to the next command.
            if not self._expected or reply.startswith("421"):
                self.abort("dropped", f"hung up with {reply[:200]}")
                return
            self.was_refused |= reply[0] > "3"
            self._replies.append(reply)
            self._expected -= 1
            position = found.end()
        self._unread = text[position:]
        if self._unread and not self._may_become_reply():
            self.abort("dropped", f"does not speak SMTP: {self._unread[:80]!r}")
        elif not self._expected:
            self._wake()

    def _may_become_reply(self) -> bool:
        is_due = self._expected > 0 and len(self._unread) <= LONGEST_REPLY
        return is_due and _UNFINISHED_REPLY.fullmatch(self._unread) is not None
