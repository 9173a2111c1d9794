"""Judge a message and give each group of recipients its own copy.

A recipient gets 250 only once the next hop has said so, or the copy is durable in quarantine.
"""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from spamd.delivery.connection import RelayError, Reply
from spamd.delivery.partial_delivery import PartialDelivery
from spamd.delivery.quarantine import Held, Quarantine
from spamd.delivery.relay import Relay
from spamd.errors import describe
from spamd.filtering.decision import Action, Decision, Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.marks import edits_for
from spamd.history.recorder import Heading
from spamd.logs import log
from spamd.mail.editing import edit
from spamd.protocols.service import Service
from spamd.protocols.smtp.answers import ALREADY_DELIVERED, SPAM, Answers

# A message may be all header, and editing that takes a tenth of a second for each megabyte.
LARGE_BYTES = 1024 * 1024


class Dispatch:
    """Recipients are known by their place in the envelope, where an address may stand twice."""

    _screening: Screening

    def __init__(
        self, service: Service, relay: Relay, answers: Answers, raw: bytes, envelope: Envelope
    ) -> None:
        self._service, self._relay, self._answers = service, relay, answers
        self._raw, self._envelope = raw, envelope
        self._dialect = relay.next_hop.dialect
        self._rcpts = relay.recipients
        self._replies: dict[int, Reply] = {}

    async def run(self, deadline: float) -> list[Reply]:
        """Judge and deliver the message, and return a reply for each recipient."""
        self._screening = await self._service.screen(self._raw, self._envelope)
        everyone = range(len(self._rcpts))
        if len(everyone) == 1 or self._answers.is_before_queue:
            await self._deliver(self._screening.single, everyone, deadline)
        elif self._dialect == "lmtp":
            for decision, group in self._groups():
                await self._deliver(decision, group, deadline)
        elif failure := await self._deliver_every_copy(deadline):
            self._record_failures([self._replies.get(place, failure) for place in everyone])
            return [failure] * len(everyone)
        replies = [self._replies[place] for place in everyone]
        self._record_failures(replies)
        return replies

    def _record_failures(self, replies: list[Reply]) -> None:
        answered = zip(self._envelope.recipients, replies, strict=True)
        if failed := [(to, reply) for to, reply in answered if not reply.ok and reply is not SPAM]:
            self._answers.record_failures(self._raw, self._envelope, self._screening, failed)

    async def _deliver_every_copy(self, deadline: float) -> Reply | None:
        """SMTP cannot say who was served before a failure, so a note tells the retry."""
        addresses = self._envelope.recipients
        note = PartialDelivery(self._service.settings.state_dir, self._envelope, self._raw)
        if served := note.take():
            self._replies = {n: ALREADY_DELIVERED for n, to in enumerate(addresses) if to in served}
        try:
            for decision, group in self._groups():
                await self._deliver(decision, group, deadline)
                if not (reply := self._replies[group[0]]).ok:
                    return reply
        finally:
            if sum(reply.ok for reply in self._replies.values()) < len(addresses):
                self._note_progress(note)
        return None

    def _note_progress(self, note: PartialDelivery) -> None:
        addresses = self._envelope.recipients
        if served := {addresses[place] for place, reply in self._replies.items() if reply.ok}:
            try:
                note.save(served)
            except OSError as error:
                problem = f"some recipients will get a second copy: {describe(error)}"
                log.warning("duplicate", problem=problem, queue_id=self._envelope.queue_id)

    def _groups(self) -> list[tuple[Decision, list[int]]]:
        """Pair each decision with those of its recipients who still lack their copy."""
        groups: list[tuple[Decision, list[int]]] = [(d, []) for d in self._screening.decisions]
        group_of = {address: group for d, group in groups for address in d.recipients}
        for place, address in enumerate(self._envelope.recipients):
            if place not in self._replies:
                group_of[address].append(place)
        return [(decision, group) for decision, group in groups if group]

    async def _deliver(self, decision: Decision, group: Sequence[int], deadline: float) -> None:
        """A failure here is this group's alone, so that those served before get no second copy."""
        rcpts, action = [self._rcpts[place] for place in group], None
        try:
            if not decision.reject:
                replies = await self._send(decision, rcpts, deadline)
            elif self._answers.is_before_queue:
                action, replies = Action.REJECTED, [SPAM] * len(group)
            else:
                reply = await self._hold(decision, rcpts, deadline)
                action, replies = Action.QUARANTINED, [reply] * len(group)
        except Exception as error:
            heard = self._answers.passed_on(error.replies) if isinstance(error, RelayError) else []
            replies = heard + [self._answers.failure(error)] * (len(group) - len(heard))
        self._replies.update(zip(group, replies, strict=True))

        settled = [place for place in group if self._replies[place].ok or action is Action.REJECTED]
        if settled:
            self._record(decision, settled, action)

    async def _send(self, decision: Decision, rcpts: list[str], deadline: float) -> list[Reply]:
        edits = edits_for(self._screening, decision, self._service.settings)
        if len(self._raw) < LARGE_BYTES:
            copy = edit(self._raw, edits)
        else:
            copy = await asyncio.to_thread(edit, self._raw, edits)
        return self._answers.passed_on(await self._relay.send(rcpts, copy, deadline))

    async def _hold(self, decision: Decision, rcpts: list[str], deadline: float) -> Reply:
        held = Held(
            id=decision.id,
            time=time.time(),
            probability=decision.probability,
            size=len(self._raw),
            dialect=self._dialect,
            mail=self._relay.mail,
            rcpts=rcpts,
            xforward=dict(self._relay.xforward),
            **Heading.of(self._screening.extract)._asdict(),
        )
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await asyncio.to_thread(Quarantine(self._service.settings).hold, held, self._raw)
        except TimeoutError:
            return self._answers.defer("timeout", "the quarantine's disk is too slow")
        except OSError as error:
            return self._answers.defer("disk", f"cannot write to the quarantine: {describe(error)}")
        return Reply(f"250 2.0.0 Quarantined as {decision.id}")

    def _record(self, decision: Decision, places: Sequence[int], action: Action | None) -> None:
        if len(places) < len(decision.recipients):  # the others are recorded when they are served
            addresses = tuple(self._envelope.recipients[place] for place in places)
            decision = msgspec.structs.replace(decision, recipients=addresses)
        try:
            self._service.record(
                self._dialect, self._raw, self._envelope, self._screening, decision, action
            )
        except Exception as error:  # the copy is out, and a deferral would send another
            log.error("unrecorded", id=decision.id, problem=describe(error), exception=error)
