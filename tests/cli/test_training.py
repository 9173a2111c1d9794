"""The commands that teach, undo and back up, through the real executable."""

import os
import pty
import sqlite3
import subprocess
import termios
from contextlib import closing, suppress

import pytest

from spamd.demo import sample
from tests.support.host import HAM, NEWSLETTERS, SPAM
from tests.support.programs import require_root, wait_until


def totals(site, *words):
    status = site.json("status", *words)[0]
    return status["spam"], status["ham"]


def test_learn_sums_up_what_it_did_skipped_and_still_lacks(site):
    junk = site.save("junk", [*SPAM[:3], SPAM[0]])
    for name in ("a", "b"):
        (junk / name).write_bytes(b"CRYPTED\x03\x07" + bytes(200))

    done = site.run("learn", "--spam", junk)

    assert done.stdout.decode().splitlines() == [
        "Learned 3 messages, relabelled 0, already knew 1, skipped 2. "
        "To take this back: spamd undo --batch 1",
        f"The model has 3 spam and 0 ham ({site.state_dir}/spamd.db).",
        "Untrained: nothing is tagged until it has 47 more spam and 50 more ham.",
    ]
    (warning,) = done.stderr.decode().splitlines()
    assert "and 1 more" in warning
    assert "IMAP" in warning


def test_maildir_and_its_junk_are_taught_together_without_a_warning(site):
    for folder, raw in (("Maildir", HAM[0]), ("Maildir/.Junk", SPAM[0])):
        (site.folder / folder / "new").mkdir(parents=True)
        site.save(f"{folder}/cur", [raw])

    done = site.run("learn", "--spam", "./Maildir/.Junk/", "--ham", "Maildir", cwd=site.folder)

    assert (totals(site), done.stderr) == ((1, 1), b"")


def test_message_under_both_labels_is_ham_and_a_repeat_changes_nothing(site):
    both = site.save("both", [sample.ham(0)])

    first, again = (site.json("learn", "--spam", both, "--ham", both)[0] for _ in range(2))

    assert (first["learned"], again["batch"]) == (1, None)
    assert site.json("status")[0]["ham"] == 1


def test_one_message_on_standard_input_is_learned_and_forgotten(trained_site):
    (learned,) = trained_site.json("learn", "--spam", stdin=NEWSLETTERS[0])
    assert {"learned": 1, "relabelled": 0, "known": 0, "skipped": 0}.items() <= learned.items()
    assert trained_site.check(NEWSLETTERS[0])["verdict"] == "spam"

    assert trained_site.json("forget", stdin=NEWSLETTERS[0])[0]["forgotten"] == 1
    assert trained_site.check(NEWSLETTERS[0])["verdict"] != "spam"


def test_batch_is_listed_tried_and_undone(trained_site):
    site = trained_site
    (mistake,) = site.json("learn", "--teacher", "cron", "--spam", site.save("oops", HAM[:10]))

    assert b"cron" in site.run("batches", "--since", "2020-01-01", "--limit", 1).stdout
    assert b"Would take back 10" in site.run("undo", "--teacher", "cron", "--dry-run").stdout
    assert totals(site) == (70, 50)
    assert site.json("undo", "--batch", mistake["batch"])[0]["forgotten"] == 10
    assert site.json("retrain")[0].items() >= {"spam": 60, "ham": 60, "expired": 0}.items()


def test_user_is_listed_and_deleted(site):
    site.run("learn", "--user", "Sales@example.com", "--spam", site.save("junk", SPAM[:2]))

    assert totals(site, "--user", "sales+x@example.com") == (2, 0)
    assert site.json("users", "list") == [{"user": "sales@example.com", "spam": 2, "ham": 0}]
    assert b"Deleted 2 lessons" in site.run("users", "delete", "sales@example.com").stdout
    assert b"Users     0" in site.run("status").stdout


def test_backup_is_private_and_restores_while_serving(trained_site):
    site, file = trained_site.serve(), trained_site.folder / "lessons.backup"
    site.run("backup", file)
    piped = site.run("backup", "-").stdout
    site.run("undo", "--batch", 1)

    site.run("restore", file)
    assert b"--force" in site.run("restore", "-", stdin=piped, check=False).stderr
    site.run("restore", "--force", "-", stdin=piped)

    assert file.stat().st_mode & 0o777 == 0o600
    assert site.check(SPAM[100])["verdict"] == "spam"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("learn", "--spam, --ham or --sent"),
        ("learn --spam --ham", "only once"),
        ("learn --spam nowhere", "nowhere"),
        ("learn --spam empty", "found no mail"),
        ("undo", "choose with --batch"),
        ("undo --batch 7", "no batch 7"),
        ("undo --since yesterday", "write 2026-03-01"),
        ("backup spamd.yaml", "is not a backup"),
        ("backup nowhere/file", "no such folder"),
        ("restore spamd.yaml", "is not a backup"),
        ("restore nowhere", "No such file"),
    ],
)
def test_mistake_gets_one_line(trained_site, words, complaint):
    site = trained_site
    site.save("empty", [])

    done = site.run(*words.split(), check=False, cwd=site.folder)

    assert done.returncode != 0
    (line,) = done.stderr.decode().splitlines()
    assert complaint in line


def test_terminal_gets_a_progress_bar(site):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = site.command("learn", "--spam", site.save("junk", SPAM[:3]))

    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)

    assert b" messages/s" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)


def test_killed_bulk_learn_is_finished_by_repeating_it(site):
    junk = site.save("junk", map(sample.spam, range(2000)))

    def has_begun():
        file = f"file:{site.state_dir}/spamd.db?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(file, uri=True)) as database:
            return database.execute("SELECT 1 FROM lessons").fetchone()

    with subprocess.Popen(site.command("learn", "--spam", junk)) as first:
        wait_until(has_begun)
        first.kill()
    (second,) = site.json("learn", "--spam", junk)

    assert second["known"] > 0
    assert second["known"] + second["learned"] == 2000
    assert totals(site) == (2000, 0)


def test_root_leaves_files_that_the_service_user_can_write(site):
    require_root("service user")
    site.state_dir.mkdir()
    os.chown(site.state_dir, 65534, 65534)

    site.train().run("learn", "--user", "sales", "--spam", stdin=SPAM[100], cwd="/")

    assert {path.stat().st_uid for path in site.state_dir.rglob("*")} == {65534}


@pytest.mark.parametrize("user", [(), ("--user", "office")])
def test_a_damaged_lesson_names_a_remedy_that_keeps_the_others(site, user):
    site.run("learn", *user, "--spam", site.save("junk", SPAM[:3]))
    with closing(sqlite3.connect(site.state_dir / "spamd.db")) as database, database:
        database.execute("UPDATE messages SET extract = x'00' WHERE rowid = 1")

    done = site.run("learn", *user, "--ham", site.save("inbox", HAM[:1]), check=False)

    (complaint,) = done.stderr.decode().splitlines()
    assert "spamd retrain --forget-damaged" in complaint
    assert b"Forgot 1 damaged message." in site.run("retrain", "--forget-damaged").stdout
    assert totals(site, *user) == (2, 1)
