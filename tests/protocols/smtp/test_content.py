"""What arrives is what was sent, but for our fields."""

import base64
import subprocess

import dkim
import pytest

from tests.support.programs import require
from tests.support.proxy import HAM, REJECTING, SPAM, without_our_fields

HEAD = b"From: sender@example.org\r\nSubject: Figures\r\n\r\n"
MULTIPART = (
    b'Content-Type: multipart/mixed; boundary="b"\r\n\r\n'
    b"--b\r\nX-Spam-Flag: YES\r\n\r\nIn a part\r\n--b--\r\n"
)
AWKWARD = {
    "dots and spaces": HEAD + b".\r\n..x\r\nform\x0cfeed\r\ntrailing \r\n.\r\n",
    "8-bit text, NUL and bare CR": HEAD + b"Gr\xfc\xdfe \xe2\x82\xac \x00 a\rb\r.\rc\r\n",
    "a line of 2 MB": HEAD + b"x" * 2_000_000 + b"\r\n",
    "nothing but dots": HEAD + b".\r\n" * 300_000,
    "multipart": MULTIPART,
    "broken MIME": b'Content-Type: multipart/mixed; boundary="\r\n\r\n--\r\n=?x?\r\n',
    "no body": b"Subject: Only a header\r\n",
}


@pytest.mark.parametrize("message", AWKWARD.values(), ids=AWKWARD)
async def test_message_is_relayed_byte_for_byte_below_our_fields(proxy, next_hop, message):
    assert await proxy.send(message) == [250]

    [delivery] = next_hop.accepted
    assert delivery.content.endswith(message)
    assert without_our_fields(delivery.content.removesuffix(message)) == b""
    assert delivery.headers["X-Spam-Status"].startswith("No, ")


@pytest.mark.parametrize("dot", [b"\n.\r\n", b"\n.\n", b"\r\n.\n", b"\r.\r\n", b"\r\n.\r\r\n"])
async def test_dot_between_bare_line_ends_splits_the_message_at_neither_hop(proxy, next_hop, dot):
    second = b"MAIL FROM:<boss@example.net>\r\nRCPT TO:<staff@example.net>\r\nDATA\r\nPay\r\n"
    client = await proxy.client()
    await client.begin()

    client.write(HEAD + b"Hello" + dot + second + b".\r\nQUIT\r\n")

    assert [(await client.reply())[:3], (await client.reply())[:3]] == ["250", "221"]
    [delivery] = next_hop.accepted
    assert delivery.content.endswith(second)


async def test_forged_verdicts_are_replaced_by_ours(proxy, next_hop):
    await proxy.send(b"X-Spam: Yes\r\nx-spam-flag: YES\r\nx-spam-flag: YES\r\n" + HAM)
    await proxy.send(b"X-Spam-Status: No,\r\n\tscore=-9\r\n" + SPAM)

    ham, spam = next_hop.accepted
    assert without_our_fields(ham.content) == HAM
    assert b"yes" not in ham.content.lower()
    assert without_our_fields(spam.content) == SPAM
    assert [status[:4] for status in spam.headers.get_all("X-Spam-Status")] == ["Yes,"]


async def test_fields_go_below_a_leading_from_line(proxy, next_hop):
    await proxy.send(b"From sender@example.org Mon Jan  4 09:00:00 2027\r\n" + HAM)

    assert next_hop.accepted[0].content.split(b"\r\n")[1].startswith(b"X-Spam-")


async def test_subject_tag_keeps_an_encoded_subject_and_supplies_a_missing_one(proxy, next_hop):
    proxy.configure(policy={"subject_tag": "[SPAM]"})
    encoded = b"Subject: =?UTF-8?B?R3LDvMOfZQ==?=\r\n =?UTF-8?B?IGF1cyBLw7Zsbg==?=\r\n"

    await proxy.send(SPAM.replace(b"Subject: Offer\r\n", encoded))
    await proxy.send(SPAM.replace(b"Subject: Offer\r\n", b""))

    subjects = [delivery.headers["Subject"] for delivery in next_hop.accepted]
    assert subjects == ["[SPAM] Grüße aus Köln", "[SPAM]"]


async def test_shadow_mode_delivers_what_it_would_reject(proxy, next_hop):
    proxy.configure(policy=REJECTING | {"shadow": True})

    assert await proxy.send(SPAM) == [250]
    assert "X-Spam-Flag" not in next_hop.accepted[0].headers


@pytest.mark.parametrize("canonicalization", [b"simple", b"relaxed"])
async def test_dkim_signature_still_verifies(proxy, next_hop, canonicalization):
    def openssl(*words, given=None):
        command = [require("openssl", "openssl"), *words]
        return subprocess.run(command, input=given, capture_output=True, check=True).stdout

    key = openssl("genrsa", "1024")
    record = b"p=" + base64.b64encode(openssl("rsa", "-pubout", "-outform", "DER", given=key))
    message = SPAM + b".\r\n..x\r\nform\x0cfeed\r\ntrailing \r\nGr\xc3\xbc\xc3\x9fe\r\n"
    signature = dkim.sign(message, b"s", b"example.org", key, canonicalize=[canonicalization] * 2)

    await proxy.send(signature + message)

    [delivery] = next_hop.accepted
    assert delivery.headers["X-Spam-Flag"] == "YES"
    assert dkim.verify(delivery.content, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(delivery.content + b"!\r\n", dnsfunc=lambda *_, **__: record)
