"""The console's password, its sessions, and the throttle that slows down guessing.

The state folder keeps the password and the sessions as hashes only.
"""

import hashlib
import math
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address, ip_network
from pathlib import Path

from werkzeug.security import check_password_hash, generate_password_hash

from spamd.errors import SpamdError
from spamd.files import private_file, replacing
from spamd.settings.schema import Settings

SHORTEST_PASSWORD = 8  # NIST SP 800-63B, 5.1.1.2
LONGEST_PASSWORD = 1000
SESSION_SECONDS = 12 * 3600

FREE_ATTEMPTS = 5
FIRST_WAIT = 15  # seconds
LONGEST_WAIT = 15 * 60
CLIENTS_REMEMBERED = 10_000


class Login:
    def __init__(self, settings: Settings) -> None:
        self._password_file = settings.state_dir / "console" / "password"
        self._sessions = settings.state_dir / "console" / "sessions"

    def password_hash(self) -> str | None:
        try:
            return self._password_file.read_text(errors="replace").strip() or None
        except FileNotFoundError:
            return None

    def set_password(self, password: str) -> None:
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise SpamdError(
                f"a password must have {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters"
            )
        if not password.isprintable():
            raise SpamdError("a password must be one line of text that a browser can send")
        with replacing(self._password_file) as file:
            file.write(generate_password_hash(_normalised(password), "scrypt").encode())

    def remove_password(self) -> None:
        self._password_file.unlink(missing_ok=True)

    def is_password(self, attempt: str) -> bool:
        stored = self.password_hash()
        try:
            return stored is not None and check_password_hash(stored, _normalised(attempt))
        except (ValueError, TypeError):
            raise SpamdError("the stored password is damaged; run `spamd password`") from None

    def open_session(self) -> str:
        """Start a session, and return the token for the browser's cookie."""
        for file in self._sessions.glob("*"):
            if not _is_fresh(file):
                file.unlink(missing_ok=True)
        token = secrets.token_urlsafe()
        private_file(self._session_file(token))
        return token

    def has_session(self, token: str) -> bool:
        return _is_fresh(self._session_file(token))

    def close_session(self, token: str) -> None:
        self._session_file(token).unlink(missing_ok=True)

    def _session_file(self, token: str) -> Path:
        # The name depends on the password's hash, so a new password ends every session.
        secret = f"{self.password_hash()} {token}".encode(errors="replace")
        return self._sessions / hashlib.sha256(secret).hexdigest()


def _normalised(password: str) -> str:
    """A terminal and a browser may encode the same accented letter differently."""
    return unicodedata.normalize("NFKC", password)


def _is_fresh(session_file: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - session_file.stat().st_mtime < SESSION_SECONDS
    return False


class TooManyAttempts(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)


class Throttle:
    """After a few misses, each further one doubles that client's wait."""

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
