"""Send numbered mail through real Postfix while things break, then account for every copy.

    sudo unshare --mount .venv/bin/python -m benchmarks.soak [--messages 50000] [--sqlite]

Needs Debian's postfix, postgresql and unbound. One Postfix takes the mail and queues it for spamd;
a second is the next hop, so that it can be restarted alone. The state folder is a small tmpfs. The
faults fall in the first 60% of the mail. The same processes then carry the rest, which shows a
leak. Exits 1 if a copy was lost, bounced, altered or misjudged, or if memory grew.
"""

import json
import os
import re
import signal
import smtplib
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from spamd.delivery.quarantine import Quarantine
from spamd.demo import sample
from spamd.learning.queue import queue_lessons
from tests.support.daemon import GTUBE, Site
from tests.support.dns import DnsServer
from tests.support.next_hop import NextHop
from tests.support.postfix import Postfix
from tests.support.postgres import PostgresServer
from tests.support.programs import free_port, wait_until

SENDERS = 4
PATIENCE_SECONDS = 900  # for each batch of mail
MOST_GROWTH_MB = 10
TAGGING, OPTED_OUT, REJECTING = EVERYONE = (
    "office@example.net",
    "abuse@example.net",
    "it@example.net",
)
POLICY = {"recipients": {OPTED_OUT: {"opt_out": True}, REJECTING: {"reject_threshold": 0.99}}}
RULES = {
    "identity": {"domains": ["example.net"], "protected_names": {"Head Office": "it@example.net"}},
    "trust": {"allow_senders": ["partner.example"], "upstream_verdict": True},
    "blocklists": {"links": ["list.example"]},
}
EAGER_RETRIES = "queue_run_delay = 1s\nminimal_backoff_time = 1s\nmaximal_backoff_time = 2s"
ADDED_FIELDS = re.compile(rb"((Received|X-Spam-\w+):.*\n(\t.*\n)*)+")


def message(number: int) -> bytes:
    """A third is spam. Each has dots and 8-bit text, and one in 500 has half a megabyte.

    Each links to a domain of its own, so that all ham takes a lookup.
    """
    text = sample.spam(number) if number % 3 == 0 else sample.ham(number)
    text += b"https://site%d.example/\r\n" % number
    text += GTUBE + b"\r\n" if number % 10 == 0 else b""
    text += b".\r\n..\r\nGr\xc3\xbc\xc3\x9fe \r\n" * (30_000 if number % 500 == 499 else 1)
    return b"X-Number: %d\r\n" % number + text


def recipients(number: int) -> tuple[str, ...]:
    """Every tenth is split three ways: tagged, untouched and quarantined."""
    return EVERYONE if number % 10 == 0 else (TAGGING,)


class Tally(NextHop):
    """The mailboxes. They check and count each copy, and keep none."""

    def __init__(self) -> None:
        super().__init__()
        self.arrivals: list[tuple[int, str]] = []
        self.altered: list[bytes] = []
        self.misjudged = 0

    def keep(self, delivery) -> None:
        self.count(delivery.content, delivery.recipients)
        self.commands.clear()

    def count(self, content: bytes, addresses: list[str]) -> None:
        found = re.search(rb"X-Number: (\d+)", content)
        number = int(found[1]) if found else -1
        if ADDED_FIELDS.fullmatch(content.removesuffix(message(number))):
            self.arrivals += [(number, address) for address in addresses]
            if number % 10:  # the others hold the test line
                is_tagged = b"\nX-Spam-Flag: YES" in content
                self.misjudged += is_tagged != (number % 3 == 0)
        else:
            self.altered.append(content)


