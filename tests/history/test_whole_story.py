"""What became of a message after its verdict, or instead of one."""

import asyncio
import os
import time

import pytest

from spamd.delivery.quarantine import Quarantine
from spamd.history.search import History, Query
from spamd.learning.teacher import Teacher
from spamd.operations.quarantine import HeldMail
from tests.support.next_hop import NextHop
from tests.support.proxy import HAM, REJECTING, SENDER, SPAM, USER, Proxy
from tests.support.traffic import archive

OTHER = "other@example.net"


@pytest.fixture
def send(trained_site, settings, history):
    """Sends through a proxy whose next hop `fault` sets up. Returns the entries, oldest first."""

    def send(message, to=(USER,), fault=lambda _: None, lmtp=False):
        async def run():
            async with Proxy(trained_site.configure(policy=REJECTING), lmtp=lmtp) as proxy:
                fault(proxy.next_hop)
                await proxy.send(message, to, "4F2")
                proxy.service.recorder.flush()

        asyncio.run(run())
        archive(settings)
        return list(history.search(Query()))[::-1]

    return send


def story(entry):
    return entry.action, [(event.what, event.recipient, event.by) for event in entry.events]


def test_held_message_says_who_released_and_who_deleted_it(
    trained_site, settings, database, history, send
):
    [entry] = send(SPAM, [USER, OTHER])
    with NextHop(trained_site.next_hop_port):
        HeldMail(settings, USER).release([entry.id], by=USER)
    released = ("released", USER, USER)
    assert story(history.entry(entry.id)) == ("quarantined", [released])

    HeldMail(settings).delete(entry.id, by="postmaster")

    deleted = ("deleted", OTHER, "postmaster")
    assert story(history.entry(entry.id)) == ("released", [released, deleted])
    assert story(History(settings, database, OTHER).entry(entry.id)) == ("deleted", [deleted])
    [shown] = trained_site.json("history", entry.id)
    assert [event["what"] for event in shown["events"]] == ["released", "deleted"]


def test_event_that_was_still_spooled_does_not_outlive_its_user(settings, database, history, send):
    [entry] = send(SPAM, [USER, OTHER])
    HeldMail(settings).delete(entry.id, by="postmaster")

    Teacher(settings, database).delete_user(OTHER)

    assert [event.recipient for event in history.entry(entry.id).events] == [USER]


def test_deleting_a_user_deletes_their_copy_of_held_mail(trained_site, settings, history, send):
    send(SPAM, [OTHER])
    _, shared = send(SPAM, [USER, OTHER])

    [deleted] = trained_site.json("users", "delete", OTHER)

    assert deleted["held"] == 2
    assert [held.recipients for held in HeldMail(settings).all()] == [[USER]]
    assert history.entry(shared.id).events == []


def test_marking_held_mail_as_ham_says_what_the_lesson_does_not_do(trained_site, send):
    [entry] = send(SPAM)

    said = trained_site.run("history", "--mark-ham", entry.id).stdout.decode()

    assert f"spamd quarantine release {entry.id}" in said
    assert "The rule gtube decided" in said


def test_entry_outlives_its_held_message_by_a_week_to_say_that_it_expired(
    settings, history, send, monkeypatch
):
    send(HAM)
    _, held = send(SPAM)
    os.utime(settings.quarantine_dir / held.id, (0, 0))
    Quarantine(settings).expire()

    def left_after(days, now=time.time):
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)
        archive(settings)
        return [(entry.action, entry.has_text) for entry in history.search(Query())]

    assert left_after(31) == [("expired", False)]
    assert left_after(38) == []


@pytest.mark.parametrize("step", ["MAIL", "RCPT", "DOT"])
def test_mail_that_the_next_hop_refuses_has_an_entry_with_the_cause(
    settings, database, history, send, step
):
    [entry] = send(HAM, fault=lambda hop: hop.refuse_at(step, "554 5.3.0 Broken"))

    assert (entry.action, entry.sender, entry.queue_id) == ("deferred", SENDER, "4F2")
    assert entry.cause.endswith("answered 554 5.3.0 Broken")
    assert bool(entry.subject) == (step == "DOT")
    assert list(history.search(Query(deferred=True))) == [entry]
    assert list(history.search(Query(verdict=entry.verdict))) == []


def test_each_recipient_of_a_partly_refused_message_has_their_own_fate(settings, database, send):
    def fault(hop):
        hop.refuse_at("DOT", "552 5.2.2 Over quota", matching=OTHER)

    delivered, refused = send(HAM, [USER, OTHER], fault, lmtp=True)

    assert (delivered.action, delivered.recipients) == ("delivered", [USER])
    assert (refused.action, refused.recipients) == ("refused", [OTHER])
    assert "Over quota" in refused.cause
    assert delivered.id != refused.id
    assert History(settings, database, OTHER).entry(refused.id).cause is None
