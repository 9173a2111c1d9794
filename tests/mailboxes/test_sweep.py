"""`spamd learn --mailboxes` and the nightly sweep, as a postmaster runs them."""

import os
from datetime import datetime

import pytest

from spamd.demo import sample
from spamd.learning.sweeping import sweep_is_due
from spamd.protocols.spamc import client
from spamd.settings.schema import MailboxSettings
from tests.support.mailboxes import fill_site, fingerprint, store
from tests.support.programs import wait_until

USERS = ["office", "sales", "press"]
FILED = b"X-Spam-Flag: YES\r\nX-Spam-Probability: 0.9990; verdict=spam; id=1\r\n"


@pytest.fixture
def root(site):
    return site.folder / "vmail"


@pytest.fixture
def maildirs(root):
    return fill_site(root, USERS)


def sweep(site, root, *words):
    return site.json("learn", "--mailboxes", root, *words)[0]


def counts(site, *words):
    [status] = site.json("status", *words)
    return status["spam"], status["ham"]


def newsletter(number):
    text = f"Issue {number}: bulbs to plant this autumn, and the dates of our open days."
    return sample.compose("Garden News <news@garden.example>", f"Garden News {number}", text)


def test_site_is_taught_only_what_people_vouched_for_in_one_batch(site, root, maildirs):
    office = maildirs[0]
    store(office, "Spamverdacht", [sample.spam(100)], flags=None)
    store(office, "Junk", [FILED + sample.spam(101)])
    store(office, "Archiv.2024", [FILED + sample.ham(100)])
    store(office, "Junk", [FILED + sample.ham(101)], flags="")
    store(office, "Junk", [sample.ham(102)], flags="ST")
    store(office, "", [sample.spam(102)], flags=None)
    store(office, "", [sample.spam(103)], flags="ST")
    for folder in ("Papierkorb", "Entw&APw-rfe"):
        store(office, folder, [sample.spam(104)])
    store(
        office,
        "Gesendet",
        [b"From: office@example.com\nTo: kim@example.org\nMessage-ID: <1@a>\n\nHi"],
    )
    store(root / "example.com" / "spam", "", [sample.spam(105)])
    before = fingerprint(root)

    result = sweep(site, root)

    assert counts(site) == (62, 61)
    assert (result["learned"], result["sent"], result["skipped"]) == (123, 1, 4)
    assert result["left_out"] == {
        "unread": 1,
        "marked as deleted": 2,
        "filed by a spam filter, and never opened": 1,
    }
    assert site.check(sample.spam(200))["verdict"] == "spam"
    reply = b"From: kim@example.org\nIn-Reply-To: <1@a>\n\nYes"
    rules = [site.check(reply, "--user", f"{user}@example.com")["rule"] for user in USERS[:2]]
    assert rules == ["reply kim@example.org", None]
    assert fingerprint(root) == before
    site.run("undo", "--batch", result["batch"])
    assert counts(site) == (0, 0)
    assert sweep(site, root)["learned"] == 123


def test_dry_run_tells_of_each_folder_and_creates_nothing(site, root, maildirs):
    store(maildirs[1], "", [sample.ham(100)] * 2, flags=None)
    store(maildirs[1], "Trash", [sample.ham(101)])

    output = site.run("learn", "--mailboxes", root, "--dry-run").stdout.decode()

    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "sales@example.com INBOX - 20 - - 2 unread" in lines
    assert "sales@example.com Junk 20 - - -" in lines
    assert {"Left out 1 folder: Trash", "Left out 2 messages: unread"} < set(lines)
    assert not site.state_dir.exists()


def test_what_one_user_junks_and_others_keep_stays_personal(site, root, maildirs):
    store(maildirs[0], "Junk", map(newsletter, range(30)))
    store(maildirs[1], "", map(newsletter, range(30, 33)))

    assert sweep(site, root)["personal"] == 30

    assert counts(site, "--user", "office@example.com") == (30, 0)
    assert site.check(newsletter(40), "--user", "office@example.com")["verdict"] == "spam"
    assert site.check(newsletter(40), "--user", "press@example.com")["verdict"] == "ham"
    store(maildirs[2], "Junk", [newsletter(41)])
    assert sweep(site, root)["personal"] == 1


@pytest.mark.parametrize(("folder", "make"), [("Angebote", sample.spam), ("Spam", sample.ham)])
def test_mislabelled_folder_is_reported_and_left_out(site, root, maildirs, folder, make):
    store(maildirs[0], folder, map(make, range(100, 200)))

    done = site.run("learn", "--mailboxes", root)

    [line] = done.stderr.decode().splitlines()
    assert f"office@example.com's {folder}: mislabelled" in line
    assert "held out of training" in done.stdout.decode()
    assert counts(site) == (60, 60)
    assert site.json("users", "list") == []


