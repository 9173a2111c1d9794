"""Put a spam tag on a subject, and read a subject without one."""

import re
from base64 import b64encode

from spamd.mail.decoding import decode_field
from spamd.mail.fields import TAG_FIELD, Fields

MAX_TAG_CHARS = 60

_USUAL_TAGS = re.compile(
    r"""(?:(?:
        [\[{(<*]{1,9} [ ]? (?:(?:possible|probable|probably|suspected|likely)[ _-])?
        (?:spam|junk|unsure|phishing|suspicious|спам) (?:[ :?!_=-][\d ./?!%]{0,12})?
        [\]})>*]{1,9} (?:\([\d.]{1,6}\))? :?
      | (?-i:SPAM):
    )\s*){1,9}""",
    re.VERBOSE | re.IGNORECASE,
)
_STARTS_ENCODED = re.compile(rb"=\?[^?\s]++\?[bBqQ]\?[^?]*+\?=")
_CHARS_A_WORD = 11  # at four bytes each, an encoded word stays within its 75 characters


def read_subject(fields: Fields, charset: str = "") -> str:
    """The decoded subject, without the tag that `tag_note` recorded or any of the usual ones."""
    subject = _decoded(fields.subject, charset)
    if fields.tag_notes:
        subject = subject.removeprefix(_decoded(fields.tag_notes, "")[:MAX_TAG_CHARS]).lstrip()
    usual = _USUAL_TAGS.match(subject)
    return subject[usual.end() :] if usual else subject


def _decoded(lines: list[str], charset: str) -> str:
    return decode_field(lines[0].partition(":")[2], charset).strip() if lines else ""


def tag_note(tag: str) -> list[tuple[str, str]]:
    """The field to add beside an unusual tag, so that the tag is never learned as evidence."""
    return [] if _USUAL_TAGS.fullmatch(tag) else [(TAG_FIELD, _encode(tag).decode())]


def tag_subject(value: bytes, tag: str) -> bytes:
    """A raw Subject value that decodes to the tag, a space and the subject. Tags only once."""
    subject = value.lstrip()
    decoded = decode_field(subject.decode("utf-8", "surrogateescape"), "")
    if f"{decoded} ".split()[: len(tag.split())] == tag.split():
        return value
    indent = value[: len(value) - len(subject)]
    if not subject:
        return indent[:1].strip(b"\r\n") + _encode(tag)
    # Space between two encoded words is not shown (RFC 2047 section 6.2), so it goes inside.
    both_encoded = not _is_plain(tag) and _STARTS_ENCODED.match(subject)
    return indent + _encode(f"{tag} " if both_encoded else tag) + b" " + subject


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "=?" not in text


def _encode(text: str) -> bytes:
    if _is_plain(text):
        return text.encode()
    words = (text[at : at + _CHARS_A_WORD] for at in range(0, len(text), _CHARS_A_WORD))
    return b" ".join(b"=?UTF-8?B?%b?=" % b64encode(word.encode()) for word in words)
