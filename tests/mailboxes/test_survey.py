"""Finding mailboxes on disk, and choosing from them."""

import os
from collections import Counter

import pytest

from spamd.mailboxes import survey
from spamd.mailboxes.disk import DiskStore
from spamd.mailboxes.folders import Folder
from spamd.mailboxes.roles import Role
from spamd.mailboxes.survey import Survey
from tests.support.mail_user import NOBODY, public_folder
from tests.support.mailboxes import store
from tests.support.programs import require_root

MAIL = b"Subject: hi\n\nText\n"
POSTMARK = b"From - Mon Mar  3 09:00:00 2025\n"


def folders(root):
    found = DiskStore(str(root)).folders()
    return {(f.user, f.name, f.role) if isinstance(f, Folder) else f.reason for f in found}


@pytest.mark.parametrize(
    ("mailbox", "root", "user"),
    [
        ("example.com/kim/Maildir", "", "kim@example.com"),
        ("example.com/kim", "", "kim@example.com"),
        ("example.com/kim/Maildir", "example.com", "kim@example.com"),
        ("example.com/kim/Maildir", "example.com/kim/Maildir", "kim@example.com"),
        ("example.com/mail/Maildir", "", "mail@example.com"),
        ("example.com/k/i/m/kim-2024.01.02.03.04.05/Maildir", "", "kim@example.com"),
        ("kim@example.com/mail", "", "kim@example.com"),
        ("home/kim/.maildir", "home", "kim"),
    ],
)
def test_user_is_named_after_the_path(tmp_path, mailbox, root, user):
    store(tmp_path / mailbox, "INBOX.Junk-E-Mail", [])

    assert folders(tmp_path / root) == {
        (user, "INBOX", Role.KEPT),
        (user, "INBOX/Junk-E-Mail", Role.JUNK),
    }


