"""Find out whether a message comes from the domain that it claims (DMARC, RFC 7489).

Only what could vouch for that domain is checked, so a forger's own broken DNS excuses nothing. SPF
goes first, since it needs no pass over the message. A message fails only if every check that could
have passed was made. Otherwise the answer is None, which gives neither trust nor blame.

A backup MX or a gateway hides the real client from SPF and may break a signature. So checks that
fail are no ground for blame if the client is one of our own domains' mail exchangers.
"""

import asyncio
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import dkim
import spf

from spamd.filtering.envelope import Envelope, IpAddress, parse_ip
from spamd.filtering.resolver import NoAnswer, Resolver, resolver_for
from spamd.mail.addresses import ascii_domain, registered_domain
from spamd.mail.editing import field_values
from spamd.processes import ChildFailed, Job
from spamd.settings.schema import DnsSettings, Settings

MOST_SIGNATURES = 4  # of the domain in question; honest mail has one for each algorithm
MOST_SIGNED_BYTES = 64 * 1024 * 1024  # verifying takes about five times as much memory
MOST_VERIFYING = 8  # child processes of one worker
MOST_OWN_DOMAINS, MOST_EXCHANGERS = 3, 10  # asked for one message
MOST_EMPTY_ANSWERS = 2  # RFC 7208, 4.6.4

_verifying: set[Job[bool]] = set()


class Record(NamedTuple):
    """What a domain's owner publishes. The defaults stand for no record."""

    policy: str | None = None
    strict_spf: bool = False
    strict_dkim: bool = False


async def is_enforced(domain: str, dns: DnsSettings) -> bool:
    """Whether the domain's owner asks that mail which fails be junked or refused."""
    try:
        return (await _record_of(domain, resolver_for(dns))).policy in ("quarantine", "reject")
    except NoAnswer:
        return False


async def _record_of(domain: str, resolver: Resolver) -> Record:
    """The domain's own record, or else that of its registered domain. Raises NoAnswer."""
    domain = ascii_domain(domain)
    for name in dict.fromkeys([domain, registered_domain(domain)]):
        found = [_tags(text.lower()) for text in await resolver.texts(f"_dmarc.{name}")]
        if records := [tags for tags in found if tags.get("v") == "dmarc1"]:
            tags = records[0] if len(records) == 1 else {}
            policy = tags.get("p") if name == domain else tags.get("sp", tags.get("p"))
            is_trial = tags.get("pct", "100") != "100" or tags.get("t") == "y"
            return Record(
                "none" if is_trial else policy, tags.get("aspf") == "s", tags.get("adkim") == "s"
            )
    return Record()


async def is_authentic(
    domain: str, raw: bytes, envelope: Envelope, settings: Settings
) -> bool | None:
    domain, resolver = ascii_domain(domain), resolver_for(settings.dns)
    addressed = [each.rpartition("@")[2] for each in envelope.recipients if "@" in each]
    ours = [*dict.fromkeys(map(ascii_domain, (*addressed, *settings.identity.domains)))]
    may_be_relayed = partial(_may_be_exchanger, envelope.client, ours[:MOST_OWN_DOMAINS], resolver)
    try:
        record = await _record_of(domain, resolver)
    except NoAnswer:
        return None

    def vouches(checked: str, is_strict: bool) -> bool | None:
        """Say if `checked` may speak for the domain, or None if only a record could tell."""
        if checked == domain:
            return True
        if is_strict or registered_domain(checked) != registered_domain(domain):
            return False
        return True if record.policy or domain.endswith(f".{checked}") else None

    outcomes: list[bool | None] = []
    sender = envelope.sender or f"postmaster@{domain}"  # a bounce has none (RFC 7208, 2.4)
    local_part, _, sender_domain = sender.rpartition("@")
    sender_domain = ascii_domain(sender_domain)
    if (aligned := vouches(sender_domain, record.strict_spf)) is not False:
        passed = await _spf_passes(local_part, sender_domain, envelope.client, resolver)
        # With "mx" in our own record, whatever a backup MX hands on would pass in our name.
        is_ours = registered_domain(domain) in map(registered_domain, ours)
        if passed and aligned and not (is_ours and await may_be_relayed()):
            return True
        outcomes.append(passed and None)

    signatures = [
        (number, tags, aligned)
        for number, tags in enumerate(map(_tags, field_values(raw, "dkim-signature")))
        if (aligned := vouches(ascii_domain(tags.get("d", "")), record.strict_dkim)) is not False
    ]
    for number, tags, aligned in signatures[:MOST_SIGNATURES]:
        passed = await _dkim_passes(raw, number, tags, resolver)
        # With a length, anyone can append text. RFC 8301 withdraws SHA-1.
        if passed and aligned and "l" not in tags and tags.get("a") != "rsa-sha1":
            return True
        outcomes.append(passed and None)
    return None if None in outcomes or (outcomes and await may_be_relayed()) else False


