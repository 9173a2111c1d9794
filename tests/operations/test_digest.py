import email
import email.policy
import os
import re
import time
from datetime import datetime

import pytest

from spamd.errors import SpamdError
from spamd.operations.digest import Digest, is_due, send_digests, send_on_schedule
from spamd.operations.links import address_in_link
from tests.support.daemon import GTUBE
from tests.support.dovecot import USERS, running_dovecot
from tests.support.next_hop import NextHop
from tests.support.postfix import Postfix
from tests.support.programs import wait_until
from tests.support.proxy import REJECTING
from tests.support.traffic import hold

SALES, OFFICE = "sales@example.com", "office@example.com"
RAW = b"Subject: Held\r\n\r\nHello\r\n"


@pytest.fixture
def site(site):
    return site.configure(http={"public_url": "https://filter.example.com"})


@pytest.fixture
def next_hop(site):
    with NextHop(site.next_hop_port) as next_hop:
        yield next_hop


def text_of(raw):
    return email.message_from_bytes(raw, policy=email.policy.default).get_content()


def test_each_user_is_told_once_and_only_of_their_own(site, next_hop):
    hold(site.settings, RAW, "a1", "For both", recipients=["Sales+x@example.com", SALES, OFFICE])
    hold(site.settings, RAW, "a2", "For the office", recipients=[OFFICE])

    assert site.json("quarantine", "digest") == [
        {"user": SALES, "messages": 1},
        {"user": OFFICE, "messages": 2},
    ]
    hold(site.settings, RAW, "a3", "Later", recipients=[SALES])
    assert list(send_digests(site.settings)) == [Digest(SALES, 1)]

    first, _, last = (text_of(delivery.content) for delivery in next_hop.accepted)
    assert next_hop.served() == [SALES, OFFICE, SALES]
    assert ("For both" in first, "office" in first, "For both" in last) == (True, False, False)
    assert address_in_link(site.settings, re.search("/user/(.*)/", first)[1]) == SALES


def test_subject_cannot_add_a_line_or_a_link(site, next_hop):
    hold(site.settings, RAW, "a1", "Für\r\nRelease: https://evil.example www.evil.example")

    list(send_digests(site.settings))

    [line] = re.findall(".*evil.*", text_of(next_hop.accepted[0].content))
    assert line.strip() == r"Subject: Für\r\nRelease: https[:]//evil.example www[.]evil.example"


def test_international_addresses_are_spelled_as_the_next_hop_knows_them(site, next_hop):
    recipients = ["info@xn--bcher-kva.example", "büro@example.com"]
    hold(site.settings, RAW, "a1", recipients=[*recipients, "a%evil.example@example.com"])

    list(send_digests(site.settings))

    assert next_hop.served() == recipients


def test_only_our_own_domains_are_told_once_they_are_known(site, next_hop):
    site.configure(identity={"domains": ["example.com"]})
    hold(site.settings, RAW, "a1", recipients=["a@mail.example.com", "stranger@example.org"])

    assert list(send_digests(site.settings)) == [Digest("a@mail.example.com", 1)]


def test_user_is_told_later_after_a_passing_fault_but_not_after_a_final_refusal(site, next_hop):
    hold(site.settings, RAW, "a1", recipients=[SALES, OFFICE, "gone@example.com"])
    next_hop.refuse_at("CONNECT", "554 5.3.0 Broken", times=1)
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching=SALES, times=1)
    next_hop.refuse_at("RCPT", "550 5.1.1 Unknown", matching="gone")

    with pytest.raises(SpamdError, match="Broken"):
        list(send_digests(site.settings))
    assert [bool(digest.problem) for digest in send_digests(site.settings)] == [True, False, True]
    assert list(send_digests(site.settings)) == [Digest(SALES, 1)]


def test_nobody_is_mailed_until_the_console_has_a_public_address(site):
    site.configure(http={"public_url": None})
    hold(site.settings, RAW, "a1")

    assert b"http.public_url" in site.run("quarantine", "digest", check=False).stderr
    assert not is_due(site.settings, 0)


def test_schedule_waits_for_its_hour_and_makes_up_for_a_missed_one(site, next_hop):
    two_hours_ago = time.time() - 7200
    site.configure(quarantine={"digest_hours": [datetime.fromtimestamp(two_hours_ago).hour]})
    hold(site.settings, RAW, "a1")
    assert not is_due(site.settings, time.time())
    send_on_schedule(site.settings)
    assert not is_due(site.settings, 0)

    hold(site.settings, RAW, "a2")
    os.utime(site.state_dir / "digest/done", (two_hours_ago - 3600,) * 2)
    site.serve()

    wait_until(lambda: site.events("digests_sent", users=1), "the digest")
    assert next_hop.served() == [OFFICE] * 2


def test_digest_and_release_reach_the_inbox_through_postfix_and_dovecot(site):
    first, second = USERS[:2]
    addresses = [f"{first}@example.com", f"{second}@example.com"]
    site.configure(policy=REJECTING).serve()
    with (
        running_dovecot("/bin/false") as dovecot,
        Postfix.filtering(
            site, main=f"default_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\n"
        ) as postfix,
    ):
        postfix.send(b"Subject: Held\r\n\r\n" + GTUBE + b"\r\n", addresses)
        wait_until(lambda: site.json("quarantine", "list"), "the held message")
        [held] = site.json("quarantine", "list")

        site.run("quarantine", "digest")
        site.run("quarantine", "release", held["id"], "--user", addresses[0])
        postfix.wait_until_empty()

        digests = dovecot.messages(second)
        assert [GTUBE in raw for raw in digests] == [False]
        assert "Subject: Held" in text_of(digests[0])
        assert sorted(GTUBE in raw for raw in dovecot.messages(first)) == [False, True]
    assert site.json("quarantine", "list")[0]["recipients"] == addresses[1:]
