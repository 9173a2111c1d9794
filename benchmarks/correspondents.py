"""What a million correspondents of 10,000 users cost the daemon, in CPU and in memory.

    .venv/bin/python -m benchmarks.correspondents CORPUS [--users 10000]

The site has learned the first half of the corpus. The second half goes through the SMTP proxy,
each message to a random user. A tenth of each user's correspondents are senders in the corpus.
"""

import random
import shutil
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory

from benchmarks import speed_rig as rig
from benchmarks.corpus import Corpus, load
from benchmarks.users import trained
from spamd.filtering.sent import Sent
from spamd.learning.teacher import open_teacher
from spamd.mail.reading import read_mail
from tests.support.daemon import Site

EACH = 100
MOST_CPU, MOST_MEGABYTES = 0.10, 100
MESSAGES_IN_A_ROUND, ROUNDS = 2_000, 7


def sent_mail(users: Sequence[str], corpus: Corpus) -> Iterator[Sent]:
    choose = random.Random(1)
    real = sorted({read_mail(mail.raw).authors.first.address for mail in corpus.mail} - {""})
    names = ["".join(choose.choices(ascii_lowercase, k=9)) for _ in range(100_000)]
    for user in users:
        made_up = [f"{choose.choice(names)}@{name}.com" for name in choose.sample(names, EACH)]
        for number, address in enumerate([*choose.sample(real, EACH // 10), *made_up][:EACH]):
            yield Sent([user], [address], f"{number}.{user}", time.time())


def compare(without: Site, site: Site, users: Sequence[str], corpus: Corpus) -> None:
    choose = random.Random(2)

    def send(port: int, messages: Sequence[bytes]) -> None:
        client = rig.SmtpClient(port)
        for message in messages:
            client.send(message, [choose.choice(users)])
        client.close()

    mail = choose.choices(corpus.second_half, k=MESSAGES_IN_A_ROUND)
    traffic, sites = [rig.on_the_wire(each.raw) for each in mail], (without, site)
    with (
        without.serve(),
        site.serve(),
        rig.sink(site.next_hop_port),
        rig.sink(without.next_hop_port),
    ):
        rounds = [
            [rig.daemon_cpu(each, send, each.smtp_port, traffic) for each in sites]
            for _ in range(ROUNDS)
        ]
        before, after = (rig.memory_of(rig.family(each.process.pid)) for each in sites)
    extra = median(cpu / usual for usual, cpu in rounds) - 1
    usual = median(usual for usual, _ in rounds)
    for what, found, target, is_met in (
        (f"CPU, of {usual * 1000:.2f} ms", f"{extra:+.1%}", f"{MOST_CPU:.0%}", extra <= MOST_CPU),
        (
            "Memory, in MB",
            f"{after - before:+.0f}",
            MOST_MEGABYTES,
            after - before <= MOST_MEGABYTES,
        ),
    ):
        print(f"  {what}: {found}; at most {target}: {'met' if is_met else 'missed'}")


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a folder with an index")
    parser.add_argument("--users", type=int, default=10_000)
    arguments = parser.parse_args()
    rig.run_as_installed()
    corpus = load(arguments.corpus)
    users = [f"user{number}@example.net" for number in range(arguments.users)]
    with TemporaryDirectory(prefix="spamd-correspondents-") as scratch:
        site = trained(Path(scratch, "site"), corpus)
        without = Site(Path(scratch, "without"), workers=2)
        shutil.copytree(site.state_dir, without.state_dir)
        start = time.process_time()
        with open_teacher(site.settings) as teacher:
            noted = teacher.note_sent(sent_mail(users, corpus))
        books = sum(book.stat().st_size for book in site.settings.address_books_dir.iterdir())
        print(f"{noted:,} correspondents of {len(users):,} users, each sent one message:")
        print(f"  noted in {time.process_time() - start:.0f} s of CPU")
        database = (site.state_dir / "spamd.db").stat().st_size
        print(f"  on disk: database {database / 1e6:.0f} MB, address books {books / 1e6:.0f} MB")
        compare(without, site, users, corpus)


if __name__ == "__main__":
    main()
