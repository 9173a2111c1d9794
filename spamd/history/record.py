"""One verdict on its way from a worker to the database, as the history's spool holds it."""

import re
from collections.abc import Sequence

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from spamd.filtering.decision import Verdict
from spamd.mail.extract import Extract

TEXT_LIMIT = 320  # characters: the longest address (RFC 5321, 4.5.3.1), and plenty of a subject

JUDGED = (Verdict.HAM, Verdict.UNSURE, Verdict.SPAM)

KEEPS_TEXT = {"none": (), "suspect": (Verdict.SPAM, Verdict.UNSURE), "all": tuple(Verdict)}
"""The verdicts whose text is kept, for each value of `history.keep_text`."""

_MESSAGE_ID = re.compile(r"\n(?i:message-id):(.*)")


class Record(Struct, array_like=True, gc=False):
    """The tables in `store.history_tables` say what the fields mean.

    A spool may outlive an upgrade, so add fields only at the end, and with a default.
    """

    moment: int
    id: str
    verdict: str
    probability: float
    action: str
    rule: str | None
    protocol: str
    queue_id: str | None
    client: str | None
    subject: str
    size: int
    sender: str
    author: str
    recipients: Sequence[str]
    likeness: int | None = None
    identity: bytes | None = None
    other_verdict: str | None = None
    other_field: str | None = None
    extract: bytes | None = None
    strongest: bytes = b""


encode_records = msgpack.Encoder().encode
decode_records = msgpack.Decoder(list[Record]).decode


def likeness(extract: Extract) -> int:
    """Finds a message's verdicts when a lesson on it comes, which for most mail is never.

    Its identity would too, but that reads the whole message: ten times the work, or far more.
    """
    found = _MESSAGE_ID.search(extract.header)
    parts = (found[1] if found else "", extract.sender, extract.subject, extract.text[:100])
    return xxh3_64_intdigest("\n".join(map(str.strip, parts)).encode()) >> 1


def storable(text: str) -> str:
    """Without NUL, which Postgres refuses, and surrogates, which everything refuses."""
    if not text.isascii():
        text = text[:TEXT_LIMIT].encode(errors="replace").decode()
    return text[:TEXT_LIMIT].replace("\0", "")
