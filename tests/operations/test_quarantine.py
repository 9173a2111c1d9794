import asyncio
import errno
import os
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamd.delivery.quarantine import NotHeld, Quarantine
from spamd.learning.queue import read_queued
from spamd.operations.quarantine import HeldIndex, HeldMail
from spamd.spool import Spool
from tests.support.daemon import Site
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until
from tests.support.proxy import REJECTING, SENDER, SPAM, USER, Proxy, stuffed, without_our_fields

TRACE = b"Received: from mail.example.org by mx.example.net; Mon, 4 Jan 2027 09:00:00 +0000\r\n"
OTHER = "other@example.net"


@pytest.fixture
def next_hop(site):
    site.configure(policy={"subject_tag": "[SPAM]", "extra_fields": ["X-Bogosity"]})
    with NextHop(site.next_hop_port) as next_hop:
        yield next_hop


def hold(site, message=SPAM, to=(USER,), envelope=None, lmtp=False):
    """Have a proxy put a message into the site's quarantine. Returns its id."""

    async def send():
        twin = Site(site.folder / "proxy", state_dir=str(site.state_dir), policy=REJECTING)
        async with Proxy(twin, lmtp=lmtp) as proxy:
            client = await proxy.client()
            await (client.say(*envelope, "DATA") if envelope else client.begin(to, "4F2"))
            client.write(stuffed(message))
            return await client.reply()

    return asyncio.run(send()).split()[-1]


def release(settings, id, user=None):
    [done] = HeldMail(settings, user).release([id], "test")
    return done


def test_release_repeats_the_envelope_and_the_message_without_any_spam_flag(site, next_hop):
    envelope = [
        "MAIL FROM:<> RET=HDRS",
        f"RCPT TO:<{USER}> NOTIFY=NEVER",
        "RCPT TO:<\udcff@x.example>",
    ]
    message = b"X-Spam-Flag: YES\r\n" + TRACE + SPAM + b".\r\n"
    id = hold(site, message, envelope=["XFORWARD ADDR=192.0.2.1", *envelope])

    release(site.settings, id)

    [delivery] = next_hop.accepted
    assert [
        line.decode(errors="surrogateescape") for line in [delivery.mail, *delivery.rcpts]
    ] == envelope
    assert delivery.xforward == {"ADDR": "192.0.2.1"}
    assert without_our_fields(delivery.content).endswith(b"\r\n" + TRACE + SPAM + b".\r\n")
    assert b"yes" not in delivery.content.lower()
    assert id in delivery.headers["X-Spam-Probability"]
    assert delivery.headers["X-Bogosity"].startswith("Ham,")


def test_of_several_releases_at_once_only_one_delivers(site, next_hop):
    id = hold(site)

    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(release, site.settings, id) for _ in range(4)]

    assert sum(bool(attempt.result().problems) for attempt in attempts) == 3
    assert next_hop.served() == [USER]


@pytest.mark.parametrize("step", ["CONNECT", "MAIL", "RCPT", "DATA", "DOT"])
def test_message_stays_when_the_next_hop_fails(site, next_hop, step):
    id = hold(site)
    next_hop.refuse_at(step, "554 5.3.0 Broken")

    done = release(site.settings, id)

    assert re.search(r"stays in quarantine .*smtp\.next_hop .*554 5\.3\.0", done.problems[0])
    assert not done.may_have_arrived
    assert id in Quarantine(site.settings)


def test_refused_recipient_stays_held_and_the_other_gets_one_copy(site, next_hop):
    id = hold(site, to=[USER, OTHER])
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching=OTHER, times=1)

    partly = site.run("quarantine", "release", id, check=False)
    release(site.settings, id)

    assert partly.returncode == 1
    assert b"450 4.2.0 Busy" in partly.stderr
    assert next_hop.served() == [USER, OTHER]


@pytest.mark.parametrize("refused", [[], [OTHER]])
def test_message_deleted_during_its_release_counts_as_released_and_stays_gone(
    site, next_hop, refused
):
    id, quarantine = hold(site, to=[USER, *refused]), Quarantine(site.settings)
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching=OTHER)
    next_hop.stall_at("DOT")

    with ThreadPoolExecutor(1) as pool:
        releasing = pool.submit(release, site.settings, id)
        assert next_hop.stalled.wait(60)
        quarantine.delete(id)
        next_hop.recover()

    assert (releasing.result().served, releasing.result().learned) == ([USER], True)
    assert quarantine.ids() == []


