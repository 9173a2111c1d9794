"""Each way to set a site up wrongly, and what the doctor says about it."""

import json
import os
import shutil
import socket
from types import SimpleNamespace

import pytest

from spamd.demo import sample
from spamd.operations.doctor import checks, network
from spamd.spool import Spool
from tests.support.daemon import SPAMD
from tests.support.mail_user import public_folder
from tests.support.next_hop import NextHop
from tests.support.programs import free_port, require_root


@pytest.fixture(autouse=True)
def host_without_mail_programs(monkeypatch):
    monkeypatch.setattr(checks, "find_postconf", lambda: None)
    monkeypatch.setenv("PATH", str(SPAMD.parent))


def said(site, subject):
    findings = dict(checks.examine_by_subject(site.file))[subject]
    return "\n".join(f"{f.severity}: {f.problem} -> {f.remedy}" for f in findings)


def test_healthy_site_has_no_findings(trained_site):
    with NextHop(trained_site.next_hop_port) as next_hop:
        findings = dict(checks.examine_by_subject(trained_site.serve().file))
    assert not any(findings.values()), findings
    assert next_hop.commands == [b"EHLO localhost"]


def test_warnings_leave_the_exit_code_0_and_errors_make_it_1(site):
    report = site.configure(smtp={"listen": None}).run("doctor").stdout.decode()
    assert "ok       database\n" in report
    assert "         -> run spamd learn --spam PATH --ham PATH\n" in report
    assert report.endswith("0 errors, 2 warnings\n")

    failed = site.configure(policy={"treshold": 0.5}).run("doctor", "--json", check=False)
    assert failed.returncode == 1
    assert json.loads(failed.stdout) == {
        "check": "settings",
        "severity": "error",
        "problem": f"{site.file}: policy.treshold: no such setting",
        "remedy": "did you mean threshold?",
    }


def test_examining_a_new_site_creates_nothing(site):
    list(checks.examine_by_subject(site.file))

    assert not site.state_dir.exists()


@pytest.mark.parametrize(
    ("settings", "subject", "expected"),
    [
        ({"policy": {"shadow": True}}, "settings", "warning: shadow mode is on"),
        ({"local": {"teachers": ["vmail"]}}, "settings", "set local.listen to unix:/run"),
        ({"learning": {"watch_ham": ["gone"]}}, "settings", "gone does not exist"),
        ({"state_dir": "spamd.yaml/state"}, "permissions", "spamd.yaml is not a folder"),
        ({"database": "mysql://db"}, "database", "that spamd can use -> write postgresql://"),
        ({"scorer": {"stop_words": "gone.txt"}}, "training", "gone.txt"),
        ({"milter": {"listen": "unix:gone/milter"}}, "ports", "gone does not exist"),
    ],
)
def test_unwise_setting_is_named(site, settings, subject, expected):
    assert expected in said(site.configure(**settings), subject)


def test_unreachable_database_and_its_exposed_password_are_reported_without_showing_it(site):
    site.configure(database=f"postgresql://spamd:hunter2@127.0.0.1:{free_port()}/spamd")
    site.file.chmod(0o644)

    assert "Connection refused -> check the `database` setting" in said(site, "database")
    assert "every user may read it" in said(site, "settings")
    assert "hunter2" not in said(site, "database") + said(site, "settings")
    site.file.chmod(0o640)
    assert said(site, "settings") == ""


def test_damaged_database_is_an_error(site):
    site.state_dir.mkdir()
    (site.state_dir / "spamd.db").write_bytes(b"not a database" * 100)

    assert "run spamd restore" in said(site, "database")


def test_state_that_everyone_may_read_is_reported(trained_site):
    trained_site.state_dir.chmod(0o755)

    assert f"chmod 700 {trained_site.state_dir}" in said(trained_site, "permissions")


def test_file_that_root_left_in_the_daemons_folder_is_reported(site):
    require_root("state folder of another user")
    site.state_dir.mkdir(0o700)
    (site.state_dir / "copied-by-root").touch()
    shutil.chown(site.state_dir, "nobody")

    assert "copied-by-root does not belong to nobody" in said(site, "permissions")
    assert f"chown -R nobody {site.state_dir}" in said(site, "permissions")


def test_nearly_full_disk_is_reported(site, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * 2**20))

    assert "only 3 MiB free" in said(site, "disk")


