"""Read what a mail store has noted on a message, and tell whether that lets it be a lesson.

Each store has its own way: IMAP flags, the end of a Maildir file's name, or header fields in an
mbox. A sender can write those fields too, so they count only where the store has no other way.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import IntFlag, auto
from functools import lru_cache, reduce
from operator import or_
from pathlib import Path
from typing import TypeVar

from spamd.mail.decoding import decode_field
from spamd.mail.header import EMPTY_LINE, Header, read_top_header, with_line_feeds
from spamd.mailboxes.formats import open_untouched
from spamd.mailboxes.roles import Role, role_of

Key = TypeVar("Key")


class Flags(IntFlag):
    NONE = 0
    SEEN = auto()  # or answered, forwarded or starred: a person has dealt with it
    VALUED = auto()  # answered or starred
    DELETED = auto()
    DRAFT = auto()
    JUNK = auto()
    NOT_JUNK = auto()
    # Google Takeout has one mbox for all folders, and names each message's in a field.
    IN_GMAIL = auto()
    IN_TRASH = auto()
    IN_JUNK = auto()
    IN_SENT = auto()


_VALUED = Flags.SEEN | Flags.VALUED
KEYWORDS = {
    Flags.SEEN: [r"\Seen", "$Forwarded"],
    _VALUED: [r"\Answered", r"\Flagged"],
    Flags.DELETED: [r"\Deleted"],
    Flags.DRAFT: [r"\Draft"],
    Flags.JUNK: ["$Junk", "Junk", "$Phishing"],
    Flags.NOT_JUNK: ["$NotJunk", "NotJunk", "NonJunk"],
}
_BY_KEYWORD = {word.lower(): flag for flag, words in KEYWORDS.items() for word in words}
_MAILDIR_LETTERS = {
    **dict.fromkeys("SP", Flags.SEEN),
    **dict.fromkeys("RF", _VALUED),
    "T": Flags.DELETED,
    "D": Flags.DRAFT,
}
_MBOX_LETTERS = {"R": Flags.SEEN, "A": _VALUED, "F": _VALUED, "D": Flags.DELETED, "T": Flags.DRAFT}
# Thunderbird's bits: read or forwarded; replied or starred; expunged; deleted on the IMAP server.
_MOZILLA_BITS = [
    ("x-mozilla-status", 0x1001, Flags.SEEN),
    ("x-mozilla-status", 0x0006, _VALUED),
    ("x-mozilla-status", 0x0008, Flags.DELETED),
    ("x-mozilla-status2", 0x0020_0000, Flags.DELETED),
]
_GMAIL_FOLDERS = {
    Role.TRASH: Flags.IN_TRASH,
    Role.JUNK: Flags.IN_JUNK,
    Role.SENT: Flags.IN_SENT,
    Role.DRAFTS: Flags.DRAFT,
}
_GMAIL_UNREAD = re.compile(
    r"unread|ungelesen|non lus?|no leídos?|da leggere|não lid[ao]s?|ongelezen|nieprzeczytane"
    r"|непрочитанные|未読|未读",
    re.IGNORECASE,
)
# Copies that passed through Windows have ; or ! for the colon.
_MAILDIR_INFO = re.compile(r"[:;!]2,([A-Za-z]*)(?:\.\w+)?\Z")
_STORE_FIELD = re.compile(rb"\n(?:status|x-(?:status|keywords|mozilla-|gmail-l))")
_TRACE_FIELD = re.compile(rb"(?:\A|[\r\n])(?:Received|Return-Path):", re.IGNORECASE)
_TOP_FIELD = re.compile(rb"(?<=[\r\n])(?=X-Mozilla-|X-Gmail-L)", re.IGNORECASE)
_AGAINST = Flags.DELETED | Flags.DRAFT | Flags.JUNK | Flags.IN_TRASH
_SAYS_SPAM = {
    "x-spam-probability": re.compile(r".*verdict=spam"),
    "x-spamd-result": re.compile(r"default: True"),
    "x-bogosity": re.compile(r"spam|yes", re.IGNORECASE),
    **dict.fromkeys(["x-spam-flag", "x-spam-status", "x-spam"], re.compile("yes|true", re.I)),
}


def stored_header(raw: bytes) -> Header:
    """Return a message's header with the fields that delivery added."""
    return read_top_header(with_line_feeds(raw), with_trace=True)


def arrival_time(header: Header) -> float | None:
    """Return the time in the newest Received field, which our side wrote, or else in Date."""
    from email.utils import mktime_tz, parsedate_tz  # too slow an import for `learn --queue`

    stamps = [value.rpartition(";")[2] for value in header.values("received")]
    for stamp in stamps + header.values("date"):
        with suppress(ValueError, OverflowError):
            if parts := parsedate_tz(stamp):
                return mktime_tz(parts)
    return None


