"""Parse the addresses of a header field (RFC 5322 section 3.4), and tell whose a host name is.

Damaged fields give what a mail program would show, and say that they are malformed. Rules that
grant trust use `Addresses.only`, which never guesses.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from publicsuffixlist import PSLFILE

from spamd.mail.decoding import decode_field

MAX_DOMAIN_CHARS = 255  # RFC 5321 section 4.5.3.1.2

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ADDRESS = rf'(?:[^\s<>@,;:"()\\]++|{_QUOTED})@(?:[^\s<>@,;:"()\\]++|\[[\w:.]++\])'
_WELL_FORMED = re.compile(_ADDRESS)
_LOOSE_ADDRESS = re.compile(r"""(?<![^\s<>,;:"'()])[^\s<>@,;:"'()]++@[^\s<>@,;:"'()]++""")
_USUAL = re.compile(rf'(?:"([^"\\]*+)" *|([^<>@,;:"()\\]*+))<({_ADDRESS})>')
_COMMENT_LEXEME = re.compile(r'\\.?|[()"]|[^\\()"]+', re.DOTALL)
_LEXEME = re.compile(rf'{_QUOTED}|<(?:{_QUOTED}|[^<>"])*+>|\[[\w:.]++\]|[^"<>,:;\[]++|.', re.DOTALL)
_QUOTING = re.compile(r'\\(.)|"')
_NAME_IN_COMMENT = re.compile(r"[^()]*+\((.*)\) *")


class Mailbox(NamedTuple):
    """A decoded display name and an address in lower case. Either may be empty."""

    name: str
    address: str

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2].rstrip(".")


class Addresses(NamedTuple):
    """The mailboxes of one field. A missing field has none, and is not malformed."""

    mailboxes: tuple[Mailbox, ...] = ()
    malformed: bool = False

    @property
    def first(self) -> Mailbox:
        """The mailbox that a mail program shows, which is empty if the field is."""
        return self.mailboxes[0] if self.mailboxes else Mailbox("", "")

    @property
    def only(self) -> Mailbox | None:
        """The one mailbox, if no two programs could disagree on which address is meant."""
        return self.mailboxes[0] if len(self.mailboxes) == 1 and not self.malformed else None


@lru_cache(maxsize=64)  # rules, traits and the history all ask about the same message
def parse_addresses(value: str) -> Addresses:
    """Parse a field's value as it was sent. Once decoded, a name could pose as an address."""
    value = value.strip()
    if usual := _USUAL.fullmatch(value):
        return Addresses((Mailbox(_display_name(usual[1] or usual[2] or ""), usual[3].lower()),))
    bare = without_comments(value)
    malformed = bare is None
    mailboxes = []
    stray_name = ""
    for lexemes in _entries(value if bare is None else bare):
        name, address, is_sound = _mailbox(lexemes)
        malformed |= not is_sound or lexemes[-1] in ":;"
        if address:
            mailboxes.append(Mailbox(_display_name(stray_name + name), address.lower()))
            stray_name = ""
        elif name and len(stray_name) < MAX_DOMAIN_CHARS:
            stray_name += f"{name}, "  # as in `Doe, Jo <jo@example.com>`
    if stray_name and not mailboxes:
        mailboxes = [Mailbox(_display_name(stray_name[:-2]), "")]
    comment = _NAME_IN_COMMENT.fullmatch(value)
    if comment and len(mailboxes) == 1 and not mailboxes[0].name:
        mailboxes = [Mailbox(_display_name(comment[1]), mailboxes[0].address)]
    return Addresses(tuple(mailboxes), malformed)


def without_comments(value: str) -> str | None:
    """Drop nested comments (RFC 5322 section 3.2.2). None if brackets or quotes are unbalanced."""
    kept = []
    depth = 0
    quoted = False
    for lexeme in _COMMENT_LEXEME.findall(value):
        if lexeme == "(" and not quoted:
            depth += 1
        elif lexeme == ")" and not quoted:
            if not depth:
                return None
            depth -= 1
            kept.append(" ")
        elif not depth:
            quoted ^= lexeme == '"'
            kept.append(lexeme)
    return None if depth or quoted else "".join(kept)


def _entries(value: str) -> Iterator[list[str]]:
    """The lexemes of each entry of a list. The marks of a group end an entry and stay on it."""
    entry: list[str] = []
    for lexeme in [*_LEXEME.findall(value), ","]:
        if lexeme != ",":
            entry.append(lexeme)
        if lexeme in ",:;":
            if "".join(entry).strip():
                yield entry
            entry = []


def _mailbox(lexemes: list[str]) -> tuple[str, str, bool]:
    """An entry's name and address, and whether it is written by the rules."""
    angles = [at for at, lexeme in enumerate(lexemes) if lexeme[0] == "<" and "@" in lexeme]
    if not angles:
        text = "".join(lexemes).strip()
        if _WELL_FORMED.fullmatch(text):
            return "", text, True
        if "." in text and _WELL_FORMED.fullmatch(_closed_up(text)):
            return "", _closed_up(text), False
        address = "".join(_LOOSE_ADDRESS.findall(text)[-1:])
        return _unquoted(text.replace(address, "")).strip(" <>:;"), address, False
    before, after = lexemes[: angles[-1]], "".join(lexemes[angles[-1] + 1 :])
    inside = lexemes[angles[-1]][1:-1].strip()
    name = _unquoted("".join(before))
    if not _WELL_FORMED.fullmatch(inside):
        return name, "".join(_LOOSE_ADDRESS.findall(_closed_up(inside))[-1:]), False
    unquoted = "".join(lexeme for lexeme in before if lexeme[0] != '"')
    poses_as_address = set(unquoted) & set("<>@") and name.lower() != inside.lower()
    return name, inside, not (poses_as_address or after.strip())


def _closed_up(address: str) -> str:
    """Drop the spaces that may stand around the `@`, or that comments have left there."""
    return "@".join(map(str.strip, address.split("@")))


def _unquoted(phrase: str) -> str:
    return _QUOTING.sub(r"\1", phrase).strip()


def _display_name(name: str) -> str:
    return " ".join(decode_field(name, "").split())


@lru_cache(maxsize=4096)
def registered_domain(host: str) -> str:
    """The part of a host name that its owner registered, by the public suffix list.

    `a.b.example.co.uk` gives `example.co.uk`. An IP address or a public suffix gives itself.
    """
    labels = host[-MAX_DOMAIN_CHARS:].lower().rstrip(".").split(".")
    if labels[-1].isdigit() or labels[-1].endswith("]"):
        return ".".join(labels)
    rules = _public_suffixes()
    spelled = [unicode_label(label).encode(errors="replace") for label in labels]
    for start in range(len(labels) - 1):
        suffix = b".".join(spelled[start:])
        if b"!" + suffix in rules:
            return ".".join(labels[start:])
        if suffix in rules or b"*." + suffix.partition(b".")[2] in rules:
            return ".".join(labels[max(start - 1, 0) :])
    return ".".join(labels[-2:])


def is_top_level_domain(label: str) -> bool:
    """Whether host names end in this label, as they do in `com` and never in `pdf`."""
    rule = unicode_label(label.lower()).encode(errors="replace")
    return rule in _public_suffixes() or b"*." + rule in _public_suffixes()


def unicode_label(label: str) -> str:
    """One label of a host name as a mail program shows it: `xn--bcher-kva` is `bücher`."""
    if not label.startswith("xn--"):
        return label
    try:
        # Python's own `idna` codec follows the 2003 rules, which refuse today's labels with ß.
        decoded = label.removeprefix("xn--").encode().decode("punycode")
    except UnicodeError:
        return label
    # Anyone can register the encoded form of a plain name: it is another domain.
    return label if decoded.isascii() or not decoded.isprintable() else decoded


def ascii_domain(domain: str) -> str:
    """A domain as the DNS spells it: in lower case, and `bücher` as `xn--bcher-kva`."""
    return ".".join(
        label if label.isascii() else "xn--" + label[:63].encode("punycode").decode()
        for label in domain.lower().rstrip(".").split(".")
    )


@cache
def _public_suffixes() -> frozenset[bytes]:
    # The library's own class takes 27 ms to load the list, which every command would pay.
    return frozenset(Path(PSLFILE).read_bytes().splitlines())
