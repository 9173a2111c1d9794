import asyncio

import pytest

from spamd.filtering import resolver
from spamd.filtering.resolver import NoAnswer, Resolver
from tests.support.dns import DnsServer, txt


@pytest.fixture
def dns():
    with DnsServer(txt("known.example", "here"), silent=["silent.example"]) as server:
        yield server


@pytest.fixture
def ask(site, dns):
    return Resolver(site.configure(dns=dns.settings).settings.dns).texts


async def test_many_who_ask_the_same_send_one_question(ask, dns):
    answers = await asyncio.gather(*(ask("Known.example") for _ in range(5)))

    assert answers == [[b"here"]] * 5
    assert await ask("absent.example") == await ask("absent.example") == []
    assert dns.asked() == ["known.example", "absent.example"]


async def test_nobody_waits_long_for_a_zone_that_keeps_silent(ask, dns):
    names = (f"{n}.silent.example" for n in range(resolver.SLOW_ANSWERS))
    await asyncio.gather(*map(ask, names), return_exceptions=True)
    others = asyncio.all_tasks()

    with pytest.raises(NoAnswer):
        await ask("another.silent.example")

    assert asyncio.all_tasks() - others, "the asker should have left before the question ended"
