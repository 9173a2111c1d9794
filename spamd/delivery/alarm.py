"""A timeout for a connection, which is put off at each step of progress."""

import asyncio
from collections.abc import Callable
from time import monotonic


class Alarm:
    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring: Callable[[], None] | None = ring
        self._timer: asyncio.TimerHandle | None = None

    def set(self, due: float) -> None:
        """Ring at `due` on the monotonic clock, and not at the time that was set before."""
        if self._timer:
            self._timer.cancel()
        if self._ring:
            self._timer = asyncio.get_running_loop().call_later(due - monotonic(), self._ring)

    def cancel(self) -> None:
        """Stop it for good."""
        self._ring = None
        if self._timer:
            self._timer.cancel()