def keyword_flags(keywords: Iterable[str]) -> Flags:
    return _any_of(_BY_KEYWORD, map(str.lower, keywords))


class MaildirFlags:
    """Reads the flags in the file names of one Maildir folder."""

    def __init__(self, folder: Path) -> None:
        self._letters = dict(_MAILDIR_LETTERS)
        self._of_letters = lru_cache(maxsize=None)(lambda info: _any_of(self._letters, info))
        # Dovecot writes a keyword as a lower-case letter, and numbers them in this file.
        with suppress(OSError):
            if (file := folder / "dovecot-keywords").is_file():
                with open(file, encoding="latin-1", opener=open_untouched) as lines:
                    numbered = re.findall(r"(?m)^(\d\d?) (\S+)", lines.read())
                for number, word in numbered:
                    self._letters[chr(ord("a") + int(number))] = keyword_flags([word])

    def of(self, name: str) -> Flags:
        info = _MAILDIR_INFO.search(name)
        return self._of_letters(info[1]) if info else Flags.NONE


def header_flags(raw: bytes) -> Flags:
    """Return the flags that an mbox, Thunderbird or Google Takeout keeps in header fields."""
    raw = with_line_feeds(raw)
    end = EMPTY_LINE.search(raw)
    if not _STORE_FIELD.search(b"\n" + raw[: end.start() if end else None].lower()):
        return Flags.NONE
    header = stored_header(raw)
    letters = [word for name in ("status", "x-status") for word in header.values(name)]
    # A delivery report's `Status: Delivered` is not a list of flags.
    flags = _any_of(_MBOX_LETTERS, "".join(word for word in letters if _is_letters(word)))
    keywords = header.values("x-keywords") + header.values("x-mozilla-keys")
    flags |= keyword_flags(" ".join(keywords).replace(",", " ").split())
    for name, bits, flag in _MOZILLA_BITS:
        with suppress(IndexError, ValueError):
            if int(header.values(name)[0], 16) & bits:
                flags |= flag
    for labels in header.values("x-gmail-labels")[:1]:
        flags |= _gmail_flags(labels)
    return flags


def credible_header_flags(raw: bytes) -> Flags:
    """Like `header_flags`, where the flags alone decide that a message is taught.

    Thunderbird and Takeout write their fields on top. Below those of delivery they are the
    sender's, who must not pass their mail off as read or as sent by the user.
    """
    flags, end = header_flags(raw), EMPTY_LINE.search(raw)
    header = raw[: end.end()] if end else raw
    if not (flags and (trace := _TRACE_FIELD.search(header))):
        return flags
    below, renamed = _TOP_FIELD.subn(b"Old-", header[trace.end() :])
    return header_flags(header[: trace.end()] + below) | flags & _AGAINST if renamed else flags


def was_called_spam(raw: bytes) -> bool:
    """Tell whether a filter, ours or another, left its verdict of spam on the message."""
    header = stored_header(raw)
    return any(
        pattern.match(value)
        for name, pattern in _SAYS_SPAM.items()
        for value in header.values(name)
    )


def role_by_flags(flags: Flags) -> Role:
    """Return the role of the folder that a message from Google Takeout was in."""
    return next((role for role, flag in _GMAIL_FOLDERS.items() if flags & flag), Role.KEPT)


def objection(flags: Flags, *, is_spam: bool) -> str | None:
    """Return why a message with these flags must not get this label, if it must not."""
    # A move leaves a deleted copy behind, so one in Junk may be a message that was rescued.
    if flags & Flags.DELETED:
        return "marked as deleted"
    if flags & Flags.DRAFT:
        return "marked as a draft"
    if is_spam:
        return None
    if flags & Flags.JUNK:
        return "marked as junk"
    role = role_by_flags(flags)
    return None if role is Role.KEPT else f"in Gmail's {role.value.replace('Junk', 'Spam')}"


@lru_cache(maxsize=1024)
def _gmail_flags(field: str) -> Flags:
    labels = [label.strip(' "') for label in decode_field(field, "").split(",")]
    roles = [role_of(label.split("/")) for label in labels]
    flags = Flags.IN_GMAIL | _any_of({**_GMAIL_FOLDERS, Role.UNCLEAR: Flags.JUNK}, roles)
    return flags if any(map(_GMAIL_UNREAD.fullmatch, labels)) else flags | Flags.SEEN


def _is_letters(value: str) -> bool:
    return set(value) <= set("ROUNAFTD$ ")


def _any_of(table: Mapping[Key, Flags], keys: Iterable[Key]) -> Flags:
    return reduce(or_, (table.get(key, Flags.NONE) for key in keys), Flags.NONE)
