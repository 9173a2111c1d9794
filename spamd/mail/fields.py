"""Tell the fields that a sender wrote from those that filters, hops and mail stores add."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_VERDICT_NAMES = ("x-spam", "x-bogosity")
_VERDICT_PREFIXES = ("x-spam-", "x-spamd-", "x-rspamd-")
# Finds the start of those fields and of Subject, and lets a few others through.
_STEMS = "|".join(name.removeprefix("x-") for name in (*_VERDICT_NAMES, *_VERDICT_PREFIXES))
EDITABLE_NAME = rb"[Xx]-(?i:%b)[!-9;-~]*+|[Ss](?i:ubject)" % _STEMS.encode()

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


class _Places(dict[str, int]):
    """Where in Fields a name belongs, remembered for the spellings that have been met."""

    def __missing__(self, spelling: str) -> int:
        if len(spelling) > _MAX_NAME_CHARS:
            return Fields._fields.index("ignored")
        if len(self) >= _MAX_KNOWN_NAMES:
            self.clear()
        name = spelling.rstrip().lower()
        kind = _KINDS.get(name) or ("ignored" if _ADDED_LATER.fullmatch(name) else "other")
        place = self[spelling] = Fields._fields.index(kind)
        return place


_PLACES = _Places()


def sort_fields(lines: Iterable[str]) -> Fields:
    fields = Fields([], [], [], [], [], [], [], [])
    for line in lines:
        fields[_PLACES[line.partition(":")[0]]].append(line)
    return fields


def is_verdict_field(lower_name: str) -> bool:
    """Whether delivery rules may take this field for our verdict, so that a copy must go."""
    return lower_name in _VERDICT_NAMES or lower_name.startswith(_VERDICT_PREFIXES)
