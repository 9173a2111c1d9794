"""Mail that pretends to come from someone whom the recipient trusts is spam, whatever its words.

Honest mail must get past each rule. A forwarder breaks SPF and keeps DKIM, and either suffices. A
mailing list breaks both, and anyone can write a list's fields. So a posting is cleared only if we
saw it go out. Where we could not have, a list that proves its own domain makes it unsure.
"""

import re
from collections.abc import Iterable
from functools import lru_cache, partial

from msgspec.structs import replace

from spamd.filtering.address_books import message_key
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import domain_name, user_of
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.evidence.lists import ListedSenders
from spamd.filtering.evidence.reports import reported_to
from spamd.filtering.published import Published
from spamd.mail.addresses import Mailbox, registered_domain
from spamd.mail.disguises import domain_key, skeleton
from spamd.settings.schema import Settings

_forgery = partial(Rule, verdict=Verdict.SPAM, tags_only=True)
FORGED_DOMAIN = _forgery("forged-domain", "it claims one of our domains, and cannot prove it")
FORGED_NAME = _forgery("forged-name", "it has a protected name on another address")
LOOK_ALIKE = _forgery("look-alike", "its sender's domain imitates one of ours")
FORGED_SENDER = _forgery("forged-sender", "it claims a trusted sender, whose domain disowns it")
UNPROVEN = Rule("unproven-sender", "it claims a trusted sender without proof", Verdict.UNSURE)
NEAR_MISS = Rule("similar-domain", "its sender's domain is close to a trusted one", Verdict.UNSURE)

MOST_AUTHORS = 5
# Shorter names than these are one slip away from many honest ones.
SHORTEST_MISTYPED, SHORTEST_NEAR_MISS = 5, 7

_NAME_WORD = re.compile(r"\w{2,}")
_ASIDE = re.compile(r"[(\[{<|/:,]|\s[-\N{EN DASH}\N{EM DASH}]\s|[>}\])]")
_TITLES = frozenset(map(skeleton, ("mr", "mrs", "ms", "dr", "prof", "ceo", "cfo")))


class _Identity(Source):
    """Knows the site's domains and protected names, each in one spelling."""

    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(settings, published)
        self._ours = {domain_name(domain) for domain in settings.identity.domains}

    def _is_ours(self, author: Mailbox) -> bool:
        return any(_is_within(domain_name(author.domain), ours) for ours in self._ours)

    def _spelled(self, sender: str) -> str:
        if "@" in sender[1:]:
            return user_of(sender, self.settings.users)
        return domain_name(sender.lstrip("@."))


class Forgery(_Identity):
    """Finds mail that has a trusted address in From, and does not come from it."""

    rules = (FORGED_DOMAIN, FORGED_SENDER, UNPROVEN)

    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(settings, published)
        self._lists = ListedSenders(settings, published)
        entitled = settings.identity.protected_names.values()
        self._protected = {self._spelled(sender) for senders in entitled for sender in senders}

    def examine(self, mail: Mail) -> Iterable[Finding]:
        for author in mail.extract.authors.mailboxes[:MOST_AUTHORS]:
            if self._is_ours(author):
                yield from self._claims_on_us(mail, author)
            else:
                yield from self._claims_on_trust(mail, author)

    def _claims_on_trust(self, mail: Mail, author: Mailbox) -> Iterable[Finding]:
        is_protected = self._protected and self._spelled(author.address) in self._protected
        if is_protected or self._lists.allows(author.address):
            yield from if_disowned(mail, author, FORGED_SENDER)
        elif users := self._lists.users_who_allow(mail, author.address):
            yield from if_disowned(mail, author, FORGED_SENDER, users)

    def _claims_on_us(self, mail: Mail, author: Mailbox) -> Iterable[Finding]:
        # A smarthost's bounce may bear our domain, and has no envelope sender to check.
        is_bounce = not mail.envelope.sender and author.address.startswith("mailer-daemon@")
        if is_bounce and reported_to(mail, self.published):
            return
        book = self.published.address_books.get(user_of(author.address, self.settings.users))
        if book and book.has_sent(message_key(mail.extract.field("message-id"))):
            if not _is_posting(mail):  # a forwarder has sent it back, or its Message-ID is copied
                yield from if_disowned(mail, author, UNPROVEN, by_policy=False)
            return
        # We would have seen it go out, so only a list to which the user writes is an excuse. That
        # may have changed the Message-ID, or have been quicker than our learner.
        list_domain = registered_domain(mail.envelope.sender.rpartition("@")[2])
        has_no_excuse = (
            book and book.is_watched and list_domain not in book.domains_like(list_domain)
        )
        for finding in if_disowned(mail, author, FORGED_DOMAIN, by_policy=False):
            if has_no_excuse:
                finding = replace(finding, reason=Reason(FORGED_DOMAIN, author.address))
            yield finding