async def _may_be_exchanger(
    client: IpAddress | None, domains: Iterable[str], resolver: Resolver
) -> bool:
    """Say whether the client is an MX of one of these domains, or the DNS leaves that open."""
    if client is None:
        return False
    kind = "A" if client.version == 4 else "AAAA"
    try:
        for domain in domains:
            for exchanger in (await resolver.records(domain, "MX"))[:MOST_EXCHANGERS]:
                if host := exchanger.exchange.to_text().rstrip("."):  # RFC 7505 has "." for none
                    records = await resolver.records(host, kind)
                    if any(parse_ip(record.address) == client for record in records):
                        return True
    except NoAnswer:
        return True
    return False


def _tags(text: bytes) -> dict[str, str]:
    """The `name=value; ...` list of a DKIM signature or a DMARC record."""
    pairs = (pair.partition("=") for pair in text.decode(errors="replace").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs}


class _Unasked(Exception):
    """Carries the name and type of a record that the SPF check needs next."""


class _SpfCheck(spf.query):  # type: ignore[misc]
    """pyspf would block on the DNS. This stops instead, to be run again with one answer more."""

    answers: dict[tuple[str, str], list[Any]]

    def dns(self, name: object, qtype: str, ignore_void: bool = False) -> list[Any]:
        if (question := (str(name), qtype)) not in self.answers:
            raise _Unasked(*question)
        if not (self.answers[question] or ignore_void):
            self.void_lookups += 1
            if self.void_lookups > MOST_EMPTY_ANSWERS:
                raise spf.PermError("too many lookups without a record")
        return list(self.answers[question])

    def get_explanation(self, spec: str) -> None:
        """Nobody reads the text that a domain gives for a failure, so it is not fetched."""


_SPF_FORMS: dict[str, Callable[[Any], object]] = {
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: (record.preference, record.exchange),
    "PTR": lambda record: record.target.to_text(omit_final_dot=True),
    "TXT": lambda record: record.strings,
}


async def _spf_passes(
    local_part: str, domain: str, client: IpAddress | None, resolver: Resolver
) -> bool | None:
    if client is None:
        return None
    answers: dict[tuple[str, str], list[Any]] = {}
    while True:  # pyspf ends this at the limit of ten lookups
        try:
            check = _SpfCheck(str(client), f"{local_part}@{domain}", domain)
            check.answers = answers
            result: str = check.check()[0]
        except _Unasked as question:
            name, kind = question.args
            try:
                answers[name, kind] = [*map(_SPF_FORMS[kind], await resolver.records(name, kind))]
            except NoAnswer:
                return None
        else:  # a broken record is its owner's slip, and says nothing about this message
            return None if result.endswith("error") else result == "pass"


async def _dkim_passes(
    raw: bytes, number: int, tags: dict[str, str], resolver: Resolver
) -> bool | None:
    if "from" not in re.split(r"[\s:]+", tags.get("h", "").lower()):
        return False
    try:
        keys = await resolver.texts(f"{tags.get('s', '')}._domainkey.{tags['d']}")
    except NoAnswer:
        return None
    if not keys:
        return False
    if len(raw) > MOST_SIGNED_BYTES:
        return None
    while len(_verifying) >= MOST_VERIFYING:
        await asyncio.sleep(0.01)
    # dkimpy's patterns take quadratic time on text that anyone can send, and hold the interpreter.
    _verifying.add(job := Job(partial(_verifies, raw, number, keys[0])))
    try:
        return await job.wait()
    except ChildFailed:
        return None
    finally:
        _verifying.remove(job)


def _verifies(raw: bytes, number: int, key: bytes) -> bool:
    with suppress(dkim.DKIMException, ValueError, LookupError):  # all mean a malformed signature
        return bool(dkim.DKIM(raw).verify(number, dnsfunc=lambda _name, timeout: key))
    return False
