"""Mail from someone whom the recipient knows is not spam, and mail that only poses as theirs is.

An address alone earns nothing, since anyone can write one. It takes either the domain's proof, or
the Message-ID of something that the recipient sent to that very address.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from spamd.filtering.address_books import AddressBook, mailbox_of, message_key
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import domain_name
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.evidence.forgery import FORGED_SENDER, NEAR_MISS, if_disowned, likeness
from spamd.mail.addresses import registered_domain

REPLY = Rule("reply", "it answers a message that the recipient sent to its sender", Verdict.HAM)
REPORT = Rule("delivery-report", "it reports on a message that the recipient sent", Verdict.HAM)
CORRESPONDENT = Rule(
    "correspondent", "the recipient wrote to or rescued its sender, who is authentic", Verdict.HAM
)

_ORDER = (FORGED_SENDER, REPLY, REPORT, CORRESPONDENT, NEAR_MISS)

REPORT_BYTES = 64 * 1024  # the returned header follows a report of a few kilobytes
MOST_RETURNED_IDS, MOST_NAMED = 5, 200

_POSTMASTER = re.compile(r"(?i)\b(?:mailer-daemon|postmaster)\b")
_RETURNED_ID = re.compile(r"(?i)message-id:\s{0,99}<([^<>\s]{1,998})>")
_ADDRESS = re.compile(r"(?<![\w.+'=-])[\w.+'=-]{1,64}+@[\w.-]{1,255}+")


class Correspondents(Source):
    rules = (REPLY, REPORT, CORRESPONDENT)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        if not self.settings.correspondents.keep_days:
            return
        claims, users_by_reason = _Claims(mail, self.settings.identity.domains), defaultdict(set)
        for user in set(mail.users.values()):
            if book := self.published.address_books.get(user):
                for reason in claims.checked_against(book):
                    users_by_reason[reason].add(user)
        for reason in sorted(users_by_reason, key=lambda r: (_ORDER.index(r.rule), r.detail)):
            users = frozenset(users_by_reason[reason])
            if reason.rule is FORGED_SENDER:
                yield from if_disowned(mail, mail.extract.authors.first, FORGED_SENDER, users)
            elif reason.rule is CORRESPONDENT:
                yield from mail.if_authentic(Finding(reason, users))
            else:
                yield Finding(reason, users)


class _Claims:
    """What a message says of itself, worked out at most once for all its recipients."""

    def __init__(self, mail: Mail, our_domains: Sequence[str]) -> None:
        self._mail, self._our_domains = mail, our_domains

    def checked_against(self, book: AddressBook) -> Iterator[Reason]:
        if self._is_report and any(
            book.has_sent(message, to)
            for message in filter(book.has_sent, self._returned)
            for to in self._named
        ):
            yield Reason(REPORT)
        if not book.knows(self._author):
            yield from self._imitated(book)
            return
        if not self._is_in(self._our_domains):  # for which the forgery rules know of postings
            yield Reason(FORGED_SENDER)  # should its domain disown it
        if self._mail.author:
            if any(book.has_sent(message, self._author) for message in self._answered):
                yield Reason(REPLY, self._author)
            yield Reason(CORRESPONDENT, self._author)

    def _imitated(self, book: AddressBook) -> Iterator[Reason]:
        host = self._author.rpartition("@")[2]
        theirs = registered_domain(host)
        if theirs and theirs not in (candidates := book.domains_like(theirs)):
            imitated = [known for known in sorted(candidates) if likeness(host, theirs, known)]
            if imitated and not self._is_in([*self._our_domains, *self._mail.envelope.recipients]):
                yield Reason(NEAR_MISS, f"{host} for {imitated[0]}")

    def _is_in(self, domains_or_addresses: Iterable[str]) -> bool:
        """Say whether the author's domain is one of these, or lies below one."""
        domains = (domain_name(each.rpartition("@")[2]) for each in domains_or_addresses)
        return any(self._author.endswith((f"@{domain}", f".{domain}")) for domain in domains)

    @cached_property
    def _author(self) -> str:
        return mailbox_of(self._mail.extract.authors.first.address)

    @cached_property
    def _answered(self) -> list[int]:
        return [*map(message_key, self._mail.extract.references)]

    @cached_property
    def _is_report(self) -> bool:
        """RFC 3464 asks for a null sender and `multipart/report`; older servers do without one."""
        sender, extract = self._mail.envelope.sender, self._mail.extract
        if sender and not _POSTMASTER.match(sender):
            return False
        is_standard = "".join(extract.parts[:1]).startswith("multipart/report")
        return is_standard or bool(_POSTMASTER.search(extract.raw_sender))

    @cached_property
    def _report(self) -> str:
        return self._mail.raw[:REPORT_BYTES].decode(errors="replace") + self._mail.extract.text

    @cached_property
    def _returned(self) -> list[int]:
        quoted = _RETURNED_ID.findall(self._report)[:MOST_RETURNED_IDS]
        return [*self._answered, *map(message_key, quoted)]

    @cached_property
    def _named(self) -> list[str]:
        named = dict.fromkeys(_ADDRESS.findall(self._report))
        return [*map(mailbox_of, list(named)[:MOST_NAMED])]
