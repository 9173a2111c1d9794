"""One verdict on its way from a worker to the database, as the history's spool holds it."""

from collections.abc import Sequence

from msgspec import Struct, msgpack

from spamd.filtering.decision import Verdict

TEXT_LIMIT = 320  # characters: the longest address (RFC 5321, 4.5.3.1), and plenty of a subject

JUDGED = (Verdict.HAM, Verdict.UNSURE, Verdict.SPAM)

KEEPS_TEXT = {"none": (), "suspect": (Verdict.SPAM, Verdict.UNSURE), "all": tuple(Verdict)}
"""The verdicts whose text is kept, for each value of `history.keep_text`."""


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
    identity: bytes | None = None
    other_verdict: str | None = None
    other_field: str | None = None
    extract: bytes | None = None
    strongest: bytes = b""


encode_records = msgpack.Encoder().encode
decode_records = msgpack.Decoder(list[Record]).decode


def storable(text: str) -> str:
    """Without NUL, which Postgres refuses, and surrogates, which everything refuses."""
    if not text.isascii():
        text = text[:TEXT_LIMIT].encode(errors="replace").decode()
    return text[:TEXT_LIMIT].replace("\0", "")
