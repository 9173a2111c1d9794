"""Find every user's mailbox below a root, and list its Maildir and mbox folders.

Sweeps often run as root, in folders that users can write. So a symbolic link counts only if root
made it or its owner also owns what it points to, and nothing is found twice.
"""

import os
import pwd
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spamd.errors import SpamdError
from spamd.mail.addresses import is_top_level_domain
from spamd.mailboxes import walk
from spamd.mailboxes.flags import (
    Flags,
    MaildirFlags,
    arrival_time,
    credible_header_flags,
    stored_header,
)
from spamd.mailboxes.folders import Entry, Folder, Wanted
from spamd.mailboxes.roles import Role, decode_name, role_of
from spamd.mailboxes.walk import Found, Skipped

MAX_DEPTH = (
    8  # of a mailbox below the root; hashed layouts such as DOMAIN/a/l/i/USER/Maildir need 6
)
MAX_LEVELS = 50  # of folders inside folders

# Where a home keeps its mail.
_CONTAINERS = {"maildir", ".maildir", "mail", "imapmail", "mdbox", "sdbox"}
_CREATION_TIME = re.compile(r"-\d{4}(?:\.\d\d){5}\Z")  # iRedMail adds it to a user's name
_PASSWORD = re.compile(r":.*@", re.DOTALL)  # in a URL that was mistyped
_USE_IMAP = "give an IMAP URL in place of the folder"
_RESERVED = ("example", "test", "invalid", "local", "localdomain", "lan", "internal")
_MBOX_KEY_FIELDS = ("message-id", "date", "from", "subject")


class _Listing(NamedTuple):
    files: list[Path]
    folders: list[Path]
    telling_names: dict[str, str]

    def levels_of(self, path: Path) -> list[str]:
        return walk.levels_of(self.telling_names.get(path.name, path.name))


class DiskStore:
    def __init__(self, root: str) -> None:
        if not Path(root).is_dir() or not root:
            shown = _PASSWORD.sub(":***@", root)
            raise SpamdError(
                f"{shown}: no such folder; name the one that holds the mailboxes, such as "
                "/var/vmail, or an IMAP URL"
            )
        self._root = Path(os.path.abspath(root))  # noqa: PTH100 - a link's name may be the user's
        self.name = str(self._root)
        self._visited: set[tuple[int, int]] = set()

    def folders(self) -> Iterator[Folder | Skipped]:
        self._visited.clear()
        return self._search(self._root, 0)

    def close(self) -> None:
        pass

    def _search(self, place: Path, depth: int) -> Iterator[Folder | Skipped]:
        listing = self._list(place)
        if not isinstance(listing, _Listing):
            yield from listing
            return
        files, folders = listing.files, listing.folders
        names = {path.name for path in files + folders}
        containers = [folder for folder in folders if folder.name.lower() in _CONTAINERS]
        if obstacle := _own_format(place, names):
            yield obstacle
        elif _is_mailbox(place, files + folders, depth):
            yield from self._mailbox(self._user(place), place, [], listing)
        elif depth and (_is_home(place) or (containers and not _is_domain(place.name))):
            for folder in containers:
                yield from self._search(folder, depth + 1)
        elif depth < MAX_DEPTH:
            if not depth or _is_domain(place.name):  # as in /var/mail
                yield from (_Mbox(self._user(file), file, []) for file in filter(_is_mbox, files))
            for folder in folders:
                if folder in containers or not folder.name.startswith("."):
                    yield from self._search(folder, depth + 1)

    def _mailbox(
        self, user: str, place: Path, levels: list[str], listing: _Listing
    ) -> Iterator[Folder | Skipped]:
        """Yield the folder at `place`, which has these levels in its name, and those below it."""
        files, folders = listing.files, listing.folders
        if walk.is_maildir(str(place)):
            yield _Maildir(user, place, levels)
            folders = [each for each in folders if each.name not in ("cur", "new", "tmp", "sieve")]
        else:
            for file in filter(_is_mbox, files):
                yield _Mbox(user, file, levels + listing.levels_of(file))
        for folder in folders if len(levels) < MAX_LEVELS else ():
            inside = self._list(folder)
            if isinstance(inside, _Listing):
                yield from self._mailbox(user, folder, levels + listing.levels_of(folder), inside)
            else:
                yield from inside

    def _list(self, place: Path) -> _Listing | list[Skipped]:
        """Return what a folder holds, links last, or else why not. None is listed twice."""
        try:
            status = place.stat()
            if (status.st_dev, status.st_ino) in self._visited:
                return []
            self._visited.add((status.st_dev, status.st_ino))
            entries = sorted(filter(_may_follow, os.scandir(place)), key=_links_last)
        except OSError as error:
            return [walk.unreadable(str(place), error, is_folder=True)]
        return _Listing(
            [place / entry.name for entry in entries if entry.is_file()],
            [place / entry.name for entry in entries if entry.is_dir()],
            walk.telling_names(place, entries),
        )

    def _user(self, mailbox: Path) -> str:
        """Return `USER@DOMAIN` for `DOMAIN/USER/Maildir`, and the login for `/home/USER/mail`."""
        names = list(mailbox.parts)
        if mailbox.name.lower() in _CONTAINERS:
            names.pop()
        user = _CREATION_TIME.sub("", names.pop())
        nearby = names[-max(len(mailbox.parts) - len(self._root.parts), 1) :]
        domain = next(filter(_is_domain, reversed(nearby)), None)
        return f"{user}@{domain}" if domain and "@" not in user else user


