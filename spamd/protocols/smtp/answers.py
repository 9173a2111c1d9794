"""What the client is told when a message is not simply relayed, and what is logged about it.

Our own faults are always temporary. A 5xx after the queue would make the mail server bounce the
message to its sender, whose address spam forges. Causes go to the log, never into a reply.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from spamd import metrics
from spamd.delivery.connection import Refused, RelayError, Reply
from spamd.delivery.next_hop import NextHop
from spamd.errors import describe
from spamd.filtering.decision import Action, Decision, Screening, new_id
from spamd.filtering.envelope import Envelope
from spamd.logs import log
from spamd.protocols.service import Service

SPAM = Reply("550 5.7.1 Message refused as spam")
ALREADY_DELIVERED = Reply("250 2.0.0 Delivered earlier")
TOO_MANY_RECIPIENTS = Reply("452 4.5.3 Too many recipients")
TOO_LARGE = Reply("552 5.3.4 Message too large for the spam filter")

_DEFERRALS = {
    "next_hop": Reply("451 4.4.0 The server behind the spam filter failed; try again later"),
    "timeout": Reply("451 4.4.7 The spam filter ran out of time; try again later"),
    "loop": Reply("451 4.4.6 Mail loops through the spam filter; try again later"),
    "overload": Reply("452 4.3.1 The spam filter is busy; try again later"),
    "too_large": Reply("451 4.3.4 Message too large for the spam filter"),
    "disk": Reply("452 4.3.1 The spam filter cannot store the message; try again later"),
    "internal": Reply("451 4.3.0 The spam filter failed; try again later"),
}


class Answers:
    """The answers for one message."""

    def __init__(self, service: Service, next_hop: NextHop, queue_id: str | None) -> None:
        self._service = service
        self._next_hop = next_hop
        self._queue_id = queue_id
        self._causes: dict[Reply, str] = {}
        # Mail with a queue id has been accepted, whatever the settings say.
        self.is_before_queue = (
            next_hop.dialect == "smtp"
            and service.settings.smtp.stage == "before-queue"
            and not queue_id
        )

    def defer(self, reason: str, problem: str, **details: object) -> Reply:
        protocol = self._next_hop.dialect
        self._service.defer(
            reason, problem=problem, protocol=protocol, queue_id=self._queue_id, **details
        )
        self._causes[_DEFERRALS[reason]] = problem
        return _DEFERRALS[reason]

    def record_failures(
        self,
        raw: bytes,
        envelope: Envelope,
        screening: Screening,
        failed: Iterable[tuple[str, Reply]],
    ) -> None:
        """Give the history an entry for each way in which recipients did not get their copy."""
        decision_of = {
            to: decision for decision in screening.decisions for to in decision.recipients
        }
        groups: dict[tuple[str, Reply], tuple[Decision, list[str]]] = {}
        for to, reply in failed:
            decision = decision_of.get(to, screening.site)
            groups.setdefault((decision.id, reply), (decision, []))[1].append(to)
        for (_, reply), (decision, recipients) in groups.items():
            # An id of its own, since the decision's may be on a copy that others got.
            attempt = replace(decision, id=new_id(), recipients=tuple(filter(None, recipients)))
            action = Action.REFUSED if reply.permanent else Action.DEFERRED
            cause = self._causes.get(reply, str(reply))
            protocol = self._next_hop.dialect
            self._service.recorder.add(protocol, raw, envelope, screening, attempt, action, cause)

    def too_large(self) -> Reply:
        problem = "larger than limits.message_bytes; keep that above the mail server's own limit"
        if not self.is_before_queue:
            return self.defer("too_large", problem)
        log.warning("refused", problem=problem, protocol="smtp")
        self._causes[TOO_LARGE] = problem
        return TOO_LARGE

    def failure(self, error: Exception) -> Reply:
        """Choose the reply for whatever went wrong on the way to the next hop."""
        if isinstance(error, Refused):
            return self._refusal(error.reply, may_be_permanent=self.is_before_queue)
        if not isinstance(error, RelayError):
            return self.defer("internal", describe(error), exception=error)
        if error.kind == "loop":
            return self.defer("loop", f"{self._next_hop} {error}")
        metrics.RELAY_ERRORS[error.kind].inc()
        reason = "timeout" if error.kind == "timeout" else "next_hop"
        return self.defer(reason, f"{self._next_hop} {error}")

    def passed_on(self, replies: Sequence[Reply]) -> list[Reply]:
        """The next hop's answers for some recipients, as the client may hear them."""
        # Only the mailbox server knows that a user is unknown or over quota, so it is believed.
        may_be_permanent = self.is_before_queue or self._next_hop.dialect == "lmtp"
        refusals = {r: self._refusal(r, may_be_permanent) for r in set(replies) if not r.ok}
        return [refusals.get(reply, reply) for reply in replies]

    def _refusal(self, reply: Reply, may_be_permanent: bool) -> Reply:
        problem = self._causes[reply] = f"{self._next_hop} answered {reply[:500]}"
        if reply.permanent and may_be_permanent:
            log.info("refused", problem=problem, queue_id=self._queue_id)
            return reply
        metrics.RELAY_ERRORS["permanent" if reply.permanent else "temporary"].inc()
        deferral = self.defer("next_hop", problem)
        return reply if reply.startswith("4") else deferral
