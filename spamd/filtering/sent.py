"""What is noted of a message that one of our users sent: who wrote to whom, and its Message-ID.

Mail that no person wrote is not noted. Otherwise a spammer who drew an out-of-office reply or a
read receipt would have become a correspondent.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import msgspec

from spamd import metrics
from spamd.errors import describe
from spamd.filtering.envelope import Envelope
from spamd.logs import log
from spamd.mail.addresses import parse_addresses
from spamd.mail.header import Header, read_top_header, with_line_feeds
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.text import storable

LONGEST_ADDRESS = 254  # RFC 5321 section 4.5.3.1.3

# RFC 3834, and the fields of the responders, lists and forwarders that are older than it.
_AUTOMATIC = re.compile(
    r"""auto-submitted\ *:(?!\s*no\b)
      | (?:x-)?precedence\ *:\s*(?:bulk|junk|list|auto)
      | content-type\ *:\s*multipart/report
      | (?:x-auto(?:reply|respond)[\w-]*|x-sieve-redirected-from|list-id|list-post)\ *:""",
    re.IGNORECASE | re.VERBOSE,
)


class Sent(msgspec.Struct, frozen=True):
    users: Sequence[str]
    """The addresses or logins under which the writer gets mail."""
    recipients: Sequence[str]
    message_id: str
    """The field's value, or empty if there is none."""
    written_at: float
    """In seconds since 1970. With 0, for mail without a date, any move to Junk counts as later."""


def read_sent(raw: bytes, user: str | None = None) -> Sent | None:
    """Read a copy from a Sent folder, which is `user`'s or else its author's."""
    header = read_top_header(with_line_feeds(raw))
    recipients = [address for name in ("to", "cc", "bcc") for address in _addresses(header, name)]
    written_at = 0.0
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz("".join(header.values("date")[:1])):
            written_at = mktime_tz(date)
    return _sent(header, [user] if user else _addresses(header, "from")[:1], recipients, written_at)


def spool_submitted(settings: Settings, raw: bytes, envelope: Envelope) -> None:
    """Leave a note of a submitted message for the learner. A full disk costs only the note."""
    if not (envelope.sender and settings.correspondents.keep_days):
        return
    header = read_top_header(raw)
    users = _addresses(header, "from")[:1]
    # Someone who writes as an alias may get the reply under their own name.
    if envelope.login and ("@" in envelope.login or settings.users.local_domains):
        users.append(envelope.login)
    if sent := _sent(header, users, envelope.recipients, time.time()):
        try:
            Spool(settings.sent_spool).put(msgspec.msgpack.encode(sent), durable=False)
        except OSError as error:
            metrics.ERRORS["correspondents"].inc()
            log.warning("sent_mail_not_noted", problem=describe(error))
        else:
            metrics.SENT.inc()


def _sent(header: Header, users: list[str], recipients: Sequence[str], when: float) -> Sent | None:
    recipients = [each for each in recipients if "@" in each and len(each) <= LONGEST_ADDRESS]
    if not (users and recipients) or any(map(_AUTOMATIC.match, header.lines)):
        return None
    message_id = storable("".join(header.values("message-id")[:1]))
    return Sent([*map(storable, users)], [*map(storable, recipients)], message_id, when)


def _addresses(header: Header, name: str) -> list[str]:
    fields = map(parse_addresses, header.values(name))
    return [mailbox.address for field in fields for mailbox in field.mailboxes if mailbox.address]
