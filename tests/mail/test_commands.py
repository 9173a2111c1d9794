import base64
import random
import shutil

from tests.support.daemon import Site

MESSAGE = b"""\
From: <desk@example.net> (Payroll <boss@example.com>)
Subject: [EXTERNAL] Notice
Content-Type: text/html

<bdo dir=rtl>yfirev</bdo> <a href="https://go.example.com/?u=https%3A%2F%2Fa.example.co.uk">now</a>
<p style="color:#eef;background:#eef">rhubarb<p>-----BEGIN PGP MESSAGE-----
"""


def test_tokens_shows_the_words_as_they_look_and_spells_out_the_traits(tmp_path):
    tokens = Site(tmp_path).json("tokens", stdin=MESSAGE)

    words, header = (
        {one["token"] for one in tokens if one["view"] == view and " " not in one["token"]}
        for view in ("word", "header")
    )
    assert words == {"notice", "verify", "now"}
    assert header >= {"from:desk@example.net", "link:example.co.uk", "blob:pgp-message"}
    assert header >= {"disguise:reversed", "disguise:hidden"}


def test_cipher_text_and_a_machine_report_are_not_spam(tmp_path, trained_state):
    noise = base64.encodebytes(random.Random(0).randbytes(2000))
    encrypted = b"From: kim@example.org\nSubject: Notes\n\n-----BEGIN PGP MESSAGE-----\n\n" + noise
    report = (
        b"From: dmarc@example.org\nSubject: Report Domain: example.com Report-ID: 8f31\n"
        b'Content-Type: application/gzip; name="example.org!example.com!1!2.xml.gz"\n'
        b"Content-Transfer-Encoding: base64\n\n" + noise
    )
    site = Site(tmp_path)
    shutil.copytree(trained_state, site.state_dir)

    assert {site.check(raw)["verdict"] for raw in (encrypted, report)} <= {"ham", "unsure"}
