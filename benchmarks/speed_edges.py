"""Time what the main table leaves out: start-up, unusual mail, latency under strain, upkeep.

    .venv/bin/python benchmarks/speed_edges.py CORPUS

Needs Postfix's smtp-sink and smtp-source. Nothing was tuned on the unusual mail, made here.
"""

import base64
import random
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import speed_rig as rig
from benchmarks.corpus import load
from benchmarks.users import trained
from spamd.bayes.model import ROW, Model, merge_rows
from spamd.bayes.snapshot import SnapshotReader, write_base
from spamd.bayes.tokens import ID_BITS
from spamd.demo import sample
from tests.support.daemon import Site
from tests.support.programs import require

Rows = Iterator[tuple[str, str]]
HEAD = b"From: shop@example.org\r\nTo: office@example.net\r\nSubject: This week\r\n"


def html_mail(size: int) -> bytes:
    cell = (
        '<tr><td style="padding:8px;font:14px Arial;color:#333"><a href="https://example.org/{0}">'
        '<img src="https://example.org/{0}.png" alt=""></a> Item {0} is back in stock</td></tr>\r\n'
    )
    rows = "".join(map(cell.format, range(size // len(cell))))
    return HEAD + f"Content-Type: text/html\r\n\r\n<table>{rows}</table>\r\n".encode()


def mail_with_attachment(size: int) -> bytes:
    data = base64.encodebytes(random.Random(1).randbytes(size * 3 // 4)).replace(b"\n", b"\r\n")
    return (
        HEAD + b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nThe report.\r\n--b\r\n"
        b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n%b--b--\r\n"
    ) % data


def chinese_mail(characters: int) -> bytes:
    choose = random.Random(1)
    lines = (
        "".join(chr(choose.randrange(0x4E00, 0x5A00)) for _ in range(40))
        for _ in range(characters // 40)
    )
    text = "\r\n".join(lines).encode("gb18030")
    return HEAD + b"Content-Type: text/plain; charset=gb2312\r\n\r\n" + text + b"\r\n"


def start_up(site: Site) -> Rows:
    for words in ("--help", "filter", "learn --queue --spam", "check", "status", "history"):
        costs = [
            rig.cost_of(*site.command(*words.split()), stdin=sample.spam(1)) for _ in range(11)
        ]
        yield f"`spamd {words}`, wall time", f"{median(c.wall for c in costs) * 1000:.0f} ms"


def unusual_mail(site: Site) -> Rows:
    crowd = [f"user{number}@example.net" for number in range(1000)]

    def to_a_crowd(port: int, messages: Sequence[bytes]) -> None:
        client = rig.SmtpClient(port)
        for message in messages:
            client.send(message, crowd)
        client.close()

    for name, message, times, send in (
        ("A 1 kB message", sample.ham(1), 2000, rig.smtp_reused),
        ("100 kB of HTML", html_mail(100_000), 200, rig.smtp_reused),
        ("4,000 Chinese characters", chinese_mail(4000), 1000, rig.smtp_reused),
        ("A 20 MB attachment", mail_with_attachment(20_000_000), 12, rig.smtp_reused),
        ("1,000 recipients", sample.ham(1), 20, to_a_crowd),
    ):
        cpu = rig.daemon_cpu(site, send, site.smtp_port, [message] * times)
        yield f"{name} through SMTP, CPU", f"{cpu * 1000:.3g} ms"


def latency(site: Site, traffic: Sequence[bytes]) -> Rows:
    # From another process: a thread that handled so many bytes would delay our own stopwatch.
    huge = require("smtp-source", "postfix"), "-m4", "-l100000000", f"127.0.0.1:{site.smtp_port}"
    strains: dict[str, Callable[[], object]] = {
        "alone": lambda: time.sleep(3),
        "during `spamd retrain`": lambda: site.run("retrain"),
        "beside 100 MB messages": lambda: rig.cost_of(*huge),
    }
    for name, strain in strains.items():
        straining, seconds = threading.Thread(target=strain), []
        clients = [rig.SmtpClient(site.smtp_port) for _ in range(rig.CLIENTS)]
        straining.start()
        while straining.is_alive():
            start = time.perf_counter()
            clients[len(seconds) % rig.CLIENTS].send(traffic[len(seconds) % len(traffic)])
            seconds.append(time.perf_counter() - start)
        for client in clients:
            client.close()
        figures = f"{median(seconds) * 1000:.1f}, {quantiles(seconds, n=100)[98] * 1000:.1f} ms"
        yield f"Latency {name}: median, 99th percentile", figures


def spread(site: Site, traffic: Sequence[bytes]) -> Rows:
    workers = [psutil.Process(pid) for pid in site.pids("worker")]
    before = [rig.cpu_of([worker]) for worker in workers]
    rig.in_parallel(rig.smtp_reused, site.smtp_port, traffic)
    work = [rig.cpu_of([worker]) - earlier for worker, earlier in zip(workers, before, strict=True)]
    shares = ", ".join(f"{cpu / sum(work):.0%}" for cpu in work)
    yield f"Each worker's share of {rig.CLIENTS} lasting connections", shares


def large_model(site: Site, traffic: Sequence[bytes]) -> Rows:
    """The learned tokens, alone and then among nine times as many that no mail holds."""
    reader = SnapshotReader(site.settings.snapshot_dir)
    reader.refresh()
    rows, summary = reader.model.rows(), reader.model.summary
    filler = np.zeros(9 * len(rows), ROW)
    filler["id"] = np.random.default_rng(1).integers(1, 2**ID_BITS, len(filler))
    filler["ham"] = 1
    for tokens in (rows, merge_rows(filler[filler["id"].argsort()], rows)):
        write_base(site.settings.snapshot_dir, Model.from_rows(tokens, summary), len(tokens))
        time.sleep(1)  # for the workers to take it up
        cpu = [rig.daemon_cpu(site, rig.smtp_reused, site.smtp_port, traffic) for _ in range(3)]
        memory = rig.memory_of(rig.family(site.process.pid))
        work = f"A model of {len(tokens) / 1e6:.1f} million tokens, no history: CPU, memory"
        yield work, f"{median(cpu) * 1000:.3g} ms, {memory:.0f} MB"


def upkeep(site: Site, corpus: Path) -> Rows:
    backup = site.folder / "backup"
    fresh = Site(site.folder / "fresh")
    batch = site.json("learn", "--ham", "-", stdin=sample.ham(1))[0]["batch"]
    for name, command in (
        ("retrain", site.command("retrain")),
        ("undo", site.command("undo", "--batch", batch)),
        ("backup", site.command("backup", backup)),
        ("restore", fresh.command("restore", backup)),
        ("evaluate", site.command("evaluate", corpus / "index")),
    ):
        yield f"`spamd {name}`, wall time", f"{rig.cost_of(*command).wall:.1f} s"


def show(rows: Rows) -> None:
    for work, figure in rows:
        print(f"| {work} | {figure} |", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a folder with an index")
    folder = parser.parse_args().corpus
    corpus = load(folder)
    rig.run_as_installed()
    traffic = [rig.on_the_wire(mail.raw) for mail in corpus.second_half]
    print("| Work | spamd |\n| --- | --- |")
    with TemporaryDirectory(prefix="spamd-speed-") as scratch:
        site = trained(Path(scratch, "site"), corpus)
        hop = site.next_hop_port
        with site.serve():
            with rig.sink(hop):
                # The learner would put the true model back. Without it, no history can be kept.
                site.reload(history={"keep_days": 0})
                with site.paused("learner"):
                    show(large_model(site, traffic))
                site.reload(history={"keep_days": 30})
                site.run("retrain")
                show(chain(start_up(site), unusual_mail(site), spread(site, traffic)))
            with rig.running(
                sys.executable, Path(__file__).with_name("speed_sink.py"), hop, port=hop
            ):
                show(latency(site, traffic))
            show(upkeep(site, folder))


if __name__ == "__main__":
    main()
