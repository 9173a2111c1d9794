"""What folders, flags and users' reports mean for `learn --spam` and `learn --ham`."""

import base64
import os

import pytest

from spamd.demo import sample
from spamd.mail.identity import identity
from spamd.mailboxes.roles import NAMES, Role, role_of
from spamd.mailboxes.walk import Found, read_lessons
from tests.deploy.sieve_names import SCRIPTS, renewed
from tests.support.mailboxes import store

POSTMARK = b"From - Mon Mar  3 09:00:00 2025\n"


def read(path, is_spam=False, our_domains=()):
    """The identities of the lessons, and the reasons for what was left out."""
    items = list(read_lessons([str(path)], is_spam=is_spam, our_domains=our_domains))
    found = [identity(item.raw) for item in items if isinstance(item, Found)]
    return found, [item.reason for item in items if not isinstance(item, Found)]


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.JUNK, "Junk-E-Mail|INBOX/spamverdacht|Correo no deseado|[Gmail]/Spam|Junk/2024"),
        (Role.JUNK, "Courrier ind&AOk-sirable|&BCEEPwQwBDw-|&j,dg0TDhMPww6w-|Spam 2023|JUNK_MAIL"),
        (Role.TRASH, "Papierkorb|Gel&APY-schte Elemente|Geloeschte Objekte|Trash/Junk|Old/Trash"),
        (Role.TRASH, "E\u0301le\u0301ments supprime\u0301s|Elements supprimes|КОРЗИНА"),
        (Role.SENT, "Gesendet|Sent-2023|Archive/Sent|Posta inviata"),
        (Role.DRAFTS, "Entw&APw-rfe|Outbox|Brouillons"),
        (Role.UNCLEAR, "Lists/Spam|Junk/Not spam|LearnSpam|Quarantine|maybe junk"),
        (Role.UNCLEAR, "Old Trash|Deleted Items old|Courriers ind&AOk-sirables|Scam|Ham and spam"),
        (Role.UNCLEAR, "Unerwu\u0308nschte E-Mails|Спам старый|Спам/Не спам|Spam/Geen spam"),
        (Role.KEPT, "Scampi|Elimination|Не спам|No es spam"),
        (Role.KEPT, "INBOX|Sentinel|Binders|R&D|Q&-A|&broken-|Not Spam|non-spam|2024|Coronavirus"),
    ],
)
def test_folder_is_known_by_its_name_however_that_is_spelled(role, names):
    assert {name: role_of(name.split("/")) for name in names.split("|")} == dict.fromkeys(
        names.split("|"), role
    )


def test_special_use_mark_outranks_the_name():
    assert role_of(["Archive"], ["\\HasNoChildren", "\\junk"]) is Role.JUNK


def test_no_name_stands_in_the_table_for_two_roles():
    assert all(role_of([name]) is role for role, names in NAMES.items() for name in names)


@pytest.mark.parametrize("script", SCRIPTS)
def test_sieve_has_the_same_table(script):
    assert script.read_text() == renewed(script.read_text()), "python -m tests.deploy.sieve_names"


def test_maildir_flags_and_dovecots_keywords_keep_mail_from_being_ham(tmp_path):
    for number, flags in enumerate(["S", "", "Sb", "ST", "D", "Sa"]):
        files = store(tmp_path, "", [sample.ham(number)], flags)
    (tmp_path / "dovecot-keywords").write_text("0 $Junk\n1 NonJunk\n")

    found, reasons = read(tmp_path)

    assert set(found) == {identity(sample.ham(number)) for number in range(3)}
    assert sorted(reasons) == ["marked as a draft", "marked as deleted", "marked as junk"]
    assert read(files[0]) == ([], ["marked as junk"])


