"""Describe how a message's sender, fields, links and text agree with each other.

Spam changes its words and domains daily, but it cannot make its display name, address, signature
and links all belong to the firm that it poses as. Each relation is a trait with a few values, such
as `signer:own` or `name:unrelated`. What a value says about spam is learned, as for any token.

Only the warning signs are a judgement of ours. They never make mail spam: they take away the
benefit of the doubt that unfamiliar mail gets.
"""

import re
import unicodedata
from bisect import bisect
from collections.abc import Collection
from typing import NamedTuple

from spamd.mail.addresses import Mailbox, parse_addresses, registered_domain
from spamd.mail.extract import Extract
from spamd.mail.links import link_hosts

_FIELD = re.compile(
    r"\n(reply-to|to|message-id|dkim-signature|in-reply-to|references|list-unsubscribe[a-z-]*):(.*)"
)
_NAME_WORD = re.compile(r"[a-z0-9]{3,}")
_ORNAMENT = re.compile(r"""[!#*<=>^_`{}~\u2190-\u2bff]""")
_NUMERIC_HOST = re.compile(r"[\d.]++(?:[/:]|$)")
_DAEMONS = ("mailer-daemon@", "postmaster@")
_DIGIT = re.compile(r"\d")
_REPLY_MARKS = ("re:", "aw:", "sv:")
_OLD_SUFFIXES = frozenset(["com", "org", "net", "edu", "gov"])
# By the number of warning signs. With none, and not even a link to click, good faith is 1.
_GOOD_FAITH = (0.5, 0.17, 0.0)
_LONG_MAILBOX = 20
_SHORT_SUBJECT = 12  # may well be an abbreviation
_TEXT_CHARS = 2000  # searched at each end for the sender's domain


class _Ranges:
    """Names the range that a number falls in, such as `4-9`."""

    def __init__(self, *starts: int) -> None:
        self._starts = starts
        spans = zip((0, *starts), starts, strict=False)
        self._names = [f"{low}-{end - 1}" if end > low + 1 else str(low) for low, end in spans]
        self._names.append(f"{starts[-1]}+")

    def of(self, number: int) -> str:
        return self._names[bisect(self._starts, number)]


_LINK_HOSTS, _LINK_COUNT = _Ranges(1, 2, 3, 5), _Ranges(1, 4, 10, 25)
_LITTLE_TEXT = 100
_LENGTH = _Ranges(_LITTLE_TEXT, 400, 1600)


class Traits(NamedTuple):
    """`own` is the From address's registered domain, `other` another, and `both` some of each."""

    reply_to: str
    message_id: str
    to: str
    signer: str
    links: str
    name: str  # where a word of the display name recurs in the address
    name_in_links: str
    domain_in_text: str
    suffix: str
    suffix_kind: str
    mailbox: str  # the shape of the address's local part
    reply: str
    unsubscribe: str
    link_hosts: str
    link_count: str
    length: str
    form: str


TRAITS = [field.replace("_", "-") for field in Traits._fields]


class Relations(NamedTuple):
    values: Traits | tuple[()] = ()
    """Empty for text that names no sender."""
    good_faith: float = 0.05
    """How much of the benefit of the doubt the message deserves, from 0 to 1."""
    sender: str = ""


def relations_of(extract: Extract) -> Relations:
    if not extract.sender:
        return Relations()
    author = extract.authors.first
    traits = _traits(extract, author)
    return Relations(traits, _good_faith(extract, author, traits), author.address)


def _traits(extract: Extract, author: Mailbox) -> Traits:
    own = registered_domain(author.domain)
    label, _, suffix = own.partition(".")
    found = _FIELD.findall("\n" + extract.header.lower())
    fields = dict(reversed(found))
    signatures = (value for field, value in found if field == "dkim-signature")
    hosts = link_hosts(extract.links)
    linked = set(map(registered_domain, hosts))
    words = _words(author.name)
    return Traits(
        reply_to=_whose(_domain_in(fields.get("reply-to", "")), own),
        message_id=_whose(fields.get("message-id", "").partition("@")[2].strip("> "), own),
        to=_whose(_domain_in(fields.get("to", "")), own),
        signer=_whose_all({registered_domain(each.partition("=")[2]) for each in signatures}, own),
        links=_whose_all(linked, own),
        name=_name(author, words, own),
        name_in_links=_yes(_any_in(words, " ".join(linked))) if words and linked else "none",
        domain_in_text=_yes(_is_in_text(label, extract)),
        suffix=suffix,
        suffix_kind="old" if suffix in _OLD_SUFFIXES else "country" if own[-3:-2] == "." else "new",
        mailbox=_mailbox(author.address.rpartition("@")[0]),
        reply=_reply(extract.subject, "in-reply-to" in fields or "references" in fields),
        unsubscribe=_unsubscribe(fields),
        link_hosts=_LINK_HOSTS.of(len(hosts)),
        link_count=_LINK_COUNT.of(len(extract.links)),
        length=_LENGTH.of(len(extract.text)),
        form=_form(extract.parts),
    )


