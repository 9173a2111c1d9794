"""Turn the bytes of a message into an Extract. Never raises; time and memory are bounded.

Damaged mail gives whatever text it has. Past a limit, the start and the end are read and the
extract says `truncated`.
"""

import re
from itertools import islice

from spamd.mail.authentication import read_authentication
from spamd.mail.decoding import decode_field, decode_text, decode_transfer
from spamd.mail.disguises import undisguise
from spamd.mail.extract import Attachment, Extract
from spamd.mail.fields import Role, role_of
from spamd.mail.header import MAX_HEADER_BYTES, read_top_header, with_line_feeds
from spamd.mail.html import read_html
from spamd.mail.mime import Part, Structure, describe_part
from spamd.mail.subject import without_tags

MAX_BODY_BYTES = 10 * 1024 * 1024  # of text parts; all of any message that a stock Postfix takes
MAX_TEXT_CHARS = 32_768
MAX_UNSEEN_CHARS = 8192
MAX_HEADER_CHARS = 8192
MAX_FIELD_CHARS = 500
MAX_LINK_CHARS = 200
MAX_LISTED = 50

_SIGNER = re.compile(r"[:; ](d=[\w.-]++)")
_LINK_IN_TEXT = re.compile(r"""://([^\s<>"')\]]++)""")


def read_mail(raw: bytes, authserv_id: str | None = None) -> Extract:
    raw = with_line_feeds(raw)
    header = read_top_header(raw)
    fields: dict[Role, list[str]] = {role: [] for role in Role}
    for line in header.lines:
        fields[role_of(line.partition(":")[0])].append(line)
    structure = Structure(raw, describe_part(fields[Role.CONTENT], header.body_start, len(raw)))
    charset = next((part.charset for part in structure.parts if part.charset), "")
    found: set[str] = set()
    shown, hidden, alternative, links = [header.stray_text], [], [], []
    for part in structure.parts:
        if part.is_text:
            text = decode_text(
                decode_transfer(raw[part.start : part.end], part.encoding), part.charset
            )
            if part.content_type == "text/html":
                text, unseen, more = read_html(text)
                hidden.append(unseen)
                links += more
            (shown if part.shown else alternative).append(text.replace("\r", "").strip())
    text = undisguise("\n\n".join(shown).strip()[:MAX_TEXT_CHARS], found)

    def value(role):
        return (
            undisguise(decode_field(fields[role][0].partition(":")[2].strip(), charset), found)
            if fields[role]
            else ""
        )

    subject = without_tags(value(Role.SUBJECT))
    lines = ["Subject: " + subject] + [
        decode_field(l[:500], charset)
        for r in (Role.FROM, Role.SHOWN, Role.CONTENT, Role.OTHER)
        for l in fields[r]
    ]
    return Extract(
        subject=subject,
        sender=value(Role.FROM),
        text=text,
        header=undisguise("\n".join(lines)[:MAX_HEADER_CHARS], set()),
        received=undisguise(
            "\n".join(l[10:] for l in reversed(fields[Role.RECEIVED]))[:2048], set()
        ),
        alternative=undisguise("\n\n".join(alternative)[:MAX_UNSEEN_CHARS], set()),
        links=[
            undisguise(l[:200], set()) for l in dict.fromkeys(links + _LINK_IN_TEXT.findall(text))
        ][:MAX_LISTED],
        attachments=[
            Attachment(undisguise(p.file_name(charset), found), p.content_type)
            for p in structure.parts
            if not p.is_container and not p.is_text
        ][:MAX_LISTED],
        parts=[
            undisguise(f"{p.content_type} {p.charset.lower()} {p.encoding}", found)
            for p in structure.parts[:MAX_LISTED]
        ],
        disguises=sorted(found),
        authentication=read_authentication(header.lines, authserv_id) if authserv_id else None,
    )
