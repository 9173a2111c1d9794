"""Every copy of a message reads the same and is the same lesson; other messages are not."""

import re

import pytest

from spamd.mail.editing import Edits, edit, is_verdict_field, tag_note
from spamd.mail.identity import identities, identity, original
from spamd.mail.reading import read_mail
from tests.support import recent_mail

PLAIN = b"From: a@example.com\r\nSubject: lunch\r\n\r\nHello\r\nFrom now on\r\n>From then\r\n"
MESSAGES = {
    "plain": PLAIN,
    "piled CRs": b"Subject: a\r\n\r\none\r\r\r\ntwo\r\n",
    "no subject": b"From: a@example.com\r\n\r\nHello\r\n",
    "no empty line": b"Subject: lunch\r\nat noon\r\nFollow-up: none\r\n",
    **{
        kind.__name__: kind()
        for kind in (recent_mail.newsletter, recent_mail.invoice, recent_mail.chinese_offer)
    },
}
POSTMARK = b"From a@example.com  Mon Jan  6 09:00:00 2025\n"
LATER_FIELDS = b"""\
Return-Path: <a@example.com>
Delivered-To: office@example.org
X-Original-To: info@example.org
X-Envelope-From: <a@example.com>
Received: from relay.example.org (relay.example.org [198.51.100.7])
\tby store.example.org with LMTP id 1; Mon, 6 Jan 2025 09:00:02 +0000
Authentication-Results: mx.example.org; dkim=pass header.d=example.com
Received-SPF: pass
x-spam-flag: YES
X-Spam-Status: No,
 score=-9
X-Spam: Yes
X-Spam-Prev-Subject: forged
X-Spamd-Bar: +++
X-Rspamd-Action: no action
X-Bogosity: Spam
X-Virus-Scanned: amavis
X-Example-MailScanner: clean
Status: RO
X-Keywords: Junk
X-UID: 7
X-Mozilla-Status: 0001
Content-Length: 5
"""


def filtered(raw: bytes, tag: str) -> bytes:
    fields = [("X-Spam-Flag", "YES"), *tag_note(tag)]
    return b"".join(edit(raw, Edits(fields, is_verdict_field, tag)))


