"""Time, memory and disk as the ledger grows, and how soon a correction is live.

    .venv/bin/python benchmarks/scale.py CORPUS... [--times 1 10] [--postgres]

Each message is taught `times` times. All but the first copy have a tenth of their words changed
into new ones, so the number of tokens keeps growing. Everything runs through the real commands.
"""

import random
import re
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks.corpus import Mail, load
from spamd.protocols.spamc import client
from spamd.store.database import open_database
from tests.support.daemon import Site
from tests.support.postgres import PostgresServer
from tests.support.programs import wait_until

MB = 10**6
CHANGED_SHARE = 0.1
_WORD = re.compile(rb"(?<= )[a-z]{4,}(?= )")
_numbers = count()


def varied(raw: bytes, copy: int, chance: random.Random) -> bytes:
    def change(word: re.Match[bytes]) -> bytes:
        return word[0] + b"%d" % copy if chance.random() < CHANGED_SHARE else word[0]

    if raw.startswith(b"From "):
        raw = raw.partition(b"\n")[2]
    return b"Subject: copy %d\n" % copy + _WORD.sub(change, raw) if copy else raw


def write_mboxes(folder: Path, mail: Sequence[Mail], times: int) -> tuple[Path, Path]:
    chance, paths = random.Random(1), (folder / "spam.mbox", folder / "ham.mbox")
    with paths[0].open("wb") as spam, paths[1].open("wb") as ham:
        for copy in range(times):
            for is_spam, raw in mail:
                text = varied(raw, copy, chance).replace(b"\nFrom ", b"\n>From ")
                (spam if is_spam else ham).write(b"From - Thu Jan  1 00:00:00 1970\n%b\n\n" % text)
    return paths


def measured(site: Site, *words: object) -> str:
    """Wall time, CPU time, and the peak memory (PSS) of the command with its forks."""
    started, before, peak = time.monotonic(), psutil.Process().cpu_times(), 0
    with psutil.Popen(site.command(*words), stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                family = [command, *command.children()]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            time.sleep(0.1)
    assert command.returncode == 0
    after = psutil.Process().cpu_times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return f"{time.monotonic() - started:.1f} s, {cpu:.1f} s CPU, {peak / MB:.0f} MB"


def correction_seconds(taught: Site, asked: Site) -> float:
    """From handing a lesson to one daemon until one gives that message the other verdict."""
    settings, chance = asked.settings, random.Random(next(_numbers))
    words = " ".join(f"{chance.getrandbits(40):x}" for _ in range(200))
    raw = f"From: news@example.org\r\nSubject: {words[:40]}\r\n\r\n{words}\r\n".encode()

    def is_flagged() -> bool:
        return b"X-Spam-Flag: YES" in client.process(settings, raw, None)

    before, started = is_flagged(), time.monotonic()
    client.tell(taught.settings, raw, "ham" if before else "spam", None, "benchmark")
    wait_until(lambda: is_flagged() != before, "the correction", timeout=300)
    return time.monotonic() - started


def spread(seconds: Sequence[float]) -> str:
    return f"median {median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)}"


def database_size(site: Site) -> str:
    with open_database(site.settings) as database, database.reading() as connection:
        if site.settings.database:
            size = connection.exec_driver_sql(
                "SELECT pg_database_size(current_database())"
            ).scalar()
        else:
            size = Path(database.name).stat().st_size
    return f"{size / MB:.0f} MB"


def figures(site: Site, mail: Sequence[Mail], times: int) -> Iterator[tuple[str, str]]:
    spam, ham = write_mboxes(site.folder, mail, times)
    yield "learn", measured(site, "learn", "--spam", spam, "--ham", ham)
    (status,) = site.json("status")
    yield "lessons, tokens", f"{status['spam'] + status['ham']:,}, {status['tokens']:,}"
    yield "database", database_size(site)
    yield "snapshot", f"{(site.settings.snapshot_dir / 'base').stat().st_size / MB:.0f} MB"
    yield "status", measured(site, "status")

    site.serve()
    yield "correction live", spread([correction_seconds(site, site) for _ in range(20)])
    if site.settings.database:
        with Site(site.folder / "other", database=site.settings.database) as other:
            other.serve()
            yield "on another host", spread([correction_seconds(site, other) for _ in range(20)])
    delays = []
    with subprocess.Popen(site.command("retrain"), stdout=subprocess.DEVNULL) as retrain:
        while retrain.poll() is None:
            delays.append(correction_seconds(site, site))
            time.sleep(1)
    yield "during a retrain", spread(delays)
    site.stop()

    yield "undo (a rebuild)", measured(site, "undo", "--teacher", "benchmark")
    yield "database after rebuilds", database_size(site)
    backup = site.folder / "backup"
    yield "backup", measured(site, "backup", backup)
    yield "backup file", f"{backup.stat().st_size / MB:.0f} MB"
    yield "restore", measured(site, "restore", "--force", backup)


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--postgres", action="store_true", help="use a private Postgres")
    arguments = parser.parse_args()
    mail = [message for folder in arguments.corpora for message in load(folder).mail]
    for times in arguments.times:
        print(f"\n{len(mail):,} messages, {times} of each")
        with ExitStack() as stack:
            site = stack.enter_context(Site(Path(stack.enter_context(TemporaryDirectory()))))
            if arguments.postgres:
                server = stack.enter_context(PostgresServer(durable=True))
                site.configure(database=server.new_database())
            for name, figure in figures(site, mail, times):
                print(f"  {name:28}{figure}", flush=True)


if __name__ == "__main__":
    main()
