"""Checks of the DNS servers and blocklists. Nothing is asked unless a setting depends on it."""

import asyncio

from spamd.filtering.evidence.blocklists import (
    LISTED_CLIENT,
    LISTED_LINK,
    NEVER_LISTED,
    codes_for,
    is_listing,
)
from spamd.mail.addresses import ascii_domain
from spamd.operations.doctor.findings import Finding, Findings, error, warning
from spamd.settings.schema import Blocklist, DnsSettings, Settings

_ALWAYS_LISTED = ("2.0.0.127", "test")  # RFC 5782, 5


def check_dns(settings: Settings) -> Findings:
    allowed = [entry.rpartition("@")[2].lstrip(".") for entry in settings.trust.allow_senders]
    if settings.dns.servers == ():
        if not settings.trust.authserv_id:
            yield warning(
                "dns.servers is empty, so no sender is proven and no forgery of a domain is found",
                "set dns.servers to null, or set trust.authserv_id",
            )
        return
    for domain in [*settings.identity.domains, *allowed[:1]]:
        records = asyncio.run(_texts_of(ascii_domain(domain), settings.dns))
        if records is None:
            yield warning(
                f"the DNS does not answer for {domain}, so mail that claims it is not checked",
                "name a resolver that works in dns.servers",
            )
        elif domain in settings.identity.domains and not any(map(_is_spf, records)):
            yield warning(
                f"{domain} publishes no SPF record, so mail that other hosts send in its name "
                "is spam unless they sign it",
                "publish one that names those hosts; if there are none, v=spf1 mx -all",
            )


async def _texts_of(domain: str, dns: DnsSettings) -> list[bytes] | None:
    from spamd.filtering.resolver import NoAnswer, resolver_for

    try:
        return await resolver_for(dns).texts(domain)
    except NoAnswer:
        return None


def _is_spf(text: bytes) -> bool:
    return text.lower().startswith(b"v=spf1")


def check_blocklists(settings: Settings) -> Findings:
    lists = {LISTED_CLIENT: settings.blocklists.clients, LISTED_LINK: settings.blocklists.links}
    for rule, blocklists in lists.items():
        for blocklist in blocklists:
            if finding := asyncio.run(_probe(blocklist, NEVER_LISTED[rule], settings.dns)):
                yield finding


async def _probe(blocklist: Blocklist, never_listed: str, dns: DnsSettings) -> Finding | None:
    names, zone = (never_listed, *_ALWAYS_LISTED), blocklist.zone
    clean, *tests = await asyncio.gather(*(codes_for(name, blocklist, dns) for name in names))
    listed = [code for codes in tests for code in codes or ()]
    if clean is None:
        return error(f"{zone} does not answer, and is ignored", "check dns.servers and its name")
    if any(map(is_listing, clean)):
        return error(f"{zone} answers yes to everything, and is ignored", "take it out")
    if not any(map(is_listing, listed)) and (refusals := clean + listed):
        return error(
            f"{zone} answers with the error code {refusals[0]}, and is ignored",
            "read its terms of use; most lists refuse public resolvers, so run your own",
        )
    if not listed:
        return warning(f"{zone} lacks the usual test entry, and may be closed", "check its name")
    return None
