"""Slow down those who guess at the password or ask for many links, and nobody else."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network

from spamd.filtering.evidence.lists import network_of
from spamd.settings.schema import Network
from spamd.text import counted

FREE_ATTEMPTS = 5
FIRST_WAIT = 15  # seconds
LONGEST_WAIT = 15 * 60
CLIENTS_REMEMBERED = 10_000


class TooManyAttempts(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        self.headers = {"Retry-After": str(self.seconds)}
        wait = (self.seconds, "second") if seconds < 120 else (math.ceil(seconds / 60), "minute")
        super().__init__(f"Too many attempts. Try again in {counted(*wait)}.")


class Throttle:
    """After a few misses, each further one doubles that client's wait."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._misses: dict[str, tuple[int, float]] = {}  # how many, and when the wait ends
        # One at a time, so that parallel guesses all count, and scrypt takes its memory once.
        self._lock = threading.Lock()

    def attempt(self, client: str, is_right: Callable[[], bool]) -> bool:
        """Raises TooManyAttempts, without trying, while the client has to wait."""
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


class HourlyLimit:
    """Allows each name a number of uses, in the hour from its first."""

    def __init__(self, uses: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._uses = uses
        self._clock = clock
        self._used: dict[str, tuple[int, float]] = {}  # how many, and when the hour ends
        self._lock = threading.Lock()

    def use(self, name: str) -> None:
        """Raises TooManyAttempts if none is left."""
        with self._lock:
            used, hour_ends = self._used.get(name, (0, 0.0))
            if hour_ends <= self._clock():
                used, hour_ends = 0, self._clock() + 3600
            if used == self._uses:
                raise TooManyAttempts(hour_ends - self._clock())
            self._used[name] = used + 1, hour_ends
            if len(self._used) > CLIENTS_REMEMBERED:
                del self._used[next(iter(self._used))]


def client_of(peer: str, forwarded_for: str, proxies: Sequence[Network]) -> str:
    """Return the address, or for IPv6 the /64, that a request comes from.

    Each proxy appends its own peer to X-Forwarded-For, and what stands before that is the
    client's own word. So we read from the right, for as long as we trust who wrote it.
    """
    client = "127.0.0.1" if peer == "localhost" else peer  # a Unix socket
    with suppress(ValueError):
        for hop in reversed(forwarded_for.split(",")):
            if not network_of(client, proxies):
                break
            client = str(ip_address(hop.strip()))
    with suppress(ValueError):
        return str(IPv6Address(client).ipv4_mapped or ip_network((client, 64), strict=False))
    return client
