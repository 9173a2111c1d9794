"""Undo transfer encodings, charsets and encoded words. Damage costs characters, never an error."""

import binascii
import codecs
import re
from functools import lru_cache

import webencodings

MAX_FIELD_CHARS = 102_400  # Postfix's header_size_limit
MAX_REPAIRS = 100_000  # of one kind in one part; each takes memory

# Where mail differs from the web. A sender who says ASCII and sends more has declared nothing.
_MAIL_LABELS = {
    **dict.fromkeys(["", "us-ascii", "ascii", "ansi_x3.4-1968"], "utf-8"),
    **dict.fromkeys(["utf-7", "unicode-1-1-utf-7"], "utf-7"),
    **dict.fromkeys(["iso-2022-kr", "csiso2022kr"], "iso2022_kr"),
    **dict.fromkeys(["cp936", "ms936", "windows-936", "euc-cn", "gb2312_charset"], "gb18030"),
    **dict.fromkeys(["cp950", "big-5", "chinesebig5"], "cp950"),
    **dict.fromkeys(["cp949", "ms949", "uhc", "ks_c_5601"], "cp949"),
    **{label: label for label in ["cp437", "cp850", "cp852", "cp874", "cp932", "utf-32"]},
    "hz-gb-2312": "hz",
    "iso-2022-jp-2": "iso2022_jp_2",
    "utf-16": "utf-16",
}
# Python's codecs of these names are narrower than what senders mean by them.
_WIDER_CODECS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
_NOT_CHARSETS = ("replacement", "x-user-defined")

_BASE64_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64_ALPHABET + b"="))
_MAX_MENDED_BYTES = 256 * 1024  # mending costs a call for each bad byte
_MAY_BE_ESCAPED = re.compile(rb">From ")  # quicker than `in`
_ESCAPED_FROM = re.compile(rb"^>++(?=From )", re.MULTILINE)
_ENCODED_WORD = re.compile(r"=\?([^?\s]{1,64})\?([bq])\?([^?]*+)\?=", re.IGNORECASE)
_WINDOWS_1252 = bytes(range(256)).decode("cp1252", "replace")
_UNMARKED_UTF16 = re.compile(rb"\0?(?:[\t-~]\0){4}")
_ASCII_WORDS = re.compile(rb"[a-z]{3} [a-z]{3}")  # which a false start of UTF-16 must not hide
_RAW_BYTE = re.compile("[\udc80-\udcff]")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1").translate(
        _WINDOWS_1252
    ), error.end


# A byte that its charset does not allow is most often Western, and is evidence in any case.
codecs.register_error("spamd.windows-1252", _as_windows_1252)


def decode_text(data: bytes, charset: str) -> str:
    """Decode by what the label means, or as UTF-8. The text never holds a lone surrogate."""
    codec = _codec(charset[:64])
    errors = "spamd.windows-1252" if len(data) <= _MAX_MENDED_BYTES else "replace"
    try:
        text = data.decode(codec, errors)
    except (RuntimeError, UnicodeError):  # ISO-2022-JP-2 gives up without asking the handler
        return data.decode("utf-8", errors)
    # UTF-7 can spell half a surrogate pair, which nothing could encode again.
    return text.encode("utf-8", "ignore").decode() if codec == "utf-7" else text


def decode_document(data: bytes, charset: str) -> str:
    """Decode a part's text. As in a browser, a byte order mark overrules the label."""
    if data.startswith(codecs.BOM_UTF8):
        return decode_text(data.removeprefix(codecs.BOM_UTF8), "utf-8")
    if charset in ("", "utf-16") and _UNMARKED_UTF16.match(data) and not _ASCII_WORDS.search(data):
        return decode_text(data, "utf-16le" if data[0] else "utf-16be")
    is_marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and charset != "utf-32"
    return decode_text(data, "utf-16" if is_marked else charset)


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    label = label.partition("*")[0].lower()  # RFC 2231 section 5: a language may follow
    if label in _MAIL_LABELS:
        return _MAIL_LABELS[label]
    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is None or encoding.name in _NOT_CHARSETS:
        return "utf-8"
    name: str = encoding.codec_info.name
    return _WIDER_CODECS.get(name, name)


def without_mbox_escapes(data: bytes) -> bytes:
    """Drop every `>` before `From `, since nobody can tell how many of them an mbox added."""
    may_be_escaped = b">" in data and _MAY_BE_ESCAPED.search(data)  # attachments have no ">"
    return _ESCAPED_FROM.sub(b"", data, MAX_REPAIRS) if may_be_escaped else data


def decode_transfer(data: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        return _decode_base64(data)
    data = without_mbox_escapes(data)
    if encoding == "quoted-printable":
        return binascii.a2b_qp(data.replace(b"\r", b"").rstrip())
    return data


def _decode_base64(data: bytes) -> bytes:
    # Some senders pad every line, and others nothing.
    runs = data.translate(None, _NOT_BASE64).split(b"=", MAX_REPAIRS)
    runs[-1] = runs[-1].replace(b"=", b"")
    whole_runs = (run[:-1] if len(run) % 4 == 1 else run for run in runs if run)
    return b"".join([binascii.a2b_base64(run + b"==") for run in whole_runs])


def decode_field(value: str, charset: str) -> str:
    """Decode encoded words (RFC 2047), and raw bytes that are not UTF-8 as `charset`."""
    value = value[:MAX_FIELD_CHARS]
    if "\x1b" in value or (not value.isascii() and _RAW_BYTE.search(value)):
        value = decode_text(value.encode("utf-8", "surrogateescape"), charset)
    return _decode_words(value) if "=?" in value else value


def _decode_words(value: str) -> str:
    first, *pieces = _ENCODED_WORD.split(value)
    decoded = [first]
    pending = b""
    for at in range(0, len(pieces), 4):
        charset, encoding, payload, after = pieces[at : at + 4]
        data = payload.encode("utf-8", "replace")
        pending += _decode_base64(data) if encoding in "bB" else binascii.a2b_qp(data, header=True)
        adjacent = at + 4 < len(pieces) and not after.strip()
        # Senders cut words in the middle of a character, so neighbours are decoded together.
        if not (adjacent and pieces[at + 4] == charset):
            decoded += [decode_text(pending, charset), "" if adjacent else after]
            pending = b""
    return "".join(decoded)
