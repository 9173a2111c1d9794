"""Hand one message to the next hop: its envelope as it arrives, then a copy for each group.

A connection can die while it lies in the pool or waits for a slow sender. Until the final dot has
gone out that does no harm, so the envelope is repeated, once, on a new one.
"""

from collections.abc import Iterable, Mapping, Sequence

from spamd.delivery.commands import fitted, xforward_commands
from spamd.delivery.connection import Connection
from spamd.delivery.next_hop import NextHop
from spamd.delivery.replies import Refused, RelayError, Reply


class Relay:
    """Methods raise RelayError or Refused. `mail` and the recipients are whole commands."""

    def __init__(self, next_hop: NextHop, mail: str, xforward: Mapping[str, str]) -> None:
        self.next_hop = next_hop
        self.mail = mail
        self.xforward = xforward
        self.mail_reply: Reply | None = None
        self.recipients: list[str] = []
        """Those that the next hop accepted."""
        self._connection: Connection | None = None
        self._is_begun = False  # the connection is in a transaction for exactly `recipients`

    async def offer(self, recipients: Sequence[str], deadline: float) -> list[Reply]:
        """The answer for each recipient. The first call sends MAIL too, even with none."""
        replies = await self._ask(recipients, deadline)
        self.recipients += [r for r, reply in zip(recipients, replies, strict=True) if reply.ok]
        return replies

    async def send(
        self, recipients: list[str], parts: Iterable[bytes | memoryview], deadline: float
    ) -> list[Reply]:
        """Send one copy to some or all of the accepted recipients. Returns a reply for each."""
        if recipients != self.recipients:
            self.recipients, self._is_begun = recipients, False
        [reply] = await self._ask(["DATA"], deadline)
        connection, self._connection, self._is_begun = self._connection, None, False
        assert connection
        try:
            if reply.ok:
                raise RelayError("dropped", f"answered DATA with {reply}, not with 354")
            if not reply.startswith("3"):
                raise Refused(reply)
            expected = len(recipients) if self.next_hop.dialect == "lmtp" else 1
            replies = await connection.send(parts, expected, deadline)
        except BaseException:
            connection.abort()
            raise
        connection.needs_reset = False
        self.next_hop.put_back(connection)
        return replies * (len(recipients) // expected)

    def close(self) -> None:
        """Leave the transaction unfinished, if it is."""
        if self._connection:
            self.next_hop.put_back(self._connection)
            self._connection, self._is_begun = None, False

    async def _ask(self, commands: Sequence[str], deadline: float) -> list[Reply]:
        if connection := self._connection or self.next_hop.take():
            try:
                return await self._ask_on(connection, commands, deadline)
            except RelayError as error:
                if error.kind != "dropped":
                    raise
        return await self._ask_on(await self.next_hop.connect(deadline), commands, deadline)

    async def _ask_on(
        self, connection: Connection, commands: Sequence[str], deadline: float
    ) -> list[Reply]:
        self._connection = connection
        try:
            if self._is_begun:
                return await connection.ask(self._fitted(commands), deadline)
            return await self._begin(connection, commands, deadline)
        except BaseException as error:
            connection.abort()
            self._connection, self._is_begun = None, False
            if isinstance(error, RelayError):
                error.replies = ()  # none of them was about the message
            raise

    async def _begin(
        self, connection: Connection, commands: Sequence[str], deadline: float
    ) -> list[Reply]:
        preamble = ["RSET"] if connection.needs_reset else []
        preamble += xforward_commands(self.xforward, connection.extensions.get("XFORWARD", ()))
        connection.needs_reset = True
        connection.transactions += 1
        envelope = self._fitted([self.mail, *self.recipients, *commands])
        heard = await connection.ask(preamble + envelope, deadline)
        mail_reply, *replies = heard[len(preamble) :]
        if not mail_reply.ok:
            raise Refused(mail_reply)
        for reply in replies[: len(self.recipients)]:
            if not reply.ok:
                raise RelayError("temporary", f"took back a recipient with {reply}")
        self.mail_reply, self._is_begun = mail_reply, True
        return replies[len(self.recipients) :]

    def _fitted(self, commands: Sequence[str]) -> list[str]:
        assert self._connection
        return [fitted(command, self._connection.extensions) for command in commands]