def test_mboxes_nested_maildirs_and_mdbox_are_all_recognised(tmp_path):
    for name in ("ann", "bo/mail/Junk", "cy/Inbox", "cy/Inbox.sbd/Trash"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(POSTMARK + MAIL)
    for name in ("di/Maildir/INBOX", "di/Maildir/Spam"):
        store(tmp_path / name, "", [])
    for name in ("ed/mdbox/mailboxes", "ed/mdbox/storage"):
        (tmp_path / name).mkdir(parents=True)

    assert folders(tmp_path) == {
        ("ann", "INBOX", Role.KEPT),
        ("bo", "Junk", Role.JUNK),
        ("cy", "Inbox", Role.KEPT),
        ("cy", "Inbox/Trash", Role.TRASH),
        ("di", "INBOX", Role.KEPT),
        ("di", "Spam", Role.JUNK),
        "in the mail server's own format",
    }


def test_linked_folder_has_the_role_of_either_name(tmp_path):
    store(tmp_path / "kim", "Filtered", [])
    store(tmp_path / ".bulk-storage" / "Trash", "", [])
    (tmp_path / "kim/.Spam").symlink_to(".Filtered")
    (tmp_path / "kim/.Old").symlink_to("../.bulk-storage/Trash")

    assert {role for _, name, role in folders(tmp_path) if name != "INBOX"} == {
        Role.JUNK,
        Role.TRASH,
    }


def test_thunderbird_profile_has_local_and_imap_accounts(tmp_path):
    for name in ("Mail/Local Folders/Inbox", "ImapMail/imap.example.com/INBOX"):
        (file := tmp_path / "x.default" / name).parent.mkdir(parents=True)
        file.write_bytes(POSTMARK + MAIL)

    assert {user for user, _, _ in folders(tmp_path)} == {"Local Folders", "imap.example.com"}


@pytest.mark.parametrize(
    "forged",
    [
        "X-Gmail-Labels: Sent",
        "X-Gmail-Labels: Spam",
        "X-Gmail-Labels: Inbox",
        "X-Mozilla-Status: 1",
    ],
)
def test_sender_cannot_vouch_for_their_own_message_in_an_mbox(tmp_path, forged):
    trace = b"Received: from x by mx.example.com\n"
    (tmp_path / "kim").write_bytes(POSTMARK + trace + f"{forged}\n".encode() + MAIL)
    (tmp_path / "sam").write_bytes(POSTMARK + f"{forged}\n".encode() + trace + MAIL)

    [chosen] = Survey({}, 10).choose(DiskStore(str(tmp_path)).folders())

    assert chosen.tally.folder.user == "sam"


def test_user_cannot_link_anothers_mail_into_their_junk(tmp_path):
    require_root("file of another owner")
    [private] = store(tmp_path / "zoe", "", [MAIL])
    store(tmp_path / "ann", "Junk", [])
    links = {"ann/.Spam": tmp_path / "zoe", "ann/.Junk/cur/1:2,S": private}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
        os.lchown(tmp_path / link, 4321, 4321)
    (tmp_path / "zz-alias").symlink_to(tmp_path / "zoe")

    [chosen] = Survey({}, 10).choose(DiskStore(str(tmp_path)).folders())

    assert (chosen.tally.folder.user, chosen.role) == ("zoe", Role.KEPT)


def test_sample_is_recent_balanced_and_not_one_users(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "BALANCED_FROM", 5)
    store(tmp_path / "busy", "", [MAIL] * 200, arrived=3e9)
    for number in range(11):
        store(tmp_path / f"user{number}", "", [MAIL] * 3, arrived=2e9)
        store(tmp_path / f"user{number}", "", [MAIL] * 3, arrived=1e9)
    store(tmp_path / "user0", "Junk", [MAIL] * 10)
    going = Survey({}, 1000)

    sample = going.choose(DiskStore(str(tmp_path)).folders())

    ham = Counter(each.entry.arrived for each in sample if each.role is Role.KEPT)
    assert ham == {3e9: 8, 2e9: 22}
    assert sum(tally.left_out[survey.NOT_SAMPLED] for tally in going.tallies) == 266 - 30


def test_takeout_is_sorted_by_its_labels(tmp_path):
    labels = ["Inbox,Opened", "Inbox,Unread", "Spam,Unread", "Trash,Opened", "Sent"]
    messages = (f"X-Gmail-Labels: {each}\nSubject: {each}\n\nText\n\n".encode() for each in labels)
    (tmp_path / "All mail Including Spam and Trash.mbox").write_bytes(
        b"".join(POSTMARK + message for message in messages)
    )
    going = Survey({}, 10)

    read = going.read(going.choose(DiskStore(str(tmp_path)).folders()))

    assert {(chosen.role, found.raw.split()[8]) for chosen, found in read} == {
        (Role.KEPT, b"Inbox,Opened"),
        (Role.JUNK, b"Spam,Unread"),
        (Role.SENT, b"Sent"),
    }


def test_mbox_with_two_copies_of_a_message_is_read_whole_and_once(tmp_path):
    (tmp_path / "kim").write_bytes((POSTMARK + b"Status: RO\n" + MAIL + b"\n") * 2)
    first = Survey({}, 10)

    assert len(list(first.read(first.choose(DiskStore(str(tmp_path)).folders())))) == 2
    assert Survey(first.bookmarks(), 10).choose(DiskStore(str(tmp_path)).folders()) == []


def test_closed_folders_are_problems_and_the_rest_is_read():
    require_root("file of another owner")
    with public_folder() as root:
        for user in ("ann", "bo", "cy", "di"):
            store(root / user / "Maildir", "", [MAIL])
        (root / "ed").write_bytes(POSTMARK + MAIL)
        closed = {"ann": 0o700, "bo/Maildir/cur": 0o700, "ed": 0o600}
        for name, mode in closed.items():
            (root / name).chmod(mode)
        going = Survey({}, 10)
        os.seteuid(NOBODY.pw_uid)
        try:
            read = list(going.read(going.choose(DiskStore(str(root)).folders())))
        finally:
            os.seteuid(0)

    assert [chosen.tally.folder.user for chosen, _ in read] == ["cy", "di"]
    assert [problem.reason for problem in going.problems] == ["permission denied"] * 3


def test_message_that_moves_before_it_is_read_is_new_again_next_time(tmp_path):
    moving, _ = store(tmp_path / "kim", "", [MAIL, MAIL])
    first = Survey({}, 10)
    sample = first.choose(DiskStore(str(tmp_path)).folders())
    moving.rename(f"{moving}R")

    assert len(list(first.read(sample))) == 1
    [again] = Survey(first.bookmarks(), 10).choose(DiskStore(str(tmp_path)).folders())
    assert again.entry.handle == f"{moving}R"
