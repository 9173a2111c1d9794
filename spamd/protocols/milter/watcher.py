"""A milter for the submission port, which notes whom our users write to and never holds mail up.

It asks for no body, changes nothing, and has only one answer: go on. On any fault it hangs up,
and the mail server's `default_action=accept` lets the message pass.
"""

from spamd import metrics
from spamd.errors import describe
from spamd.filtering.evidence import is_inside
from spamd.filtering.sent import spool_submitted
from spamd.logs import log
from spamd.protocols.milter import wire
from spamd.protocols.milter.adapter import MilterAdapter, MilterSession
from spamd.protocols.milter.message import Message


class WatcherAdapter(MilterAdapter):
    refusal = b""

    def session(self) -> "WatcherSession":
        return WatcherSession(self.service)


class WatcherSession(MilterSession):
    wants_body = False

    def timed_out(self) -> None:
        """Nothing is deferred: the message goes on without us."""

    def _hang_up(self, error: Exception) -> None:
        metrics.ERRORS["correspondents"].inc()
        log.warning("sent_mail_not_noted", problem=describe(error))
        self.transport.close()

    def _refusal_of(self, message: Message) -> bytes | None:
        """A message beyond the limits passes unnoted."""
        limits = self.service.settings.limits
        fits = message.size <= limits.message_bytes and len(message.recipients) <= limits.recipients
        return None if fits and self.hold(message.memory) else wire.CONTINUE

    async def _filter(self, message: Message) -> bytes:
        settings, envelope = self.service.settings, message.envelope(self._client, self._macros)
        # Should this milter be put on port 25, outsiders must not choose our correspondents.
        if envelope.login or is_inside(envelope, settings):
            spool_submitted(settings, message.raw(), envelope)
        return wire.CONTINUE
