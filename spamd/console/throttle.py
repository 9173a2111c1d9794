"""Slow down guessing at the password: after a few misses, each doubles that client's wait."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address, ip_network

FREE_ATTEMPTS = 5
FIRST_WAIT = 15  # seconds
LONGEST_WAIT = 15 * 60
CLIENTS_REMEMBERED = 10_000


class TooManyAttempts(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._misses: dict[str, tuple[int, float]] = {}  # how many, and when the wait ends
        # One at a time, so that parallel guesses all count, and scrypt takes its memory once.
        self._lock = threading.Lock()

    def attempt(self, address: str, is_right: Callable[[], bool]) -> bool:
        """Raises TooManyAttempts, without trying, while the client has to wait."""
        client = _client(address)
        with self._lock:
            misses, wait_ends = self._misses.get(client, (0, 0.0))
            if (remaining := wait_ends - self._clock()) > 0:
                raise TooManyAttempts(remaining)
            if is_right():
                self._misses.pop(client, None)
                return True
            self._misses[client] = misses + 1, self._clock() + _wait_after(misses + 1)
            if len(self._misses) > CLIENTS_REMEMBERED:
                del self._misses[next(iter(self._misses))]
            return False


def _wait_after(misses: int) -> float:
    if misses < FREE_ATTEMPTS:
        return 0
    return min(FIRST_WAIT << (misses - FREE_ATTEMPTS), LONGEST_WAIT)


def _client(address: str) -> str:
    """One IPv6 host commands a whole /64."""
    with suppress(ValueError):
        return str(IPv6Address(address).ipv4_mapped or ip_network((address, 64), strict=False))
    return address
