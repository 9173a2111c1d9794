import json

import pytest
import uvloop
from prometheus_client import REGISTRY

from tests.support.proxy import Proxy


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}  # as in the daemon


@pytest.fixture
async def proxy(site):
    async with Proxy(site) as proxy:
        yield proxy


@pytest.fixture
async def lmtp(site):
    async with Proxy(site, lmtp=True) as proxy:
        yield proxy


@pytest.fixture
def next_hop(proxy):
    return proxy.next_hop


@pytest.fixture
def logged(capfd):
    """The log events of one kind so far. Anything else on standard error fails the test."""
    events = []

    def logged(event):
        events.extend(map(json.loads, capfd.readouterr().err.splitlines()))
        return [line for line in events if line["event"] == event]

    return logged


@pytest.fixture
def counted():
    """How far a counter has risen since the test began."""
    before = {
        (sample.name, *sample.labels.values()): sample.value
        for family in REGISTRY.collect()
        for sample in family.samples
    }

    def counted(name, **labels):
        return REGISTRY.get_sample_value(name, labels) - before[name, *labels.values()]

    return counted
