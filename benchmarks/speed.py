"""Time spamd beside bogofilter and Rspamd in one run, and print the table of docs/performance.md.

    .venv/bin/python benchmarks/speed.py CORPUS [--only check learn ...] [--rounds 3]

Needs root, and Debian's bogofilter, rspamd, redis-server, postfix and postgresql. The settings are
the defaults, with two workers. Rounds alternate between the two sides, and each gives its median.
"""

import os
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple

import psutil

from benchmarks import speed_rig as rig
from benchmarks.corpus import Corpus, Mail, load
from benchmarks.peers import Rspamd
from benchmarks.speed_rig import Cost, cost_of
from tests.support.daemon import Site
from tests.support.postfix import Postfix
from tests.support.postgres import PostgresServer
from tests.support.programs import free_port

TURNS = 3


class Row(NamedTuple):
    work: str
    ours: float
    beside: str
    theirs: float
    unit: str
    needed: float
    """The least that `theirs / ours` may be."""

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        return (
            f"| {self.work} | {self.ours:.3g} {self.unit} | {self.beside} "
            f"| {self.theirs:.3g} {self.unit} | {ratio:.2f} | {self.needed:.2f} "
            f"| {'met' if ratio >= self.needed else 'missed'} |"
        )


class RspamdCost(NamedTuple):
    learn: float
    memory: float


class TwoWorkerRspamd(Rspamd):
    SETTINGS = Rspamd.SETTINGS + 'worker "normal" {{ bind_socket = "{home}/scan"; count = 2; }}'


class TimedRspamd(NamedTuple):
    """Each method gives the CPU a message, in ms, of Rspamd and its Redis."""

    server: Rspamd
    processes: set[psutil.Process]

    def learning(self, mail: list[Mail]) -> float:
        return self._each(
            lambda message: self.server.learn(message.raw, message.is_spam, 0.5), mail
        )

    def scanning(self, mail: list[Mail]) -> float:
        return self._each(lambda message: self.server.score(message.raw), mail)

    def _each(self, work: Callable[[Mail], object], mail: list[Mail]) -> float:
        before = rig.cpu_of(self.processes)
        for message in mail:
            work(message)
        return (rig.cpu_of(self.processes) - before) / len(mail) * 1000


@contextmanager
def running_rspamd() -> Iterator[TimedRspamd]:
    strangers = set(psutil.Process().children(recursive=True))
    with TemporaryDirectory() as home, TwoWorkerRspamd(Path(home)) as server:
        time.sleep(5)  # it goes on compiling patterns after it answers
        yield TimedRspamd(server, set(psutil.Process().children(recursive=True)) - strangers)