def test_mislabelled_junk_stays_out_of_later_sweeps_until_it_is_put_right(site, root, maildirs):
    files = store(maildirs[0], "Spam", map(sample.ham, range(100, 200)))
    sweep(site, root)

    again = sweep(site, root)
    for file in files:
        file.unlink()
    store(maildirs[0], "Spam", map(sample.spam, range(100, 110)))

    assert again["learned"] == 0
    assert sweep(site, root)["spam"] == 10


@pytest.mark.parametrize(
    ("folder", "flags", "top", "ham"),
    [("", "S", b"", 60), ("", "RS", b"", 61), ("", "S", FILED, 61), ("Archive", "S", b"", 61)],
)
def test_spam_like_mail_is_ham_if_answered_rescued_or_filed_but_not_if_merely_opened(
    site, root, maildirs, folder, flags, top, ham
):
    store(maildirs[0], folder, [top + sample.spam(100)], flags)

    result = sweep(site, root, "--dry-run")

    assert (result["spam"], result["ham"] + result["personal"]) == (60, ham)


def test_later_sweep_reads_only_what_is_new_and_follows_moves(site, root, maildirs):
    [unread] = store(maildirs[0], "", [sample.ham(100)], flags="")
    [missed] = store(maildirs[0], "", [sample.compose("A <a@example.net>", "Offer", "Buy now.")])
    sweep(site, root)
    unread.rename(f"{unread}S")
    missed.rename(maildirs[0] / ".Junk" / "cur" / missed.name)

    second, third = sweep(site, root), sweep(site, root)

    assert (second["learned"], second["relabelled"], second["known"]) == (1, 1, 0)
    assert all(folder["unchanged"] for folder in third["folders"])
    assert counts(site) == (61, 61)


def test_a_persons_label_wins(site, root, maildirs):
    site.run("learn", "--ham", stdin=sample.spam(0))

    assert sweep(site, root)["overruled"] == 1
    assert counts(site) == (59, 61)


def test_unreadable_mailbox_is_one_line_and_the_rest_is_taught(site, root, maildirs):
    for part in ("mailboxes", "storage"):
        (root / "example.com" / "legal" / "mdbox" / part).mkdir(parents=True)

    done = site.run("learn", "--mailboxes", root)

    [line] = done.stderr.decode().splitlines()
    assert "legal/mdbox: in the mail server's own format; give an IMAP URL" in line
    assert counts(site) == (60, 60)


def test_report_teaches_its_originals_through_the_daemon_and_is_forgotten_with_them(site):
    head = b"From: office@example.com\nTo: spam@example.com\nContent-Type: message/rfc822\n\n"
    site.serve()

    client.tell(site.settings, head + sample.spam(0), "spam", None, None)

    wait_until(lambda: counts(site) == (1, 0), "the lesson")
    assert site.json("learn", "--spam", stdin=sample.spam(0))[0]["known"] == 1
    assert site.json("forget", stdin=head + sample.spam(0))[0]["forgotten"] == 1


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--mailboxes absent", "absent: no such folder"),
        ("--mailboxes .", "found no mailbox"),
        ("--mailboxes . --spam x", "--mailboxes goes with none of"),
        ("--dry-run --spam x", "go only with --mailboxes"),
        ("--mailboxes imaps://kim:hunter2@127.0.0.1:1", "holds a password"),
        ("--mailboxes imaps:/kim:hunter2@127.0.0.1:1", "no such folder"),
        ("--mailboxes imaps://kim@127.0.0.1:1", "no password for kim"),
        ("--mailboxes imaps://127.0.0.1:x", "malformed"),
    ],
)
def test_misuse_gets_one_line(site, words, complaint):
    done = site.run("learn", *words.split(), check=False, cwd=site.folder)

    [line] = done.stderr.decode().splitlines()
    assert done.returncode
    assert complaint in line
    assert "hunter2" not in line


def test_daemon_sweeps_each_night_and_an_undone_lesson_stays_away(site, root, maildirs):
    site.configure(mailboxes={"root": str(root)}).serve()
    [first] = wait_until(lambda: site.events("swept"), "the first sweep")
    wait_until(lambda: site.check(sample.spam(200))["verdict"] == "spam", "the rebuild")
    site.stop()
    site.run("undo", "--batch", first["batch"])
    store(maildirs[0], "", [sample.ham(100)])
    for file in (site.state_dir / "sweeps").iterdir():
        os.utime(file, (1e9, 1e9))

    site.serve()

    wait_until(lambda: len(site.events("swept")) == 2, "the next night's sweep")
    assert [event["lessons"] for event in site.events("swept")] == [120, 1]


@pytest.mark.parametrize(
    ("now", "is_due"),
    [("2025-03-04T02:59", False), ("2025-03-04T03:00", True), ("2024-01-01", True)],
)
def test_sweep_is_due_once_its_hour_has_struck_or_the_clock_was_set_back(now, is_due):
    moments = (datetime.fromisoformat(each).timestamp() for each in ("2025-03-03T03:05", now))

    assert sweep_is_due(MailboxSettings(root="/var/vmail"), *moments) is is_due
