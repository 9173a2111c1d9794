"""Tell the fields that a sender wrote from those that filters, hops and mail stores add."""

import re
from enum import Enum, auto
from functools import lru_cache

_VERDICT = re.compile(r"x-spam|x-bogosity|x-(?:spam|spamd|rspamd)-.*")

# Marks of other filters, scanners and providers. They are left in the message but never read.
_OTHER_MARKS = r"""
    .*(?:spam|virus|mailscanner|phish|junk).* | x-(?:.*-)?(?:scan(?:ned|ner)?|av|scl)(?:-.*)?
  | x-(?:amavis|assp|barracuda|bayes|bogo|clamav|cmae|crm114|ctch|dcc|forefront|getmail|greylist
        |hostedemail|ironport|kse|klms|mimecast|mimedefang|pmx|policyd|postgrey|proofpoint|pyzor
        |quarantine|razor|sanitizer|sophos|tm-as|tmase|ui-filterresults|ui-out|vade|vr).*
"""
_AUTHENTICATION = r"""
    (?:.*-)?authentication-results(?:-.*)? | (?:x-)?received-spf | arc-.*
  | (?:dkim|dmarc)-filter | x-(?:dkim|dmarc|spf)(?:-.*)?
"""
# Postfix drops Bcc and Content-Length on the way, so one copy has them and the next does not.
_DELIVERY = r"""
    (?:x-|old-)?(?:return-path|delivered-to) | (?:x-)?envelope-.* | delivery-date | (?:resent-)?bcc
  | x-original-(?:to|recipient|rcpt-to) | original-recipient | x-(?:rcpt-to|mail-from|apparently-to)
  | x-(?:sieve|postfix|fetchmail|mdaemon|resolved|forwarded|sa-exim)(?:-.*)? | x-mime-autoconverted
  | x-received | x-originalarrivaltime | x-ms-exchange-.* | x-gm-.* | x-google-.* | x-gmail-.*
"""
_STORE = r"""
    (?:x-)?status | content-length | lines | x-(?:keywords|label|uid|uidl|imap|imapbase|tuid)
  | x-(?:mozilla|evolution|kmail|offlineimap)(?:-.*)? | x-account-key
"""
_ADDED_LATER = re.compile(
    "|".join([_VERDICT.pattern, _OTHER_MARKS, _AUTHENTICATION, _DELIVERY, _STORE]), re.VERBOSE
)
_MAX_NAME_CHARS = 76


class Role(Enum):
    SUBJECT = auto()
    FROM = auto()
    SHOWN = auto()
    """The other fields that a mail program shows."""
    CONTENT = auto()
    SIGNATURE = auto()
    RECEIVED = auto()
    TAG_NOTE = auto()
    OTHER = auto()
    IGNORED = auto()


_ROLES = {
    "subject": Role.SUBJECT,
    "from": Role.FROM,
    **dict.fromkeys(["reply-to", "sender", "to", "cc", "date"], Role.SHOWN),
    **dict.fromkeys(
        ["content-type", "content-transfer-encoding", "content-disposition"], Role.CONTENT
    ),
    **dict.fromkeys(["dkim-signature", "domainkey-signature"], Role.SIGNATURE),
    "received": Role.RECEIVED,
    "x-spam-tag": Role.TAG_NOTE,
}


def is_verdict_field(lower_name: str) -> bool:
    """Whether delivery rules may take this field for our verdict, so that a copy must go."""
    return _VERDICT.fullmatch(lower_name) is not None


def role_of(name: str) -> Role:
    return _role_of(name) if len(name) <= _MAX_NAME_CHARS else Role.IGNORED


@lru_cache(maxsize=4096)
def _role_of(name: str) -> Role:
    name = name.rstrip().lower()
    return _ROLES.get(name) or (Role.IGNORED if _ADDED_LATER.fullmatch(name) else Role.OTHER)
