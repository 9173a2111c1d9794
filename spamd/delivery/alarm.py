"""A timeout that is nearly free to put off, for connections that do so at every step."""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic


class Alarm:
    """Putting it off only notes the time. The timer checks the note when it fires."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring: Callable[[], None] | None = ring
        self._due = self._timer_due = inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, due: float) -> None:
        """`due` is a time on the monotonic clock."""
        self._due = due
        if due < self._timer_due and self._ring:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = asyncio.get_running_loop().call_later(due - monotonic(), self._check)

    def cancel(self) -> None:
        """Stop it for good."""
        self._ring = None
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        self._timer, self._timer_due = None, inf
        if self._due > monotonic():
            self.set(self._due)
        elif self._ring:
            self._ring()