class Imitation(_Identity):
    """Finds senders who only resemble us. A namesake does too, so correspondents rank higher."""

    rules = (FORGED_NAME, LOOK_ALIKE, NEAR_MISS)

    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(settings, published)
        self._imitation = lru_cache(maxsize=4096)(self._compare_with_ours)
        self._entitled: dict[str, set[str]] = {}  # by a name's key, its addresses and domains
        for name, senders in settings.identity.protected_names.items():
            entitled = {self._spelled(sender) for sender in senders}
            for written in (name, *(sender for sender in senders if "@" in sender[1:])):
                self._entitled.setdefault(_name_key(written), set()).update(entitled)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        for author in mail.extract.authors.mailboxes[:MOST_AUTHORS]:
            is_borrowed = self._entitled and self._borrows_name(author)
            if is_borrowed and not (self._is_ours(author) and mail.is_from_inside):
                yield Finding(Reason(FORGED_NAME, author.name))
            if self._ours and (imitation := self._imitation(domain_name(author.domain))):
                yield Finding(imitation)

    def _borrows_name(self, author: Mailbox) -> bool:
        """Lists and sharing services write "NAME via SERVICE", which deceives nobody."""
        claimed = self._entitled.keys() & _keys_in(author.name)
        if not claimed or "via" in _NAME_WORD.findall(author.name.lower()):
            return False
        sender, domain = self._spelled(author.address), domain_name(author.domain)
        return not any(
            entry == sender or _is_within(domain, entry)
            for key in claimed
            for entry in self._entitled[key]
        )

    def _compare_with_ours(self, domain: str) -> Reason | None:
        theirs = registered_domain(domain)
        found = [
            Reason(rule, f"{domain} for {ours}")
            for ours in sorted(self._ours)
            if (rule := likeness(domain, theirs, registered_domain(ours)))
        ]
        is_ours_too = any(theirs == registered_domain(ours) for ours in self._ours)
        found.sort(key=lambda reason: reason.rule is not LOOK_ALIKE)
        return found[0] if found and not is_ours_too else None


def if_disowned(
    mail: Mail,
    author: Mailbox,
    rule: Rule,
    users: frozenset[str] | None = None,
    *,
    by_policy: bool = True,
) -> Iterable[Finding]:
    """Our own domains must always prove themselves; others, if they publish that they do."""
    if not mail.can_be_disproved(author.domain):
        return
    is_disowned = partial(mail.is_disowned, author.domain, by_policy)
    list_domain = mail.envelope.sender.rpartition("@")[2]
    if rule is UNPROVEN or not (list_domain and _is_posting(mail)):
        yield Finding(Reason(rule, author.address), users, is_disowned)
        return

    async def is_disowned_and_no_list() -> bool:
        return await is_disowned() and await mail.is_authentic(list_domain) is False

    yield Finding(Reason(rule, author.address), users, is_disowned_and_no_list)
    yield Finding(Reason(UNPROVEN, author.address), users, is_disowned)


def _is_posting(mail: Mail) -> bool:
    return bool(mail.extract.field("list-id") or mail.extract.field("list-post"))


def likeness(host: str, theirs: str, ours: str) -> Rule | None:
    """The same name under another top level is often someone else's by right, and passes."""
    if domain_key(theirs) == domain_key(ours):
        return LOOK_ALIKE
    if f".{ours}." in f".{host}" and not theirs.startswith(ours):
        return NEAR_MISS  # example.com.example.net, which some lists and mailers write too
    (name, _, suffix), (own, _, own_suffix) = theirs.partition("."), ours.partition(".")
    if suffix != own_suffix or len(own) < SHORTEST_MISTYPED:
        return None
    swapped = {own[:at] + own[at + 1] + own[at] + own[at + 2 :] for at in range(len(own) - 1)}
    if name in swapped or _undoubled(name) == _undoubled(own):
        return LOOK_ALIKE
    is_one_slip = _and_less_one(name) & _and_less_one(own)
    return NEAR_MISS if is_one_slip and len(own) >= SHORTEST_NEAR_MISS else None


def _undoubled(name: str) -> str:
    return re.sub(r"(.)\1+", r"\1", name)


def _and_less_one(name: str) -> set[str]:
    """The name, and what is left of it without each of its letters in turn."""
    return {name, *(name[:at] + name[at + 1 :] for at in range(len(name)))}


def _keys_in(name: str) -> list[str]:
    """The keys of a display name and of its parts. "Support | Acme" is not our "Support"."""
    parts = _ASIDE.split(name)
    of_parts = map(_name_key, parts) if len(parts) > 1 else ()
    return [_name_key(name), *(key for key in of_parts if " " in key)]


def _name_key(name: str) -> str:
    """A name's words as they look, in any order, without initials and titles."""
    looks = skeleton(name)
    return " ".join(sorted(set(_NAME_WORD.findall(looks)) - _TITLES)) or looks


def _is_within(domain: str, parent: str) -> bool:
    return domain == parent or domain.endswith(f".{parent}")
