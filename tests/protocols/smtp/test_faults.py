"""Whatever fails, a 250 is true, and anything else after the queue means "try again"."""

import errno
import os

import pytest

from spamd.delivery.next_hop import OWN_NAME
from spamd.delivery.quarantine import Quarantine
from tests.support.next_hop import STEPS
from tests.support.programs import wait_until
from tests.support.proxy import HAM, REJECTING, SPAM, USER, codes, stuffed

THREE = ["good@example.net", "busy@example.net", "unknown@example.net"]
BEFORE_QUEUE = {"stage": "before-queue"}


@pytest.mark.parametrize("to", [[USER], THREE], ids=["one", "three"])
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("fault", ["450 Later", "554 No", "421 Bye", "Hello?", "hang up", "stall"])
def test_failing_next_hop_defers_and_the_retry_is_delivered(
    proxy, next_hop, logged, to, step, fault
):
    if fault == "stall":
        proxy.configure(limits={"reply_seconds": 0.1})
        next_hop.stall_at(step)
    elif fault == "hang up":
        next_hop.hang_up_at(step)
    else:
        next_hop.refuse_at(step, fault)
    client = proxy.client()

    assert set(codes(client.send(HAM, to))) in ({450}, {451})
    assert next_hop.accepted == []
    assert "smtp.next_hop" in logged("deferred")[0]["problem"]
    assert logged("message") == []

    next_hop.recover()
    proxy.configure(limits={"reply_seconds": 60})
    assert set(codes(client.send(HAM, to))) == {250}
    assert next_hop.accepted[-1].recipients == to


def test_next_hop_that_is_down_gets_no_5xx_out_of_a_whole_batch(proxy, next_hop, counted):
    next_hop.stop()

    assert codes(proxy.client().begin(THREE)) == [451] * 5
    assert counted("spamd_relay_errors_total", kind="unreachable") == 1
    assert counted("spamd_deferred_total", reason="next_hop") == 1


def test_250_to_data_is_not_taken_for_delivery(proxy, next_hop):
    next_hop.refuse_at("DATA", "250 Ok")

    assert proxy.send(HAM) == [451]


@pytest.mark.parametrize(("stage", "last"), [("after-queue", 451), ("before-queue", 550)])
def test_each_recipient_gets_the_next_hops_answer(proxy, next_hop, counted, stage, last):
    proxy.configure(smtp={"stage": stage})
    next_hop.refuse_at("RCPT", "450 4.2.0 Busy", matching="busy")
    next_hop.refuse_at("RCPT", "550 5.1.1 Unknown", matching="unknown")

    assert proxy.send(HAM, THREE) == [250, 450, last]
    assert [delivery.recipients for delivery in next_hop.accepted] == [THREE[:1]]
    assert counted("spamd_relay_errors_total", kind="permanent") == (last == 451)


def test_before_the_queue_a_refusal_is_passed_on_word_for_word(proxy, next_hop):
    proxy.configure(smtp=BEFORE_QUEUE)
    next_hop.refuse_at("DOT", refusal := "550-5.7.1 Not here\r\n550 5.7.1 Ask the postmaster")

    assert proxy.client().send(HAM) == [refusal]


@pytest.mark.parametrize("to", [[USER], THREE])
def test_connection_that_died_in_the_pool_or_during_an_upload_is_replaced(proxy, next_hop, to):
    client = proxy.client()
    client.send(HAM)
    next_hop.drop_connections(b"421 4.4.2 Timeout\r\n")
    client.begin(to, queue_id="4F2")
    next_hop.drop_connections()

    client.socket.sendall(stuffed(HAM))

    assert codes([client.reply()]) == [250]
    assert next_hop.accepted[1].recipients == to
    assert next_hop.accepted[1].xforward == {"IDENT": "4F2"}


def test_pooled_connection_that_cannot_be_reset_is_replaced(proxy, next_hop):
    client = proxy.client()
    client.say("XFORWARD IDENT=4F2", "MAIL FROM:<>", "RSET")
    next_hop.refuse_at("RSET", "451 4.3.0 Later")

    assert codes(client.send(HAM)) == [250]
    assert (next_hop.connections, next_hop.served()) == (2, [USER])


def test_recipient_refused_on_the_new_connection_fails_the_whole_message(proxy, next_hop):
    client = proxy.configure(smtp=BEFORE_QUEUE).client()
    client.begin(THREE)
    next_hop.refuse_at("RCPT", "550 5.1.1 Unknown", matching="unknown")
    next_hop.drop_connections()

    client.socket.sendall(stuffed(HAM))

    assert codes([client.reply()]) == [451]
    assert next_hop.accepted == []


def test_message_is_not_sent_twice_when_the_answer_to_its_dot_is_lost(proxy, next_hop):
    next_hop.hang_up_at("DOT", times=1)

    assert proxy.send(HAM) == [451]
    assert next_hop.commands.count(b"DATA") == 1


def test_message_cut_off_before_its_dot_is_never_relayed(proxy, next_hop):
    with proxy.client() as client:
        client.begin()
        client.socket.sendall(HAM)
    wait_until(lambda: not proxy.service.sessions, "the session to end")

    assert proxy.send(SPAM) == [250]
    assert [delivery.headers["Subject"] for delivery in next_hop.accepted] == ["Offer"]


