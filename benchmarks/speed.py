"""Time spamd beside bogofilter and Rspamd in one run, and print the table of docs/performance.md.

    .venv/bin/python benchmarks/speed.py RECENT OLD [--only check learn ...] [--rounds 5]

Needs root, and Debian's bogofilter, rspamd, redis-server, postfix and postgresql. The settings are
the defaults, with two workers. Rounds alternate between the two sides, and each gives its median.

Filters learn the first half of both corpora, since Rspamd gives no opinion with fewer than 200
lessons of a label. Ours never gets a timed message twice, which would flatter its caches.
"""

import os
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, cycle, islice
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

MOST_TIMED = 1000  # messages of a corpus in one round of a daemon
MOST_FOR_WARMING = 100
THROUGH_POSTFIX = 3000


class Row(NamedTuple):
    work: str
    ours: float
    beside: str
    theirs: float
    unit: str
    needed: tuple[float, float] | None = None
    """The least that `theirs / ours` may be, on recent and on old mail."""

    def cells(self, column: int) -> str:
        ratio, target = self.theirs / self.ours, ""
        if self.needed:
            needed = self.needed[column]
            target = f" (target {needed:.2g}: {'met' if ratio >= needed else 'missed'})"
        return f"{self.ours:.3g} / {self.theirs:.3g} {self.unit} | {ratio:.2f}{target}"


class TwoWorkerRspamd(Rspamd):
    SETTINGS = Rspamd.SETTINGS + 'worker "normal" {{ bind_socket = "{home}/scan"; count = 2; }}'


_MODULE = """
    modules {{ path = "$PLUGINSDIR/NAME.lua"; }}
    NAME {{ enabled = true; }}
"""


class RspamdWithRules(TwoWorkerRspamd):
    """With its shipped rules and scores, and those of its modules that need no network."""

    MODULES = ("forged_recipients", "maillist", "mime_types", "once_received", "phishing")
    SETTINGS = (
        TwoWorkerRspamd.SETTINGS.replace('filters = ""', 'filters = "chartable,regexp"')
        + """
        lua = "$RULESDIR/rspamd.lua";
        .include "$CONFDIR/composites.conf"
        .include "$CONFDIR/groups.conf"
        chartable {{ symbol = "R_MIXED_CHARSET"; }}
        regexp {{ max_size = 1M; }}
        """
        + "".join(_MODULE.replace("NAME", name) for name in MODULES)
    )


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
def running_rspamd(kind: type[Rspamd] = TwoWorkerRspamd) -> Iterator[TimedRspamd]:
    strangers = set(psutil.Process().children(recursive=True))
    with TemporaryDirectory() as home, kind(Path(home)) as server:
        busy = 1.0
        while busy > 0.05:  # it goes on compiling patterns after it answers
            processes = set(psutil.Process().children(recursive=True)) - strangers
            before = rig.cpu_of(processes)
            time.sleep(5)
            busy = rig.cpu_of(processes) - before
        yield TimedRspamd(server, processes)


