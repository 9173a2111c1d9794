"""All the settings, and the places in the state folder that follow from them."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from spamd.settings.history import HistorySettings
from spamd.settings.learning import LearningSettings
from spamd.settings.limits import LimitSettings, QuarantineSettings
from spamd.settings.listeners import (
    HttpSettings,
    ListenerSettings,
    LmtpSettings,
    LocalSettings,
    SmtpSettings,
    SpamcSettings,
)
from spamd.settings.policy import Network, PolicySettings, TrustSettings, UserSettings
from spamd.settings.scorer import ScorerSettings
from spamd.settings.section import Conflict, Section
from spamd.sockets import Address

LISTENERS = ("smtp", "lmtp", "milter", "spamc", "local", "http")
Workers = Annotated[int, Meta(ge=1, le=256, description="a whole number from 1 to 256")]


class Settings(Section, frozen=True):
    state_dir: Path = Path("state")
    database: str | None = None
    workers: Workers = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    allowed_networks: tuple[Network, ...] = ()
    scorer: ScorerSettings = ScorerSettings()
    policy: PolicySettings = field(default_factory=PolicySettings)
    users: UserSettings = UserSettings()
    trust: TrustSettings = TrustSettings()
    smtp: SmtpSettings = SmtpSettings()
    lmtp: LmtpSettings = LmtpSettings()
    milter: ListenerSettings = ListenerSettings()
    spamc: SpamcSettings = SpamcSettings()
    local: LocalSettings = LocalSettings()
    http: HttpSettings = HttpSettings()
    limits: LimitSettings = LimitSettings()
    quarantine: QuarantineSettings = QuarantineSettings()
    learning: LearningSettings = LearningSettings()
    history: HistorySettings = HistorySettings()

    def __post_init__(self) -> None:
        for name, proxy in (("smtp", self.smtp), ("lmtp", self.lmtp)):
            if proxy.listen and proxy.next_hop in (self.smtp.listen, self.lmtp.listen):
                raise Conflict(
                    f"{name}.next_hop",
                    f"{proxy.next_hop} is where spamd itself listens, so mail would loop; "
                    "name the port on which the mail server takes filtered mail back",
                )
        if self.local.listen and not self.local.listen.path:
            raise Conflict("local.listen", "must be a Unix socket; write unix:PATH")

    @property
    def local_socket(self) -> Address:
        return self.local.listen or Address(path=self.state_dir / "spamd.sock")

    @property
    def listeners(self) -> dict[str, Address]:
        """The address of each listener that is on, by the name of its section."""
        given = {name: getattr(self, name).listen for name in LISTENERS}
        given["local"] = self.local_socket
        return {name: address for name, address in given.items() if address}

    @property
    def snapshot_dir(self) -> Path:
        return self.state_dir / "snapshot"

    @property
    def layers_dir(self) -> Path:
        return self.state_dir / "users"

    @property
    def lesson_spool(self) -> Path:
        return self.state_dir / "spool" / "lessons"

    @property
    def history_spool(self) -> Path:
        return self.state_dir / "spool" / "history"

    @property
    def quarantine_dir(self) -> Path:
        return self.state_dir / "quarantine"