class _Maildir(Folder):
    def __init__(self, user: str, place: Path, levels: Sequence[str]) -> None:
        super().__init__(user, _folder_name(levels), role_of(levels), str(place))
        self._parts = [part for part in (place / "cur", place / "new") if _is_own_folder(part)]

    def stamp(self) -> str:
        return " ".join(str(part.stat().st_ctime_ns) for part in self._parts)

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        flags_of = MaildirFlags(Path(self.place)).of
        for part in self._parts:
            for file in os.scandir(part):
                if file.name.startswith(".") or not (_may_follow(file) and file.is_file()):
                    continue
                key, flags = file.name.partition(":")[0], flags_of(file.name)
                if wanted(key, flags):
                    with suppress(FileNotFoundError):
                        yield Entry(file.path, key, flags, file.stat().st_mtime)

    def read(
        self, entries: Sequence[Entry], *, header_only: bool = False
    ) -> Iterator[tuple[Entry, Found | Skipped]]:
        for entry in entries:
            for item in walk.read_file(str(entry.handle), single=True):
                yield entry, item


class _Mbox(Folder):
    def __init__(self, user: str, file: Path, levels: list[str]) -> None:
        role = walk.role_of_mbox(str(file), levels)
        super().__init__(user, _folder_name(levels), role, str(file))

    def stamp(self) -> str:
        status = Path(self.place).stat()
        return f"{status.st_ctime_ns} {status.st_size}"

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        return (entry for entry, _ in self._messages() if wanted(entry.key, entry.flags))

    def read(
        self, entries: Sequence[Entry], *, header_only: bool = False
    ) -> Iterator[tuple[Entry, Found | Skipped]]:
        # By key and not by number, as the mbox may have been rewritten since it was listed.
        wanted: dict[tuple[str, Flags], list[Entry]] = {}
        for entry in entries:
            wanted.setdefault((entry.key, entry.flags), []).append(entry)
        for entry, found in self._messages():
            if copies := wanted.get((entry.key, entry.flags)):
                yield copies.pop(), found

    def _messages(self) -> Iterator[tuple[Entry, Found]]:
        changed = Path(self.place).stat().st_mtime
        for found in walk.read_file(self.place, single=False):
            if isinstance(found, Skipped):
                raise SpamdError(found.reason)
            header = stored_header(found.raw)
            key = "\n".join(value for name in _MBOX_KEY_FIELDS for value in header.values(name))
            arrived = min(arrival_time(header) or 0, changed)
            yield Entry(found.source, key, credible_header_flags(found.raw), arrived), found


def _is_mailbox(place: Path, contents: list[Path], depth: int) -> bool:
    """Tell one user's mailbox from a folder that holds several users'."""
    if walk.is_maildir(str(place)):
        return True
    if depth > 1 and place.name.lower() in _CONTAINERS and any(map(_is_mbox, contents)):
        return True
    # Users can be called `spam` or `bin`, so it takes an Inbox, or Trash and another such name.
    roles = set()
    for path in contents:
        levels = walk.levels_of(path.name.lower())
        role = role_of(levels)
        if (levels == ["inbox"] or role is not Role.KEPT) and _holds_mail(path):
            roles.add(role)
    has_usual_folders = Role.TRASH in roles and len(roles) > 1 and not _is_domain(place.name)
    return Role.KEPT in roles or has_usual_folders


def _holds_mail(path: Path) -> bool:
    return walk.is_maildir(str(path)) or _is_mbox(path)


def _is_mbox(file: Path) -> bool:
    if file.name.startswith(".") or walk.is_bookkeeping(file.name):
        return False
    return os.path.isfile(file) and walk.is_mbox(str(file))  # noqa: PTH113 - Path's can raise


def _own_format(place: Path, names: set[str]) -> Skipped | None:
    if "cyrus.index" in names or "dbox-Mails" in names or {"mailboxes", "storage"} <= names:
        return Skipped(str(place), "in the mail server's own format", _USE_IMAP, is_folder=True)
    return None


def _is_home(place: Path) -> bool:
    """Whatever else a user keeps at home is no mailbox, or they could pose as another user."""
    with suppress(KeyError, OSError):
        is_home = pwd.getpwuid(place.stat().st_uid).pw_dir == str(place)
        return is_home and place.name not in ("vmail", "mail")
    return False


def _is_domain(name: str) -> bool:
    stem, _, top = name.rpartition(".")
    return bool(stem) and "@" not in stem and (is_top_level_domain(top) or top in _RESERVED)


def _may_follow(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return True
    with suppress(OSError):
        return entry.stat(follow_symlinks=False).st_uid in (0, entry.stat().st_uid)
    return False


def _is_own_folder(path: Path) -> bool:
    with suppress(OSError):
        return path.is_dir() and path.lstat().st_uid in (0, path.stat().st_uid)
    return False


def _links_last(entry: os.DirEntry[str]) -> tuple[bool, str]:
    return entry.is_symlink(), entry.name


def _folder_name(levels: Sequence[str]) -> str:
    return "/".join(map(decode_name, levels)) or "INBOX"
