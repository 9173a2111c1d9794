"""Mail to a trap address, through the real daemon."""

import smtplib

from spamd.learning import teacher, traps
from tests.support.host import HAM, SPAM
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

TRAP = "old.address@example.com"


def send(site, message, *recipients, sender="offers@example.net", times=1):
    with smtplib.SMTP("127.0.0.1", site.smtp_port) as client:
        for _ in range(times):
            client.sendmail(sender, recipients, message)


def test_trap_teaches_spam_but_not_from_bounces_or_mail_to_others(trained_site):
    site = trained_site.configure(learning={"trap_addresses": ["Old.Address@example.com"]}).serve()
    with NextHop(site.next_hop_port) as hop:
        send(site, HAM[100], TRAP, sender="")
        send(site, SPAM[100], "sales@example.com")
        send(site, SPAM[101], "sales@example.com", "old.address+x@example.com")
        assert len(hop.accepted) == 3

    [batch] = wait_until(lambda: site.json("batches", "--teacher", "traps"), "the lesson")

    assert (batch["user"], batch["spam"]) == (TRAP, 1)
    assert site.json("retrain")[0]["spam"] == 61


def test_flood_to_a_trap_is_queued_only_up_to_the_days_allowance(trained_site):
    site = trained_site.configure(learning={"trap_addresses": [TRAP]}).serve()
    wait_until(lambda: site.pids("learner"), "the learner")
    with NextHop(site.next_hop_port), site.paused("learner"):
        send(site, SPAM[100], TRAP, times=traps.LESSONS_A_DAY + 20)
    site.stop()

    assert len(site.events("lesson")) + site.json("status")[0]["queued"] == traps.LESSONS_A_DAY


def test_ledger_keeps_only_the_newest_trap_lessons(new_host, monkeypatch):
    monkeypatch.setattr(teacher, "_TRAP_LESSONS_KEPT", 3)
    host = new_host().train(5)
    host.learn(spam=SPAM[10:20], user=TRAP, teacher="traps")

    assert host.retrain() == 7
    assert host.learn(spam=SPAM[17:20], user=TRAP).known == 3
