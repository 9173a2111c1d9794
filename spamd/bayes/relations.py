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

TRAITS = (
    *("reply-to", "message-id", "to", "signer", "links", "name", "name-in-links", "domain-in-text"),
    *("suffix", "suffix-kind", "mailbox", "reply", "unsubscribe", "link-hosts", "link-count"),
    *("length", "form"),
)

_FIELD = re.compile(
    r"\n(reply-to|to|message-id|dkim-signature|in-reply-to|references|list-unsubscribe(?:-post)?):(.*)",
    re.IGNORECASE,
)
_NAME_WORD = re.compile(r"[a-z0-9]{3,}")
_ORNAMENT = re.compile(r"""[!#*<=>^_`{}~\u2190-\u2bff]""")
_DIGIT = re.compile(r"\d")
_REPLY_MARKS = ("re:", "aw:", "sv:")
_OLD_SUFFIXES = frozenset(["com", "org", "net", "edu", "gov"])
# By the number of warning signs. With none, and not even a link to click, good faith is 1.
_GOOD_FAITH = (0.5, 0.25, 0.0)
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


class Relations(NamedTuple):
    values: tuple[str, ...] = ()
    """One for each of TRAITS, or none at all for text that names no sender."""
    good_faith: float = 0.15
    """How much of the benefit of the doubt the message deserves, from 0 to 1."""
    sender: str = ""


def relations_of(extract: Extract) -> Relations:
    if not extract.sender:
        return Relations()
    author = extract.authors.first
    own = registered_domain(author.domain)
    label, _, suffix = own.partition(".")
    found = _FIELD.findall("\n" + extract.header)
    fields = {name.lower(): value for name, value in reversed(found)}
    signers = {
        registered_domain(value.partition("=")[2]) for name, value in found if name[0] in "Dd"
    }
    hosts = link_hosts(extract.links)
    linked = set(map(registered_domain, hosts))
    name_words = _words(author.name)
    text = extract.text
    ends = text if len(text) < 2 * _TEXT_CHARS else text[:_TEXT_CHARS] + text[-_TEXT_CHARS:]

    reply_to = _whose(_domain_in(fields.get("reply-to", "")), own)
    to = _whose(_domain_in(fields.get("to", "")), own)
    message_id = _whose(fields.get("message-id", "").partition("@")[2].strip("> "), own)
    name = _name(author, name_words, own)
    is_name_linked = _any_in(name_words, " ".join(linked))
    is_named_in_text = label in (extract.subject + ends).lower().replace(" ", "")
    mailbox = _mailbox(author.address.rpartition("@")[0])
    reply = _reply(extract.subject, "in-reply-to" in fields or "references" in fields)
    values = (
        reply_to,
        message_id,
        to,
        _whose_all(signers, own),
        _whose_all(linked, own),
        name,
        ("yes" if is_name_linked else "no") if name_words and linked else "none",
        "yes" if is_named_in_text else "no",
        suffix,
        "old" if suffix in _OLD_SUFFIXES else "country" if own[-3:-2] == "." else "new",
        mailbox,
        reply,
        _unsubscribe(fields),
        _LINK_HOSTS.of(len(hosts)),
        _LINK_COUNT.of(len(extract.links)),
        _LENGTH.of(len(text)),
        _form(extract.parts),
    )
    is_accountable = name == "in-domain" or is_name_linked or is_named_in_text
    warning_signs = (
        bool(linked) and not is_accountable and (bool(name_words) or not author.name),
        any(domain[-1].isdigit() for domain in linked),
        len(extract.subject) > _SHORT_SUBJECT
        and extract.subject.isupper()
        and extract.subject.isascii(),
        bool(linked) and len(text) < _LITTLE_TEXT,
        not suffix or extract.authors.malformed,
        bool(_ORNAMENT.search(author.name)),
        any(disguise != "invisible" for disguise in extract.disguises),
        to == "none",
        message_id == "none",
        reply_to == "other",
        mailbox == "long",
        reply == "pretended",
    )
    signs = min(sum(warning_signs), len(_GOOD_FAITH) - 1)
    return Relations(values, _GOOD_FAITH[signs] if signs or linked else 1.0, author.address)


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
