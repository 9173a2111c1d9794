"""Sources of evidence besides the score. Each looks at a message and says what it finds.

To add one, subclass `Source` in a module here, and give it its line in `precedence.SOURCES`.

`examine` must not wait, since the worker serves nobody else meanwhile. Whatever takes the network
goes in a finding's `lookup`, which is awaited only if the finding would change a verdict.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from spamd.filtering.decision import Reason, Rule
from spamd.filtering.envelope import Envelope
from spamd.filtering.published import Published
from spamd.mail.authentication import from_address
from spamd.mail.extract import Extract
from spamd.settings.schema import Settings


class Finding(Struct, frozen=True):
    reason: Reason
    users: frozenset[str] | None = None
    """The users for whom it holds. None is everyone."""
    lookup: Callable[[], Awaitable[bool]] | None = None
    """If given, the finding holds only once this has said so. A failure says nothing."""

    def concerns(self, user: str | None) -> bool:
        return self.users is None or user in self.users


class Mail:
    """One message, as the sources see it."""

    def __init__(
        self, raw: bytes, extract: Extract, envelope: Envelope, users: Mapping[str, str]
    ) -> None:
        self.raw = raw
        self.extract = extract
        """Empty if the message could not be read."""
        self.envelope = envelope
        self.users = users
        """The user behind each recipient."""

    @cached_property
    def author(self) -> str | None:
        """The one address in From, which anyone can write."""
        return from_address(self.extract)

    def if_authentic(self, finding: Finding) -> Iterable[Finding]:
        """`finding`, provided that the message really comes from the author's domain."""
        results = self.extract.authentication
        if self.author and results and results.vouches_for(self.author.rpartition("@")[2]):
            yield finding


class Source:
    rules: ClassVar[tuple[Rule, ...]]
    """Every rule that it may name."""

    def __init__(self, settings: Settings, published: Published) -> None:
        self.settings, self.published = settings, published

    def examine(self, mail: Mail) -> Iterable[Finding]:
        """What it finds, with the finding that should win first."""
        raise NotImplementedError
