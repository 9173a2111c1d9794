"""The SMTP and LMTP listeners, as the daemon sees them."""

import asyncio
from typing import ClassVar

from spamd.delivery.next_hop import Dialect, NextHop, own_greeting
from spamd.protocols.service import Service
from spamd.protocols.smtp.session import LmtpSession, SmtpSession


class SmtpAdapter:
    refusal = b"421 4.3.2 The spam filter cannot take this connection; try again later\r\n"
    _dialect: ClassVar[Dialect] = "smtp"
    _session: ClassVar[type[SmtpSession]] = SmtpSession

    def __init__(self, service: Service) -> None:
        self._service = service
        self._settings = service.settings
        self._greeting = own_greeting(service.settings)
        self._pool = NextHop(service.settings, self._dialect)

    def session(self) -> asyncio.Protocol:
        return self._session(self._service, self._greeting, self._next_hop)

    def close(self) -> None:
        self._pool.close()

    def _next_hop(self) -> NextHop:
        """A reload may name another. Messages in flight stay with the old one."""
        if self._settings is not self._service.settings:
            self._settings = self._service.settings
            self._pool.close()
            self._pool = NextHop(self._settings, self._dialect)
        return self._pool


class LmtpAdapter(SmtpAdapter):
    _dialect = "lmtp"
    _session = LmtpSession
