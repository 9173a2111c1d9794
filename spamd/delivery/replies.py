"""What a mail server answers, and the ways in which it fails to."""

from collections.abc import Sequence
from typing import Literal

Failure = Literal["unreachable", "dropped", "timeout", "temporary", "loop"]


class Reply(str):
    """A whole reply as it goes over the wire, without its last line end."""

    __slots__ = ()

    @property
    def ok(self) -> bool:
        return self[0] == "2"

    @property
    def permanent(self) -> bool:
        return self[0] == "5"


class RelayError(Exception):
    """The next hop gave no usable answer, and its connection is closed. Trying later may help."""

    def __init__(self, kind: Failure, problem: str, replies: Sequence[Reply] = ()) -> None:
        super().__init__(problem)
        self.kind = kind
        self.replies = replies
        """What it did answer first. In LMTP those recipients are settled."""


class Refused(Exception):
    """The next hop will not take the message, for any recipient."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self.reply = reply
