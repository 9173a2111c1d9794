"""Recipients who disagree about a message each get their own copy, once."""

import pytest

from spamd.delivery.quarantine import Quarantine
from tests.support.daemon import Site
from tests.support.proxy import REJECTING, SPAM, Proxy, codes, eventually, stuffed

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


@pytest.mark.parametrize("lmtp", [False, True])
async def test_each_group_gets_its_own_copy_which_names_nobody_else(site, lmtp):
    async with Proxy(site, lmtp=lmtp) as proxy:
        assert await proxy.send(SPAM, EVERYONE, queue_id="4F2") == [250, 250, 250]

    clean, tagged = proxy.next_hop.accepted
    assert (clean.recipients, clean.headers["X-Spam-Flag"]) == ([ABUSE], None)
    assert (tagged.recipients, tagged.headers["X-Spam-Flag"]) == ([SALES], "YES")
    assert held(site) == [OFFICE]
    assert b"example.net" not in clean.content + tagged.content
    assert clean.xforward == tagged.xforward == {"IDENT": "4F2"}


async def test_each_copy_keeps_its_recipients_parameters(proxy, next_hop):
    rcpts = [
        f"RCPT TO:<{to}> ORCPT=rfc822;{n}@example.net" for n, to in enumerate([SALES, ABUSE] * 2)
    ]
    client = await proxy.client()
    await client.say("MAIL FROM:<>", *rcpts, "DATA")

    client.write(stuffed(SPAM))

    assert codes([await client.reply()]) == [250]
    assert [[r.decode() for r in d.rcpts] for d in next_hop.accepted] == [rcpts[::2], rcpts[1::2]]


async def test_before_the_queue_mail_is_refused_only_if_everyone_would(proxy, next_hop):
    proxy.configure(smtp={"stage": "before-queue"})

    assert await proxy.send(SPAM, [OFFICE, "desk@example.net"]) == [550, 550]
    assert await proxy.send(SPAM, [OFFICE, SALES]) == [250, 250]
    assert [delivery.recipients for delivery in next_hop.accepted] == [[OFFICE, SALES]]


async def test_spam_in_the_reject_band_that_is_delivered_carries_every_mark(proxy, next_hop):
    await proxy.configure(policy={"subject_tag": "[SPAM]"}).send(SPAM, [SALES])

    headers = next_hop.accepted[0].headers
    assert (headers["X-Spam-Flag"], headers["Subject"]) == ("YES", "[SPAM] Offer")
    assert headers["X-Spam-Status"].startswith("Yes")
    assert headers["X-Spam-Level"].startswith("*****")


@pytest.mark.parametrize("queue_id", ["4F2", None])
async def test_retries_skip_those_already_served(proxy, next_hop, site, logged, queue_id):
    to = [OFFICE, ABUSE, SALES]
    next_hop.refuse_at("DOT", "554 No", matching=SALES, times=2)

    assert [(await proxy.send(SPAM, to, queue_id))[0] for _ in range(3)] == [451, 451, 250]
    assert (held(site), next_hop.served()) == ([OFFICE], [ABUSE, SALES])
    assert [line["recipients"] for line in logged("message")] == [[address] for address in to]

    assert (await proxy.send(SPAM, to, queue_id))[0] == 250  # settled, so this one is new
    assert next_hop.served() == [ABUSE, SALES] * 2


async def test_another_worker_with_another_verdict_skips_them_too(proxy, next_hop, site, tmp_path):
    next_hop.hang_up_at("DOT", matching=SALES)
    assert await proxy.send(SPAM, [ABUSE, SALES], "4F2") == [451, 451]

    async with Proxy(Site(tmp_path / "other", state_dir=str(site.state_dir))) as worker:
        assert await worker.send(SPAM, [SALES, ABUSE], "4F2") == [250, 250]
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
async def test_new_message_that_resembles_a_failed_one_reaches_everyone(
    proxy, next_hop, message, to, queue_id
):
    next_hop.refuse_at("DOT", "451 Later", matching=SALES, times=1)
    await proxy.send(SPAM, [ABUSE, SALES], "4F2")

    assert set(await proxy.send(message, to, queue_id)) == {250}
    assert next_hop.served() == [ABUSE, *to]


async def test_client_that_gave_up_midway_causes_no_second_copy(proxy, next_hop):
    with await proxy.client() as client:
        await client.begin([ABUSE, SALES], "4F2")
        next_hop.stall_at("RCPT", matching=SALES)
        client.write(stuffed(SPAM))
        await eventually(next_hop.stalled.is_set)
    await proxy.idle()
    next_hop.recover()

    assert await proxy.send(SPAM, [ABUSE, SALES], "4F2") == [250, 250]
    assert next_hop.served() == [ABUSE, SALES]


async def test_note_that_cannot_be_written_costs_a_duplicate_not_a_loss(
    proxy, next_hop, site, logged
):
    site.state_dir.write_text("not a folder")
    next_hop.refuse_at("DOT", "451 Later", matching=SALES, times=1)

    assert [(await proxy.send(SPAM, [ABUSE, SALES], "4F2"))[0] for _ in range(2)] == [451, 250]
    assert next_hop.served() == [ABUSE, ABUSE, SALES]
    assert len(logged("duplicate")) == 1
