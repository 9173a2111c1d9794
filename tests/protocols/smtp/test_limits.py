"""Sizes, recipients, memory and time are bounded, and one client cannot hold up another."""

import asyncio
import gc
import socket
import threading
import tracemalloc
from contextlib import suppress

import pytest

from spamd.mail.editing import edit
from tests.support.proxy import HAM, REJECTING, SPAM, codes, eventually, stuffed


@pytest.mark.parametrize(("stage", "code"), [("after-queue", 451), ("before-queue", 552)])
async def test_message_size_limit_is_exact_and_never_bounces(proxy, next_hop, stage, code):
    client = await proxy.configure(
        smtp={"stage": stage}, limits={"message_bytes": len(HAM)}
    ).client()

    assert codes(await client.send(b"X" + HAM) + await client.send(HAM * 50_000)) == [code, code]
    assert codes(await client.send(HAM)) == [250]
    assert len(next_hop.accepted) == 1


async def test_recipients_past_the_limit_are_told_to_come_back(proxy, next_hop):
    proxy.configure(limits={"recipients": 1000})
    everyone = [f"user{number}@example.net" for number in range(1002)]

    assert await proxy.send(HAM, everyone) == [250] * 1000 + [452] * 2
    assert next_hop.accepted[0].recipients == everyone[:1000]


async def test_mail_is_deferred_while_others_fill_the_memory(proxy, counted):
    proxy.configure(limits={"bytes_in_flight": 100_000})
    hog = await proxy.client()
    await hog.begin()
    hog.write(b"x" * 99_990)
    await eventually(lambda: proxy.service._bytes_in_flight == 99_990)

    assert await proxy.send(HAM) == [452]
    assert counted("spamd_deferred_total", reason="overload") == 1
    hog.close()
    await proxy.idle()
    assert await proxy.send(HAM) == [250]


@pytest.mark.parametrize("is_in_data", [False, True])
async def test_silent_client_is_cut_off(proxy, next_hop, is_in_data):
    client = await proxy.client()
    if is_in_data:
        await client.begin()
    proxy.configure(limits={"silence_seconds": 0.05})
    client.write(b"Subject: unfinis")

    assert (await client.reply()).startswith("421")
    assert await client.reply() == ""
    assert next_hop.accepted == []


async def test_client_is_not_silent_while_it_trickles_or_waits_for_us(proxy, next_hop):
    client = await proxy.configure(limits={"silence_seconds": 1.5}).client()
    await client.begin()
    next_hop.stall_at("DOT")
    for byte in stuffed(HAM):
        client.write(bytes([byte]))
        await asyncio.sleep(2 / len(HAM))

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.reply(), 2)
    next_hop.recover()
    assert codes([await client.reply()]) == [250]


async def test_client_that_reads_no_replies_is_no_longer_read_while_others_are_served(proxy):
    deaf = await proxy.client()
    deaf.writer.transport.pause_reading()
    deaf.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    flood, sent = b"EHLO x\r\n" * 1000, 0
    with suppress(TimeoutError):
        while sent < 20_000_000:
            deaf.write(flood)
            await asyncio.wait_for(deaf.writer.drain(), 0.5)
            sent += len(flood)

    assert sent < 20_000_000
    assert await proxy.send(HAM) == [250]


async def test_client_that_reads_no_replies_is_cut_off_in_the_end(proxy):
    deaf = await proxy.configure(limits={"silence_seconds": 1}).client()
    deaf.write(b"EHLO x\r\n" * 5_000_000)

    with pytest.raises(ConnectionError):
        await deaf.writer.drain()


async def test_next_hop_that_stops_reading_a_large_message_holds_up_nobody_else(proxy, next_hop):
    large = HAM + b"A line of a large attachment, give or take a few bytes.\r\n" * 300_000
    next_hop.stall_at("BODY", times=1)
    client = await proxy.client()
    await client.begin()
    client.write(stuffed(large))
    await eventually(next_hop.stalled.is_set)

    assert await proxy.send(HAM) == [250]
    next_hop.recover()
    assert codes([await client.reply()]) == [250]
    assert next_hop.accepted[1].content.endswith(large)


async def test_large_message_is_edited_without_holding_up_others(proxy, monkeypatch):
    editing, may_finish = threading.Event(), threading.Event()

    def slow_edit(raw, edits):
        if len(raw) > 1_000_000:
            editing.set()
            assert may_finish.wait(60)
        return edit(raw, edits)

    monkeypatch.setattr("spamd.protocols.smtp.dispatch.edit", slow_edit)
    client = await proxy.client()
    await client.begin()
    client.write(stuffed(b"X-Note: one of many\r\n" * 60_000 + HAM))
    await eventually(editing.is_set)

    assert await proxy.send(HAM) == [250]
    may_finish.set()
    assert codes([await client.reply()]) == [250]


@pytest.mark.parametrize(
    "ending", ["client leaves", "client gives up", "next hop fails", "no disk"]
)
async def test_failed_message_is_freed_without_waiting_for_the_collector(proxy, next_hop, ending):
    wire = stuffed(SPAM + b"x" * 8_000_000 + b"\r\n")
    next_hop.hang_up_at("BODY")
    if ending == "client gives up":
        next_hop.stall_at("DATA")
    elif ending == "no disk":
        proxy.configure(policy=REJECTING).site.state_dir.write_text("not a folder")
    gc.disable()
    tracemalloc.start()
    try:
        with await proxy.client() as client:
            await client.begin(["a@example.net", "b@example.net"])
            client.write(memoryview(wire)[:-3] if ending == "client leaves" else wire)
            if ending == "client gives up":
                await eventually(next_hop.stalled.is_set)
            elif ending != "client leaves":
                assert (await client.reply()).startswith("45")

        await proxy.idle()
        await eventually(lambda: tracemalloc.get_traced_memory()[0] < 4_000_000, 20)
    finally:
        tracemalloc.stop()
        gc.enable()
