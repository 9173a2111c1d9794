"""List and read users' folders over IMAP, for stores that only their server can read.

Folders are opened with EXAMINE and read with BODY.PEEK, so no flag changes. A password is sent
only once the server's certificate has been verified, and is in no error and no log.
"""

import logging
import os
import re
import ssl
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from getpass import getpass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import webencodings
from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from spamd.errors import SpamdError, describe
from spamd.mailboxes.flags import keyword_flags
from spamd.mailboxes.folders import Entry, Folder, Wanted
from spamd.mailboxes.mbox import MAX_MESSAGE_BYTES
from spamd.mailboxes.roles import Role, role_of
from spamd.mailboxes.walk import Found, Skipped

PASSWORD_VARIABLE = "SPAMD_IMAP_PASSWORD"
PATIENCE_SECONDS = 60  # for each reply
# More tries would only get a wrong master login locked out, or wait hours for a dead server.
FAILURES_ALLOWED = 3
_LISTED_AT_ONCE = 1000  # RFC 7162, section 4, asks for commands of at most 8 kB
_FETCHED_AT_ONCE = 200
_BYTES_AT_ONCE = 16 * 2**20
_EXAMPLE = "write it like imaps://LOGIN@mail.example.com"
_NO_FOLDER = {r"\noselect", r"\nonexistent"}
_USER_LINE = re.compile(r"([^\s:#][^\s:]*)(?:(?::|[ \t]++)(.*))?")

# At debug level the library logs the whole dialogue, with the password and the mail.
logging.getLogger("imapclient.imaplib").disabled = True


class Account(NamedTuple):
    user: str
    login: str  # the user's own, or a master login
    password: str

    def __repr__(self) -> str:
        return self.user


class Server(NamedTuple):
    scheme: str
    host: str
    port: int
    login: str

    @classmethod
    def at(cls, url: str) -> "Server":
        """Parse a URL. No error repeats it, since it may hold a password."""
        try:
            parts = urlsplit(url.strip())
            port = parts.port or (993 if parts.scheme == "imaps" else 143)
        except ValueError:
            raise SpamdError(f"the IMAP URL is malformed; {_EXAMPLE}") from None
        if parts.password is not None:
            raise SpamdError(
                "the IMAP URL holds a password, which other users of this host can see; "
                "put it in a file, and name that with --password-file"
            )
        if not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment:
            raise SpamdError(f"the IMAP URL must name a host, and no folder; {_EXAMPLE}")
        return cls(parts.scheme, parts.hostname, port, unquote(parts.username or ""))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


def _lines(file: Path) -> list[str]:
    text, _ = webencodings.decode(file.read_bytes(), "utf-8")  # honours a byte order mark
    return str(text).splitlines()


def accounts_of(
    server: Server, password_file: Path | None, users_file: Path | None, *, may_ask: bool
) -> list[Account]:
    """Return the URL's own account, or those that a file lists.

    A line is a user, whom the URL's login reads as master, or a user and their own password.
    """
    listed: list[tuple[str, str | None]] = [(server.login, None)] if server.login else []
    if users_file:
        lines = (_USER_LINE.fullmatch(line.lstrip()) for line in _lines(users_file))
        listed = [(line[1], line[2]) for line in lines if line]
    if not listed:
        raise SpamdError(f"{users_file} lists no user" if users_file else f"no login; {_EXAMPLE}")
    if all(password for _, password in listed):
        shared = ""
    elif server.login:
        shared = _password(server.login, password_file, may_ask)
    else:
        raise SpamdError(f"{users_file}: give each user a password, or the URL a master login")
    return [
        Account(user, user, own) if own else Account(user.partition("*")[0], server.login, shared)
        for user, own in listed
    ]


def _password(login: str, file: Path | None, may_ask: bool) -> str:
    password = "".join(_lines(file)[:1]) if file else os.environ.get(PASSWORD_VARIABLE)
    if not (password or file) and may_ask and os.isatty(0):
        password = getpass(f"IMAP password of {login}: ")
    if not password:
        raise SpamdError(
            f"no password for {login}; put it on the first line of a file and name that with "
            f"--password-file, or set {PASSWORD_VARIABLE}"
        )
    return password


