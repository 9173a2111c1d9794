"""What a worker offers its protocol adapters, so that none repeats policy, limits or records."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from time import monotonic
from typing import Protocol, cast

from spamd import metrics
from spamd.delivery.alarm import Alarm
from spamd.filtering.decision import Action, Decision, Screening, Verdict, new_id
from spamd.filtering.envelope import Envelope
from spamd.filtering.precedence import RULES
from spamd.filtering.relays import behind_relays
from spamd.history.recorder import Recorder
from spamd.learning.traps import Traps
from spamd.logs import log
from spamd.settings.schema import Settings

LOGGED_RECIPIENTS = 20  # keeps a log line within one atomic write to a pipe


class Adapter:
    """One listener's protocol. The daemon binds the socket and decides whom to let in."""

    refusal: bytes
    """Sent before closing a connection that is not let in. It must mean "try again later"."""

    def __init__(self, service: "Service") -> None:
        self.service = service

    def session(self) -> asyncio.Protocol:
        """Speaks to one client, and is in `Service.sessions` while connected."""
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of pooled connections. Called once the sessions have ended."""


class Session(Protocol):
    def wind_down(self) -> None:
        """Close now if idle, or else once the message in flight is answered."""


class Service:
    def __init__(
        self, settings: Settings, screen: Callable[[bytes, Envelope], Awaitable[Screening]]
    ) -> None:
        self.settings = settings
        """Replaced on a reload, so read it when it is needed."""
        self.screen = screen
        """In the daemon it never raises: what cannot be analysed comes back unscored."""
        self.sessions: set[Session] = set()
        self.recorder = Recorder(settings)
        self._traps = Traps()
        self._bytes_in_flight = 0
        for name in RULES:  # so that each is exported as 0 from the start
            metrics.REASONS.labels(name)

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
        # An allow entry that the console ties to this client must not name our own gateway.
        envelope = behind_relays(envelope, raw, self.settings.trust.relays)
        metrics.MESSAGES[decision.verdict, action].inc()
        for name in decision.rule_names:
            metrics.REASONS.labels(name).inc()
        log.info(
            "message",
            id=decision.id,
            verdict=decision.verdict,
            probability=decision.probability,
            action=action,
            rule=str(decision.rule) if decision.rule else None,
            reasons=[*map(str, decision.reasons)],
            protocol=protocol,
            queue_id=envelope.queue_id,
            client=envelope.client_address,
            sender=envelope.sender,
            recipients=decision.recipients[:LOGGED_RECIPIENTS],
            size=len(raw),
        )
        self.recorder.add(protocol, raw, envelope, screening, decision, action)
        self._traps.catch(self.settings, raw, envelope, decision)

    def record_unread(self, protocol: str, envelope: Envelope, action: Action, cause: str) -> None:
        """Remember a message that was deferred or refused before it had a verdict."""
        decision = Decision(Verdict.UNSCORED, id=new_id(), recipients=tuple(envelope.recipients))
        unread = Screening([decision], decision, None, None)
        self.recorder.add(protocol, b"", envelope, unread, decision, action, cause)

    def defer(self, reason: str, **details: object) -> None:
        """Log and count a "try again later". `metrics.DEFERRED` lists the reasons."""
        metrics.DEFERRED[reason].inc()
        log.warning("deferred", reason=reason, **details)


class Connection(asyncio.Protocol):
    """What milter and spamc sessions share: bounded silence, and a claim on the worker's memory.

    A subclass calls `heard` whenever the client makes progress.
    """

    transport: asyncio.Transport

    def __init__(self, service: Service) -> None:
        self.service = service
        self.winding_down = False
        self.task: asyncio.Task[None] | None = None
        """The work on a message that has arrived whole, while it lasts."""
        self._held = 0
        self._silence = Alarm(self._cut_off)

    @property
    def is_idle(self) -> bool:
        raise NotImplementedError

    @property
    def patience(self) -> float:
        """How many seconds of silence end the connection."""
        return self.service.settings.limits.silence_seconds

    def heard(self) -> None:
        self._silence.set(monotonic() + self.patience)

    def timed_out(self) -> None:
        """Called before a silent client is cut off."""

    def hold(self, size: int) -> bool:
        """Make this connection's claim `size` bytes in all. False if the worker lacks them."""
        if size <= self._held:
            self.service.release(self._held - size)
        elif not self.service.reserve(size - self._held):
            return False
        self._held = size
        return True

    def start(self, work: Coroutine[None, None, None]) -> None:
        self.task = asyncio.create_task(work)

    def wind_down(self) -> None:
        self.winding_down = True
        if self.is_idle:
            self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.service.sessions.add(self)
        self.heard()

    def connection_lost(self, exc: Exception | None) -> None:
        self._silence.cancel()
        if self.task:  # which still holds its message
            self.task.add_done_callback(self._leave)
        else:
            self._leave()

    def _leave(self, _task: object = None) -> None:
        self.hold(0)
        self.service.sessions.discard(self)

    # A client that does not read its replies is not listened to, so that they cannot pile up.
    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def _cut_off(self) -> None:
        self.timed_out()
        asyncio.get_running_loop().call_soon(self.transport.abort)  # after its last words
