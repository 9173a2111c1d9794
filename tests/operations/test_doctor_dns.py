"""What doctor says of the DNS and of blocklists, as a private DNS server answers."""

import pytest

from spamd.operations.doctor.dns import check_blocklists, check_dns
from tests.support.dns import DnsServer, a, txt

ZONE = [
    txt("example.com", "v=spf1 mx -all"),
    a("2.0.0.127.good.example", "127.0.0.2"),
    a("busy.example", "127.255.255.254"),
    a("closed.example", "127.0.0.2"),
    a("parked.example", "192.0.2.1"),
]


@pytest.fixture(scope="module")
def dns():
    wildcards = ["busy.example", "closed.example", "parked.example"]
    with DnsServer(*ZONE, refusing=["broken.example"], wildcards=wildcards) as dns:
        yield dns


def said(check, site):
    return "\n".join(f"{finding.severity}: {finding.problem}" for finding in check(site.settings))


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("good.example", ""),
        ("busy.example", "error: busy.example answers with the error code 127.255.255.254"),
        ("parked.example", "error: parked.example answers with the error code 192.0.2.1"),
        ("closed.example", "error: closed.example answers yes to everything"),
        ("broken.example", "error: broken.example does not answer"),
        ("misspelt.example", "warning: misspelt.example lacks the usual test entry"),
    ],
)
@pytest.mark.parametrize("kind", ["clients", "links"])
def test_blocklist_that_cannot_be_believed_is_named(site, dns, kind, zone, expected):
    site.configure(dns=dns.settings, blocklists={kind: [zone]})

    assert said(check_blocklists, site).partition(", and")[0] == expected


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("example.com", ""),
        ("example.org", "warning: example.org publishes no SPF record"),
        ("broken.example", "warning: the DNS does not answer for broken.example"),
    ],
)
def test_our_domains_are_looked_up(site, dns, domain, expected):
    site.configure(dns=dns.settings, identity={"domains": [domain]})

    assert said(check_dns, site).partition(", so")[0] == expected


def test_allow_list_that_nothing_can_prove_is_reported(site):
    site.configure(dns={"servers": []}, trust={"allow_senders": ["partner.example"]})

    assert "no sender is proven" in said(check_dns, site)
    assert said(check_dns, site.configure(trust={"authserv_id": "mx.example.com"})) == ""
