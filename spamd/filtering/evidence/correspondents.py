"""Mail from someone whom the recipient knows is not spam, and mail that only poses as theirs is.

An address alone earns nothing, since anyone can write one. It takes either the domain's proof, or
the Message-ID of something that the recipient sent to that very address.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from spamd.filtering.address_books import AddressBook, mailbox_of, message_key
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import domain_name
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.evidence.forgery import (
    FORGED_SENDER,
    NEAR_MISS,
    UNPROVEN,
    if_disowned,
    likeness,
)
from spamd.mail.addresses import registered_domain

REPLY = Rule("reply", "it answers a message that the recipient sent to its sender", Verdict.HAM)
CORRESPONDENT = Rule(
    "correspondent", "the recipient wrote to or rescued its sender, who is authentic", Verdict.HAM
)

_ORDER = (FORGED_SENDER, UNPROVEN, REPLY, CORRESPONDENT, NEAR_MISS)


class Correspondents(Source):
    rules = (REPLY, CORRESPONDENT)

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
            if reason.rule in (FORGED_SENDER, UNPROVEN):
                yield from if_disowned(mail, mail.extract.authors.first, reason.rule, users)
            elif reason.rule is CORRESPONDENT:
                yield from mail.if_authentic(Finding(reason, users))
            else:
                yield Finding(reason, users)


class _Claims:
    """What a message says of itself, worked out at most once for all its recipients."""

    def __init__(self, mail: Mail, our_domains: Sequence[str]) -> None:
        self._mail, self._our_domains = mail, our_domains

    def checked_against(self, book: AddressBook) -> Iterator[Reason]:
        if not book.knows(self._author):
            yield from self._imitated(book)
            return
        if not self._is_in(self._our_domains):  # for which the forgery rules know of postings
            # These hold if its domain disowns it. The mail that was rescued may have been
            # disowned too, as a forwarder's is, and a rescue must not send the next to Junk.
            yield Reason(UNPROVEN if book.has_rescued(self._author) else FORGED_SENDER)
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
