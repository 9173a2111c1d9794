"""`spamd history`, as a postmaster runs it."""

import smtplib

import pytest

from spamd.demo import sample
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until
from tests.support.traffic import remember

HAM, SPAM = sample.ham(100), sample.spam(100)


def test_mail_through_the_daemon_is_found_explained_and_corrected(trained_site):
    site = trained_site.serve()
    with NextHop(site.next_hop_port) as next_hop, smtplib.SMTP("127.0.0.1", site.smtp_port) as smtp:
        smtp.sendmail("offers@example.net", ["Sales@example.com"], SPAM)
        [delivered] = next_hop.wait_for(1)

    [entry] = wait_until(
        lambda: site.json("history", "--address", "sales@example.com", "--explain")
    )
    assert f"id={entry['id']}" in delivered.headers["X-Spam-Probability"]
    assert (entry["sender"], entry["verdict"]) == ("offers@example.net", "spam")
    assert entry["subject"] == delivered.headers["Subject"]
    assert entry["probability"] > 0.9
    assert entry["clues"][0]["weight"] > 0

    assert site.json("history", "--mark-ham", entry["id"])[0]["learned"] == 1
    assert site.json("learn", "--ham", "-", stdin=delivered.content)[0]["known"] == 1
    wait_until(lambda: site.metric("spamd_corrections_total", label="ham") == 1)


def test_text_from_a_message_cannot_drive_the_terminal(trained_site):
    [id] = remember(trained_site.settings, SPAM, sender="\x1b[2J@example.net")

    shown = trained_site.run("history", id).stdout

    assert b"\\x1b[2J@example.net" in shown
    assert b"\x1b" not in shown
    assert b"in spam" in shown


def test_comparison_gives_the_totals_and_then_the_disagreements(trained_site):
    site = trained_site.configure(policy={"shadow": True})
    _, disputed = remember(site.settings, HAM, b"X-Spam-Flag: YES\r\n" + HAM)

    report = site.run("history", "--compare").stdout.decode()

    assert report.startswith("The filters disagree on 1 of 2 messages.")
    assert disputed in report.splitlines()[-1]


def test_limit_says_when_it_cut_the_list_short(trained_site):
    remember(trained_site.settings, HAM, SPAM)

    for limit, rows in ((1, 1), (2, 2), (2**63 - 1, 2)):
        done = trained_site.run("history", "--json", "--limit", limit)
        assert len(done.stdout.splitlines()) == rows
        assert (b"--limit shows more" in done.stderr) == (rows == 1)


def test_empty_history_names_its_database_and_says_if_it_is_off(trained_site):
    site = trained_site
    assert str(site.state_dir) in site.run("history").stderr.decode()
    assert b"it is off" in site.configure(history={"keep_days": 0}).run("history").stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--mark-spam", "abc"], b"no message abc"),
        (["--mark-spam", "a", "--mark-ham", "a"], b"both spam and ham"),
        (["--user", "a@example.com"], b"use --address"),
        (["--since", "soon"], b"2026-03-01"),
    ],
)
def test_misuse_gets_one_line(trained_site, words, complaint):
    done = trained_site.run("history", *words, check=False)

    assert done.returncode != 0
    assert complaint in done.stderr
    assert len(done.stderr.splitlines()) == 1
