"""Recipients who disagree about a message each get their own copy, once."""

import pytest

from spamd.delivery.quarantine import Quarantine
from tests.support.daemon import Site
from tests.support.programs import wait_until
from tests.support.proxy import REJECTING, SPAM, Proxy, codes, stuffed

ABUSE, SALES, OFFICE = EVERYONE = ["abuse@example.net", "sales@example.net", "office@example.net"]
POLICY = REJECTING | {
    "recipients": {ABUSE: {"opt_out": True}, SALES: {"reject_threshold": "never"}}
}


@pytest.fixture
def site(site):
    return site.configure(policy=POLICY)


def held(site):
    quarantine = Quarantine(site.settings)
    return [address for id in quarantine.ids() for address in quarantine.label(id).recipients]


@pytest.mark.parametrize("dialect", ["proxy", "lmtp"])
def test_each_group_gets_its_own_copy_which_names_nobody_else(request, site, dialect):
    proxy = request.getfixturevalue(dialect)

    assert proxy.send(SPAM, EVERYONE, queue_id="4F2") == [250, 250, 250]

    clean, tagged = proxy.next_hop.accepted
    assert (clean.recipients, clean.headers["X-Spam-Flag"]) == ([ABUSE], None)
    assert (tagged.recipients, tagged.headers["X-Spam-Flag"]) == ([SALES], "YES")
    assert held(site) == [OFFICE]
    assert b"example.net" not in clean.content + tagged.content
    assert clean.xforward == tagged.xforward == {"IDENT": "4F2"}


def test_each_copy_keeps_its_recipients_parameters(proxy, next_hop):
    rcpts = [
        f"RCPT TO:<{to}> ORCPT=rfc822;{n}@example.net" for n, to in enumerate([SALES, ABUSE] * 2)
    ]
    client = proxy.client()
    client.say("MAIL FROM:<>", *rcpts, "DATA")

    client.socket.sendall(stuffed(SPAM))

    assert codes([client.reply()]) == [250]
    assert [[r.decode() for r in d.rcpts] for d in next_hop.accepted] == [rcpts[::2], rcpts[1::2]]


def test_before_the_queue_mail_is_refused_only_if_everyone_would(proxy, next_hop):
    proxy.configure(smtp={"stage": "before-queue"})

    assert proxy.send(SPAM, [OFFICE, "desk@example.net"]) == [550, 550]
    assert proxy.send(SPAM, [OFFICE, SALES]) == [250, 250]
    assert [delivery.recipients for delivery in next_hop.accepted] == [[OFFICE, SALES]]


def test_spam_in_the_reject_band_that_is_delivered_carries_every_mark(proxy, next_hop):
    proxy.configure(policy={"subject_tag": "[SPAM]"}).send(SPAM, [SALES])

    headers = next_hop.accepted[0].headers
    assert (headers["X-Spam-Flag"], headers["Subject"]) == ("YES", "[SPAM] Offer")
    assert headers["X-Spam-Status"].startswith("Yes")
    assert headers["X-Spam-Level"].startswith("*****")


@pytest.mark.parametrize("queue_id", ["4F2", None])
def test_retries_skip_those_already_served(proxy, next_hop, site, logged, queue_id):
    to = [OFFICE, ABUSE, SALES]
    next_hop.refuse_at("DOT", "554 No", matching=SALES, times=2)

    assert [proxy.send(SPAM, to, queue_id)[0] for _ in range(3)] == [451, 451, 250]
    assert (held(site), next_hop.served()) == ([OFFICE], [ABUSE, SALES])
    assert [line["recipients"] for line in logged("message")] == [[address] for address in to]

    assert proxy.send(SPAM, to, queue_id)[0] == 250  # settled, so this one is new
    assert next_hop.served() == [ABUSE, SALES] * 2


def test_another_worker_with_another_verdict_skips_them_too(proxy, next_hop, site, tmp_path):
    next_hop.hang_up_at("DOT", matching=SALES)
    assert proxy.send(SPAM, [ABUSE, SALES], "4F2") == [451, 451]

    with Site(tmp_path / "other", state_dir=str(site.state_dir)) as other, Proxy(other) as worker:
        assert worker.send(SPAM, [SALES, ABUSE], "4F2") == [250, 250]
        assert worker.next_hop.served() == [SALES]


@pytest.mark.parametrize(
    ("message", "to", "queue_id"),
    [
        (SPAM, [ABUSE, SALES], "9C7"),
        (SPAM + b"PS\r\n", [ABUSE, SALES], "4F2"),
        (SPAM, [ABUSE], "4F2"),
    ],
    ids=["queue id", "content", "recipients"],
)
def test_new_message_that_resembles_a_failed_one_reaches_everyone(
    proxy, next_hop, message, to, queue_id
):
    next_hop.refuse_at("DOT", "451 Later", matching=SALES, times=1)
    proxy.send(SPAM, [ABUSE, SALES], "4F2")

    assert set(proxy.send(message, to, queue_id)) == {250}
    assert next_hop.served() == [ABUSE, *to]


def test_client_that_gave_up_midway_causes_no_second_copy(proxy, next_hop):
    with proxy.client() as client:
        client.begin([ABUSE, SALES], "4F2")
        next_hop.stall_at("RCPT", matching=SALES)
        client.socket.sendall(stuffed(SPAM))
        assert next_hop.stalled.wait(60)
    wait_until(lambda: not proxy.service.sessions, "the session to end")
    next_hop.recover()

    assert proxy.send(SPAM, [ABUSE, SALES], "4F2") == [250, 250]
    assert next_hop.served() == [ABUSE, SALES]


def test_note_that_cannot_be_written_costs_a_duplicate_not_a_loss(proxy, next_hop, site, logged):
    site.state_dir.write_text("not a folder")
    next_hop.refuse_at("DOT", "451 Later", matching=SALES, times=1)

    assert [proxy.send(SPAM, [ABUSE, SALES], "4F2")[0] for _ in range(2)] == [451, 250]
    assert next_hop.served() == [ABUSE, ABUSE, SALES]
    assert len(logged("duplicate")) == 1
