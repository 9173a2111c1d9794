"""`learn` and `forget` through the local socket."""

import grp
import json
import os
import shutil
import signal

import pytest

from spamd.demo import sample
from spamd.learning import maildrop
from tests.support.mail_user import NOBODY, install_command, public_site, run_as_nobody
from tests.support.programs import wait_until

SPAM = sample.spam(100)


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state) as site:
        yield site.serve()


@pytest.fixture(scope="module")
def command(server):
    return install_command(server)


def lessons(site, user):
    status = site.json("status", "--user", user)[0]
    return status["spam"], status["ham"]


def test_user_who_is_no_teacher_is_refused(server, command):
    server.reload(local={"teachers": ["vmail", "group:root"]})

    for words in (["learn", "--spam"], ["forget"]):
        done = run_as_nobody(command, *words, stdin=SPAM)

        assert (done.returncode, done.stdout) == (1, b"")
        assert b"user nobody may not teach; add it to local.teachers" in done.stderr


@pytest.mark.parametrize("teacher", ["nobody", str(NOBODY.pw_uid)])
def test_teacher_without_access_to_the_state_learns_and_forgets(server, command, teacher):
    server.reload(local={"teachers": [teacher]})

    done = run_as_nobody(command, "learn", "--user", "sales", "--ham", "--json", stdin=SPAM)

    assert json.loads(done.stdout)["queued"] == 1
    wait_until(lambda: lessons(server, "sales") == (0, 1), "the lesson")
    assert server.json("batches")[0]["teacher"] == "nobody"
    assert run_as_nobody(command, "forget", "--user", "sales", stdin=SPAM).returncode == 0
    wait_until(lambda: lessons(server, "sales") == (0, 0), "forgetting")


def test_member_of_a_group_teaches_and_forgets_only_in_their_own_name(server, command):
    server.reload(local={"teachers": [f"group:{grp.getgrgid(NOBODY.pw_gid).gr_name}"]})
    site = server.json("status")[0]["spam"]

    for words in (["learn", "--spam"], ["forget"]):
        for user in ("sales", "nobody@example.org"):
            done = run_as_nobody(command, *words, "--user", user, stdin=SPAM)
            assert (done.returncode, b"only for itself" in done.stderr) == (1, True)
    assert run_as_nobody(command, "forget", stdin=sample.spam(0)).returncode == 0
    assert run_as_nobody(command, "learn", "--spam", stdin=sample.ham(150)).returncode == 0

    wait_until(lambda: lessons(server, "nobody") == (1, 0), "the lesson")
    assert server.json("lessons", "--limit", 1)[0]["user"] == "nobody"
    assert server.json("status")[0]["spam"] >= site


def test_only_the_owner_may_sign_with_another_name(server, command):
    server.reload(local={"teachers": ["nobody"]})
    words = ["learn", "--queue", "--user", "root", "--teacher", "helpdesk", "--spam"]

    assert b"leave out --teacher" in run_as_nobody(command, *words, stdin=SPAM).stderr
    server.run(*words, stdin=SPAM)

    wait_until(lambda: lessons(server, "root") == (1, 0), "the lesson")
    assert server.json("batches")[0]["teacher"] == "helpdesk"


def test_folders_are_handed_over_and_what_is_not_mail_is_counted(server):
    spam = server.save("junk", [sample.spam(101), sample.spam(102), b"CRYPTED\3\7" + bytes(99)])
    ham = server.save("inbox", [sample.ham(101)])

    (result,) = server.json("learn", "--queue", "--user", "press", "--spam", spam, "--ham", ham)

    assert (result["queued"], result["skipped"]) == (3, 1)
    wait_until(lambda: lessons(server, "press") == (2, 1), "the lessons")


def test_finding_no_mail_is_a_failure(server):
    done = server.run("learn", "--queue", "--spam", check=False)

    assert done.returncode == 1
    assert b"found no mail" in done.stderr


def test_nothing_is_acknowledged_where_there_is_no_site(site):
    done = site.run("learn", "--queue", "--spam", stdin=SPAM, check=False)

    assert (done.returncode, done.stdout) == (1, b"")
    assert b"no daemon listens" in done.stderr


def test_lesson_waits_for_a_daemon_that_is_down_and_is_in_a_backup(trained_site):
    trained_site.run("learn", "--queue", "--spam", stdin=SPAM)

    assert trained_site.json("status")[0]["queued"] == 1
    assert trained_site.json("backup", trained_site.folder / "backup")[0]["lessons"] == 121


@pytest.mark.parametrize("typo", ["polcy: {}\n", "policy:\n\tthreshold: 1\n", "workers: tow\n"])
def test_typo_in_the_settings_loses_no_lesson(server, command, typo):
    server.reload(local={"teachers": ["nobody"]})
    user = typo[:5]
    server.file.write_text(server.file.read_text() + typo)

    done = run_as_nobody(command, "learn", "--queue", "--user", user, "--spam", stdin=SPAM)

    server.configure()
    assert (done.returncode, b"spamd.yaml" in done.stderr) == (0, True)
    wait_until(lambda: lessons(server, user) == (1, 0), "the lesson")


def test_maildrop_is_closed_to_readers_and_heeds_only_teachers(trained_state):
    with public_site(trained_state, local={"teachers": ["nobody"]}) as site:
        command = install_command(site)
        site.serve().stop()
        folder = site.folder / "state-maildrop"
        assert run_as_nobody(command, "learn", "--user", "a", "--spam", stdin=SPAM).returncode == 0
        assert run_as_nobody("ls", folder).returncode != 0

        site.configure(local={"teachers": ["vmail"]})
        assert b"may not teach" in run_as_nobody(command, "learn", "--spam", stdin=SPAM).stderr
        site.serve()

        [refusal] = wait_until(lambda: site.events("lesson_refused"), "the refusal")
        assert "nobody may not teach" in refusal["problem"]
        assert (list(folder.iterdir()), site.json("users", "list")) == ([], [])


def test_maildrop_leaves_room_on_its_disk(trained_site, monkeypatch):
    settings = trained_site.configure(local={"teachers": ["nobody"]}).settings
    maildrop.make_maildrop(settings)
    folder = maildrop.maildrop_of(settings)
    monkeypatch.setattr(maildrop, "SPARE_BYTES", shutil.disk_usage(folder).total)

    with pytest.raises(OSError, match="nearly full"):
        maildrop.leave_lesson(settings, SPAM, "spam", None, None)

    assert not any(folder.iterdir())


def test_acknowledged_lesson_survives_a_kill(trained_site):
    trained_site.serve()
    (learner,) = wait_until(lambda: trained_site.pids("learner"), "the learner")
    os.kill(learner, signal.SIGSTOP)
    trained_site.run("learn", "--queue", "--spam", stdin=SPAM)

    os.killpg(trained_site.process.pid, signal.SIGKILL)
    trained_site.process.wait()

    assert trained_site.json("status")[0]["spam"] == 60
    trained_site.serve()
    wait_until(lambda: trained_site.json("status")[0]["spam"] == 61, "the lesson")