class Bench:
    def __init__(self, corpus: Corpus, taught: list[Mail], scratch: Path, rounds: int) -> None:
        self.corpus, self.taught, self.rounds = corpus, taught, rounds
        self._places = (scratch / corpus.name / str(number) for number in count())

    def check(self) -> Iterator[Row]:
        site, words = self._trained_site(), next(self._places)
        self._teach_bogofilter(words, *self._folders(self.taught))
        warming, timed = self.corpus.first_half[:MOST_FOR_WARMING], self.corpus.second_half
        few = rig.save(next(self._places), (mail.raw for mail in warming))
        many = rig.save(next(self._places), (mail.raw for mail in warming + timed))

        def each(cost: Callable[[Path], Cost]) -> float:
            runs = range(-(-MOST_TIMED // len(timed)))  # or start-up's noise would drown a few
            return median(cost(many).cpu - cost(few).cpu for _ in runs) / len(timed) * 1000

        ours, theirs = self._medians(
            lambda: each(lambda folder: cost_of(*site.command("check", folder))),
            lambda: each(lambda folder: _bogofilter(words, "-T", folder)),
        )
        yield Row("`check` on a folder", ours, "`bogofilter -b`", theirs, "ms", (3, 2))

    def learn(self) -> Iterator[Row]:
        folders = self._folders(self.corpus.mail)
        with PostgresServer(durable=True) as server:
            ours, theirs, on_postgres = self._medians(
                lambda: self._learn(self._site(), *folders).wall,
                lambda: self._teach_bogofilter(next(self._places), *folders),
                lambda: self._learn(self._site(database=server.new_database()), *folders).wall,
            )
        yield Row("`learn` of the corpus, wall time", ours, "bogofilter", theirs, "s", (1, 0.5))
        yield Row("The same on Postgres", on_postgres, "spamd on SQLite", ours, "s")

    def protocols(self) -> Iterator[Row]:
        lmtp, milter, spamc, lmtp_hop = (free_port() for _ in range(4))
        site = self._trained_site(
            lmtp={"listen": f"127.0.0.1:{lmtp}", "next_hop": f"127.0.0.1:{lmtp_hop}"},
            milter={"listen": f"127.0.0.1:{milter}"},
            spamc={"listen": f"127.0.0.1:{spamc}"},
        )
        ways = (
            ("SMTP with relay", rig.smtp_reused, site.smtp_port, (2.5, 3)),
            ("SMTP, new connections", rig.smtp_new, site.smtp_port, (2, 2)),
            ("LMTP, new connections", rig.lmtp_new, lmtp, (2, 2)),
            ("Milter, new connections", rig.milter_new, milter, (2, 2)),
            ("spamc, new connections", rig.spamc_new, spamc, (2, 2)),
        )
        warming = _on_the_wire(self.corpus.first_half[:MOST_FOR_WARMING])
        step = -(-len(self.corpus.second_half) // MOST_TIMED)
        ours, bayes, rules = defaultdict(list), [], []
        with (
            rig.sink(site.next_hop_port),
            rig.sink(lmtp_hop, "-L"),
            running_rspamd() as plain_peer,
            running_rspamd(RspamdWithRules) as full_peer,
        ):
            for peer in (plain_peer, full_peer):
                peer.learning(self.taught)
                peer.scanning(self.corpus.first_half[:MOST_FOR_WARMING])
            for turn in range(self.rounds):
                timed = self.corpus.second_half[turn % step :: step]
                bayes.append(plain_peer.scanning(timed))
                rules.append(full_peer.scanning(timed))
                for work, send, port, _ in ways:
                    site.serve()
                    rig.daemon_cpu(site, send, port, warming)
                    ours[work].append(rig.daemon_cpu(site, send, port, _on_the_wire(timed)) * 1000)
                    site.stop()
        for work, *_, needed in ways:
            yield Row(work, median(ours[work]), "Rspamd's Bayes", median(bayes), "ms", needed)
        work = ways[0][0]
        yield Row(work, median(ours[work]), "Rspamd with its rules", median(rules), "ms")

    def postfix(self) -> Iterator[Row]:
        site = self._trained_site()
        # Postfix's own start-up would drown a small corpus, so here alone mail may come again.
        traffic = _on_the_wire(list(islice(cycle(self.corpus.second_half), THROUGH_POSTFIX)))
        idle_proxy = Path(__file__).with_name("speed_idle_proxy.py")
        mailboxes = SimpleNamespace(port=free_port(), start=lambda: None, stop=lambda: None)

        def carry(proxy: Callable[[], object]) -> float:
            with proxy(), Postfix.filtering(site, mailboxes=mailboxes) as postfix:
                start = time.perf_counter()
                rig.in_parallel(rig.smtp_reused, postfix.port, traffic, clients=10)
                postfix.wait_until_empty(600)
                seconds = time.perf_counter() - start
                if postfix.log.count("status=sent") < 2 * len(traffic) - 20:  # it may lag
                    raise RuntimeError("Postfix did not deliver every message")
            return seconds / len(traffic) * 1000

        ports = site.smtp_port, site.next_hop_port
        with rig.sink(mailboxes.port):
            ours, theirs = self._medians(
                lambda: carry(site.serve),
                lambda: carry(
                    lambda: rig.running(sys.executable, idle_proxy, *ports, port=ports[0])
                ),
            )
        work = "Through Postfix, wall time"
        yield Row(work, ours, "a proxy that copies bytes", theirs, "ms", (0.85, 0.85))

    def memory(self) -> Iterator[Row]:
        site, everything = self._site(), list(dict.fromkeys(self.taught + self.corpus.mail))
        self._learn(site, *self._folders(everything))
        with site.serve(), rig.sink(site.next_hop_port):
            rig.daemon_cpu(site, rig.smtp_reused, site.smtp_port, _on_the_wire(self.corpus.mail))
            site.get("/metrics")
            ours = rig.memory_of(rig.family(site.process.pid))
        with running_rspamd() as peer:
            peer.learning(everything)
            peer.scanning(self.corpus.mail)
            theirs = rig.memory_of(peer.processes)
        yield Row("Memory (PSS)", ours, "Rspamd's Bayes with Redis", theirs, "MB", (2.5, 2.5))

    def _medians(self, *sides: Callable[[], float]) -> list[float]:
        rounds = [[side() for side in sides] for _ in range(self.rounds)]
        return [median(figures) for figures in zip(*rounds, strict=True)]

    def _site(self, **settings: object) -> Site:
        return Site(next(self._places), workers=2, **settings)

    def _trained_site(self, **settings: object) -> Site:
        site = self._site(**settings)
        self._learn(site, *self._folders(self.taught))
        return site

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


def _on_the_wire(mail: list[Mail]) -> list[bytes]:
    return [rig.on_the_wire(each.raw) for each in mail]


def _bogofilter(words: Path, mode: str, folder: Path) -> Cost:
    names = "".join(f"{path}\n" for path in sorted(folder.iterdir()))
    return cost_of("bogofilter", "-C", "-d", words, mode, "-b", stdin=names.encode())


PARTS = ("check", "learn", "protocols", "postfix", "memory")


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, nargs=2, help="folders with an index: recent, old")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    rig.run_as_installed()
    corpora = [load(folder) for folder in arguments.corpora]
    taught = [mail for corpus in corpora for mail in corpus.first_half]
    print(f"{os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}\n")
    columns = [f"`{corpus.name}`: ours / theirs | Ratio" for corpus in corpora]
    print(f"| Work | Beside | {' | '.join(columns)} |\n" + "| --- " * 6 + "|")
    with TemporaryDirectory(prefix="spamd-speed-") as scratch:
        benches = [Bench(corpus, taught, Path(scratch), arguments.rounds) for corpus in corpora]
        for part in arguments.only:
            for rows in zip(*(list(getattr(bench, part)()) for bench in benches), strict=True):
                cells = " | ".join(row.cells(column) for column, row in enumerate(rows))
                print(f"| {rows[0].work} | {rows[0].beside} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