def test_filter_taught_only_spam_is_untrained_until_it_gets_the_missing_ham(site):
    site.run("learn", "--spam", site.save("spam", map(sample.spam, range(60))))
    assert "needs 50 more ham -> run spamd learn --ham PATH" in said(site, "training")

    site.run("learn", "--ham", site.save("ham", map(sample.ham, range(8))))
    assert "untrained and flags nothing: it needs 42 more ham" in said(site, "training")
    assert "42 more ham" in checks.glance_at(site.settings)[-1].problem

    site.configure(scorer={"minimum_lessons": 5})
    assert "lopsided: 60 spam but only 8 ham -> teach it more ham" in said(site, "training")


def test_model_of_other_scorer_settings_calls_for_retraining(trained_site):
    (trained_site.folder / "stop.txt").write_text("the\n")
    trained_site.configure(scorer={"stop_words": "stop.txt"})

    assert "other scorer settings -> run spamd retrain" in said(trained_site, "training")


def test_damaged_snapshot_calls_for_retraining(trained_site):
    os.truncate(trained_site.settings.snapshot_dir / "base", 100)

    assert "damaged -> run `spamd retrain`" in said(trained_site, "training")


def test_lesson_that_has_waited_long_means_a_stuck_learner(trained_site):
    lesson = Spool(trained_site.settings.lesson_spool).put(b"a lesson")
    assert said(trained_site, "training") == ""

    os.utime(lesson, (0, 0))
    assert "error: the learner is 1 lesson behind" in said(trained_site, "training")


def test_taken_port_is_named_with_its_setting(site, monkeypatch):
    with socket.create_server(("127.0.0.1", site.smtp_port)):
        assert f"{site.smtp_port} is taken -> stop what uses it, or change smtp.listen" in said(
            site, "ports"
        )
        monkeypatch.setattr(network, "SPAMASSASSIN_PORT", site.smtp_port)
        assert "by SpamAssassin's spamd -> run systemctl disable --now spamd" in said(site, "ports")


def test_listener_added_since_the_start_calls_for_a_restart(site):
    site.serve().configure(milter={"listen": f"127.0.0.1:{free_port()}"})

    assert "restart it: a reload does not change milter.listen" in said(site, "ports")


def test_listener_for_the_network_needs_allowed_networks(site):
    site.configure(http={"listen": f"0.0.0.0:{site.http_port}"})
    assert "other hosts are turned away" in said(site, "ports")

    assert "turned away" not in said(site.configure(allowed_networks=["192.0.2.0/24"]), "ports")


def test_next_hop_that_is_down_refuses_or_lacks_xforward_is_reported(site):
    assert f"{site.next_hop_port} takes no mail: Connection refused" in said(site, "next hop")

    with NextHop(site.next_hop_port, extensions=["DSN"]) as next_hop:
        assert "smtpd_authorized_xforward_hosts" in said(site, "next hop")
        next_hop.refuse_at("CONNECT", "554 5.7.1 Access denied")
        assert "it answers 554 5.7.1 Access denied" in said(site, "next hop")


def test_next_hop_of_lmtp_must_speak_lmtp(site):
    lmtp = {"listen": "unix:lmtp", "next_hop": f"127.0.0.1:{site.next_hop_port}"}
    site.configure(smtp={"listen": None}, lmtp=lmtp)

    with NextHop(site.next_hop_port, lmtp=True):
        assert said(site, "next hop") == ""
    with NextHop(site.next_hop_port):
        assert "error: lmtp.next_hop" in said(site, "next hop")


def test_next_hop_is_tried_as_the_daemons_user_and_not_as_root(site):
    require_root("state folder of another user")
    site.state_dir.mkdir()
    shutil.chown(site.state_dir, "nobody")
    with public_folder() as folder, NextHop(folder / "lmtp", lmtp=True) as dovecot:
        site.configure(smtp={"listen": None})
        site.configure(lmtp={"listen": "unix:lmtp", "next_hop": f"unix:{dovecot.port}"})
        dovecot.port.chmod(0o600)
        assert "error: the user that runs spamd may not open" in said(site, "next hop")

        dovecot.port.chmod(0o666)
        assert said(site, "next hop") == ""


def test_spamassassins_spamd_on_the_path_is_reported(site, tmp_path, monkeypatch):
    (tmp_path / "spamd").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert f"{tmp_path}/spamd is another program named spamd" in said(site, "command name")


def test_folder_named_spamd_is_not_taken_for_a_program(site, tmp_path, monkeypatch):
    (tmp_path / "spamd").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert said(site, "command name") == ""
