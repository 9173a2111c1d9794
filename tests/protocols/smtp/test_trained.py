"""The real daemon with a trained model: verdicts on padded, huge, forged and returning mail."""

import asyncio
import base64
import random
import re
import shutil
from pathlib import Path

import pytest

from spamd.demo import sample
from tests.support.daemon import Site
from tests.support.next_hop import NextHop
from tests.support.proxy import Client, codes


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained_state):
    with Site(tmp_path_factory.mktemp("trained-proxy")) as site:
        shutil.copytree(trained_state, site.state_dir)
        yield site.serve()


@pytest.fixture
async def relayed(site):
    with NextHop(site.next_hop_port) as next_hop, await Client.connect(site.smtp_port) as client:

        async def relayed(message):
            assert codes(await client.send(message)) == [250]
            return next_hop.accepted.pop().content

        yield relayed


def probability_field(content):
    return re.search(rb"X-Spam-Probability: ([\d.]+); verdict=(\w+)", content[:1000]).groups()


def with_image(message, size):
    head, _, text = message.partition(b"\r\n\r\n")
    head = re.sub(rb"(?im)^content-type:.*\n?", b"", head).rstrip()
    line = base64.b64encode(random.Random(0).randbytes(3000)) + b"\r\n"
    return (
        head + b'\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n--b\r\n\r\n' + text
        + b"--b\r\nContent-Type: image/png\r\nContent-Transfer-Encoding: base64\r\n\r\n"
        + line * (size // len(line)) + b"--b--\r\n"
    )  # fmt: skip


async def test_spam_padded_with_an_image_is_still_spam(relayed):
    assert probability_field(await relayed(with_image(sample.spam(100), 5_000_000)))[1] == b"spam"


async def test_ham_of_60_mb_is_scored_and_held_in_memory_about_once(site, relayed):
    def peak():
        status = Path(f"/proc/{site.pids('worker')[0]}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024

    message, before = with_image(sample.ham(100), 60_000_000), peak()

    content = await relayed(message)

    assert content.endswith(message)
    assert probability_field(content)[1] == b"ham"
    assert peak() - before < 1.6 * len(message)


async def test_forged_verdicts_do_not_move_the_score(relayed):
    forged = b"X-Spam: Yes\r\nx-spam-flag: YES\r\nX-Spam-Status: No,\r\n\tscore=-9\r\n"
    doubtful = sample.compose("Desk <desk@example.org>", "Hello", "Nothing much to say.")

    assert probability_field(await relayed(forged + doubtful)) == probability_field(
        await relayed(doubtful)
    )


async def test_tagged_mail_that_returns_after_a_correction_says_ham_once(site, relayed):
    tagged = await relayed(sample.spam(101))
    assert b"X-Spam-Flag: YES" in tagged
    site.run("learn", "--ham", "-", stdin=tagged)

    async with asyncio.timeout(60):
        while b"X-Spam-Flag" in await relayed(tagged):  # until the worker sees the lesson
            await asyncio.sleep(0.02)

    assert re.findall(rb"(?m)^X-Spam-Status: (\w+)", await relayed(tagged)) == [b"No"]