class Bench:
    def __init__(self, corpus: Corpus, scratch: Path, rounds: int) -> None:
        self.corpus, self.rounds = corpus, rounds
        self.traffic = [rig.on_the_wire(mail.raw) for mail in corpus.second_half]
        self._places = (scratch / str(number) for number in count())

    def check(self) -> Iterator[Row]:
        taught = self._folders(self.corpus.first_half)
        site, words = self._site(), next(self._places)
        self._learn(site, *taught)
        self._teach_bogofilter(words, *taught)
        many = rig.save(next(self._places), (mail.raw for mail in self.corpus.second_half))
        one = rig.save(next(self._places), [self.corpus.mail[0].raw])

        def each(cost: Callable[[Path], Cost]) -> float:
            return (cost(many).cpu - cost(one).cpu) / (len(self.traffic) - 1) * 1000

        ours, theirs = self._medians(
            lambda: each(lambda folder: cost_of(*site.command("check", folder))),
            lambda: each(lambda folder: _bogofilter(words, "-T", folder)),
        )
        yield Row("`check` on a folder, CPU a message", ours, "`bogofilter -b`", theirs, "ms", 2)

    def learn(self) -> Iterator[Row]:
        folders, costs = self._folders(self.corpus.mail), []

        def on_sqlite() -> float:
            costs.append(self._learn(self._site(), *folders))
            return costs[-1].wall

        with PostgresServer(durable=True) as server:
            ours, theirs, on_postgres = self._medians(
                on_sqlite,
                lambda: self._teach_bogofilter(next(self._places), *folders),
                lambda: self._learn(self._site(database=server.new_database()), *folders).wall,
            )
        yield Row("`learn` of the corpus, wall time", ours, "bogofilter", theirs, "s", 0.5)
        yield Row("The same on Postgres", on_postgres, "spamd on SQLite", ours, "s", 1 / 3)
        cpu = median(cost.cpu for cost in costs) / len(self.corpus.mail) * 1000
        yield Row("`learn`, CPU a message", cpu, "Rspamd's learn", self._rspamd.learn, "ms", 4)

    def protocols(self) -> Iterator[Row]:
        lmtp, milter, spamc, lmtp_hop = (free_port() for _ in range(4))
        site = self._site(
            lmtp={"listen": f"127.0.0.1:{lmtp}", "next_hop": f"127.0.0.1:{lmtp_hop}"},
            milter={"listen": f"127.0.0.1:{milter}"},
            spamc={"listen": f"127.0.0.1:{spamc}"},
        )
        self._learn(site, *self._folders(self.corpus.first_half))
        ways = (
            ("SMTP with relay, reused connections", rig.smtp_reused, site.smtp_port, 6),
            ("SMTP with relay, new connections", rig.smtp_new, site.smtp_port, 3),
            ("LMTP with relay, new connections", rig.lmtp_new, lmtp, 3),
            ("Milter, new connections", rig.milter_new, milter, 3),
            ("spamc, new connections", rig.spamc_new, spamc, 3),
        )
        with (
            site.serve(),
            rig.sink(site.next_hop_port),
            rig.sink(lmtp_hop, "-L"),
            running_rspamd() as peer,
        ):
            peer.learning(self.corpus.first_half)
            # The machine's speed drifts within a minute, so they take turns on parts of the mail.
            turns = [slice(part, None, TURNS) for part in range(TURNS)] * self.rounds
            ours, theirs = defaultdict(list), []
            for turn in turns:
                theirs.append(peer.scanning(self.corpus.second_half[turn]))
                for work, send, port, _ in ways:
                    ours[work].append(rig.daemon_cpu(site, send, port, self.traffic[turn]) * 1000)
        for work, *_, needed in ways:
            costs = median(ours[work]), "Rspamd's scan", median(theirs)
            yield Row(f"{work}, CPU a message", *costs, "ms", needed)

    def postfix(self) -> Iterator[Row]:
        site = self._site()
        self._learn(site, *self._folders(self.corpus.first_half))
        idle_proxy = Path(__file__).with_name("speed_idle_proxy.py")
        mailboxes = SimpleNamespace(port=free_port(), start=lambda: None, stop=lambda: None)

        def carry(proxy: Callable[[], object]) -> float:
            with proxy(), Postfix.filtering(site, mailboxes=mailboxes) as postfix:
                start = time.perf_counter()
                rig.in_parallel(rig.smtp_reused, postfix.port, self.traffic, clients=10)
                postfix.wait_until_empty(600)
                seconds = time.perf_counter() - start
                if postfix.log.count("status=sent") < 2 * len(self.traffic) - 20:  # it may lag
                    raise RuntimeError("Postfix did not deliver every message")
            return seconds / len(self.traffic) * 1000

        ports = site.smtp_port, site.next_hop_port
        with rig.sink(mailboxes.port):
            ours, theirs = self._medians(
                lambda: carry(site.serve),
                lambda: carry(
                    lambda: rig.running(sys.executable, idle_proxy, *ports, port=ports[0])
                ),
            )
        work = "Through Postfix, wall time a message"
        yield Row(work, ours, "a proxy that copies bytes", theirs, "ms", 0.85)

    def memory(self) -> Iterator[Row]:
        site = self._site()
        self._learn(site, *self._folders(self.corpus.mail))
        with site.serve(), rig.sink(site.next_hop_port):
            rig.daemon_cpu(site, rig.smtp_reused, site.smtp_port, self.traffic)
            site.get("/metrics")
            ours = rig.memory_of(rig.family(site.process.pid))
        work = "Memory (PSS), the corpus learned"
        yield Row(work, ours, "Rspamd with Redis", self._rspamd.memory, "MB", 2)

    @cached_property
    def _rspamd(self) -> RspamdCost:
        """It learns the first half, scans the second, and then learns that too."""
        with running_rspamd() as peer:
            first = peer.learning(self.corpus.first_half)
            peer.scanning(self.corpus.second_half)
            second = peer.learning(self.corpus.second_half)
            return RspamdCost((first + second) / 2, rig.memory_of(peer.processes))

    def _medians(self, *sides: Callable[[], float]) -> list[float]:
        rounds = [[side() for side in sides] for _ in range(self.rounds)]
        return [median(figures) for figures in zip(*rounds, strict=True)]

    def _site(self, **settings: object) -> Site:
        return Site(next(self._places), workers=2, **settings)

    def _folders(self, mail: list[Mail]) -> list[Path]:
        """The spam, then the ham."""
        return [
            rig.save(next(self._places), (m.raw for m in mail if m.is_spam == wanted))
            for wanted in (True, False)
        ]

    def _learn(self, site: Site, spam: Path, ham: Path) -> Cost:
        return cost_of(*site.command("learn", "--spam", spam, "--ham", ham))

    def _teach_bogofilter(self, words: Path, spam: Path, ham: Path) -> float:
        words.mkdir()
        return _bogofilter(words, "-s", spam).wall + _bogofilter(words, "-n", ham).wall


def _bogofilter(words: Path, mode: str, folder: Path) -> Cost:
    names = "".join(f"{path}\n" for path in sorted(folder.iterdir()))
    return cost_of("bogofilter", "-C", "-d", words, mode, "-b", stdin=names.encode())


PARTS = ("check", "learn", "protocols", "postfix", "memory")


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a folder with an index")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rig.run_as_installed()
    print(f"{os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}\n")
    print("| Work | spamd | Beside | Theirs | Theirs / ours | Target | |\n" + "| --- " * 7 + "|")
    with TemporaryDirectory(prefix="spamd-speed-") as scratch:
        bench = Bench(load(arguments.corpus), Path(scratch), arguments.rounds)
        for part in arguments.only:
            for row in getattr(bench, part)():
                print(row, flush=True)


if __name__ == "__main__":
    main()
