"""Hand one message to the next hop: its envelope as it arrives, then a copy for each group.

A connection can die while it lies in the pool or waits for a slow sender. Until the final dot has
gone out that does no harm, so the envelope is repeated, once, on a new one.
"""

from collections.abc import Iterable, Mapping

from spamd.delivery.commands import xclient_command, xforward_commands, xforward_value
from spamd.delivery.connection import Connection, Refused, RelayError, Reply
from spamd.delivery.next_hop import NextHop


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

    async def offer(
        self, recipients: list[str], deadline: float, *, then_data: bool = False
    ) -> list[Reply]:
        """The answer for each recipient. The first call sends MAIL too, even with none.

        `then_data` bets that one copy will go to them all. That saves a round trip, and costs the
        connection if it turns out otherwise.
        """
        replies = await self._ask([*recipients, "DATA"] if then_data else recipients, deadline)
        del replies[len(recipients) :]
        self.recipients += [r for r, reply in zip(recipients, replies, strict=True) if reply.ok]
        return replies

    async def send(
        self, recipients: list[str], parts: Iterable[bytes | memoryview], deadline: float
    ) -> list[Reply]:
        """Send one copy to some or all of the accepted recipients. Returns a reply for each."""
        if recipients != self.recipients:
            self.recipients, self._is_begun = recipients, False
        connection = self._connection
        if not (self._is_begun and connection and connection.is_open and connection.awaits_content):
            connection = await self._start_data(deadline)
        self._connection, self._is_begun = None, False
        expected = len(recipients) if self.next_hop.dialect == "lmtp" else 1
        try:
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

    async def _start_data(self, deadline: float) -> Connection:
        [reply] = await self._ask(["DATA"], deadline)
        assert self._connection
        if self._connection.awaits_content:
            return self._connection
        self._connection.abort()
        if reply[0] in "45":
            raise Refused(reply)
        raise RelayError("dropped", f"answered DATA with {reply}, not with 354")

    async def _ask(self, commands: list[str], deadline: float) -> list[Reply]:
        if connection := self._connection or self.next_hop.take():
            try:
                return await self._ask_on(connection, commands, deadline)
            except RelayError as error:
                if error.kind != "dropped":
                    raise
        return await self._ask_on(await self.next_hop.connect(deadline), commands, deadline)

    async def _ask_on(
        self, connection: Connection, commands: list[str], deadline: float
    ) -> list[Reply]:
        self._connection = connection
        try:
            if self._is_begun:
                return await connection.ask(commands, deadline)
            return await self._begin(connection, commands, deadline)
        except BaseException as error:
            connection.abort()
            self._connection, self._is_begun = None, False
            if isinstance(error, RelayError):
                error.replies = ()  # none of them was about the message
            raise

    async def _begin(
        self, connection: Connection, commands: list[str], deadline: float
    ) -> list[Reply]:
        if self.next_hop.expects_xclient(connection):
            await self._pose_as_client(connection, deadline)
        preamble = ["RSET"] if connection.needs_reset else []
        preamble += xforward_commands(self.xforward, connection.extensions.get("XFORWARD", ()))
        connection.needs_reset = True
        connection.transactions += 1
        envelope = [self.mail, *self.recipients, *commands]
        heard = await connection.ask(preamble + envelope, deadline)
        if preamble[:1] == ["RSET"] and not heard[0].ok:  # the last envelope may still stand
            raise RelayError("dropped", f"answered RSET with {heard[0]}")
        mail_reply, *replies = heard[len(preamble) :]
        if not mail_reply.ok:
            raise Refused(mail_reply)
        for reply in replies[: len(self.recipients)]:
            if not reply.ok:
                raise RelayError("temporary", f"took back a recipient with {reply}")
        self.mail_reply, self._is_begun = mail_reply, True
        return replies[len(self.recipients) :]

    async def _pose_as_client(self, connection: Connection, deadline: float) -> None:
        """Start the session afresh as the original client, whom milters then see in our place."""
        helo = xforward_value(self.xforward, "HELO") or ""
        is_one_word = helo.isascii() and helo.isprintable() and len(helo.split()) == 1
        commands = ["RSET"] if connection.needs_reset else []
        commands += [xclient_command(self.xforward), f"EHLO {helo if is_one_word else 'unknown'}"]
        for command in commands:  # neither XCLIENT nor EHLO may be pipelined
            [reply] = await connection.ask([command], deadline)
            if not reply.ok:
                raise RelayError("dropped", f"answered {command.split()[0]} with {reply}")
        connection.needs_reset = False
