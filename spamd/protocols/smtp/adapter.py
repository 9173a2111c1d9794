"""The SMTP and LMTP listeners, and the commands of one client's connection.

MAIL and RCPT are answered by the next hop. Those that arrive together wait for the end of their
batch and travel together, so a pipelining client pays for one round trip and not for one each.
"""

import asyncio
import re
from collections.abc import Callable
from typing import ClassVar

from spamd.delivery.commands import address_in
from spamd.delivery.connection import Reply
from spamd.delivery.next_hop import Dialect, NextHop, own_greeting
from spamd.errors import describe
from spamd.protocols.service import Adapter, Service
from spamd.protocols.smtp.answers import TOO_MANY_RECIPIENTS
from spamd.protocols.smtp.transaction import Transaction
from spamd.protocols.smtp.wire import Wire

OK = "250 2.0.0 Ok"
SHUTTING_DOWN = "421 4.3.2 The spam filter is shutting down; try again later"
XFORWARD_ATTRIBUTES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

_COMMON_VERBS = ("XFORWARD", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "QUIT")
# SIZE is left out on purpose: Postfix would bounce a message that exceeds it.
_COMMON_EXTENSIONS = (
    "PIPELINING",
    "8BITMIME",
    "SMTPUTF8",
    "ENHANCEDSTATUSCODES",
    " ".join(["XFORWARD", *XFORWARD_ATTRIBUTES]),
)
_XFORWARD = re.compile(rf"(?:(?ai:{'|'.join(XFORWARD_ATTRIBUTES)})=[^\0\r ]*+ *+)+")
_CONTROL = re.compile(r"[\0\r]")


