"""Read the SPF, DKIM and DMARC results that the site's own server recorded (RFC 8601).

Nothing is verified here. Whatever is malformed or ambiguous vouches for nobody.
"""

import re
from collections.abc import Iterator

from spamd.mail.addresses import without_comments
from spamd.mail.extract import Authentication, Result
from spamd.mail.header import skip_envelope_lines
from spamd.mail.trace import read_hop

MAX_BYTES = 32 * 1024
MAX_RESULTS = 32

# The property that names the domain which each method checked.
_CHECKED = {
    "spf": ("smtp.mailfrom",),
    "dkim": ("header.d", "header.i"),
    "dmarc": ("header.from",),
}
# The site's server writes above all that the sender wrote, and above its own Received field.
_END_OF_OUR_FIELDS = {b"received", b"from", b"to", b"subject", b"date", b"message-id"}
# A delivered copy has more above them: the hand-back from our proxy, and the mail store's LMTP.
# A sender's HELO name is one word, so it cannot make the border's field look like either.
_LATER_HOP = re.compile(
    rb"""\s*from\ spamd-filter\.\S*+\ \(\S++\ \[(?:127\.0\.0\.1|IPv6:::1)\]\)
       | \s*from\ \S++(?:\ \([^()]*+\))?\s++by\ \S++\s++with\ LMTP\s""",
    re.VERBOSE,
)

# Stricter than other reading: an odd spelling may have got past the border's removal of forgeries.
_FIELD = re.compile(rb"([!-9;-~]++):(.*+(?:\n[ \t].*+)*)\n(?![ \t])")
_RSPAMD_QUEUE_ID = re.compile(rb"\nX-Rspamd-Queue-Id: (\w+)")
_DOMAIN = re.compile(r"[\w.-]{1,253}")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CLAUSE = re.compile(rf'(?:{_QUOTED}|[^;"])+')
_PAIR = re.compile(rf'\s*([\w.-]+)(?:\s*/\s*\d+)?\s*=\s*((?:{_QUOTED}|[^\s"])+)')


def read_authentication(raw: bytes, authserv_id: str) -> Authentication | None:
    """The results that `authserv_id` put on top of the message; None if it put none."""
    fields = list(_our_fields(raw, authserv_id.lower()))
    if not fields:
        return None
    results: list[Result] = []
    for clauses in fields:
        # Each checker may write its own field, but a lower one never overrules a higher one.
        settled = {result.method for result in results}
        results += [r for r in map(_result, clauses) if r and r.method not in settled]
    return Authentication(tuple(results[:MAX_RESULTS]))


def _our_fields(raw: bytes, authserv_id: str) -> Iterator[list[str]]:
    position, is_below_border = skip_envelope_lines(raw), False
    while field := _FIELD.match(raw, position, MAX_BYTES):
        position = field.end()
        name = field[1].lower()
        if name in _END_OF_OUR_FIELDS and (is_below_border or not _LATER_HOP.match(field[2])):
            if is_below_border or name != b"received" or not _rspamd_has_seen(raw, field[2]):
                return
            is_below_border = True
        if name == b"authentication-results":
            value = without_comments(field[2].lower().decode("utf-8", "replace")) or ""
            server, *clauses = _CLAUSE.findall(value) or [""]
            # Spelled exactly, as the border's filter for forgeries expects. A version may follow.
            if server.split()[:1] in ([authserv_id], [f'"{authserv_id}"']):
                yield clauses
            if is_below_border:
                return


def _rspamd_has_seen(raw: bytes, received: bytes) -> bool:
    """Say whether Rspamd has edited the header at the server that wrote this Received field.

    Rspamd replaces all inbound results with its own, just below that field. But when it is down or
    skips a client, a sender's stand there. No sender knows the queue id that it writes with them.
    """
    queue_id = _RSPAMD_QUEUE_ID.search(raw, 0, MAX_BYTES)
    return queue_id is not None and queue_id[1].decode() == read_hop(received).queue_id


def _result(clause: str) -> Result | None:
    pairs = list(_pairs(clause))
    method, outcome = pairs[0] if pairs else ("", "")
    if method not in _CHECKED or not outcome.isalpha():
        return None
    properties = dict(reversed(pairs))
    checked = next((properties[name] for name in _CHECKED[method] if name in properties), "")
    domain = checked.rpartition("@")[2].strip('"').rstrip(".")
    return Result(method, outcome[:16], domain if _DOMAIN.fullmatch(domain) else "")


def _pairs(clause: str) -> Iterator[tuple[str, str]]:
    position = 0
    while pair := _PAIR.match(clause, position):
        yield pair[1], pair[2]
        position = pair.end()
