"""Read a header, however damaged, and tell what its sender wrote from what was added later.

Filters, hops and mail stores add fields and tag the subject. None of that may count as evidence,
or the copy in a mailbox would score differently from the message that arrived.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from spamd.mail.decoding import decode_field

MAX_HEADER_BYTES = 1024 * 1024
_MAX_LINE_BYTES = 1000
BOM = b"\xef\xbb\xbf"

# Space before the colon is obsolete but legal (RFC 5322 section 4.5). It counts only after a
# name that is spelled like a field's, so that "note : ..." in a bare text stays text.
_NAME = rb"(?:[!-9;-~]++:(?!//)|(?:\xef\xbb\xbf)?(?:[A-Z]|[a-z]++-)[\w-]*+[ \t]*+:)"
_FIELD_START = re.compile(_NAME)
NOT_BLANK = re.compile(rb"\S")
_NO_FIELDS = re.compile(rb"\r*+\n")
EMPTY_LINE = re.compile(rb"\n\r?\n")
_BLANK_LINE = re.compile(rb"\n\r*+\n")  # also after line ends were converted twice
_END_OF_FIELDS = re.compile(rb"\n(?![ \t]|%b)" % _NAME)
_TRACE = re.compile(
    rb"(?:(?:Received|Return-Path|Delivered-To|X-Original-To):.*+\n|[ \t].*+\n){1,999}(?=%b)"
    % _NAME
)
_FOLD = re.compile("\n ")  # quicker than str.replace, which stops at every space
_FIELD_AFTER_CR = re.compile(rb"\r(?=%b)" % _NAME)
_SURELY_A_FIELD = re.compile(
    r"(?:from|to|cc|subject|date|received|sender|references|precedence|[a-z]++-[\w-]++):",
    re.IGNORECASE | re.ASCII,
)
_ENVELOPE_LINES = re.compile(
    rb"(?:(?:\xef\xbb\xbf)?>?From (?![ \t]*+:)(?:[^\r\n]{0,999}+\r*+\n(?=%b)"
    rb"|[^\r\n]{0,999} \d\d?:\d\d[^\r\n]{0,99}\r*+\n)){1,2}" % _NAME
)

# The marks of filters, scanners and providers, ours among them.
_MARKS = r"""
    .*(?:spam|virus|mailscanner|phish|junk).* | x-(?:.*-)?(?:scan(?:ned|ner)?|av|scl)(?:-.*)?
  | x-(?:amavis|assp|barracuda|bayes|bogo|clamav|cmae|crm114|ctch|dcc|forefront|getmail|greylist
        |hostedemail|ironport|kse|klms|mimecast|mimedefang|pmx|policyd|postgrey|proofpoint|pyzor
        |quarantine|razor|sanitizer|sophos|tm-as|tmase|ui-filterresults|ui-out|vade|vr).*
"""
_AUTHENTICATION = r"""
    (?:.*-)?authentication-results(?:-.*)? | (?:x-)?received-spf | arc-.*
  | (?:dkim|dmarc)-filter | x-(?:dkim|dmarc|spf)(?:-.*)?
"""
# No Received field counts: which of them a copy has depends on where it was taken.
# Postfix drops Bcc and Content-Length on the way, so one copy has them and the next does not.
_DELIVERY = r"""
    (?:x-|old-)?(?:return-path|delivered-to) | (?:x-)?envelope-.* | delivery-date | (?:resent-)?bcc
  | x-original-(?:to|recipient|rcpt-to) | original-recipient | x-(?:rcpt-to|mail-from|apparently-to)
  | x-(?:sieve|postfix|fetchmail|mdaemon|resolved|forwarded|sa-exim)(?:-.*)? | x-mime-autoconverted
  | (?:x-)?received | x-originalarrivaltime | x-ms-exchange-.* | x-gm-.* | x-google-.* | x-gmail-.*
"""
_STORE = r"""
    (?:x-)?status | content-length | lines | x-(?:keywords|label|uid|uidl|imap|imapbase|tuid)
  | x-(?:mozilla|evolution|kmail|offlineimap)(?:-.*)? | x-account-key | x-mailbox-line