COPIES = {
    "LF": lambda raw: raw.replace(b"\r\n", b"\n"),
    "CR": lambda raw: re.sub(rb"\r+\n", b"\r", raw),
    "converted twice": lambda raw: raw.replace(b"\n", b"\r\n"),
    "BOM": lambda raw: b"\xef\xbb\xbf" + raw,
    "BOM, filtered": lambda raw: filtered(b"\xef\xbb\xbf" + raw, "[SPAM]"),
    "mboxo": lambda raw: POSTMARK + raw.replace(b"\nFrom ", b"\n>From ") + b"\n",
    "mboxrd": lambda raw: POSTMARK + re.sub(rb"\n(>*From )", rb"\n>\1", raw) + b"\n",
    "blank lines": lambda raw: raw + b"\r\n" * 5000,
    "no last line end": lambda raw: raw.rstrip(),
    "delivered": lambda raw: LATER_FIELDS + raw,
    **{
        f"tagged {tag}": lambda raw, tag=tag: filtered(raw, tag)
        for tag in ["[SPAM]", "***SPAM***", "*** Spam ***", "{Spam?}", "UBE:", "[迷惑メール]"]
    },
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("name", MESSAGES)
def test_a_copy_reads_the_same_and_is_the_same_lesson(name, copy):
    raw = MESSAGES[name]
    stored = COPIES[copy](raw)

    assert read_mail(stored) == read_mail(raw)
    assert identity(stored) == identity(raw)


def test_text_without_a_header_is_the_same_after_the_filter():
    raw = b" indented\nSubject: not a field\n\ntext\n"

    assert read_mail(filtered(raw, "[SPAM]")) == read_mail(raw)
    assert identity(filtered(raw, "[SPAM]")) == identity(raw)


def test_a_tag_does_not_change_the_identity_of_a_huge_subject():
    raw = b"Subject: " + b"=?utf-8?q?word?=\n " * 10_000 + b"end\n\ntext"

    assert identity(filtered(raw, "[SPAM]")) == identity(raw)


def test_a_list_name_is_not_taken_for_a_tag():
    assert read_mail(b"Subject: [spam-talk] rules\n\n").subject == "[spam-talk] rules"


def test_messages_that_look_alike_from_outside_are_different_lessons():
    def with_attachment(last_byte: bytes) -> bytes:
        attachment = ("a.bin", "application/zip", bytes(1_500_000) + last_byte)
        return recent_mail.compose("a@example.com", "hi", attachment=attachment)

    messages = [
        with_attachment(b"1"),
        with_attachment(b"2"),
        PLAIN,
        PLAIN + b"PS",
        b"Reminder: pay today",
        b"Reminder: pay tomorrow",
        PLAIN.replace(b"lunch", b"Lunch"),
        PLAIN.replace(b"a@", b"b@"),
        PLAIN.replace(b"Hello\r\n", b"Hello"),
        b"Message-ID: <a@example.com>\r\n" + PLAIN,
        b"Message-ID: <A@example.com>\r\n" + PLAIN,
        b"To: c@example.org\r\n" + PLAIN,
    ]

    assert len({identity(raw) for raw in messages}) == len(messages)


def test_identity_never_changes_since_ledgers_hold_it():
    assert identity(PLAIN).hex() == "a066e46a799159899218c68966ed6fd8"


def report(inner: bytes) -> bytes:
    return (
        b'Subject: lunch\nX-Spam-Flag: YES\nContent-Type: multipart/mixed; boundary="=_1"\n\n'
        b"--=_1\nContent-Type: text/plain\n\nThis is probably spam.\n\n"
        b"--=_1\nContent-Type: message/rfc822; x-spam-type=original\n\n%b\n--=_1--\n" % inner
    )


def test_the_original_is_taken_out_of_a_spamassassin_report():
    assert original(report(PLAIN)) == PLAIN


def test_a_forwarded_report_is_not_unwrapped():
    raw = b"Content-Type: message/rfc822\n\n" + report(PLAIN)

    assert original(raw) == raw


def test_a_subject_that_spamassassin_rewrote_is_restored():
    raw = PLAIN.replace(b"lunch", b"(score 9) lunch\r\nX-Spam-Prev-Subject: lunch")

    assert identity(original(raw)) == identity(PLAIN)


def test_a_forged_previous_subject_is_not_believed():
    raw = PLAIN.replace(b"lunch", b"lunch\r\nX-Spam-Prev-Subject: other words")

    assert original(raw) == raw


@pytest.mark.parametrize(
    ("tagged", "subject"),
    [
        ("[EXTERNAL] lunch", "lunch"),
        ("***UNCHECKED*** [Extern]: [SPAM] lunch", "lunch"),
        ("EXTERNAL: Re: (External Email) lunch", "Re: lunch"),
        ("AW: Fwd: ***SPAM*** lunch", "AW: Fwd: lunch"),
        ("[club] Re: {Spam?} lunch [EXTERNAL]", "[club] Re: lunch"),
        ("[ESTERNO] [Correo externo] [EKSTERN] 【外部メール】lunch", "lunch"),
        ("[ВНЕШНЯЯ ПОЧТА] [WARNING: MESSAGE ENCRYPTED] lunch", "lunch"),
        ("\u26a0\ufe0f [EXTERNAL EMAIL - USE CAUTION] - lunch", "lunch"),
        ("EXTERNAL - lunch", "lunch"),
        ("Automatic reply: Antwort: [SPAM] lunch", "Automatic reply: Antwort: lunch"),
        ("回复\uff1a[Spam-Verdacht] lunch", "回复\uff1alunch"),
        ("External auditors (spam) [v2]", "External auditors (spam) [v2]"),
    ],
)
def test_a_tagged_copy_reads_the_same_and_is_the_same_lesson(tagged, subject):
    copy, plain = (PLAIN.replace(b"lunch", one.encode()) for one in (tagged, subject))

    assert read_mail(copy) == read_mail(plain)
    assert read_mail(copy).subject == subject
    assert identity(copy) == identity(plain)


def test_a_tagged_message_is_still_known_by_the_identity_that_version_0_1_gave_it():
    tagged = b"From: a@example.com\nSubject: [EXTERNAL] lunch\n\nHello\n"

    assert identities(tagged)[1].hex() == "dcdb27310b962bd23cbf217e2adc13ee"
    assert identities(PLAIN)[1] is None
