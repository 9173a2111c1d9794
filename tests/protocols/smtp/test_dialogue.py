"""The commands and the envelope, as they look on the wire at both hops."""

import pytest

from tests.support.proxy import HAM, USER, Proxy, codes, eventually, stuffed

MAIL, RCPT = "MAIL FROM:<sender@example.org>", f"RCPT TO:<{USER}>"


async def finish(client, message=HAM):
    assert codes(await client.say("DATA")) == [354]
    client.write(stuffed(message))
    return await client.reply()


async def test_offers_what_postfix_needs_and_no_size_that_it_would_bounce_on(proxy):
    offered = {line[4:].split()[0] for line in (await proxy.client()).offer.splitlines()[1:]}

    assert offered >= {"PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD"}
    assert not offered & {"SIZE", "AUTH", "STARTTLS", "CHUNKING"}


@pytest.mark.parametrize(
    ("mail", "rcpt"),
    [
        (f"{MAIL} RET=HDRS ENVID=x+2By", f"{RCPT} NOTIFY=FAILURE ORCPT=rfc822;a@example.net"),
        ("MAIL FROM:<> size=100 body=8bitmime AUTH=<>", 'RCPT TO:<"a..b> c"@example.net>'),
        ("MAIL FROM: a@example.org", "RCPT TO:<@relay.example:=?utf-8?q?abc?=@example.net.>"),
        ("MAIL FROM:<büro@example.org> SMTPUTF8", "RCPT TO:<f(c)\udcff@example.net>"),
        (f"MAIL from:<{'a' * 600}@example.org>", f"{RCPT} ORCPT=rfc822;{'+2B' * 900}"),
    ],
)
async def test_envelope_reaches_the_next_hop_as_it_was_spelled(proxy, next_hop, mail, rcpt):
    client = await proxy.client()

    assert codes(await client.say(mail) + await client.say(rcpt) + [await finish(client)]) == [
        250,
        250,
        250,
    ]

    [delivery] = next_hop.accepted
    assert [delivery.mail, *delivery.rcpts] == [
        command.encode(errors="surrogateescape") for command in (mail, rcpt)
    ]


async def test_next_hop_without_extensions_gets_only_what_it_understands(site):
    async with Proxy(site, extensions=()) as proxy:
        client = await proxy.client()
        await client.say(
            "XFORWARD ADDR=192.0.2.1", f"{MAIL} RET=HDRS SMTPUTF8", f"{RCPT} NOTIFY=NEVER"
        )

        assert (await finish(client)).startswith("250")
        assert proxy.next_hop.commands[1:] == [MAIL.encode(), RCPT.encode(), b"DATA"]


async def test_xforward_is_relayed_and_logged_and_holds_for_one_message(proxy, next_hop, logged):
    client = await proxy.client()
    await client.say(
        "XFORWARD NAME=[UNAVAILABLE] ADDR=IPv6:2001:db8::1", "XFORWARD IDENT=4F+2B2 helo=x"
    )

    await client.send(HAM)
    await client.send(HAM)

    assert [delivery.xforward for delivery in next_hop.accepted] == [
        {"NAME": "[UNAVAILABLE]", "ADDR": "IPv6:2001:db8::1", "IDENT": "4F+2B2", "HELO": "x"},
        {},
    ]
    assert [(line["client"], line["queue_id"]) for line in logged("message")] == [
        ("2001:db8::1", "4F+2"),
        (None, None),
    ]


async def test_pipelined_replies_keep_their_order(proxy, next_hop):
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching="busy")
    batch = [MAIL, RCPT, "NOOP", "RCPT TO:<busy@example.net>", "WHAT", "RCPT TO:", RCPT, "RSET"]

    assert codes(await (await proxy.client()).say(*batch, RCPT)) == [
        250,
        250,
        250,
        450,
        500,
        501,
        250,
        250,
        503,
    ]


async def test_commands_behind_the_final_dot_are_obeyed(proxy, next_hop):
    client = await proxy.client()
    await client.begin()

    client.write(stuffed(HAM) + f"{MAIL}\r\n{RCPT}\r\nDATA\r\n.\r\nQUIT\r\n".encode())

    assert codes(await client.replies(6)) == [250, 250, 250, 354, 250, 221]
    assert await client.reply() == ""
    assert len(next_hop.accepted) == 2


async def test_commands_out_of_order_or_malformed_are_refused(proxy, next_hop):
    client = await proxy.client(greet=False)
    dialogue = [
        (MAIL, 503),
        ("EHLO", 501),
        ("HELO client.example.org", 250),
        (RCPT, 503),
        ("DATA", 503),
        ("XFORWARD LOGIN=root", 501),
        ("AUTH PLAIN AGEAYg==", 500),
        ("MAIL", 501),
        ("MAIL FROM:<a@example.org>\rRSET", 501),
        (f"MAIL FROM:<{'a' * 9000}@example.org>", 500),
        (MAIL, 250),
        (MAIL, 503),
        ("XFORWARD ADDR=192.0.2.1", 503),
        ("RCPT TO:<>", 501),
        ("DATA", 503),
    ]

    assert [(said, *codes(await client.say(said))) for said, _ in dialogue] == dialogue
    assert next_hop.commands[1:] == [MAIL.encode()]


async def test_unknown_commands_are_quoted_harmlessly_and_soon_end_the_session(proxy, logged):
    client = await proxy.client()

    replies = await client.say(*["\x1b[2J\rX"] * 8)

    assert all(reply.isprintable() for reply in replies)
    assert codes(replies[:5]) == [500, 500, 500, 500, 502]
    assert replies[5:] == ["", "", ""]
    assert logged("deferred") == []


async def test_one_connection_to_the_next_hop_serves_many_clients(proxy, next_hop):
    with await proxy.client() as client:
        await client.say(MAIL, RCPT, "RSET")

    assert [await proxy.send(HAM) for _ in range(5)] == [[250]] * 5
    assert next_hop.connections == 1
    assert [delivery.recipients for delivery in next_hop.accepted] == [[USER]] * 5


async def test_pooled_connection_is_given_up_when_idle(proxy, next_hop, monkeypatch):
    monkeypatch.setattr("spamd.delivery.next_hop.IDLE_SECONDS", 0.01)

    await proxy.send(HAM)

    await eventually(lambda: not next_hop.open_connections)


async def test_winding_down_closes_the_idle_and_finishes_mail_in_flight(proxy, next_hop):
    idle, busy = await proxy.client(), await proxy.client()
    await busy.begin()

    for session in list(proxy.service.sessions):
        session.wind_down()
    busy.write(stuffed(HAM))

    assert codes([await idle.reply(), await busy.reply(), await busy.reply()]) == [421, 250, 421]
    assert len(next_hop.accepted) == 1
