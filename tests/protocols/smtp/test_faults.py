"""Whatever fails, a 250 is true, and anything else after the queue means "try again"."""

import errno
import os

import pytest

from spamd.delivery.next_hop import OWN_NAME
from spamd.delivery.quarantine import Quarantine
from tests.support.next_hop import STEPS
from tests.support.proxy import HAM, REJECTING, SPAM, USER, codes, eventually, stuffed

THREE = ["good@example.net", "busy@example.net", "unknown@example.net"]
BEFORE_QUEUE = {"stage": "before-queue"}


@pytest.mark.parametrize("to", [[USER], THREE], ids=["one", "three"])
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("fault", ["450 Later", "554 No", "421 Bye", "Hello?", "hang up", "stall"])
async def test_failing_next_hop_defers_and_the_retry_is_delivered(
    proxy, next_hop, logged, to, step, fault
):
    if fault == "stall":
        proxy.configure(limits={"reply_seconds": 0.1})
        next_hop.stall_at(step)
    elif fault == "hang up":
        next_hop.hang_up_at(step)
    else:
        next_hop.refuse_at(step, fault)
    client = await proxy.client()

    assert set(codes(await client.send(HAM, to))) in ({450}, {451})
    assert next_hop.accepted == []
    assert "smtp.next_hop" in logged("deferred")[0]["problem"]
    assert logged("message") == []

    next_hop.recover()
    proxy.configure(limits={"reply_seconds": 60})
    assert set(codes(await client.send(HAM, to))) == {250}
    assert next_hop.accepted[-1].recipients == to


async def test_next_hop_that_is_down_gets_no_5xx_out_of_a_whole_batch(proxy, next_hop, counted):
    next_hop.stop()

    assert codes(await (await proxy.client()).begin(THREE)) == [451] * 5
    assert counted("spamd_relay_errors_total", kind="unreachable") == 1
    assert counted("spamd_deferred_total", reason="next_hop") == 1


async def test_250_to_data_is_not_taken_for_delivery(proxy, next_hop):
    next_hop.refuse_at("DATA", "250 Ok")

    assert await proxy.send(HAM) == [451]


@pytest.mark.parametrize(("stage", "last"), [("after-queue", 451), ("before-queue", 550)])
async def test_each_recipient_gets_the_next_hops_answer(proxy, next_hop, counted, stage, last):
    proxy.configure(smtp={"stage": stage})
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching="busy")
    next_hop.refuse_at("RCPT", "550 5.1.1 Unknown", matching="unknown")

    assert await proxy.send(HAM, THREE) == [250, 450, last]
    assert [delivery.recipients for delivery in next_hop.accepted] == [THREE[:1]]
    assert counted("spamd_relay_errors_total", kind="permanent") == (last == 451)


async def test_before_the_queue_a_refusal_is_passed_on_word_for_word(proxy, next_hop):
    proxy.configure(smtp=BEFORE_QUEUE)
    next_hop.refuse_at("DOT", refusal := "550-5.7.1 Not here\r\n550 5.7.1 Ask the postmaster")

    assert await (await proxy.client()).send(HAM) == [refusal]


@pytest.mark.parametrize("to", [[USER], THREE])
async def test_connection_that_died_in_the_pool_or_during_an_upload_is_replaced(
    proxy, next_hop, to
):
    client = await proxy.client()
    await client.send(HAM)
    next_hop.drop_connections(b"421 4.4.2 Timeout\r\n")
    await client.begin(to, queue_id="4F2")
    next_hop.drop_connections()

    client.write(stuffed(HAM))

    assert codes([await client.reply()]) == [250]
    assert next_hop.accepted[1].recipients == to
    assert next_hop.accepted[1].xforward == {"IDENT": "4F2"}


async def test_pooled_connection_that_cannot_be_reset_is_replaced(proxy, next_hop):
    client = await proxy.client()
    await client.say("XFORWARD IDENT=4F2", "MAIL FROM:<>", "RSET")
    next_hop.refuse_at("RSET", "451 4.3.0 Later")

    assert codes(await client.send(HAM)) == [250]
    assert (next_hop.connections, next_hop.served()) == (2, [USER])


async def test_recipient_refused_on_the_new_connection_fails_the_whole_message(proxy, next_hop):
    client = await proxy.configure(smtp=BEFORE_QUEUE).client()
    await client.begin(THREE)
    next_hop.refuse_at("RCPT", "550 5.1.1 Unknown", matching="unknown")
    next_hop.drop_connections()

    client.write(stuffed(HAM))

    assert codes([await client.reply()]) == [451]
    assert next_hop.accepted == []


async def test_message_is_not_sent_twice_when_the_answer_to_its_dot_is_lost(proxy, next_hop):
    next_hop.hang_up_at("DOT", times=1)

    assert await proxy.send(HAM) == [451]
    assert next_hop.commands.count(b"DATA") == 1


async def test_message_cut_off_before_its_dot_is_never_relayed(proxy, next_hop):
    with await proxy.client() as client:
        await client.begin()
        client.write(HAM)
    await proxy.idle()

    assert await proxy.send(SPAM) == [250]
    assert [delivery.headers["Subject"] for delivery in next_hop.accepted] == ["Offer"]


