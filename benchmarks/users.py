"""What personal training costs, and how far one hostile user can move the others.

    .venv/bin/python benchmarks/users.py CORPUS [--users 10000]

The site has learned the first half of the corpus. All lessons go through the ledger, and all
timed mail through the daemon's SMTP proxy.
"""

import json
import random
import shutil
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import speed_rig as rig
from benchmarks.corpus import Corpus, load
from spamd.learning.lesson import Lesson
from spamd.learning.teacher import Teacher
from spamd.store.database import open_database
from tests.support.daemon import Site

LESSONS_EACH = 20
HOSTILE_LESSONS = 500


def trained(folder: Path, corpus: Corpus) -> Site:
    site = Site(folder, workers=2)
    spam = site.save("spam", (mail.raw for mail in corpus.first_half if mail.is_spam))
    ham = site.save("ham", (mail.raw for mail in corpus.first_half if not mail.is_spam))
    site.run("learn", "--spam", spam, "--ham", ham)
    return site


def hostile_user(site: Site, corpus: Corpus) -> None:
    ham = [mail.raw for mail in corpus.second_half if not mail.is_spam]
    random.Random(1).shuffle(ham)
    lies, rest = site.save("lies", ham[:HOSTILE_LESSONS]), site.save("rest", ham[HOSTILE_LESSONS:])

    def tagged(user: str) -> str:
        verdicts = [result["verdict"] for result in site.json("check", "--user", user, rest)]
        return f"{verdicts.count('spam') / len(verdicts):.2%}"

    before = tagged("other")
    site.run("learn", "--user", "hostile", "--spam", lies)
    site.run("retrain")
    print(f"One user teaches {HOSTILE_LESSONS} ham as spam. Ham tagged:")
    print(f"  for another user {before} before, {tagged('other')} after")
    print(f"  for that user {tagged('hostile')} after")
    site.run("users", "delete", "hostile")


def many_users(site: Site, corpus: Corpus, count: int) -> None:
    users = [f"user{number}@example.net" for number in range(count)]
    without = Site(site.folder.with_name("without"), workers=2)
    shutil.copytree(site.state_dir, without.state_dir)

    choose, settings = random.Random(1), site.settings
    with open_database(settings, create=True) as database:
        teacher = Teacher(settings, database, background=True)
        lessons = [Lesson.on(mail.raw, mail.is_spam) for mail in corpus.second_half]
        for user in users:
            teacher.teach(choose.sample(lessons, LESSONS_EACH), teacher="benchmark", user=user)
    retraining = rig.cost_of(*site.command("retrain"))
    status = json.loads(site.run("status", "--json").stdout)
    print(f"{status['users']:,} users, {status['user_lessons']:,} lessons:")
    print(f"  retrain {retraining.cpu:.0f} s of CPU")

    def send(port: int, messages: Sequence[bytes]) -> None:
        client = rig.SmtpClient(port)
        for message in messages:
            client.send(message, [choose.choice(users)])
        client.close()

    traffic = [rig.on_the_wire(mail.raw) for mail in corpus.second_half]
    sites = {"no personal lessons": without, "all of them": site}
    with (
        without.serve(),
        site.serve(),
        rig.sink(site.next_hop_port),
        rig.sink(without.next_hop_port),
    ):
        time.sleep(2)
        rounds = [
            [rig.daemon_cpu(each, send, each.smtp_port, traffic) for each in sites.values()]
            for _ in range(5)
        ]
        for (name, each), cpu in zip(sites.items(), zip(*rounds, strict=True), strict=True):
            memory = rig.memory_of(rig.family(each.process.pid))
            print(f"  with {name}: {median(cpu) * 1000:.3f} ms of CPU a message, {memory:.0f} MB")


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a folder with an index")
    parser.add_argument("--users", type=int, default=10_000)
    arguments = parser.parse_args()
    corpus = load(arguments.corpus)
    with TemporaryDirectory(prefix="spamd-users-") as scratch:
        site = trained(Path(scratch, "site"), corpus)
        hostile_user(site, corpus)
        if arguments.users:
            many_users(site, corpus, arguments.users)


if __name__ == "__main__":
    main()
