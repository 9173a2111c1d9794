"""One message on its way in: the envelope, which is relayed as it comes, and then the content.

Nothing here raises. Whatever goes wrong becomes the reply to the commands that it spoiled.
"""

import re
from collections.abc import AsyncIterator, Mapping
from io import BytesIO
from time import monotonic

from spamd.delivery.commands import address_in, xforward_value
from spamd.delivery.connection import Reply
from spamd.delivery.next_hop import OWN_NAME, NextHop
from spamd.delivery.relay import Relay
from spamd.filtering.decision import Decision, Screening, Verdict
from spamd.filtering.envelope import Envelope
from spamd.protocols.service import Service
from spamd.protocols.smtp.answers import Answers
from spamd.protocols.smtp.dispatch import Dispatch

LOOP_PASSES = 3
_OWN_TRACE = f"Received: from {OWN_NAME} ".encode()
_FIRST_TRACE = re.compile(rb"(?m)^Received:.*+(?:\n[ \t].*+)*+")


class Transaction:
    def __init__(
        self, service: Service, next_hop: NextHop, mail: str, xforward: Mapping[str, str]
    ) -> None:
        self._service = service
        self._relay = Relay(next_hop, mail, xforward)
        self._queue_id = xforward_value(xforward, "IDENT")
        self._answers = Answers(service, next_hop, self._queue_id)
        self._recipients: list[str] = []
        self._reserved = 0

    @property
    def is_begun(self) -> bool:
        """Whether the next hop has accepted the sender."""
        return self._relay.mail_reply is not None

    @property
    def accepted(self) -> int:
        return len(self._recipients)

    async def offer(self, recipients: list[str], data_follows: bool) -> list[Reply]:
        """A reply for each RCPT command, after the one for MAIL if that is still owed."""
        owes_mail = not self.is_begun
        rejects = self._service.settings.policy.reject_threshold is not None
        is_one_copy = data_follows and self.accepted + len(recipients) == 1 and not rejects
        try:
            heard = await self._relay.offer(recipients, self._deadline(), then_data=is_one_copy)
            replies = self._answers.passed_on(heard)
        except Exception as error:
            failure = self._answers.failure(error)
            self._record_unread([(address_in(c) or "", failure) for c in recipients or [""]])
            return [failure] * (owes_mail + len(recipients))
        answered = [(address_in(c) or "", r) for c, r in zip(recipients, replies, strict=True)]
        self._recipients += [to for to, reply in answered if reply.ok]
        if failed := [(to, reply) for to, reply in answered if not reply.ok]:
            self._record_unread(failed)
        mail_reply = self._relay.mail_reply
        return [mail_reply, *replies] if owes_mail and mail_reply else replies

    async def receive(self, pieces: AsyncIterator[bytes]) -> bytes | Reply:
        """The message or, once all of it has been read and dropped, why it is not taken."""
        message = BytesIO()  # grows in place, and gives up its bytes without a copy
        async for piece in pieces:
            if refusal := self._reserve(len(piece)):
                message.close()
                self.close()
                async for _ in pieces:
                    pass
                self._fail_all(refusal)
                return refusal
            message.write(piece)
        return message.getvalue()

    async def finish(self, raw: bytes, client_name: str) -> list[Reply]:
        """Judge and deliver the message. Returns a reply for each accepted recipient."""
        if self._answers.is_before_queue and not self._relay.xforward:
            self._answers.is_before_queue = not _was_queued(raw, client_name)
        if _is_looping(raw):
            problem = "the next hop sends mail back to the filter; give it `-o content_filter=`"
            return self._fail_all(self._answers.defer("loop", problem))
        try:
            deadline = self._deadline()
            dispatch = Dispatch(self._service, self._relay, self._answers, raw, self._envelope())
            return await dispatch.run(deadline)
        except Exception as error:
            return self._fail_all(self._answers.failure(error))

    def close(self) -> None:
        self._relay.close()
        self._service.release(self._reserved)
        self._reserved = 0

    def _fail_all(self, reply: Reply) -> list[Reply]:
        self._record_unread([(to, reply) for to in self._recipients])
        return [reply] * self.accepted

    def _record_unread(self, failed: list[tuple[str, Reply]]) -> None:
        """Note a failure from before the verdict, of which only the envelope is known."""
        unread = Screening([], Decision(Verdict.UNSCORED), None, None)
        self._answers.record_failures(b"", self._envelope(), unread, failed)

    def _reserve(self, size: int) -> Reply | None:
        if self._reserved + size > self._service.settings.limits.message_bytes:
            return self._answers.too_large()
        if not self._service.reserve(size):
            return self._answers.defer("overload", "limits.bytes_in_flight is used up")
        self._reserved += size
        return None

    def _envelope(self) -> Envelope:
        client = xforward_value(self._relay.xforward, "ADDR")
        if client and client.upper().startswith("IPV6:"):
            client = client[len("IPV6:") :]
        sender = address_in(self._relay.mail) or ""
        return Envelope(sender, self._recipients, client, self._queue_id, is_traced=True)

    def _deadline(self) -> float:
        return monotonic() + self._service.settings.limits.reply_seconds


def _was_queued(raw: bytes, host: str) -> bool:
    """Whether Postfix on `host` gave the message a queue id, which its Received field tells."""
    trace = _FIRST_TRACE.search(raw, 0, 16_384)
    with_id = rf"\tby {re.escape(host)} \(.*\) with \w+ id "
    return bool(trace and re.search(with_id, trace[0].decode(errors="surrogateescape")))


def _is_looping(raw: bytes) -> bool:
    """Only the header counts: a forwarded message or a bounce quotes our trace in its body."""
    if not raw.startswith(_OWN_TRACE):
        return False
    header, _, _ = raw[:16_384].partition(b"\r\n\r\n")
    return header.count(_OWN_TRACE) >= LOOP_PASSES
