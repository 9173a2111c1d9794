"""What version 0.1.0 left on a site's disk opens whole.

The sample is a copy of the state folder of a running daemon whose learner had been paused, a
backup of it, and the mail that it had seen. The site was taught 8 spam and 12 ham, and one user
3 newsletters as spam. Never make it anew: it stands for what users have.
"""

import os
import shutil
import smtplib
import socket
import subprocess

import pytest

from spamd.console.login import Login
from tests.store.make_format import FORMATS
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

SENDER, OFFICE, SALES = "sender@example.org", "office@example.com", "sales@example.com"


@pytest.fixture
def mail(site):
    """Unpack the sample as the site's own, and return its messages by name."""
    options = ["--touch", "--no-same-owner", "--directory", site.folder]
    subprocess.run(["tar", "-xf", FORMATS / "0.1.0.tar.xz", *options], check=True)
    site.configure(scorer={"minimum_lessons": 5}, history={"keep_days": 36_500})
    return {file.stem: file.read_bytes() for file in (site.folder / "mail").iterdir()}


def assert_training_is_whole(site, mail):
    assert site.json("users", "list") == [{"user": SALES, "spam": 3, "ham": 0}]
    assert [batch["teacher"] for batch in site.json("batches")][-2:] == ["dovecot", "postmaster"]
    spam, ham, for_site, for_user = (
        site.check(mail[name], *words)["probability"]
        for name, *words in (["spam"], ["ham"], ["newsletter"], ["newsletter", "--user", SALES])
    )
    assert spam > 0.5 > ham
    assert for_user > for_site


def test_state_folder_opens_whole(site, mail):
    with NextHop(site.next_hop_port) as next_hop:
        site.serve()
        wait_until(lambda: len(site.json("batches")) == 3, "the queued lesson")
        wait_until(lambda: len(site.json("history")) == 3, "the spooled verdict")
        assert_training_is_whole(site, mail)
        assert Login(site.settings).is_password("an old password")

        spooled, _, held = site.json("history")
        assert (spooled["verdict"], spooled["recipients"]) == ("ham", [OFFICE])
        assert (held["subject"], held["reasons"]) == ("Ihre Überweisung", ["gtube"])
        assert site.json("history", "überweisung") == [held]
        assert site.json("quarantine", "list", "müller")[0]["message_id"] == "held@example.org"
        assert site.json("quarantine", "release", held["id"])[0]["released"] == [OFFICE]
        assert next_hop.accepted[0].content.endswith(mail["held"])

        # One of the two had their copy before the upgrade.
        with smtplib.SMTP("127.0.0.1", site.smtp_port, "localhost") as client:
            client.sendmail(SENDER, [OFFICE, SALES], mail["retried"])
        assert next_hop.served() == [OFFICE, SALES]


@pytest.mark.parametrize("change", [None, "no snapshot", "stop words"])
def test_no_mail_passes_unscored_after_the_upgrade(site, mail, change):
    if change == "no snapshot":
        shutil.rmtree(site.settings.snapshot_dir)
    if change == "stop words":
        (site.folder / "stop-words").write_text("the\n")
        site.configure(scorer={"stop_words": "stop-words"})
    name = f"spamd-upgrade-{os.getpid()}"

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        site.serve(env=os.environ | {"NOTIFY_SOCKET": f"@{name}"})
        # As long as the old model will do, it serves during the rebuild.
        assert systemd.recv(100).startswith(b"EXTEND_TIMEOUT_USEC=" if change else b"READY=1")
    with site.paused("learner"), NextHop(site.next_hop_port) as next_hop:
        with smtplib.SMTP("127.0.0.1", site.smtp_port, "localhost") as client:
            client.sendmail(SENDER, [OFFICE], mail["ham"])
        assert b"verdict=ham" in next_hop.accepted[0].content


def test_without_its_database_the_daemon_waits_for_no_rebuild(site, mail):
    (site.folder / "stop-words").write_text("the\n")
    for file in site.state_dir.glob("spamd.db*"):
        file.unlink()

    site.configure(scorer={"stop_words": "stop-words"}).serve()

    assert site.events("database_unavailable", scoring_from="nothing")


def test_backup_restores_whole(site, mail):
    site.configure(state_dir="new")

    assert site.json("restore", site.folder / "backup")[0]["lessons"] == 23
    assert_training_is_whole(site, mail)
