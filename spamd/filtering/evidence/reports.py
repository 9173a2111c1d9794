"""A delivery report on a message that the recipient sent is not spam.

It must give that message's Message-ID and one of its recipients, which backscatter cannot.
"""

import re
from collections.abc import Iterable

from spamd.filtering.address_books import AddressBook, mailbox_of, message_key
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.published import Published

REPORT = Rule("delivery-report", "it reports on a message that the recipient sent", Verdict.HAM)

REPORT_BYTES = 64 * 1024  # the returned header follows a report of a few kilobytes
MOST_RETURNED_IDS, MOST_NAMED = 5, 200

_POSTMASTER = re.compile(r"(?i)\b(?:mailer-daemon|postmaster)\b")
_RETURNED_ID = re.compile(r"(?i)message-id:\s{0,99}<([^<>\s]{1,998})>")
_ADDRESS = re.compile(r"(?<![\w.+'=-])[\w.+'=-]{1,64}+@[\w.-]{1,255}+")


class DeliveryReports(Source):
    rules = (REPORT,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        users = self.settings.correspondents.keep_days and reported_to(mail, self.published)
        return [Finding(Reason(REPORT), users)] if users else []


def reported_to(mail: Mail, published: Published) -> frozenset[str]:
    """Return the recipients on whose own mail this message reports."""
    if not (mail.users and _is_report(mail)):
        return frozenset()
    text = mail.raw[:REPORT_BYTES].decode(errors="replace") + mail.extract.text
    message_ids = [*mail.extract.references, *_RETURNED_ID.findall(text)[:MOST_RETURNED_IDS]]
    returned = [*map(message_key, message_ids)]
    named = [*map(mailbox_of, list(dict.fromkeys(_ADDRESS.findall(text)))[:MOST_NAMED])]

    def has_sent(book: AddressBook | None) -> bool:
        return book is not None and any(
            book.has_sent(message, to)
            for message in filter(book.has_sent, returned)
            for to in named
        )

    users = set(mail.users.values())
    return frozenset(user for user in users if has_sent(published.address_books.get(user)))


def _is_report(mail: Mail) -> bool:
    """RFC 3464 asks for a null sender and `multipart/report`; older servers do without one."""
    sender, extract = mail.envelope.sender, mail.extract
    if sender and not _POSTMASTER.match(sender):
        return False
    is_standard = "".join(extract.parts[:1]).startswith("multipart/report")
    return is_standard or bool(_POSTMASTER.search(extract.raw_sender))