def _good_faith(extract: Extract, author: Mailbox, traits: Traits) -> float:
    """Count the warning signs: things that mail in good order seldom does."""
    has_links = traits.links != "none"
    is_report = "".join(extract.parts[:1]).startswith("multipart/report")
    if not has_links and (is_report or author.address.startswith(_DAEMONS)):
        return 1.0  # delivery reports are seldom in good order
    is_named = traits.name == "in-domain" or "yes" in (traits.name_in_links, traits.domain_in_text)
    # A name in another script cannot be looked for in a domain.
    is_comparable = traits.name == "none" or traits.name_in_links != "none"
    subject = extract.subject
    signs = (
        has_links and is_comparable and not is_named,
        has_links and len(extract.text) < _LITTLE_TEXT,
        any(map(_NUMERIC_HOST.match, extract.links)),
        len(subject) > _SHORT_SUBJECT and subject.isupper() and subject.isascii(),
        not traits.suffix or extract.authors.malformed,
        bool(_ORNAMENT.search(author.name)),
        any(disguise != "invisible" for disguise in extract.disguises),
        traits.to == "none",
        traits.message_id == "none",
        traits.reply_to == "other",
        traits.mailbox == "long",
        traits.reply == "pretended",
    ).count(True)
    return _GOOD_FAITH[min(signs, len(_GOOD_FAITH) - 1)] if signs or has_links else 1.0


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _is_in_text(label: str, extract: Extract) -> bool:
    """Whether the subject or an end of the text has this label of a domain, as one word or more."""
    text = extract.text
    ends = text if len(text) < 2 * _TEXT_CHARS else text[:_TEXT_CHARS] + text[-_TEXT_CHARS:]
    squeezed = (extract.subject + ends).lower().replace(" ", "")
    return label in squeezed or ("-" in label and label.replace("-", "") in squeezed)


def _domain_in(field: str) -> str:
    return parse_addresses(field).first.domain if field else ""


def _whose(host: str, own: str) -> str:
    return ("own" if registered_domain(host) == own else "other") if host else "none"


def _whose_all(domains: Collection[str], own: str) -> str:
    if own in domains:
        return "own" if len(domains) == 1 else "both"
    return "other" if domains else "none"


def _words(name: str) -> list[str]:
    """The words of a display name as a domain would spell them: in lower case, without accents."""
    if not name.isascii():
        name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return _NAME_WORD.findall(name.lower())


def _any_in(words: list[str], text: str) -> bool:
    return any(map(text.__contains__, words))


def _name(author: Mailbox, words: list[str], own: str) -> str:
    if not author.name:
        return "none"
    if _any_in(words, own):
        return "in-domain"
    return "in-mailbox" if _any_in(words, author.address) else "unrelated"


def _mailbox(local_part: str) -> str:
    if len(local_part) > _LONG_MAILBOX:
        return "long"
    if _DIGIT.search(local_part):
        return "digits"
    return "dotted" if "." in local_part or "_" in local_part else "plain"


def _reply(subject: str, has_references: bool) -> str:
    if subject[:3].lower() in _REPLY_MARKS:
        return "yes" if has_references else "pretended"
    return "unmarked" if has_references else "no"


def _unsubscribe(fields: Collection[str]) -> str:
    if "list-unsubscribe-post" in fields:
        return "one-click"
    return "yes" if "list-unsubscribe" in fields else "no"


def _form(parts: list[str]) -> str:
    types = " ".join(parts)
    if "text/html" in types:
        return "both" if "text/plain" in types else "html"
    return "plain"
