"""A message with its label, the user whom it is for, and what came of teaching some."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import msgspec

from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import domain_name, split_address, user_of
from spamd.mail.extract import Extract
from spamd.mail.identity import identities, original
from spamd.mail.reading import read_mail
from spamd.mailboxes.walk import Found, Skipped
from spamd.settings.schema import UserSettings

NAME_LENGTH = 320  # of the longest mail address

# These teachers label mail by where it is, so a person's label always wins over theirs.
WATCHED_FOLDERS, MAILBOXES, TRAPS = AUTOMATIC_TEACHERS = "watched folders", "mailboxes", "traps"


class Lesson(NamedTuple):
    identity: bytes
    is_spam: bool
    content: bytes | Extract  # stays unread until the lesson turns out to be new
    source: str = "a message"  # names it, should it have to be skipped
    user: str | None = None  # makes it this user's lesson, whomever its batch is for
    former: bytes | None = None  # the identity that version 0.1 gave the message, if another

    @classmethod
    def on(cls, raw: bytes, is_spam: bool, source: str = "a message") -> Self:
        """Make a lesson of a message as it was stored, perhaps inside another filter's wrapping."""
        raw = original(raw)
        identity, former = identities(raw)
        return cls(identity, is_spam, raw, source, former=former)

    @property
    def scope(self) -> str:
        return self.user or ""

    @property
    def identities(self) -> list[bytes]:
        """Each identity under which the ledger may know the message."""
        return [self.identity, self.former] if self.former else [self.identity]

    def extract(self, authserv_id: str | None) -> Extract:
        content = self.content
        return read_mail(content, authserv_id) if isinstance(content, bytes) else content


class Taught(msgspec.Struct):
    learned: int = 0
    relabelled: int = 0
    known: int = 0
    overruled: int = 0  # left out, since a person has labelled the message
    skipped: list[Skipped] = []
    batch: int | None = None  # None if nothing was new
    bulk: bool = False  # whether the lessons were left for a rebuild to count


def lessons_on(
    messages: Iterable[Found], is_spam: bool, skip: Callable[[Skipped], None]
) -> Iterator[Lesson]:
    """Yield a lesson for each message. One that raises is passed to `skip`, and stops no other."""
    for found in messages:
        try:
            lesson = Lesson.on(found.raw, is_spam, found.source)
        except Exception as error:
            skip(unreadable(found.source, error))
        else:
            yield lesson


def unreadable(source: str, error: Exception) -> Skipped:
    return Skipped(source, f"spamd failed to read it ({describe(error)})")


class UserNames:
    """Ties lessons to their users.

    A user in one of `users.local_domains` goes by their login, but may have taught under their
    address before the domain was listed. The ledger is never rewritten for that, so a wrong
    setting merges nobody's lessons for good.
    """

    def __init__(self, settings: UserSettings) -> None:
        self._settings = settings
        self.local_domains = sorted(map(domain_name, settings.local_domains))

    def of_address(self, address: str) -> str:
        """Return the name under which this user's new lessons are kept."""
        if not (name := user_of(address, self._settings)):
            raise SpamdError("the user's name is empty; give an address or a login")
        return name[:NAME_LENGTH]

    def of_scope(self, scope: str) -> str:
        """Return today's name of the user who taught in this scope."""
        login, at, domain = scope.rpartition("@")
        return login if at and login and domain in self.local_domains else scope

    def scopes(self, name: str) -> set[str]:
        """Return every scope that may hold lessons of the user with this name."""
        return {name, *(f"{name}@{domain}" for domain in self.local_domains)}

    def scopes_to_search(self, address: str) -> set[str]:
        """Return a user's scopes, with those from before a new `users.detail_delimiters`."""
        spelled = self.of_scope("@".join(filter(None, split_address(address))))
        return self.scopes(self.of_address(address)) | self.scopes(spelled)
