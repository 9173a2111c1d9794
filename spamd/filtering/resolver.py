"""Ask the DNS, with a cache. "No such record" is an answer; silence or a server's error is none.

Importing this takes a tenth of a second, so it waits until the first lookup.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import cache
from time import monotonic
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.nameserver
import dns.resolver

from spamd import metrics
from spamd.errors import describe
from spamd.logs import log
from spamd.mail.addresses import registered_domain
from spamd.settings.schema import DnsSettings

CACHED_ANSWERS = 10_000  # in each worker
LONGEST_TTL = 3600
ABSENCE_SECONDS = 300  # short, so that a record that has just been published is soon seen
TRY_SECONDS = 1.5  # before a question is sent again, or to the next server
LOOKUP_SECONDS = 4
FAILURE_SECONDS = 60
MOST_OPEN_QUESTIONS = 200  # each takes a socket
# Mail that waits holds one of the mail server's few connections to us, and so holds up other mail.
# After so many slow or lost answers in a row, from one zone or from all, it waits only briefly.
SLOW_ANSWERS = 3
BRIEF_SECONDS = 0.1
_ALL_ZONES = ""

Question = tuple[str, str]
Records = Sequence[Any]


class NoAnswer(Exception):
    """The DNS did not say, so nothing may be concluded."""


class Resolver:
    def __init__(self, settings: DnsSettings) -> None:
        self._dns = dns.asyncresolver.Resolver(configure=False)
        if settings.servers is None:
            try:
                self._dns.read_resolv_conf("/etc/resolv.conf")
            except dns.exception.DNSException as error:
                log.warning("dns_failed", problem=f"{error}; set dns.servers")
        else:
            self._dns.nameservers = [
                dns.nameserver.Do53Nameserver(server.host, server.port)
                for server in settings.servers
            ]
        self._dns.timeout, self._dns.lifetime = TRY_SECONDS, LOOKUP_SECONDS
        self._dns.use_edns()  # a DKIM key does not fit the 512 bytes of plain DNS
        self._asking: dict[Question, asyncio.Task[Records | None]] = {}
        self._cache: dict[Question, tuple[float, Records | None]] = {}
        self._slow: Counter[str] = Counter()  # by zone

    async def records(self, name: str, kind: str) -> Records:
        """The records of this type, as dnspython's objects. Raises NoAnswer."""
        question = name.lower(), kind
        expiry, records = self._cache.get(question, (0, None))
        if expiry < monotonic():
            records = await self._fetch(question)
        if records is None:
            raise NoAnswer(name)
        return records

    async def texts(self, name: str) -> list[bytes]:
        return [b"".join(record.strings) for record in await self.records(name, "TXT")]

    async def _fetch(self, question: Question) -> Records | None:
        """The question stays open when its asker gives up, so a late answer serves later mail."""
        zones = registered_domain(question[0]), _ALL_ZONES
        if not (task := self._asking.get(question)):
            if not self._dns.nameservers or len(self._asking) >= MOST_OPEN_QUESTIONS:
                return None
            self._asking[question] = task = asyncio.create_task(self._ask_and_keep(question, zones))
            task.add_done_callback(lambda _: self._asking.pop(question))
        is_slow = any(self._slow[zone] >= SLOW_ANSWERS for zone in zones)
        await asyncio.wait([task], timeout=BRIEF_SECONDS if is_slow else None)
        return task.result() if task.done() else None

    async def _ask_and_keep(self, question: Question, zones: Sequence[str]) -> Records | None:
        asked_at = monotonic()
        seconds, records = await self._ask(*question)
        if len(self._cache) >= CACHED_ANSWERS:
            self._cache.clear()
            self._slow.clear()
        self._cache[question] = monotonic() + seconds, records
        for zone in zones:
            self._slow[zone] = self._slow[zone] + 1 if monotonic() - asked_at > TRY_SECONDS else 0
        return records

    async def _ask(self, name: str, kind: str) -> tuple[float, Records | None]:
        """How long the answer holds, and the answer."""
        try:
            absolute = dns.name.from_text(name)
        except (dns.exception.DNSException, UnicodeError):
            return ABSENCE_SECONDS, []  # no record can have such a name
        try:
            answer = await self._dns.resolve(absolute, kind)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            return ABSENCE_SECONDS, []
        except (dns.exception.DNSException, OSError) as error:
            metrics.DNS_FAILURES.inc()
            problem = "no answer" if isinstance(error, dns.exception.Timeout) else describe(error)
            log.warning("dns_failed", name=name, type=kind, problem=problem)
            return FAILURE_SECONDS, None
        return min(answer.chaining_result.minimum_ttl, LONGEST_TTL), list(answer)


@cache
def resolver_for(settings: DnsSettings) -> Resolver:
    """One for the process, so that its cache outlasts a message and a reload."""
    return Resolver(settings)
