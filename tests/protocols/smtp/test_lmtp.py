"""LMTP owes one reply for each accepted recipient."""

from tests.support.next_hop import NextHop
from tests.support.proxy import HAM, REJECTING, SPAM, codes

FIRST, SECOND, THIRD = THREE = ["first@example.net", "second@example.net", "third@example.net"]


async def test_three_recipients_get_three_replies_and_the_retry_serves_one(lmtp, logged):
    lmtp.next_hop.refuse_at("DOT", "452 4.2.2 Mailbox full", matching=SECOND, times=1)
    client = await lmtp.client()

    assert codes(await client.send(HAM, THREE)) == [250, 452, 250]
    assert codes(await client.send(HAM, [SECOND])) == [250]
    assert lmtp.next_hop.served() == [FIRST, THIRD, SECOND]
    assert [line["recipients"] for line in logged("message")] == [[FIRST, THIRD], [SECOND]]


async def test_replies_keep_the_envelopes_order_across_groups(lmtp):
    lmtp.configure(policy={"recipients": {SECOND: {"opt_out": True}}})
    lmtp.next_hop.refuse_at("DOT", "452 4.2.2 Mailbox full", matching=THIRD)

    assert await lmtp.send(SPAM, [*THREE, FIRST]) == [250, 250, 452, 250]


async def test_mailbox_server_may_refuse_a_recipient_but_not_all_mail(lmtp):
    lmtp.next_hop.refuse_at("RCPT", "550 5.1.1 No such user", matching=FIRST)
    lmtp.next_hop.refuse_at("DOT", "552 5.2.2 Over quota", matching=SECOND)
    assert await lmtp.send(HAM, THREE) == [550, 552, 250]

    lmtp.next_hop.refuse_at("MAIL", "530 5.7.0 Must issue STARTTLS")
    assert await lmtp.send(HAM, THREE) == [451, 451, 451]


async def test_those_served_before_the_next_hop_hung_up_are_settled(lmtp):
    lmtp.next_hop.hang_up_at("DOT", matching=SECOND)

    assert await lmtp.send(HAM, THREE) == [250, 451, 451]
    assert lmtp.next_hop.served() == [FIRST]


async def test_bug_in_one_copy_does_not_defer_those_already_served(lmtp, monkeypatch):
    lmtp.configure(policy=REJECTING | {"recipients": {FIRST: {"opt_out": True}}})
    monkeypatch.setattr("spamd.delivery.quarantine.Quarantine.hold", lambda *_: 1 / 0)

    assert await lmtp.send(SPAM, THREE) == [250, 451, 451]
    assert lmtp.next_hop.served() == [FIRST]


async def test_our_own_answers_come_once_for_each_recipient(lmtp):
    client = await lmtp.configure(policy=REJECTING, limits={"message_bytes": 1000}).client()

    assert codes(await client.send(SPAM, THREE)) == [250, 250, 250]
    assert codes(await client.send(HAM * 100, THREE)) == [451, 451, 451]
    assert codes(await client.say("NOOP", "QUIT")) == [250, 221]
    assert lmtp.next_hop.accepted == []


async def test_client_that_speaks_smtp_is_turned_away(lmtp):
    client = await lmtp.client(greet=False)

    assert codes(await client.say("EHLO x", "HELO x", "MAIL FROM:<>", "LHLO x")) == [
        500,
        500,
        503,
        250,
    ]


async def test_next_hop_may_be_a_socket_and_changes_with_a_reload(lmtp, tmp_path_factory):
    path = tmp_path_factory.mktemp("socket") / "lmtp"
    client = await lmtp.client()
    await client.send(HAM)

    with NextHop(path, lmtp=True) as dovecot:
        lmtp.configure(lmtp={"next_hop": f"unix:{path}"})

        assert codes(await client.send(HAM, THREE)) == [250, 250, 250]
        assert dovecot.served() == THREE
