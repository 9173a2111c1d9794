import email
import email.policy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.mail.editing import Edits, edit, field_values, is_verdict_field, tag_subject

OURS = b"X-Spam-Status: No"


def edited(raw: bytes, tag: str | None = None) -> bytes:
    return b"".join(edit(raw, Edits([("X-Spam-Status", "No")], is_verdict_field, tag)))


def subject_of(raw: bytes) -> str:
    return str(email.message_from_bytes(raw, policy=email.policy.default)["Subject"])


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"To: a\r\n\r\nbody\r\n", b"%b\r\nTo: a\r\n\r\nbody\r\n"),
        (b"To: a\n\nbody\n", b"%b\nTo: a\n\nbody\n"),
        (b"To: a\n", b"%b\nTo: a\n"),
        (b"To: a", b"%b\r\nTo: a"),
        (
            b"From a Mon Jan  6 09:00 2025\nTo: a\r\n",
            b"From a Mon Jan  6 09:00 2025\n%b\r\nTo: a\r\n",
        ),
        (b"From : a\n\nbody", b"%b\nFrom : a\n\nbody"),
        (b"Subject: a\nno empty line", b"%b\nSubject: a\nno empty line"),
        (b"\nX-Spam: body\n", b"%b\n\nX-Spam: body\n"),
        (b"only text\n", b"%b\n\nonly text\n"),
        (b" continuation\nTo: a\n\n", b"%b\n\n continuation\nTo: a\n\n"),
        (b"", b"%b\r\n\r\n"),
    ],
)
def test_our_fields_go_on_top_with_the_messages_line_ends(raw, expected):
    assert edited(raw) == expected % OURS


@pytest.mark.parametrize(
    "forged",
    [
        b"X-Spam: Yes\r\nx-spam-flag: YES\r\nX-SPAM-FLAG: YES\r\n",
        b"X-Spam-Status: Yes,\r\n\tscore=9\r\n \r\n more\r\n",
        b"X-Spam-Flag \t: YES\r\n",
        b"X-Spam-Flag:YES\r\nX-Spamd-Bar:\r\nX-Rspamd-Score: 1\r\nX-Bogosity: Spam\r\n",
        b"\xef\xbb\xbfX-Spam-Flag: YES\r\n",
    ],
)
@pytest.mark.parametrize("before", [b"", b"To: a\r\n", b"To: a\r\nnot a field\r\n"])
def test_forged_fields_go_and_nothing_else(before, forged):
    after = b"X-Spammer: kept\r\n\r\nX-Spam-Flag: in the body\r\n.\r\n\x0c \r\n"

    assert edited(before + forged + after) == OURS + b"\r\n" + before + after


@pytest.mark.parametrize(
    ("raw", "rest"),
    [
        (b"To: a\r\nCc: b\rX-Spam: Yes\r\nDate: c\r\n\r\n", b"To: a\r\nCc: b\r\nDate: c\r\n\r\n"),
        (b"To: a\r\nCc: b\nX-Spam: Yes\nDate: c\r\n\r\n", b"To: a\r\nCc: b\nDate: c\r\n\r\n"),
        (b"To: a\r\n\r\r\nX-Spam: Yes\r\n\r\n", b"To: a\r\n\r\r\n\r\n"),
        (b"To: a\r\nX-Spam: Yes\rCc: b\r\n\r\n", b"To: a\r\nCc: b\r\n\r\n"),
    ],
)
def test_bare_line_ends_do_not_shelter_a_forged_field(raw, rest):
    assert edited(raw) == OURS + b"\r\n" + rest


def test_a_from_line_with_a_bare_cr_does_not_shelter_a_forged_field():
    result = edited(b"From a Mon Jan  6 09:00 2025\rX-Spam: Yes\nTo: a\n\n")

    assert email.message_from_bytes(result).items() == [("X-Spam-Status", "No")]


def test_filtering_twice_leaves_one_set_of_fields_and_one_tag():
    once = edited(b"Subject: hi\n\nbody", "[SPAM]")

    assert edited(once, "[SPAM]") == once == OURS + b"\nSubject: [SPAM] hi\n\nbody"


def test_a_value_cannot_start_a_field_of_its_own():
    head, _ = edit(b"To: a\n", Edits([("X-Spam-Note", "a\r\n\r\nBcc: b")], is_verdict_field))

    assert head == b"X-Spam-Note: a\n\tBcc: b\nTo: a\n"


def test_the_body_is_not_copied():
    raw = b"To: a\n\nbody"

    head, rest = edit(raw, Edits([], is_verdict_field))

    assert (head, rest) == (b"To: a\n\n", b"body")
    assert rest.obj is raw


@pytest.mark.parametrize("tag", ["[SPAM]", "*** SPAM ***", "[迷惑メールの可能性があります]"])
@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (b"Subject: plain\r\n", " plain"),
        (b"subject:tight\r\n", " tight"),
        (b"Subject: =?UTF-8?B?R3LDvA==?=\r\n =?UTF-8?B?w59l?=\r\n", " Grüße"),
        (b"Subject:\r\n =?UTF-8?Q?caf=C3=A9?=\r\n", " café"),
        (b"Subject:\r\n", ""),
        (b"", ""),
    ],
)
def test_a_tagged_subject_decodes_to_tag_space_original(field, subject, tag):
    tagged = edited(b"To: a\r\n" + field + b"\r\nSubject: body", tag)

    assert subject_of(tagged).strip() == tag + subject
    assert tagged.isascii()
    assert tagged.endswith(b"\r\n\r\nSubject: body")
    assert edited(tagged, tag) == tagged


def test_tagging_keeps_the_leading_space_as_a_milter_gets_it():
    assert tag_subject(b" hi", "[SPAM]") == b" [SPAM] hi"
    assert tag_subject(b"hi", "[SPAM]") == b"[SPAM] hi"


def test_field_values_are_unfolded_and_come_from_the_header_only():
    raw = b"X-A: one\r\n two\r\nx-a : \xff\r\n\r\nX-A: body"

    assert field_values(raw, "x-a") == [b"one two", b"\xff"]


PIECES = [b"X-Spam-Flag:", b"x-spam :", b"Subject:", b"To:", b"From ", b"word", b" ", b"\xff"]
ODD_MAIL = st.lists(st.sampled_from([*PIECES, b"\n", b"\r\n", b"\r"]), max_size=25).map(b"".join)


@given(ODD_MAIL, st.sampled_from([None, "[SPAM]"]))
def test_whatever_the_header_a_parser_finds_our_verdict_and_no_other(raw, tag):
    result = edited(raw, tag)

    fields = email.message_from_bytes(result).items()
    assert [field for field in fields if is_verdict_field(field[0].lower())] == [
        ("X-Spam-Status", "No")
    ]
    if b"\n" in result:
        header = re.split(rb"\n\r?\n", result)[0]
        assert not re.search(rb"(?i)[\r\n]x-spam(-flag)? *:", header)


@given(ODD_MAIL)
def test_the_body_is_never_touched(header):
    body = b"\r\n\r\nX-Spam-Flag: YES\r\nSubject: a\r\n"

    assert edited(b"To: a\r\n" + header + b"." + body, "[SPAM]").endswith(body)


@given(ODD_MAIL.filter(lambda raw: b"spam" not in raw.lower()))
def test_mail_without_forged_fields_only_gains_ours(raw):
    assert raw in {
        edited(raw).replace(OURS + end * lines, b"", 1)
        for end in (b"\r\n", b"\n", b"\r")
        for lines in (1, 2)
    }
