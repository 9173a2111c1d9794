"""A clock that is briefly far ahead destroys nothing."""

import smtplib
import sys
import time

from spamd.clock import DAY, SteadyClock
from tests.support.daemon import GTUBE
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

# Runs spamd with a clock that is ten years ahead while the file in the first argument exists.
WITH_JUMPING_CLOCK = """
import os, sys, time
from spamd.cli.main import main
from spamd.history import archivist
archivist.EXPIRE_EVERY = 0
switch, real_ns = sys.argv.pop(1), time.time_ns
time.time_ns = lambda: real_ns() + os.path.exists(switch) * 3650 * 86_400 * 10**9
time.time = lambda: time.time_ns() / 10**9
sys.exit(main())
"""


def test_jump_ahead_expires_neither_held_mail_nor_the_history(site):
    def send_spam():
        with smtplib.SMTP("127.0.0.1", site.smtp_port) as client:
            client.sendmail("a@example.org", ["b@example.net"], b"Subject: Test\r\n\r\n" + GTUBE)

    switch = site.folder / "jumped"
    site.configure(policy={"reject_threshold": 0.999})
    command = [sys.executable, "-c", WITH_JUMPING_CLOCK, switch, *site.command("serve")[1:]]
    with NextHop(port=site.next_hop_port):
        site.serve(command)
        send_spam()
        wait_until(lambda: site.json("history"), "the first verdict")

        switch.touch()
        site.reload(history={"keep_days": 20})  # after which the learner tidies at once
        send_spam()
        wait_until(lambda: len(site.json("history")) == 2, "both verdicts", 20)
        site.stop()

    assert len(site.json("history")) == len(site.json("quarantine", "list")) == 2


def test_clock_is_believed_once_its_jump_has_lasted_a_day(monkeypatch):
    clock, now, uptime = SteadyClock(), time.time(), time.monotonic()
    monkeypatch.setattr(time, "time", lambda: now + 3000 * DAY)
    assert clock.now() < now + 60

    monkeypatch.setattr(time, "monotonic", lambda: uptime + DAY + 60)
    assert clock.now() == now + 3000 * DAY