def test_message_is_withdrawn_when_the_client_gives_up_during_the_relay(proxy, next_hop):
    next_hop.stall_at("DATA")
    with proxy.client() as client:
        client.begin(THREE)
        client.socket.sendall(stuffed(HAM))
        assert next_hop.stalled.wait(60)
    wait_until(lambda: not proxy.service.sessions, "the session to end")

    next_hop.recover()

    wait_until(lambda: not next_hop.open_connections, "the relay's connection to close")
    assert next_hop.accepted == []


def test_message_is_not_relayed_once_its_deadline_has_passed(proxy, next_hop):
    client = proxy.client()
    client.begin()
    proxy.configure(limits={"reply_seconds": 1e-9})

    client.socket.sendall(stuffed(HAM))

    assert client.reply().startswith("451 4.4.7")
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
def test_bug_in_any_stage_defers_one_message(proxy, monkeypatch, logged, counted, stage):
    def fail(*_, **__):
        raise ConnectionResetError("a secret") if "Relay" in stage else KeyError("a secret")

    with monkeypatch.context() as patch:
        patch.setattr(stage, fail)
        [reply] = proxy.client().send(HAM)

    assert reply[:3] == ("421" if "Decoder" in stage else "451")  # it cannot find the final dot
    assert "secret" not in reply
    assert "a secret" in logged("deferred")[0]["exception"]
    assert counted("spamd_deferred_total", reason="internal") == 1
    assert proxy.send(HAM) == [250]


def test_message_that_is_delivered_but_cannot_be_recorded_is_not_deferred(
    proxy, next_hop, monkeypatch, logged
):
    monkeypatch.setattr("spamd.protocols.service.Service.record", lambda *_: 1 / 0)

    assert proxy.send(HAM) == [250]
    assert next_hop.served() == [USER]
    assert "ZeroDivisionError" in logged("unrecorded")[0]["exception"]


def test_our_trace_quoted_in_a_body_is_no_loop(proxy):
    trace = f"Received: from {OWN_NAME} (localhost [127.0.0.1])\r\n".encode()

    assert proxy.send(trace + HAM + trace * 3) == [250]
    assert proxy.send(trace * 3 + HAM) == [451]


def test_next_hop_that_is_the_proxy_under_another_name_is_caught(proxy, logged):
    proxy.configure(smtp={"next_hop": f"localhost:{proxy.port}"})

    assert proxy.send(HAM) == [451]
    [deferral] = logged("deferred")
    assert deferral["reason"] == "loop"
    assert "is this very filter" in deferral["problem"]


@pytest.mark.parametrize(("stage", "code"), [("after-queue", 250), ("before-queue", 550)])
def test_message_rejected_after_data_went_ahead_is_withdrawn(proxy, next_hop, stage, code):
    proxy.configure(smtp={"stage": stage}, policy={"recipients": {USER: REJECTING}})
    client = proxy.client()

    assert codes(client.send(SPAM) + client.send(HAM)) == [code, 250]
    assert next_hop.commands.count(b"DATA") == 2
    assert [delivery.headers["Subject"] for delivery in next_hop.accepted] == ["Lunch"]


def test_before_the_queue_spam_gets_550_and_is_never_completed_downstream(proxy, next_hop, logged):
    proxy.configure(smtp=BEFORE_QUEUE, policy=REJECTING)
    client = proxy.client()

    assert codes(client.send(SPAM) + client.send(HAM)) == [550, 250]
    assert next_hop.commands.count(b"DATA") == 1
    assert [line["action"] for line in logged("message")] == ["rejected", "delivered"]
    assert Quarantine(proxy.site.settings).ids() == []


def test_after_the_queue_spam_gets_250_once_it_is_durable_in_quarantine(
    proxy, next_hop, monkeypatch, logged
):
    proxy.configure(policy=REJECTING).send(SPAM)  # creates the folder
    calls = []

    def spy(name):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *given: (real(*given), calls.append((name, *given))))

    spy("fsync"), spy("replace")
    [reply] = proxy.client().send(SPAM)

    assert [name for name, *_ in calls] == ["fsync", "replace", "fsync"]
    held, raw = Quarantine(proxy.site.settings).read(reply.split()[-1])
    assert (held.id, held.recipients, raw) == (logged("message")[1]["id"], [USER], SPAM)
    assert b"DATA" not in next_hop.commands


@pytest.mark.parametrize("call", ["mkdir", "open", "fsync", "replace"])
def test_full_disk_gives_452_for_spam_alone_until_there_is_room(proxy, monkeypatch, counted, call):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    settings = proxy.configure(policy=REJECTING).site.settings
    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        assert proxy.send(SPAM) + proxy.send(HAM) == [452, 250]

    assert list(settings.quarantine_dir.glob("*")) == []
    assert counted("spamd_deferred_total", reason="disk") == 1
    assert proxy.send(SPAM) == [250]
    assert Quarantine(settings).usage()[0] == 1
