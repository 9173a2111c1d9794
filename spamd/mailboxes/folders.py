"""What a sweep needs of a mail store, whether that is on disk or behind IMAP."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from spamd.mailboxes.flags import Flags
from spamd.mailboxes.roles import Role
from spamd.mailboxes.walk import Found, Skipped

Wanted = Callable[[str, Flags], bool]
"""Is asked about each message of a folder, by a key that lasts while the message stays there."""


class Entry(NamedTuple):
    """A message that has been listed but not read."""

    handle: str | int  # how its folder finds it again
    key: str
    flags: Flags
    arrived: float
    size: int = 0  # where the store needs to know it


class Folder(ABC):
    """One folder of one user. Its methods raise OSError or SpamdError if it cannot be read."""

    def __init__(self, user: str, name: str, role: Role, place: str) -> None:
        self.user, self.name, self.role = user, name, role
        self.place = place  # a path or URL, which no other folder has

    @abstractmethod
    def stamp(self) -> str:
        """Return, cheaply, a text that changes when a message comes, goes or is read."""

    @abstractmethod
    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        """List the messages that are wanted."""

    @abstractmethod
    def read(
        self, entries: Sequence[Entry], *, header_only: bool = False
    ) -> Iterator[tuple[Entry, Found | Skipped]]:
        """Read the messages that are still there. With `header_only`, the body may be missing."""


class Store(Protocol):
    name: str

    def folders(self) -> Iterator[Folder | Skipped]:
        """Yield every folder, user by user, and whatever could not be searched."""

    def close(self) -> None: ...