class SmtpSession(Wire):
    verbs: ClassVar[tuple[str, ...]] = ("EHLO", "HELO", *_COMMON_VERBS)
    extensions: ClassVar[tuple[str, ...]] = (*_COMMON_EXTENSIONS, "DSN")

    def __init__(self, service: Service, greeting: str, next_hop: Callable[[], NextHop]) -> None:
        super().__init__(service, greeting)
        self._next_hop = next_hop
        self._client_name = ""
        self._is_winding_down = False
        self._xforward: dict[str, str] = {}
        self._transaction: Transaction | None = None
        self._batch: list[str] | None = None  # RCPTs that wait; None if not even a MAIL does
        self._deferral: str | None = None

    async def smtp_EHLO(self, hostname: str | None) -> None:
        *offers, last = self.hostname, *self.extensions
        await self._greet(hostname, "".join(f"250-{offer}\r\n" for offer in offers) + f"250 {last}")

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._greet(hostname, f"250 {self.hostname}")

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._transaction:
            return await self._reply("503 5.5.1 XFORWARD must come before MAIL")
        if not (arg and _XFORWARD.fullmatch(arg)):
            return await self._reply("501 5.5.4 Syntax: XFORWARD attribute=value...")
        for word in filter(None, arg.split(" ")):
            name, _, value = word.partition("=")
            self._xforward[name.upper()] = value
        return await self._reply(OK)

    async def smtp_MAIL(self, arg: str | None) -> None:
        await self._relay_batch()  # an earlier MAIL may yet fail
        command = f"MAIL {arg}"
        if not self._client_name:
            await self._reply(f"503 5.5.1 Send {self.verbs[0]} first")
        elif self._transaction:
            await self._reply("503 5.5.1 Nested MAIL command")
        elif address_in(command) is None or _CONTROL.search(command):
            await self._reply("501 5.5.4 Syntax: MAIL FROM:<address>")
        else:
            self._transaction = Transaction(self.service, self._next_hop(), command, self._xforward)
            self._batch, self._deferral = [], None
            await self._end_command()

    async def smtp_RCPT(self, arg: str | None) -> None:
        command, most_recipients = f"RCPT {arg}", self.service.settings.limits.recipients
        if not self._transaction:
            await self._reply(self._deferral or "503 5.5.1 Send MAIL first")
        elif not address_in(command) or _CONTROL.search(command):
            await self._reply("501 5.5.4 Syntax: RCPT TO:<address>")
        elif self._transaction.accepted + len(self._batch or ()) >= most_recipients:
            await self._reply(TOO_MANY_RECIPIENTS)
        else:
            self._batch = self._batch or []
            self._batch.append(command)
            await self._end_command()

    async def smtp_DATA(self, arg: str | None) -> None:
        await self._relay_batch(data_follows=True)
        transaction = self._transaction
        if not (transaction and transaction.accepted):
            return await self._reply(self._deferral or "503 5.5.1 No valid recipients")
        self.answer("354 End data with <CR><LF>.<CR><LF>")
        await self.flush()
        message = await transaction.receive(self.pieces_of_data())
        if isinstance(message, Reply):
            replies = [message] * transaction.accepted
        else:
            self.is_working = True
            replies = await transaction.finish(message, self._client_name)
            self.is_working = False
        self._end_transaction()
        return await self._reply(*self._final(replies))

    async def smtp_RSET(self, arg: str | None) -> None:
        await self._relay_batch()
        self._end_transaction()
        await self._reply(OK)

    async def smtp_NOOP(self, arg: str | None) -> None:
        await self._reply(OK)

    async def smtp_QUIT(self, arg: str | None) -> None:
        await self._relay_batch()
        self.hang_up("221 2.0.0 Bye")
        raise asyncio.CancelledError

    async def push(self, status: str | bytes) -> None:
        await self._relay_batch()
        await super().push(status)

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, ConnectionError):
            self.service.defer("internal", problem=describe(error), exception=error)
        self.hang_up("421 4.3.0 The spam filter failed; try again later")
        raise asyncio.CancelledError

    def wind_down(self) -> None:
        self._is_winding_down = True
        if not self._transaction:
            self.hang_up(SHUTTING_DOWN)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.service.sessions.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.service.sessions.discard(self)

    def session_ended(self) -> None:
        self._end_transaction()

    def _final(self, replies: list[Reply]) -> list[Reply]:
        """SMTP has one reply to the final dot. By now all recipients have fared alike."""
        return replies[:1]

    async def _greet(self, hostname: str | None, reply: str) -> None:
        if not hostname:
            return await self._reply(f"501 5.5.4 Syntax: {self.verbs[0]} hostname")
        await self._relay_batch()
        self._end_transaction()
        self._client_name = hostname
        return await self._reply(reply)

    async def _reply(self, *replies: str) -> None:
        await self._relay_batch()
        self.answer(*replies)
        await self._end_command()

    async def _end_command(self) -> None:
        if not self.batch_goes_on():
            await self._relay_batch()
            await self.flush()
        if self._is_winding_down and not self._transaction:
            self.hang_up(SHUTTING_DOWN)
            raise asyncio.CancelledError

    async def _relay_batch(self, *, data_follows: bool = False) -> None:
        """Relay the commands that wait, and answer them."""
        if self._batch is None or not self._transaction:
            return
        batch, self._batch = self._batch, None
        self.is_working = True
        replies = await self._transaction.offer(batch, data_follows)
        self.is_working = False
        self.answer(*replies)
        if not self._transaction.is_begun:
            self._end_transaction()
        # Commands that fail only because this one did must not sound more final than it.
        if replies[-1].startswith("4"):
            self._deferral = replies[-1]

    def _end_transaction(self) -> None:
        if self._transaction:
            self._transaction.close()
        self._transaction = self._batch = self._deferral = None
        self._xforward = {}


class LmtpSession(SmtpSession):
    verbs = ("LHLO", *_COMMON_VERBS)
    # Without DSN the mail server sends the notices of delivery itself, as Dovecot expects.
    extensions = _COMMON_EXTENSIONS

    smtp_LHLO = SmtpSession.smtp_EHLO

    def _final(self, replies: list[Reply]) -> list[Reply]:
        """One for each accepted recipient, in order (RFC 2033, 4.2)."""
        return replies


class SmtpAdapter(Adapter):
    refusal = b"421 4.3.2 The spam filter cannot take this connection; try again later\r\n"
    _dialect: ClassVar[Dialect] = "smtp"
    _session: ClassVar[type[SmtpSession]] = SmtpSession

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._settings = service.settings
        self._greeting = own_greeting(service.settings)
        self._pool = NextHop(service.settings, self._dialect)

    def session(self) -> asyncio.Protocol:
        return self._session(self.service, self._greeting, self._next_hop)

    def close(self) -> None:
        self._pool.close()

    def _next_hop(self) -> NextHop:
        """A reload may name another. Messages in flight stay with the old one."""
        if self._settings is not self.service.settings:
            self._settings = self.service.settings
            self._pool.close()
            self._pool = NextHop(self._settings, self._dialect)
        return self._pool


class LmtpAdapter(SmtpAdapter):
    _dialect = "lmtp"
    _session = LmtpSession
