"""The postmaster's password and sessions, both kept in the state folder as hashes only."""

import hashlib
import secrets
import time
import unicodedata
from contextlib import suppress
from pathlib import Path

from werkzeug.security import check_password_hash, generate_password_hash

from spamd.errors import SpamdError
from spamd.files import private_file, replacing
from spamd.settings.schema import Settings

SHORTEST_PASSWORD = 8  # NIST SP 800-63B, 5.1.1.2
LONGEST_PASSWORD = 1000
SESSION_SECONDS = 12 * 3600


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
