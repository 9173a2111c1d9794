"""Settings of the sockets on which the daemon listens."""

from pathlib import Path
from typing import Literal

from spamd.settings.section import Mode, Section, Word
from spamd.sockets import Address


class ListenerSettings(Section, frozen=True):
    """`mode` and `group` apply to a Unix socket."""

    listen: Address | None = None
    mode: Mode = "0660"
    group: Word | None = None


class SmtpSettings(ListenerSettings, frozen=True):
    listen: Address | None = Address("127.0.0.1", 10025)
    next_hop: Address = Address("127.0.0.1", 10026)
    stage: Literal["after-queue", "before-queue"] = "after-queue"


class LmtpSettings(ListenerSettings, frozen=True):
    next_hop: Address = Address(path=Path("/run/dovecot/lmtp"))


class SpamcSettings(ListenerSettings, frozen=True):
    allow_tell: bool = False


class LocalSettings(ListenerSettings, frozen=True):
    """The socket of `spamd filter` and `spamd learn`. By default it lies in the state folder."""

    mode: Mode = "0666"
    teachers: tuple[Word, ...] = ()


class HttpSettings(ListenerSettings, frozen=True):
    listen: Address | None = Address("127.0.0.1", 9783)
    host_names: tuple[Word, ...] = ()