class ImapStore:
    """Holds one connection at a time, and opens another after one has failed."""

    def __init__(self, server: Server, accounts: Sequence[Account], ca_file: Path | None) -> None:
        self.name = str(server)
        self._server, self._accounts = server, accounts
        try:
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise SpamdError(f"{ca_file}: {describe(error)}; name a PEM file") from error
        self._open: tuple[Account, IMAPClient] | None = None
        self._accepted: set[str] = set()
        self._refusals: Counter[str] = Counter()  # of logins that have never been accepted
        self._failed_connections: list[str] = []  # since the last that worked

    def folders(self) -> Iterator[Folder | Skipped]:
        for account in self._accounts:
            try:
                with self.session(account) as client:
                    listed = _own_folders(client)
            except SpamdError as error:
                yield Skipped(account.user, str(error), is_folder=True)
                continue
            yield from (_ImapFolder(self, account, *folder) for folder in listed)

    @contextmanager
    def session(self, account: Account) -> Iterator[IMAPClient]:
        """Lend a connection that is logged in. Whatever goes wrong with it is a SpamdError."""
        try:
            if not (self._open and self._open[0] == account):
                self.close()
                self._log_in(account)
            assert self._open
            yield self._open[1]
        except (IMAPClient.AbortError, OSError) as error:
            self.close()
            raise SpamdError(f"the connection to {self.name} broke off") from error
        except (IMAPClientError, ValueError) as error:
            self.close()
            raise SpamdError(f"the server said: {error}") from error

    def close(self) -> None:
        if self._open:
            (_, client), self._open = self._open, None
            with suppress(IMAPClientError, OSError):
                client.shutdown()

    def _log_in(self, account: Account) -> None:
        refusal = SpamdError(f"{self.name} refused the login {account.login}; check its password")
        if self._refusals[account.login] >= FAILURES_ALLOWED:
            raise refusal
        client = self._connect()
        self._open = account, client
        try:
            if account.login.partition("*")[0] != account.user:
                client.plain_login(account.login, account.password, account.user)
            elif client.has_capability("AUTH=PLAIN") or not account.password.isascii():
                # LOGIN takes only ASCII, and its error would quote from the password.
                client.plain_login(account.login, account.password)
            else:
                client.login(account.login, account.password)
        except LoginError as error:
            self.close()
            if isinstance(error.__context__, IMAPClient.AbortError):
                raise error.__context__ from None
            self._refusals[account.login] += account.login not in self._accepted
            raise refusal from None
        self._accepted.add(account.login)

    def _connect(self) -> IMAPClient:
        scheme, host, port, _ = self._server
        if len(self._failed_connections) >= FAILURES_ALLOWED:
            raise SpamdError(self._failed_connections[-1])
        try:
            client = IMAPClient(
                host, port, ssl=scheme == "imaps", ssl_context=self._tls, timeout=PATIENCE_SECONDS
            )
            if scheme == "imap":
                client.starttls(self._tls)
        except (IMAPClientError, OSError, UnicodeError) as error:
            self._failed_connections.append(f"{self.name}: {_connection_problem(error)}")
            raise SpamdError(self._failed_connections[-1]) from error
        self._failed_connections.clear()
        client.normalise_times = False
        return client


class _ImapFolder(Folder):
    def __init__(self, store: ImapStore, account: Account, name: str, role: Role) -> None:
        super().__init__(account.user, name, role, f"{store.name}/{account.user}/{name}")
        self._store, self._account = store, account
        self._validity = 0

    def stamp(self) -> str:
        with self._store.session(self._account) as client:
            items = ["UIDVALIDITY", "UIDNEXT", "MESSAGES", "UNSEEN"]
            items += ["HIGHESTMODSEQ"] if client.has_capability("CONDSTORE") else []
            return str(sorted(client.folder_status(self.name, items).items()))

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        with self._store.session(self._account) as client:
            self._validity = client.select_folder(self.name, readonly=True)[b"UIDVALIDITY"]
            uids = client.search("ALL")
            for start in range(0, len(uids), _LISTED_AT_ONCE):
                some = uids[start : start + _LISTED_AT_ONCE]
                for uid, data in client.fetch(
                    some, ["FLAGS", "INTERNALDATE", "RFC822.SIZE"]
                ).items():
                    key = f"{self._validity} {uid}"
                    flags = keyword_flags(map(_text, data.get(b"FLAGS", ())))
                    size, arrived = data.get(b"RFC822.SIZE", 0), data.get(b"INTERNALDATE")
                    if size <= MAX_MESSAGE_BYTES and wanted(key, flags):
                        yield Entry(uid, key, flags, arrived.timestamp() if arrived else 0, size)

    def read(
        self, entries: Sequence[Entry], *, header_only: bool = False
    ) -> Iterator[tuple[Entry, Found | Skipped]]:
        section = "HEADER" if header_only else ""
        with self._store.session(self._account) as client:
            if client.select_folder(self.name, readonly=True)[b"UIDVALIDITY"] != self._validity:
                raise SpamdError("replaced meanwhile")
            for some in _fetches(entries):
                fetched = client.fetch([entry.handle for entry in some], [f"BODY.PEEK[{section}]"])
                for entry in some:
                    if raw := fetched.get(entry.handle, {}).get(f"BODY[{section}]".encode()):
                        yield entry, Found(f"{self.place};UID={entry.handle}", raw)


def _own_folders(client: IMAPClient) -> list[tuple[str, Role]]:
    """Return the user's folders, without shared ones, whose flags may be anyone's."""
    spaces = client.namespace() if client.has_capability("NAMESPACE") else (None, None, None)
    foreign = tuple(prefix for space in spaces[1:] for prefix, _ in space or () if prefix)
    listed = [(name, _text(sep or "/"), marks) for marks, sep, name in client.list_folders()]
    marks_of = {name: [_text(mark).lower() for mark in marks] for name, _, marks in listed}
    folders = []
    for name, separator, _ in listed:
        if (name + separator).startswith(foreign) or _NO_FOLDER.intersection(marks_of[name]):
            continue
        levels = name.split(separator)
        # A folder below a marked one, such as `Wastebasket/2025`, has the mark too.
        lineage = (separator.join(levels[: n + 1]) for n in range(len(levels)))
        marks = [mark for ancestor in lineage for mark in marks_of.get(ancestor, ())]
        folders.append((name, role_of(levels, marks)))
    return folders


def _fetches(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    some: list[Entry] = []
    size = 0
    for entry in entries:
        if some and (len(some) == _FETCHED_AT_ONCE or size + entry.size > _BYTES_AT_ONCE):
            yield some
            some, size = [], 0
        some.append(entry)
        size += entry.size
    yield some


def _connection_problem(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate cannot be trusted ({error.verify_message.rstrip('.')}); use the host "
            "name that is in it, and for a private authority, --ca-file"
        )
    if isinstance(error, ssl.SSLError):
        return "it does not speak TLS on this port; use imap:// for STARTTLS"
    if "STARTTLS" in str(error):
        return "it offers no TLS, so no password was sent; turn TLS on, or use imaps://"
    return f"cannot connect ({describe(error)}); check the host and the port"


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