def test_deleted_copy_of_a_rescued_message_is_not_spam(tmp_path):
    store(tmp_path, "Junk", [sample.ham(0)], "ST")

    assert read(tmp_path / ".Junk", is_spam=True) == ([], ["marked as deleted"])


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ("X-Status: AD", "marked as deleted"),
        ("X-Keywords: $label1 Junk", "marked as junk"),
        ("X-Mozilla-Status: 0009", "marked as deleted"),
        ("X-Mozilla-Status2: 00200000", "marked as deleted"),
        ("X-Gmail-Labels: Spam,Unread", "in Gmail's Spam"),
        ("X-Gmail-Labels: Opened,\n Papierkorb", "in Gmail's Trash"),
        ("X-Gmail-Labels: =?UTF-8?Q?Ge=C3=B6ffnet,Entw=C3=BCrfe?=", "marked as a draft"),
        ("X-Gmail-Labels: Sent", "in Gmail's Sent"),
    ],
)
def test_mbox_fields_keep_mail_from_being_ham_but_only_in_an_mbox(tmp_path, field, reason):
    good = b"Status: Delivered\nX-Mozilla-Status: 0001\nX-Gmail-Labels: Inbox\n" + sample.ham(0)
    marked = f"{field}\n".encode() + sample.ham(1)
    (tmp_path / "takeout").mkdir()
    mbox = tmp_path / "takeout" / "All mail Including Spam and Trash.mbox"
    mbox.write_bytes(POSTMARK + good + b"\n" + POSTMARK + marked)
    store(tmp_path / "Maildir", "", [marked])
    (tmp_path / "alone.eml").write_bytes(marked)

    assert read(mbox) == read(mbox.parent) == ([identity(good)], [reason])
    assert read(tmp_path / "Maildir") == read(tmp_path / "alone.eml") == ([identity(marked)], [])


def test_only_takeouts_spam_is_spam(tmp_path):
    labels = ["Spam", "Archived,Phishing", "Inbox", "Trash", "Sent"]
    messages = [f"X-Gmail-Labels: {x}\n".encode() + sample.spam(n) for n, x in enumerate(labels)]
    (mbox := tmp_path / "takeout.mbox").write_bytes(b"\n".join(POSTMARK + m for m in messages))

    assert read(mbox, True) == ([identity(messages[0])], ["not in Gmail's Spam"] * 4)
    assert read(mbox)[0] == [identity(messages[2])]


def test_mbox_with_a_dot_in_its_name_is_a_folder_and_a_message_is_not(tmp_path):
    for name in ("Junk.bak", "Archives.Trash", "spam.2024.gz"):
        (tmp_path / name).write_bytes(POSTMARK + sample.spam(0))
    (tmp_path / "1700000000.M1.spam.example.com").write_bytes(sample.ham(0))
    (tmp_path / "draft.eml").write_bytes(POSTMARK + sample.ham(1))

    found, reasons = read(tmp_path)

    assert found == [identity(sample.ham(0)), identity(sample.ham(1))]
    assert reasons == ["Trash", "Junk", "Junk"]


def test_linked_folder_has_the_role_of_either_name(tmp_path):
    store(tmp_path, "Trash", [sample.spam(0)])
    store(tmp_path, "Filtered", [sample.spam(1)])
    (tmp_path / ".Rubbish").symlink_to(".Trash")
    (tmp_path / ".Spam").symlink_to(".Filtered")

    assert read(tmp_path) == ([], ["Junk", "Trash", "Junk", "Trash"])


def test_folder_of_ham_inside_junk_is_not_spam(tmp_path):
    store(tmp_path / "Junk", "", [sample.spam(0)])
    store(tmp_path / "Junk" / "Not spam", "", [sample.ham(0)])

    assert read(tmp_path / "Junk", True) == ([identity(sample.spam(0))], ["named as ham"])


def test_reading_leaves_the_access_time_that_tells_of_new_mail(tmp_path):
    files = [tmp_path / "mbox", *store(tmp_path / "Maildir", "", [sample.ham(0)])]
    files[0].write_bytes(POSTMARK + sample.ham(1) + b"\n" + POSTMARK + sample.ham(2))
    for file in files:
        os.utime(file, (1000, 2000))

    assert len(read(tmp_path)[0]) == 3
    assert [file.stat().st_atime for file in files] == [1000, 1000]