"""
_ADDED_LATER = re.compile("|".join([_MARKS, _AUTHENTICATION, _DELIVERY, _STORE]), re.VERBOSE)
_MAX_NAME_CHARS = 76
_MAX_KNOWN_NAMES = 4096

TAG_FIELD = "X-Spam-Tag"
MAX_TAG_CHARS = 60
SPAM_TAGS = re.compile(
    r"""(?:(?:
        [\[{(<*]{1,9} [ ]? (?:(?:possible|probable|probably|suspected|likely)[ _-])?
        (?:spam|junk|unsure|phishing|suspicious|спам) (?:[ :?!_=-][\d ./?!%]{0,12})?
        [\]})>*]{1,9} (?:\([\d.]{1,6}\))? :?
      | (?-i:SPAM):
    )\s*){1,9}""",
    re.VERBOSE | re.IGNORECASE,
)
# What gateways put on mail from outside, or on mail that they suspect or could not scan.
_CAUTION = r"(?:caution|warning|attention|achtung|use[ ]caution)"
_MAIL = r"(?:e-?mail|mail|sender|message|source|correo|courriel|почта|письмо)"
_OUTSIDE = rf"""
    (?:{_MAIL}[ ])?
    (?: ext | e(?:x|ks|s)tern(?:al|[aeoití])? | exterior | outside | non-dod | ulkoinen | külső
      | zewn[eę]trzn[ay] | внешн\w\w | 外部(?:邮件|郵件|メール)? | 외부(?:[ ]?메일)?
    ) (?:[ _-]{_MAIL})?
"""
_SIGN = r"(?:\N{WARNING SIGN}\ufe0f?[ ]?)?"
_GATEWAY_TAG = rf"""
    {_SIGN} [\[{{(<*+【]{{1,9}} [ ]? {_SIGN} (?:{_CAUTION}[ :!-]{{1,3}})?
    (?: {_OUTSIDE} (?:[ :!-]{{1,3}}{_CAUTION})?
      | unchecked | unscanned | not[ ](?:virus[ ])?scanned | message[ ]encrypted | disarmed
      | (?:a/v[ ])?unscannable(?:[ ]extraction[ ]failed)? | bulk | suspicious[ ]message
      | unverified[ ]sender | (?:potential[ ])?spam(?:-?verdacht|[ ]score[ =:]{{1,2}}[\d.]{{1,6}})?
    ) [ !]? [\]}})>*+】]{{1,9}} (?::|[ ]-(?=[ ]))? \s*
  | (?-i:EXT|EXTERNAL(?:[ ]E-?MAIL)?|External):\s* | (?-i:EXTERNAL)[ ]-[ ]
"""
_TAGS = re.compile(f"{SPAM_TAGS.pattern}|{_GATEWAY_TAG}", re.VERBOSE | re.IGNORECASE)
# As `Re:`, `Automatic reply:` or `[club]`.
_REPLY_OR_LIST = re.compile(
    r"(?:(?:[^\W\d]{1,15}+ ?){1,3}+(?:\[\d+\] ?)?[:\N{FULLWIDTH COLON}]|\[[^\]]{1,40}\])\s*"
)
_LAST_TAG = re.compile(r" (\[[^\[]{1,40}\]|\*{2,9}[^*]{1,40}\*{2,9})$")
_MAY_HAVE_TAG = re.compile(r"[\[{(<*+【]|:(?<=[MTLl]:)|L -")
_MAX_PREFIXES = 20


class Header(Struct):
    """The fields of a message or of one MIME part, and where its body starts."""

    lines: list[str]
    """`Name: value`, unfolded. Bytes that are not UTF-8 are held as surrogate escapes."""
    body_start: int
    stray_text: str = ""
    """Lines between the fields that are not fields themselves."""
    truncated: bool = False
    """The header is too long, and its end counts as body."""

    def values(self, lower_name: str) -> list[str]:
        fields = (line.partition(":") for line in self.lines)
        return [value.strip() for name, _, value in fields if name.rstrip().lower() == lower_name]


def with_line_feeds(raw: bytes) -> bytes:
    """Convert the line ends of a message that has only bare CRs. Offsets stay as they were."""
    return raw if b"\n" in raw else raw.replace(b"\r", b"\n")


def skip_envelope_lines(raw: bytes, start: int = 0) -> int:
    """The offset after the `From sender date` line of an mbox, and a second from an earlier one."""
    lines = _ENVELOPE_LINES.match(raw, start)
    return lines.end() if lines else start


def read_top_header(raw: bytes, *, with_trace: bool = False) -> Header:
    """Read the message's own header, which may follow a `From ` line or a byte order mark."""
    start = skip_envelope_lines(raw)
    if raw.startswith(BOM, start):
        start += len(BOM)
    return read_header(raw, start, len(raw), with_trace=with_trace)


