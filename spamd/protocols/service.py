"""What a worker offers its protocol adapters, so that none repeats policy, limits or records."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from spamd import metrics
from spamd.filtering.decision import Action, Decision, Screening
from spamd.filtering.envelope import Envelope
from spamd.history.recorder import Recorder
from spamd.logs import log
from spamd.settings.schema import Settings

LOGGED_RECIPIENTS = 20  # keeps a log line within one atomic write to a pipe


class Adapter(Protocol):
    """One listener's protocol. The daemon binds the socket and decides whom to let in."""

    refusal: bytes
    """Sent before closing a connection that is not let in. It must mean "try again later"."""

    def session(self) -> asyncio.Protocol:
        """Speaks to one client, and is in `Service.sessions` while connected."""

    def close(self) -> None:
        """Lets go of pooled connections. Called once the sessions have ended."""


class Session(Protocol):
    def wind_down(self) -> None:
        """Close now if idle, or else once the message in flight is answered."""


class Service:
    def __init__(self, settings: Settings, screen: Callable[[bytes, Envelope], Screening]) -> None:
        self.settings = settings
        """Replaced on a reload, so read it when it is needed."""
        self.screen = screen
        """In the daemon it never raises: what cannot be analysed comes back unscored."""
        self.sessions: set[Session] = set()
        self.recorder = Recorder(settings)
        self._bytes_in_flight = 0

    def reserve(self, size: int) -> bool:
        """Claim memory for `size` more bytes of mail. If refused, defer the message."""
        if self._bytes_in_flight + size > self.settings.limits.bytes_in_flight:
            return False
        self._bytes_in_flight += size
        return True

    def release(self, size: int) -> None:
        self._bytes_in_flight -= size

    def record(
        self,
        protocol: str,
        raw: bytes,
        envelope: Envelope,
        screening: Screening,
        decision: Decision,
        action: Action | None = None,
    ) -> None:
        """Log, count and remember a finished message. Without `action`, it was passed on."""
        if action is None:
            tagged = decision.is_spam and not self.settings.policy.shadow
            action = Action.TAGGED if tagged else Action.DELIVERED
        metrics.MESSAGES[decision.verdict, action].inc()
        log.info(
            "message",
            id=decision.id,
            verdict=decision.verdict,
            probability=decision.probability,
            action=action,
            rule=decision.rule,
            protocol=protocol,
            queue_id=envelope.queue_id,
            client=envelope.client_address,
            sender=envelope.sender,
            recipients=decision.recipients[:LOGGED_RECIPIENTS],
            size=len(raw),
        )
        self.recorder.add(protocol, raw, envelope, screening, decision, action)

    def defer(self, reason: str, **details: object) -> None:
        """Log and count a "try again later". `metrics.DEFERRED` lists the reasons."""
        metrics.DEFERRED[reason].inc()
        log.warning("deferred", reason=reason, **details)
