"""The time by which the daemon expires lessons, history and held mail.

Expiry cannot be undone, so it must not follow a clock that is briefly years ahead.
"""

import time

DAY = 86_400
_DRIFT_SECONDS = 60


class SteadyClock:
    """Tells the time of day, but believes a jump ahead only once it has lasted a day."""

    def __init__(self) -> None:
        self._believed = time.time(), time.monotonic()

    def now(self) -> float:
        then, since = self._believed
        elapsed = time.monotonic() - since
        if time.time() > then + elapsed + _DRIFT_SECONDS and elapsed < DAY:
            return then + elapsed
        self._believed = time.time(), time.monotonic()
        return self._believed[0]