def test_release_on_a_full_disk_says_who_has_their_copy(site, next_hop, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    id = hold(site, to=[USER, OTHER])
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching=OTHER)
    monkeypatch.setattr(os, "fsync", fail)

    done = release(site.settings, id)

    assert (done.served, done.refused, done.learned) == ([USER], [OTHER], False)
    _, still_held, not_learned = done.problems
    assert "second copy" in still_held
    assert "not learned" in not_learned


def test_mail_held_by_lmtp_goes_back_to_the_mailbox_server(site):
    id = hold(site, to=[USER, OTHER], lmtp=True)
    with NextHop(lmtp=True) as next_hop:
        site.configure(lmtp={"next_hop": f"127.0.0.1:{next_hop.port}"})
        next_hop.hang_up_at("DOT", matching=OTHER, times=1)

        assert release(site.settings, id).refused == [OTHER]
        assert release(site.settings, id).served == [OTHER]
        assert next_hop.served() == [USER, OTHER]


def test_release_teaches_ham_unless_told_otherwise(site, next_hop):
    first, second = hold(site), hold(site, TRACE + SPAM)

    assert site.json("quarantine", "release", "--no-learn", second)[0]["learned"] is False
    assert site.json("quarantine", "release", first) == [
        {"id": first, "released": [USER], "held": [], "learned": True}
    ]

    [lesson] = map(read_queued, Spool(site.settings.lesson_spool).entries())
    assert (lesson.messages, lesson.label) == ([SPAM], "ham")


def test_daemon_learns_what_is_released(site):
    id = hold(site)

    with NextHop(site.next_hop_port):
        site.serve().run("quarantine", "release", id)

    wait_until(lambda: site.json("status")[0]["ham"] == 1, "the lesson")


def test_list_and_show_print_hostile_text_harmlessly(site, next_hop):
    hostile = SPAM.replace(b"Offer", b"Offer \x1b[2J") + b"\x1b]0;title\x07\r\n"
    first, second = hold(site, hostile), hold(site, to=[OTHER, USER])

    listed = site.json("quarantine", "list")
    table = site.run("quarantine", "list", "--user", OTHER.upper()).stdout.decode()
    shown = site.run("quarantine", "show", first).stdout

    assert [(held["id"], held["sender"], held["queue_id"]) for held in listed] == [
        (first, SENDER, "4F2"),
        (second, SENDER, "4F2"),
    ]
    assert [line.split()[0] for line in table.splitlines()] == ["ID", second]
    assert b"GTUBE" in shown
    assert b"\x1b" not in shown
    assert site.run("quarantine", "show", "--raw", first).stdout == hostile


def test_delete_goes_on_past_an_unknown_id_and_stays_in_its_folder(site, next_hop):
    id = hold(site)

    done = site.run("quarantine", "delete", "../../spamd.yaml", id, check=False)

    assert done.returncode == 1
    assert b"is not in quarantine" in done.stderr
    assert site.file.exists()
    assert Quarantine(site.settings).ids() == []


def test_damaged_file_is_named_is_not_released_and_hides_no_other(site, next_hop):
    garbled, cut, whole = (hold(site) for _ in range(3))
    folder = site.settings.quarantine_dir
    (folder / garbled).write_bytes(b"\xff")
    os.truncate(folder / cut, (folder / cut).stat().st_size - 1)

    listing = site.run("quarantine", "list")

    assert whole.encode() in listing.stdout
    assert f"{garbled} is damaged".encode() in listing.stderr
    assert "cut short" in release(site.settings, cut).problems[0]
    page = HeldMail(site.settings).page(HeldIndex(site.settings), "", None, 9)
    assert {held.id for held in page.found if held.damage} == {garbled, cut}
    site.run("quarantine", "delete", garbled, cut)
    assert Quarantine(site.settings).ids() == [whole]


