"""No bytes, under any charset label, may stop a message from being read, taught or tagged."""

from base64 import b64encode
from urllib.parse import quote_from_bytes

import pytest
import webencodings
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spamd.mail import decoding
from spamd.mail.editing import tag_subject
from spamd.mail.extract import pack, unpack
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail

LABEL_BY_CODEC = {
    decoding._codec(label): label for label in [*webencodings.LABELS, *decoding._MAIL_LABELS]
}
# What switches the state of a codec, or begins a character that may then be cut short.
SHIFTS = [
    *(b"\x1b", b"\x1b$B", b"\x1b(J", b"\x1b$)C", b"\x1b$(D", b"\x1b.A", b"\x1b.J", b"\x1bN"),
    *(b"\x0e", b"\x0f", b"~{", b"~}", b"+2AA-", b"+3IA-", b"+", b"\xff\xfe", b"\x00\xd8", b"\0"),
    *(b"\x81\x30", b"\x8f", b"\xa4\xd4", b"\xed\xa0\x80", b"a"),
]


def everywhere(label: str, data: bytes) -> bytes:
    """A message with these bytes in each place where a label decides how they are read."""
    word = b"=?%b?b?%b?=" % (label.encode(), b64encode(data))
    parameter = f"{label}''{quote_from_bytes(data)}".encode()
    bare = data.translate(None, b"\r\n")
    charset = b"charset=" + label.encode()
    return b"\n".join(
        [
            *(b"%b: %b %b" % (name, word, bare) for name in (b"From", b"Subject", b"X-Note")),
            b"Content-Type: multipart/mixed; boundary=b; %b\n" % charset,
            b"--b\nContent-Type: text/plain; %b; name*=%b\n\n%b" % (charset, parameter, data),
            b"--b\nContent-Type: text/html\n\n<meta %b><a href='//%b'>%b" % (charset, data, data),
            b"--b\nContent-Type: multipart/mixed; boundary*=%b\n" % parameter,
            b'--b\nContent-Type: image/png; name="%b %b"\n' % (word, bare),
            b"--b\n\nClaim your reward\n--b--",
        ]
    )


@pytest.mark.parametrize("label", LABEL_BY_CODEC.values())
@settings(max_examples=15)
@given(st.lists(st.sampled_from(SHIFTS) | st.binary(max_size=3), max_size=12).map(b"".join))
@example(b"\x1b.J\x1bNa")
@example(b"+2AA-\x1b")
def test_any_bytes_in_any_charset_are_read(label, data):
    raw = everywhere(label, data)

    extract = read_mail(raw)

    assert extract.text.endswith("Claim your reward")
    assert unpack(pack(extract)) == extract
    assert len(identity(original(raw))) == 16
    assert tag_subject(raw.split(b"\n")[1], "[SPAM]").startswith(b"[SPAM] ")


@pytest.mark.parametrize("label", ["", "; charset=utf-16"])
@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_mark(label, codec):
    raw = f"Content-Type: text/html{label}\n\n".encode() + "<html>Ваш приз".encode(codec)

    assert read_mail(raw).text == "Ваш приз"


def test_a_false_start_of_utf_16_hides_nothing():
    assert read_mail(b"\n" + "Dear".encode("utf-16-le") + b" buy now").text == "Dear buy now"
