"""What the filter in front of us called spam stays spam, with `trust.upstream_verdict`.

Anyone can write these fields. A forged "spam" harms only its forger, so it is believed wherever it
stands in the header. A "not spam" is never read at all.
"""

import re
from collections.abc import Iterable

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.mail.header import EMPTY_LINE

UPSTREAM = Rule("upstream", "the filter in front called it spam", Verdict.SPAM, tags_only=True)

# A stored or forwarded copy carries our own earlier verdict, which a lesson may have overturned.
_OUR_STATUS = rb"X-Spam-Status:\ Yes,\ score=\S++\ required=5\.0\ tests=SPAM\ version="
_SAYS_SPAM = re.compile(
    rb"""^(?: X-Spam: \s*+ yes
            | X-Spam-Flag: \s*+ yes (?! \r?\n %(ours)b )
            | (?! %(ours)b ) X-Spam-Status: \s*+ yes (?: ,\ score=[\d.]{1,9} )?
            | X-Rspamd-Action: \s*+ (?: add\ header | rewrite\ subject | quarantine | reject ) )"""
    % {b"ours": _OUR_STATUS},
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


class Upstream(Source):
    rules = (UPSTREAM,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        if not self.settings.trust.upstream_verdict:
            return []
        blank = EMPTY_LINE.search(mail.raw)
        said = _SAYS_SPAM.search(mail.raw, 0, blank.start() if blank else len(mail.raw))
        return [Finding(Reason(UPSTREAM, " ".join(said[0].decode().split())))] if said else []