def test_held_mail_is_private_and_expires_after_its_days(site, next_hop):
    old, young = hold(site), hold(site)
    for id, days in ((old, 30.1), (young, 29.9)):
        os.utime(site.settings.quarantine_dir / id, (time.time() - days * 86_400,) * 2)

    assert Quarantine(site.configure(quarantine={"keep_days": 0}).settings).expire() == 0
    assert Quarantine(site.configure(quarantine={"keep_days": 30}).settings).expire() == 1
    [kept] = site.settings.quarantine_dir.iterdir()
    assert (kept.name, stat.S_IMODE(kept.stat().st_mode)) == (young, 0o600)


def test_user_reads_releases_and_deletes_only_their_own_copy(site, next_hop):
    third = "third@example.net"
    shared, foreign = hold(site, to=[USER, OTHER, third]), hold(site, to=[OTHER])
    own, index = HeldMail(site.settings, USER.upper()), HeldIndex(site.settings)

    assert [held.recipients for held in own.page(index, "", None, 9).found] == [[USER]]
    for act in (own.read, lambda id: own.delete(id, USER)):
        with pytest.raises(NotHeld, match=f"not in quarantine for {USER}"):
            act(foreign)
    done, refused = own.release([shared, foreign], USER)
    site.run("quarantine", "delete", shared, "--user", third)

    assert (done.served, refused.subject, next_hop.served()) == ([USER], "", [USER])
    assert own.page(index, "", None, 9) == ([], None, 0)
    assert [held.recipients for held in HeldMail(site.settings).all()] == [[OTHER], [OTHER]]
    [lesson] = map(read_queued, Spool(site.settings.lesson_spool).entries())
    assert lesson.user == USER


def test_users_who_release_one_message_at_once_each_get_one_copy(site, next_hop):
    users = [f"user{n}@example.net" for n in range(4)]
    id = hold(site, to=users)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda user: release(site.settings, id, user), users * 2))

    assert sorted(next_hop.served()) == users
    assert Quarantine(site.settings).ids() == []


def test_partly_released_message_keeps_its_age(site, next_hop):
    id = hold(site, to=[USER, OTHER])
    os.utime(site.settings.quarantine_dir / id, (time.time() - 31 * 86_400,) * 2)

    release(site.settings, id, USER)

    assert Quarantine(site.settings).expire() == 1


def test_many_releases_are_one_batch_and_report_their_progress(site, next_hop):
    ids, seen = [hold(site, SPAM + b"%d\r\n" % n) for n in range(3)], []

    HeldMail(site.settings).release(
        ids, "test", progress=lambda _: seen.append(len(next_hop.accepted))
    )

    [batch] = map(read_queued, Spool(site.settings.lesson_spool).entries())
    assert (seen, len(batch.messages)) == ([1, 2, 3], 3)


def test_releases_stop_at_the_first_timeout(site, next_hop, monkeypatch):
    monkeypatch.setattr("spamd.operations.quarantine.ENVELOPE_SECONDS", 0.3)
    ids = [hold(site), hold(site)]
    next_hop.stall_at("CONNECT")

    first, second = HeldMail(site.settings).release(ids, "test")

    assert "in time" in first.problems[0]
    assert "not tried" in second.problems[0]
    assert (first.may_have_arrived, next_hop.connections) == (False, 1)


@pytest.mark.parametrize(("step", "may_have_arrived"), [("DATA", False), ("DOT", True)])
def test_next_hop_that_drops_after_the_content_may_have_delivered(
    site, next_hop, step, may_have_arrived
):
    id = hold(site)
    next_hop.hang_up_at(step)

    done = release(site.settings, id)

    assert (
        done.may_have_arrived == ("may have been delivered" in done.problems[0]) == may_have_arrived
    )
    assert id in Quarantine(site.settings)


def test_pages_miss_and_repeat_nothing_while_mail_comes_and_goes(site, next_hop):
    ids, held_mail, index = (
        [hold(site) for _ in range(4)],
        HeldMail(site.settings),
        HeldIndex(site.settings),
    )

    first = held_mail.page(index, "", None, 2)
    hold(site)
    held_mail.delete(ids[1], "test")
    second = held_mail.page(index, "", first.resume, 2)

    assert [held.id for held in first.found + second.found] == [ids[3], ids[2], ids[0]]
    assert (second.resume, second.total) == (None, 4)