def read_header(raw: bytes, start: int, end: int, *, with_trace: bool = False) -> Header:
    """The header at `start`. As in Postfix, text that does not open with a field has none.

    The trace fields on top are half of most headers, and are passed over unless asked for.
    """
    limit = min(end, start + MAX_HEADER_BYTES)
    if not _FIELD_START.match(raw, start, limit):
        empty = _NO_FIELDS.match(raw, start, end)
        return Header([], empty.end() if empty else start)
    if not with_trace and (trace := _TRACE.match(raw, start, limit)):
        start = trace.end()
    last = _END_OF_FIELDS.search(raw, start, limit)
    stop = last.start() if last else limit
    lines = _unfold(raw[start:stop])
    if limit < end and stop > limit - _MAX_LINE_BYTES:  # the limit may have cut a name in two
        return Header(lines, stop, truncated=True)
    empty = _BLANK_LINE.search(raw, stop, limit)
    if empty and empty.start() == stop:
        return Header(lines, empty.end())
    if empty is None or not NOT_BLANK.search(raw, empty.end(), end):
        return Header(lines, min(stop + 1, end))
    # Either the body began with no empty line, or the header goes on after a broken line.
    rest = _unfold(raw[stop + 1 : empty.start()])
    if not _SURELY_A_FIELD.match(rest[-1]) or any(line.startswith("--") for line in rest):
        return Header(lines, stop + 1)
    stray: list[str] = []
    for line in rest:
        (lines if _SURELY_A_FIELD.match(line) else stray).append(line)
    return Header(lines, empty.end(), "\n".join(stray))


def _unfold(block: bytes) -> list[str]:
    if b"\r" in block:
        block = _FIELD_AFTER_CR.sub(b"\n", block).replace(b"\r", b"")
    text = block.decode("utf-8", "surrogateescape").replace("\ufeff", "").replace("\t", " ")
    return _FOLD.sub(" ", text).split("\n")


class Fields(NamedTuple):
    """A header's `Name: value` lines by what they are used for, each kind in its own order."""

    subject: list[str]
    sender: list[str]
    shown: list[str]
    content: list[str]
    signatures: list[str]
    tag_notes: list[str]
    other: list[str]
    ignored: list[str]


_KINDS = {
    "subject": "subject",
    "from": "sender",
    **dict.fromkeys(["reply-to", "sender", "to", "cc", "date"], "shown"),
    **dict.fromkeys(
        ["content-type", "content-transfer-encoding", "content-disposition"], "content"
    ),
    **dict.fromkeys(["dkim-signature", "domainkey-signature"], "signatures"),
    TAG_FIELD.lower(): "tag_notes",
}


class _KindCache(dict[str, int]):
    """Maps a field's name to its index in Fields, so that each spelling is classified once."""

    def __missing__(self, spelling: str) -> int:
        if len(spelling) > _MAX_NAME_CHARS:
            return Fields._fields.index("ignored")
        if len(self) >= _MAX_KNOWN_NAMES:
            self.clear()
        name = spelling.rstrip().lower()
        kind = _KINDS.get(name) or ("ignored" if _ADDED_LATER.fullmatch(name) else "other")
        place = self[spelling] = Fields._fields.index(kind)
        return place


_KIND_CACHE = _KindCache()


def sort_fields(lines: Iterable[str]) -> Fields:
    """Group a header's lines by their use. Fields that were added on the way go to `ignored`."""
    fields = Fields([], [], [], [], [], [], [], [])
    for line in lines:
        fields[_KIND_CACHE[line.partition(":")[0]]].append(line)
    return fields


def read_subject(fields: Fields, charset: str = "") -> str:
    """The decoded subject, without the tags of spam filters and gateways, even after `Re:`."""
    return without_tags(subject_after_spam_tag(fields, charset))


def subject_after_spam_tag(fields: Fields, charset: str = "") -> str:
    """The decoded subject, less a leading spam tag: a usual one, or the one in `tag_note`."""
    subject = _decoded(fields.subject, charset)
    if fields.tag_notes:
        subject = subject.removeprefix(_decoded(fields.tag_notes, "")[:MAX_TAG_CHARS]).lstrip()
    usual = SPAM_TAGS.match(subject)
    return subject[usual.end() :] if usual else subject


def without_tags(subject: str) -> str:
    """Drop the tags among the prefixes of a subject, and one at its end."""
    if not _MAY_HAVE_TAG.search(subject):
        return subject
    kept = ""
    for _ in range(_MAX_PREFIXES):
        if tag := _TAGS.match(subject):
            subject = subject[tag.end() :]
        elif prefix := _REPLY_OR_LIST.match(subject):
            kept, subject = kept + prefix[0], subject[prefix.end() :]
        else:
            break
    last = _LAST_TAG.search(subject) if subject.endswith(("]", "*")) else None
    return kept + (subject[: last.start()] if last and _TAGS.fullmatch(last[1]) else subject)


def _decoded(lines: list[str], charset: str) -> str:
    return decode_field(lines[0].partition(":")[2], charset).strip() if lines else ""