class Soak:
    def __init__(self, stack: ExitStack, on_sqlite: bool) -> None:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="spamd-soak-")))
        self.dns = stack.enter_context(DnsServer())
        self.site = site = Site(folder, workers=2, policy=POLICY, dns=self.dns.settings, **RULES)
        if not on_sqlite:
            self.postgres = stack.enter_context(PostgresServer())
            site.configure(database=self.postgres.new_database())
        stack.enter_context(small_disk(site.state_dir))
        stack.enter_context(site).train().serve()
        self.tally = Tally()
        lines = "after-queue.master.cf"
        self.front = stack.enter_context(
            Postfix(lines, {10025: site.smtp_port, 10026: free_port()}, main=EAGER_RETRIES)
        )
        self.back = stack.enter_context(
            Postfix(lines, {10025: free_port(), 10026: site.next_hop_port}, mailboxes=self.tally)
        )
        self.sent = 0
        self.faults = [
            self.kill_workers,
            self.kill_learner,
            self.kill_supervisor,
            self.take_database_file if on_sqlite else self.stop_postgres,
            self.silence_dns,
            self.fill_disk,
            self.restart_next_hop,
        ]

    def carry(self, count: int, fault=None) -> None:
        """Send mail, break something once it flows, mend it, and wait for the queues to drain."""
        numbers, arrived = range(self.sent, self.sent + count), len(self.tally.arrivals)
        self.sent += count
        with ThreadPoolExecutor(SENDERS) as pool:
            self._sending = [pool.submit(self._send, numbers[n::SENDERS]) for n in range(SENDERS)]
            if fault:
                queue_lessons(self.site.settings, [sample.ham(-self.sent)], "ham", None, "soak")
                self._wait(lambda: len(self.tally.arrivals) > arrived + count // 10, "mail to flow")
                fault()
        self._drain()

    def kill_workers(self) -> None:
        for pid in self.site.pids("worker"):
            os.kill(pid, signal.SIGKILL)

    def kill_learner(self) -> None:
        os.kill(self._wait(lambda: self.site.pids("learner"), "a learner")[0], signal.SIGKILL)

    def kill_supervisor(self) -> None:
        children = psutil.Process(self.site.process.pid).children()
        self.site.process.kill()
        self.site.process.wait()
        self._wait(lambda: not any(map(is_alive, children)), "its children to end")
        self.site.serve()

    def stop_postgres(self) -> None:
        self.postgres.stop()
        self._drain()  # all mail must pass without it
        self.postgres.start()

    def take_database_file(self) -> None:
        file, away = self.site.state_dir / "spamd.db", self.site.state_dir / "away"
        before = len(self.site.events("learner_failed"))
        file.rename(away)
        self._wait(lambda: len(self.site.events("learner_failed")) > before, "an error")
        self._drain()
        away.rename(file)

    def silence_dns(self) -> None:
        with self.dns.paused():
            self._drain()

    def fill_disk(self) -> None:
        before = len(self.site.events("deferred", reason="disk"))
        with (self.site.state_dir / "filler").open("wb", buffering=0) as filler:

            def has_hurt() -> bool:
                with suppress(OSError):  # again and again, since the learner frees its spool
                    while filler.write(bytes(1 << 20)):
                        pass
                if all(sender.done() for sender in self._sending):
                    self._send(range(self.sent, self.sent + 1))
                    self.sent += 1
                return len(self.site.events("deferred", reason="disk")) > before

            self._wait(has_hurt, "a deferral for lack of space")
        Path(filler.name).unlink()

    def restart_next_hop(self) -> None:
        self.back.stop()
        self.back.start()

    def memory(self) -> float:
        """PSS in MB of the supervisor and its children."""
        supervisor = psutil.Process(self.site.process.pid)
        return sum(p.memory_full_info().pss for p in [supervisor, *supervisor.children()]) / 1e6

    def account(self) -> dict[str, object]:
        quarantine = Quarantine(self.site.settings)
        for held, raw in map(quarantine.read, quarantine.ids()):
            self.tally.count(raw, held.recipients)
        expected = {(n, address) for n in range(self.sent) for address in recipients(n)}
        copies = Counter(self.tally.arrivals)
        return {
            "messages": self.sent,
            "copies": len(expected),
            "quarantined": quarantine.usage()[0],
            "lost": len(expected - copies.keys()),
            "bounced": (self.front.log + self.back.log).count("status=bounced"),
            "altered": len(self.tally.altered) + len(copies.keys() - expected),
            "misjudged": self.tally.misjudged,
            "dns_failures": len(self.site.events("dns_failed")),
            "duplicates": copies.total() - len(copies),
            "deferrals": self.front.log.count("status=deferred"),
        }

    def _send(self, numbers: range) -> None:
        with smtplib.SMTP("127.0.0.1", self.front.port, "client.example.org", 300) as client:
            for number in numbers:
                client.sendmail("sender@example.org", recipients(number), message(number))

    def _drain(self) -> None:
        for sender in self._sending:
            sender.result()
        self.front.wait_until_empty(PATIENCE_SECONDS)
        self.back.retry()
        self.back.wait_until_empty(PATIENCE_SECONDS)

    def _wait(self, condition, what: str):
        return wait_until(condition, what, PATIENCE_SECONDS)


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "soak", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> int:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--messages", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=4, help="how often each fault strikes")
    parser.add_argument("--sqlite", action="store_true", help="take its file away, for Postgres")
    options = parser.parse_args()
    started = time.monotonic()
    with ExitStack() as stack:
        soak = Soak(stack, options.sqlite)
        faults = soak.faults * options.rounds
        for fault in faults:
            print(f"{soak.sent:,} sent; now {fault.__name__}", file=sys.stderr)
            soak.carry(options.messages * 6 // 10 // len(faults), fault)
        memory = []
        for batches_left in range(8, 0, -1):
            soak.carry(max(options.messages - soak.sent, 0) // batches_left)
            memory.append(round(soak.memory(), 1))
        report = soak.account()
    seconds = round(time.monotonic() - started)
    print(json.dumps(report | {"faults": len(faults), "memory_mb": memory, "seconds": seconds}))
    has_grown = memory[-1] - memory[1] > MOST_GROWTH_MB  # the first batch warms new processes up
    harms = "lost", "bounced", "altered", "misjudged"
    return int(has_grown or any(report[harm] for harm in harms))


if __name__ == "__main__":
    sys.exit(main())