def forward(originals, sender="office@example.com", to="spam@example.com", top="", kind="plain"):
    head = (
        f"{top}From: {sender}\nTo: {to}\nSubject: Look\nContent-Type: multipart/mixed; boundary=b"
    )
    parts = [b"\nThese got through."]
    for raw in originals:
        parts += {
            "plain": [b"Content-Type: message/rfc822\n\n" + raw],
            "file": [
                b'Content-Type: application/octet-stream; name="a.EML"\n'
                b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(raw)
            ],
            "outlook": [b"Content-Type: application/vnd.ms-outlook\n\nxx"],
        }[kind]
    return b"\n--b\n".join([head.encode() + b"\n", *parts]) + b"\n--b--\n"


def taught(tmp_path, message, is_spam=True, **options):
    (tmp_path / "message").write_bytes(message)
    return read(tmp_path / "message", is_spam, **options)


SPAMS = [sample.spam(0), sample.spam(1)]
FROM_OUTSIDE = "Received: from x ([203.0.113.9]) by mx.example.com with ESMTPS\n"


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"kind": "file"},
        {"to": "helpdesk@example.com"},
        {"sender": "sales@example.com"},
        {"to": "report-spam@example.org"},
        {"top": FROM_OUTSIDE.replace("ESMTPS", "ESMTPSA")},
        {"top": FROM_OUTSIDE.replace("203.0.113.9", "10.1.1.9")},
    ],
)
def test_report_teaches_the_originals_and_never_the_reporter(tmp_path, how):
    assert taught(tmp_path, forward(SPAMS, **how)) == (list(map(identity, SPAMS)), [])


@pytest.mark.parametrize(
    "how",
    [
        {"sender": "desk@example.net", "to": "office@example.com"},
        {"sender": "desk@example.net"},
        {"sender": "admin@example.com", "to": "office@example.com"},
        {"to": "office@example.com"},
        {"top": FROM_OUTSIDE},
        {"top": FROM_OUTSIDE + FROM_OUTSIDE.replace("ESMTPS", "ESMTPSA")},
        {"top": "Authentication-Results: mx.example.com; dmarc=fail\n"},
        {"top": "Delivered-To: sales@example.org\n", "to": "b@example.com"},
    ],
)
def test_spam_that_merely_carries_a_message_is_taught_itself(tmp_path, how):
    spam = forward([sample.ham(0)], **how)

    assert taught(tmp_path, spam) == ([identity(spam)], [])


def test_stranger_cannot_make_a_report_by_writing_to_their_own_address_for_spam(tmp_path):
    bait = b"To: desk@example.net\n" + sample.ham(0)
    top = "Delivered-To: office@example.com\nAuthentication-Results: mx.example.com; dmarc=pass\n"
    spam = forward([bait], "desk@example.net", "spam@example.net", top + FROM_OUTSIDE)

    assert taught(tmp_path, spam) == ([identity(spam)], [])


def test_forward_within_another_domain_is_no_report_once_ours_are_known(tmp_path):
    spam = forward([sample.ham(0)], to="b@example.com")

    assert taught(tmp_path, spam, our_domains=["example.org"]) == ([identity(spam)], [])


def test_only_the_outermost_attachments_are_reported(tmp_path):
    carrier = forward([sample.ham(0)], sender="desk@example.net", to="office@example.com")
    carrier = carrier.replace(b"--b", b"--inner").replace(b"boundary=b", b"boundary=inner")

    assert taught(tmp_path, forward([carrier])) == ([identity(carrier)], [])


def test_report_without_a_readable_original_teaches_nothing(tmp_path):
    inline = b"From: office@example.com\nTo: spam@example.com\nSubject: Fwd: Win\n\n> You won.\n"

    for report in (inline, forward(SPAMS, kind="outlook")):
        assert taught(tmp_path, report) == ([], ["a report without the original message"])


def test_among_ham_only_a_report_of_ham_is_opened(tmp_path):
    colleagues = forward(SPAMS, to="sales@example.com")
    store(
        tmp_path, "", [colleagues, forward(SPAMS), forward([sample.ham(0)], to="ham@example.com")]
    )

    found, reasons = read(tmp_path)

    assert set(found) == {identity(colleagues), identity(sample.ham(0))}
    assert reasons == ["a user's report of spam"]