async def test_message_is_withdrawn_when_the_client_gives_up_during_the_relay(proxy, next_hop):
    next_hop.stall_at("DATA")
    with await proxy.client() as client:
        await client.begin(THREE)
        client.write(stuffed(HAM))
        await eventually(next_hop.stalled.is_set)
    await proxy.idle()

    next_hop.recover()

    await eventually(lambda: not next_hop.open_connections)
    assert next_hop.accepted == []


async def test_message_is_not_relayed_once_its_deadline_has_passed(proxy, next_hop):
    client = await proxy.client()
    await client.begin()
    proxy.configure(limits={"reply_seconds": 1e-9})

    client.write(stuffed(HAM))

    assert (await client.reply()).startswith("451 4.4.7")
    assert next_hop.accepted == []


@pytest.mark.parametrize(
    "stage",
    [
        "spamd.delivery.relay.Relay.offer",
        "spamd.delivery.framing.DataDecoder.feed",
        "spamd.filtering.pipeline.read_mail",
        "spamd.protocols.smtp.dispatch.edit",
        "spamd.delivery.connection.encode_data",
    ],
)
async def test_bug_in_any_stage_defers_one_message(proxy, monkeypatch, logged, counted, stage):
    def fail(*_, **__):
        raise ConnectionResetError("a secret") if "Relay" in stage else KeyError("a secret")

    with monkeypatch.context() as patch:
        patch.setattr(stage, fail)
        [reply] = await (await proxy.client()).send(HAM)

    assert reply[:3] == ("421" if "Decoder" in stage else "451")  # it cannot find the final dot
    assert "secret" not in reply
    assert "a secret" in logged("deferred")[0]["exception"]
    assert counted("spamd_deferred_total", reason="internal") == 1
    assert await proxy.send(HAM) == [250]


async def test_message_that_is_delivered_but_cannot_be_recorded_is_not_deferred(
    proxy, next_hop, monkeypatch, logged
):
    monkeypatch.setattr("spamd.protocols.service.Service.record", lambda *_: 1 / 0)

    assert await proxy.send(HAM) == [250]
    assert next_hop.served() == [USER]
    assert "ZeroDivisionError" in logged("unrecorded")[0]["exception"]


async def test_our_trace_quoted_in_a_body_is_no_loop(proxy):
    trace = f"Received: from {OWN_NAME} (localhost [127.0.0.1])\r\n".encode()

    assert await proxy.send(trace + HAM + trace * 3) == [250]
    assert await proxy.send(trace * 3 + HAM) == [451]


async def test_next_hop_that_is_the_proxy_under_another_name_is_caught(proxy, logged):
    proxy.configure(smtp={"next_hop": f"localhost:{proxy.port}"})

    assert await proxy.send(HAM) == [451]
    [deferral] = logged("deferred")
    assert deferral["reason"] == "loop"
    assert "is this very filter" in deferral["problem"]


@pytest.mark.parametrize(("stage", "code"), [("after-queue", 250), ("before-queue", 550)])
async def test_message_rejected_after_data_went_ahead_is_withdrawn(proxy, next_hop, stage, code):
    proxy.configure(smtp={"stage": stage}, policy={"recipients": {USER: REJECTING}})
    client = await proxy.client()

    assert codes(await client.send(SPAM) + await client.send(HAM)) == [code, 250]
    assert next_hop.commands.count(b"DATA") == 2
    assert [delivery.headers["Subject"] for delivery in next_hop.accepted] == ["Lunch"]


async def test_before_the_queue_spam_gets_550_and_is_never_completed_downstream(
    proxy, next_hop, logged
):
    proxy.configure(smtp=BEFORE_QUEUE, policy=REJECTING)
    client = await proxy.client()

    assert codes(await client.send(SPAM) + await client.send(HAM)) == [550, 250]
    assert next_hop.commands.count(b"DATA") == 1
    assert [line["action"] for line in logged("message")] == ["rejected", "delivered"]
    assert Quarantine(proxy.site.settings).ids() == []


async def test_after_the_queue_spam_gets_250_once_it_is_durable_in_quarantine(
    proxy, next_hop, monkeypatch, logged
):
    await proxy.configure(policy=REJECTING).send(SPAM)  # creates the folder
    calls = []

    def spy(name):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *given: (real(*given), calls.append((name, *given))))

    spy("fsync"), spy("replace")
    [reply] = await (await proxy.client()).send(SPAM)

    assert [name for name, *_ in calls] == ["fsync", "replace", "fsync"]
    held, raw = Quarantine(proxy.site.settings).read(reply.split()[-1])
    assert (held.id, held.recipients, raw) == (logged("message")[1]["id"], [USER], SPAM)
    assert b"DATA" not in next_hop.commands


@pytest.mark.parametrize("call", ["mkdir", "open", "fsync", "replace"])
async def test_full_disk_gives_452_for_spam_alone_until_there_is_room(
    proxy, monkeypatch, counted, call
):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    settings = proxy.configure(policy=REJECTING).site.settings
    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        assert await proxy.send(SPAM) + await proxy.send(HAM) == [452, 250]

    assert list(settings.quarantine_dir.glob("*")) == []
    assert counted("spamd_deferred_total", reason="disk") == 1
    assert await proxy.send(SPAM) == [250]
    assert Quarantine(settings).usage()[0] == 1
