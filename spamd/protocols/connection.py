"""What a milter and a spamc session share: bounded silence, and a claim on the worker's memory."""

import asyncio
from time import monotonic
from typing import cast

from spamd.delivery.alarm import Alarm
from spamd.protocols.service import Service


class Connection(asyncio.Protocol):
    """A subclass calls `heard` whenever the client makes progress."""

    transport: asyncio.Transport

    def __init__(self, service: Service) -> None:
        self.service = service
        self.winding_down = False
        self._held = 0
        self._silence = Alarm(self._cut_off)

    @property
    def is_idle(self) -> bool:
        raise NotImplementedError

    @property
    def patience(self) -> float:
        """How many seconds of silence end the connection."""
        return self.service.settings.limits.silence_seconds

    def heard(self) -> None:
        self._silence.set(monotonic() + self.patience)

    def timed_out(self) -> None:
        """Called before a silent client is cut off."""

    def hold(self, size: int) -> bool:
        """Make this connection's claim `size` bytes in all. False if the worker lacks them."""
        if size <= self._held:
            self.service.release(self._held - size)
        elif not self.service.reserve(size - self._held):
            return False
        self._held = size
        return True

    def wind_down(self) -> None:
        self.winding_down = True
        if self.is_idle:
            self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.service.sessions.add(self)
        self.heard()

    def connection_lost(self, exc: Exception | None) -> None:
        self._silence.cancel()
        self.hold(0)
        self.service.sessions.discard(self)

    # A client that does not read its replies is not listened to, so that they cannot pile up.
    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def _cut_off(self) -> None:
        self.timed_out()
        asyncio.get_running_loop().call_soon(self.transport.abort)  # after its last words
