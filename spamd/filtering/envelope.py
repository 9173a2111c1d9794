"""What the mail server knows about a message besides its bytes."""

from collections.abc import Sequence

from msgspec import Struct


class Envelope(Struct, frozen=True):
    sender: str = ""
    """The bare address, without angle brackets; empty for a bounce."""
    recipients: Sequence[str] = ()
    """Bare addresses or logins. With none, the site's verdict is given."""
    client_address: str | None = None
    queue_id: str | None = None
    login: str | None = None
    """Set if the client logged in to the mail server."""
