"""Sweeps over IMAP, against a real Dovecot with mdbox."""

import json
import logging
import os

import pytest

from spamd.demo import sample
from spamd.learning.sweeping import Sweep
from spamd.settings.schema import MailboxSettings
from tests.support.mailboxes import MASTER_PASSWORD, PASSWORD, fill_site, running_imap_server, store

USERS = ["office@example.com", "sales@example.com", "press@example.com"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    maildirs = fill_site(tmp_path_factory.mktemp("vmail"), ["office", "sales", "press"])
    office = maildirs[0]
    store(office, "Unwanted", [sample.spam(100)], flags="")
    store(office, "Unwanted", [b"X-Spam-Flag: YES\r\n" + sample.ham(100)], flags="")
    store(office, "", [sample.spam(101)], flags="")
    store(office, "", [sample.spam(102)], flags="ST")
    for folder in ("Rubbish", "Rubbish.2024", "Gel&APY-schte Elemente"):
        store(office, folder, [sample.spam(103)])
    with running_imap_server(USERS) as server:
        for user, maildir in zip(USERS, maildirs, strict=True):
            server.take_over(user, maildir)
        yield server


def sweep(site, server, url, users=None, password=MASTER_PASSWORD, trusted=True):
    """The result, if any, and the lines of standard error."""
    words = ["--ca-file", server.certificate] if trusted else []
    if users:
        (site.folder / "users").write_text("".join(f"{line}\r\n" for line in users), "utf-8-sig")
        words += ["--users-file", site.folder / "users"]
    environment = os.environ | {"SPAMD_IMAP_PASSWORD": password}
    done = site.run("learn", "--mailboxes", url, *words, "--json", check=False, env=environment)
    assert password.encode() not in done.stdout + done.stderr
    return json.loads(done.stdout or "null"), done.stderr.decode().splitlines()


def test_master_login_teaches_every_user_and_changes_no_flag(site, server):
    def state():
        return server.doveadm("fetch", "-u", USERS[0], "mailbox uid flags", "all")

    before = state()

    first, errors = sweep(site, server, server.url("master"), USERS)
    second, _ = sweep(site, server, server.url("master"), USERS)

    assert (first["spam"], first["ham"], first["learned"], first["skipped"]) == (61, 60, 121, 3)
    assert not errors
    assert state() == before
    assert all(folder["unchanged"] or folder["folder_left_out"] for folder in second["folders"])


def test_one_user_logs_in_after_starttls(site, server):
    url = f"imap://{USERS[1]}@127.0.0.1:{server.port}"

    assert sweep(site, server, url, password=PASSWORD)[0]["learned"] == 40


def test_wrong_password_is_one_line_and_the_other_users_are_taught(site, server):
    users = ["# ours", f"{USERS[0]}:wrong", f"{USERS[1]}:{PASSWORD}", "", f"{USERS[2]} {PASSWORD}"]

    result, [error] = sweep(site, server, f"imaps://127.0.0.1:{server.tls_port}", users)

    assert result["learned"] == 80
    assert f"refused the login {USERS[0]}" in error


def test_wrong_master_password_is_one_line_however_many_users(site, server):
    result, [error] = sweep(site, server, server.url("master"), USERS * 50, password="mistyped")

    assert result is None
    assert "refused the login master" in error


def test_certificate_must_be_trusted_and_name_the_host(site, server):
    other_name = server.url("master").replace("127.0.0.1", "localhost")

    for url, trusted in ((server.url("master"), False), (other_name, True)):
        result, [error] = sweep(site, server, url, USERS, trusted=trusted)

        assert result is None
        assert "certificate cannot be trusted" in error


def test_dropped_connection_costs_one_folder_and_no_log_has_the_password(site, server, caplog):
    (site.folder / "password").write_text(PASSWORD + "\n")
    source = MailboxSettings(
        root=server.url(USERS[1]),
        password_file=site.folder / "password",
        ca_file=server.certificate,
    )

    def drop_once(items, unit, _):
        for number, item in enumerate(items):
            if (unit, number) == ("folders", 0):
                server.doveadm("kick", USERS[1])
            yield item

    with caplog.at_level(logging.DEBUG):
        survey = Sweep(site.settings, source).read(1000, drop_once)

    [problem] = survey.problems
    assert "broke off" in problem.reason
    assert sum(tally.taught.total() for tally in survey.tallies) == 20
    assert "AUTHENTICATE" not in caplog.text


def test_password_outside_ascii_is_in_no_error_where_only_login_is_offered(
    site, server, monkeypatch
):
    (file := site.folder / "password").write_text(PASSWORD + "\n")
    source = MailboxSettings(
        root=server.url(USERS[1]), password_file=file, ca_file=server.certificate
    )
    monkeypatch.setattr("imapclient.IMAPClient.has_capability", lambda *_: False)

    assert Sweep(site.settings, source).read(1000).problems == []
