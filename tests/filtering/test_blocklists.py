import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from tests.support.dns import DnsServer, a

CODES = {
    "listed": "127.0.1.2",
    "grey": "127.0.0.4",
    "refused": "127.0.0.1",
    "overdrawn": "127.255.255.254",
    "parked": "192.0.2.80",
}


@pytest.fixture(scope="module")
def dns():
    with DnsServer(
        *(a(f"{name}.example.list.example", code) for name, code in CODES.items()),
        a("ours.example.list.example", "127.0.1.2"),
        a("66.113.0.203.list.example", "127.0.0.2"),
        a("1.0.0.10.list.example", "127.0.0.2"),
        a(".".join(f"20010db8{1:024x}"[::-1]) + ".list.example", "127.0.0.2"),
        a("closed.example", "127.0.0.2"),
        wildcards=["closed.example"],
        silent=["silent.example"],
    ) as server:
        yield server


@pytest.fixture
def reason(pipeline_with, dns):
    def reason(zones, link="honest.example", client="198.51.100.1"):
        pipeline = pipeline_with(
            dns=dns.settings,
            blocklists={"links": zones, "clients": zones},
            identity={"domains": ["ours.example"]},
            limits={"lookup_seconds": 1},
        )
        message = sample.ham(70) + f"See https://{link}/page\r\n".encode()
        decision = pipeline.screen(message, Envelope(client_address=client)).single
        assert decision.is_spam == bool(decision.rule)
        return decision.rule and str(decision.rule)

    return reason


@pytest.mark.parametrize(
    ("link", "name"),
    [("www.listed.example", "listed.example"), ("203.0.113.66", "203.0.113.66")],
)
def test_a_link_to_a_listed_domain_is_spam(reason, link, name):
    assert reason(["list.example"], link) == f"listed-link {name} on list.example"


@pytest.mark.parametrize("client", ["203.0.113.66", "2001:db8::1"])
def test_a_listed_client_is_spam(reason, client):
    assert reason(["list.example"], client=client) == f"listed-client {client} on list.example"


def test_our_own_domains_and_networks_are_not_asked_about(reason):
    assert reason(["list.example"], "www.ours.example", "10.0.0.1") is None


@pytest.mark.parametrize("name", ["refused", "overdrawn", "parked"])
def test_an_error_code_is_no_listing(reason, name):
    assert reason(["list.example"], f"{name}.example") is None


def test_a_list_that_says_yes_to_everything_lists_nothing(reason):
    assert reason(["closed.example"]) is None


def test_a_silent_list_does_not_spoil_the_others(reason):
    assert reason(["silent.example", "list.example"], "listed.example")


def test_the_settings_may_say_which_answers_count(reason):
    zones = ["list.example=127.0.[0..1].[2..3;8]"]

    assert reason(zones, "listed.example")
    assert not reason(zones, "grey.example")


def test_by_default_no_list_is_asked(pipeline_with, dns):
    before = dns.asked()

    pipeline_with(dns=dns.settings).screen(sample.ham(70), Envelope(client_address="203.0.113.66"))

    assert dns.asked() == before
