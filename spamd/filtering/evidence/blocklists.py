"""Ask DNS blocklists about a message's client and the domains that it links to (RFC 5782).

A list also answers to say that it refuses the question, and one that has closed down may answer
yes to everything. Neither is a listing.
"""

from collections.abc import Iterable
from functools import partial
from ipaddress import IPv4Address, ip_network

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import IpAddress, parse_ip
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.mail.addresses import ascii_domain, registered_domain
from spamd.mail.links import link_hosts
from spamd.settings.schema import Blocklist, DnsSettings

LISTED_CLIENT = Rule("listed-client", "its client is on a blocklist", Verdict.SPAM, tags_only=True)
LISTED_LINK = Rule("listed-link", "it links to a listed domain", Verdict.SPAM, tags_only=True)

MOST_DOMAINS = 20  # of one message
# What no list may hold (RFC 5782, 5).
NEVER_LISTED = {LISTED_CLIENT: "1.0.0.127", LISTED_LINK: "invalid"}

_CODES = ip_network("127.0.0.0/8")
# URIBL and SURBL refuse with the first. Spamhaus's errors are the others.
_ERRORS = [*map(ip_network, ("127.0.0.1", "127.255.255.0/24", "127.0.0.255", "127.0.1.255"))]


class Blocklists(Source):
    rules = (LISTED_CLIENT, LISTED_LINK)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        lists = self.settings.blocklists
        if lists.clients and mail.is_from_outside:
            yield from self._findings(LISTED_CLIENT, lists.clients, [str(mail.envelope.client)])
        if lists.links:
            domains = dict.fromkeys(map(registered_domain, link_hosts(mail.extract.links)))
            for ours in self.settings.identity.domains:
                domains.pop(registered_domain(ascii_domain(ours)), None)
            yield from self._findings(LISTED_LINK, lists.links, list(domains)[:MOST_DOMAINS])

    def _findings(
        self, rule: Rule, lists: Iterable[Blocklist], names: list[str]
    ) -> Iterable[Finding]:
        for blocklist in lists:
            for name in names:
                lookup = partial(_is_listed, rule, name, blocklist, self.settings.dns)
                yield Finding(Reason(rule, f"{name} on {blocklist.zone}"), lookup=lookup)


async def _is_listed(rule: Rule, name: str, blocklist: Blocklist, dns: DnsSettings) -> bool:
    address = parse_ip(name)
    codes = await codes_for(_reversed(address) if address else name, blocklist, dns)
    if not (codes and any(is_listing(code) and blocklist.counts(code) for code in codes)):
        return False
    return await codes_for(NEVER_LISTED[rule], blocklist, dns) == []


async def codes_for(name: str, blocklist: Blocklist, dns: DnsSettings) -> list[IPv4Address] | None:
    """What the list says of a name; None if it does not answer."""
    from spamd.filtering.resolver import NoAnswer, resolver_for

    try:
        records = await resolver_for(dns).records(f"{name}.{blocklist.zone}", "A")
    except NoAnswer:
        return None
    return [IPv4Address(record.address) for record in records]


def is_listing(code: IPv4Address) -> bool:
    return code in _CODES and not any(code in errors for errors in _ERRORS)


def _reversed(address: IpAddress) -> str:
    return address.reverse_pointer.rsplit(".", 2)[0]
