"""Pad spam with real ham, as a spammer does who hopes to drown out the pitch."""

import base64
import html
import quopri
import random
from collections.abc import Iterator
from email import message_from_bytes
from email.message import Message

from benchmarks.corpus import Corpus, Mail

PADDING_BYTES = 1500
ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def padded_spam(corpus: Corpus) -> list[Mail]:
    """The spam of the second half. Its padding is from ham that the filters have learned."""
    ham = [raw for is_spam, raw in corpus.first_half if not is_spam]
    chance = random.Random(0)
    return [
        Mail(True, _pad(raw, _padding(ham, chance)))
        for is_spam, raw in corpus.second_half
        if is_spam
    ]


def _padding(ham: list[bytes], chance: random.Random) -> str:
    text = ""
    while len(text) < PADDING_BYTES:
        for part in _text_parts(chance.choice(ham)):
            if part.get_content_subtype() == "plain":
                text += part.get_payload(decode=True).decode("ascii", "ignore") + "\n"
    return text[:PADDING_BYTES]


def _pad(raw: bytes, padding: str) -> bytes:
    """Add the padding to each text part, where every filter must read it."""
    for part in _text_parts(raw):
        text = part.get_payload(decode=True)
        added = (html.escape(padding) if part.get_content_subtype() == "html" else padding).encode()
        old, new = text, b"\n".join([text, added])
        if encode := ENCODERS.get(str(part["Content-Transfer-Encoding"]).strip().lower()):
            old, new = part.get_payload().encode("ascii", "replace"), encode(new)
        if old in raw:
            start = raw.rindex(old)
            raw = raw[:start] + new + raw[start + len(old) :]
    return raw


def _text_parts(raw: bytes) -> Iterator[Message]:
    return (
        part for part in message_from_bytes(raw).walk() if part.get_content_maintype() == "text"
    )
