"""The server that takes filtered mail: how to reach it, and a pool of connections to it."""

import asyncio
import os
import socket
from time import monotonic
from typing import Literal

from xxhash import xxh32_hexdigest

from spamd.delivery.connection import Connection, RelayError
from spamd.errors import describe
from spamd.settings.schema import Settings
from spamd.sockets import short_name

Dialect = Literal["smtp", "lmtp"]

OWN_NAME = f"spamd-filter.{socket.gethostname()}"
IDLE_SECONDS = 5  # an overloaded Postfix hangs up after 10
MOST_TRANSACTIONS = 100  # Postfix slows down a client after this many RSETs in a row


def own_greeting(settings: Settings) -> str:
    """How our listeners greet. The mark tells this daemon from another on the same host."""
    return f"220 {OWN_NAME} spamd {xxh32_hexdigest(os.fsencode(settings.state_dir))}"


class NextHop:
    def __init__(self, settings: Settings, dialect: Dialect) -> None:
        self.dialect = dialect
        self.address = (settings.lmtp if dialect == "lmtp" else settings.smtp).next_hop
        self._own_greeting = own_greeting(settings)
        self._idle: list[Connection] = []
        self._is_closed = False

    def __str__(self) -> str:
        return f"{self.dialect}.next_hop ({self.address})"

    def expects_xclient(self, connection: Connection) -> bool:
        """XCLIENT changes whose mail a server accepts, so XFORWARD is preferred where offered."""
        offers = connection.extensions
        return self.dialect == "smtp" and "XCLIENT" in offers and "XFORWARD" not in offers

    def take(self) -> Connection | None:
        """The connection that was used last, so that spare ones expire."""
        while self._idle:
            if (connection := self._idle.pop()).is_open:
                return connection
        return None

    def put_back(self, connection: Connection) -> None:
        # Postfix counts a client's errors, and from the tenth on delays every reply.
        is_worn = connection.was_refused or connection.transactions >= MOST_TRANSACTIONS
        if is_worn or connection.awaits_content or self._is_closed:
            connection.quit()
        else:
            connection.rest(IDLE_SECONDS)
            self._idle.append(connection)

    def close(self) -> None:
        self._is_closed = True
        while connection := self.take():
            connection.quit()

    async def connect(self, deadline: float) -> Connection:
        try:
            async with asyncio.timeout(deadline - monotonic()):
                connection = await self._dial()
        except TimeoutError:
            raise RelayError("timeout", "did not accept a connection in time") from None
        except (OSError, UnicodeError) as error:
            raise RelayError("unreachable", f"cannot be reached: {describe(error)}") from None
        try:
            await self._introduce(connection, deadline)
        except BaseException:
            connection.abort()
            raise
        return connection

    async def _dial(self) -> Connection:
        loop, address = asyncio.get_running_loop(), self.address
        if address.path is None:
            return (await loop.create_connection(Connection, address.host, address.port))[1]
        with short_name(address.path) as name:
            return (await loop.create_unix_connection(Connection, name))[1]

    async def _introduce(self, connection: Connection, deadline: float) -> None:
        reply = await connection.greeting(deadline)
        if reply == self._own_greeting:
            raise RelayError("loop", "is this very filter; name the mail server's own port")
        if reply.ok:
            hello = "LHLO" if self.dialect == "lmtp" else "EHLO"
            [reply] = await connection.ask([f"{hello} {OWN_NAME}"], deadline)
        if not reply.ok:
            raise RelayError("unreachable", f"refuses an {self.dialect.upper()} session: {reply}")
        offers = [line[4:].upper().split() for line in reply.splitlines()[1:]]
        connection.extensions = {offer[0]: offer[1:] for offer in offers if offer}
