"""A message with its label, and what came of teaching some."""

from typing import NamedTuple, Self

import msgspec

from spamd.mail.extract import Extract, pack
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail
from spamd.store.ledger import Entry


class Lesson(NamedTuple):
    """`content` stays unread until the lesson turns out to be new."""

    identity: bytes
    is_spam: bool
    content: bytes | Extract

    @classmethod
    def on(cls, raw: bytes, is_spam: bool) -> Self:
        """A lesson on a message as it was stored, perhaps inside another filter's wrapping."""
        raw = original(raw)
        return cls(identity(raw), is_spam, raw)

    def entry(self, authserv_id: str | None) -> Entry:
        content = self.content
        extract = read_mail(content, authserv_id) if isinstance(content, bytes) else content
        return Entry(self.identity, self.is_spam, pack(extract))


def identity_of(raw: bytes) -> bytes:
    """The identity that a lesson on this stored message has."""
    return identity(original(raw))


class Taught(msgspec.Struct):
    learned: int = 0
    relabelled: int = 0
    known: int = 0
    batch: int | None = None  # None if nothing was new
    bulk: bool = False  # whether the lessons were left for a rebuild to count
