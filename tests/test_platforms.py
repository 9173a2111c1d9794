"""The commands on a Python without `os.memfd_create`, as conda-forge's, and on EL9's SQLite."""

import smtplib
import subprocess
import sys

from spamd.demo import sample
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

# Runs spamd as if on such a platform, and reports each statement that SQLite 3.34 cannot parse.
ON_AN_OLD_PLATFORM = r"""
import os, re, sqlite3, sys
vars(os).pop("memfd_create", None)
newer = re.compile(r"\b(RETURNING|DROP COLUMN|MATERIALIZED|(RIGHT|FULL)( OUTER)? JOIN|STRICT)\b")
connect = sqlite3.connect

def traced(*args, **options):
    connection = connect(*args, **options)
    connection.set_trace_callback(lambda sql: newer.search(sql) and print("SQL:", sql, flush=True))
    return connection

for module in (sqlite3, sqlite3.dbapi2):
    module.connect, module.sqlite_version_info = traced, (3, 34, 1)
from spamd.cli.main import main
sys.exit(main())
"""


def command(site, *words):
    return [sys.executable, "-c", ON_AN_OLD_PLATFORM, *site.command(*words)[1:]]


def run(site, *words, stdin=b""):
    done = subprocess.run(command(site, *words), input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"SQL:" not in done.stdout
    return done.stdout


def test_site_is_started_taught_and_corrected(site):
    spam = site.save("spam", map(sample.spam, range(60)))
    ham = site.save("ham", map(sample.ham, range(60)))

    assert b"Learned 120" in run(site, "learn", "--spam", spam, "--ham", ham)
    assert b"Forgot 1" in run(site, "forget", stdin=sample.spam(0))
    assert b"Took back 119" in run(site, "undo", "--batch", 1)


def test_daemon_keeps_a_history(trained_site):
    site, printed = trained_site, trained_site.folder / "printed"
    with NextHop(site.next_hop_port), printed.open("wb") as output:
        site.serve(command(site, "serve"), stdout=output)
        with smtplib.SMTP("127.0.0.1", site.smtp_port) as client:
            client.sendmail("a@example.org", ["b@example.net"], sample.spam(100))

        wait_until(lambda: run(site, "history", "--json"), "the verdict")

    assert printed.read_text() == ""


def test_filter_hands_the_message_to_a_command(trained_site):
    assert b"X-Spam-Flag: YES" in run(trained_site, "filter", "--", "cat", stdin=sample.spam(100))
