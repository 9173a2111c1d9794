"""Evidence that has to wait, from a source that exists only here."""

import asyncio
import smtplib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from spamd.demo import sample
from spamd.filtering import precedence
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import Envelope
from spamd.filtering.evidence import Finding, Source
from tests.support import milter, spamc
from tests.support.next_hop import NextHop
from tests.support.programs import free_port, wait_until

DENOUNCED = Rule("denounced", "the oracle says so", Verdict.SPAM)
VOUCHED = Rule("vouched", "the oracle says so", Verdict.HAM)
DEADLINE = 4


@pytest.fixture
def ask(pipeline_with, monkeypatch):
    """Screens a message, and gives its verdict and the rules whose answers were awaited."""

    async def screen(message, answers, **settings):
        asked = []

        async def look_up(rule):
            asked.append(rule)
            return await answers[rule]()

        class Oracle(Source):
            def examine(self, mail):
                return [Finding(Reason(rule), lookup=partial(look_up, rule)) for rule in answers]

        monkeypatch.setattr(precedence, "SOURCES", (*precedence.SOURCES, Oracle))
        pipeline = pipeline_with(**settings)
        evidence = await pipeline.gather(pipeline.analyse(message, Envelope()))
        return precedence.decide(evidence).single.verdict, asked

    return screen


async def yes():
    return True


async def no():
    return False


async def broken():
    raise RuntimeError


@pytest.mark.parametrize(("answer", "verdict"), [(yes, "spam"), (no, "ham"), (broken, "ham")])
async def test_a_finding_holds_only_if_its_lookup_says_so(ask, answer, verdict):
    assert await ask(sample.ham(70), {DENOUNCED: answer}) == (verdict, [DENOUNCED])


async def test_nobody_is_asked_when_the_answer_would_change_nothing(ask):
    assert await ask(sample.spam(70), {DENOUNCED: yes}) == ("spam", [])


async def test_one_answer_can_call_for_another(ask):
    answers = {VOUCHED: yes, DENOUNCED: yes}

    assert await ask(sample.ham(70), answers) == ("ham", [DENOUNCED, VOUCHED])


async def test_answers_that_came_in_time_outlast_the_deadline(ask):
    answers = {Rule("slow", "", Verdict.SPAM): asyncio.Event().wait, DENOUNCED: yes}

    verdict, _ = await ask(sample.ham(70), answers, limits={"lookup_seconds": 0.05})

    assert verdict == "spam"


HANGING_DAEMON = """
import asyncio, os, sys
from spamd.cli.main import main
from spamd.filtering import precedence
from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.evidence import Finding, Source

class Hanging(Source):
    def examine(self, mail):
        if b"please wait" in mail.raw:
            yield Finding(Reason(Rule("never", "", Verdict.SPAM)), lookup=self.hang)

    async def hang(self):
        os.write(2, b'{"event": "hanging"}\\n')
        await asyncio.Event().wait()

precedence.SOURCES += (Hanging,)
sys.exit(main())
"""


def by_smtp(site, message):
    with smtplib.SMTP("127.0.0.1", site.smtp_port, "client.example") as client:
        return client.sendmail("sender@example.org", ["user@example.net"], message) == {}


def by_milter(site, message):
    with milter.MilterClient(site.settings.milter.listen.port) as client:
        return "verdict=ham" in milter.added(client.filter(message))["X-Spam-Probability"]


def by_spamc(site, message):
    return b"Spam: False" in spamc.ask(site, spamc.request("CHECK", message))


@pytest.mark.parametrize("passes", [by_smtp, by_milter, by_spamc])
def test_a_source_that_hangs_delays_only_its_own_message_until_the_deadline(trained_site, passes):
    site = trained_site.configure(
        workers=1,
        limits={"lookup_seconds": DEADLINE},
        milter={"listen": f"127.0.0.1:{free_port()}"},
        spamc={"listen": f"127.0.0.1:{free_port()}"},
    )
    site.serve([sys.executable, "-c", HANGING_DAEMON, "--config", site.file, "serve"])

    with NextHop(site.next_hop_port), ThreadPoolExecutor() as pool:
        start = time.monotonic()
        waiting = pool.submit(passes, site, sample.ham(70) + b"please wait\r\n")
        wait_until(lambda: site.events("hanging"))

        assert passes(site, sample.ham(71))
        assert not waiting.done()
        assert waiting.result(timeout=5 * DEADLINE)
        assert time.monotonic() - start > DEADLINE - 0.1
