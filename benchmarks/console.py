"""Time every page of the console on a long history, and what recording a message costs.

    python -m benchmarks.console [--rows N] [--database URL] [--corpus FOLDER]

The database must be empty. Pages are fetched from the real daemon, through a real login.
"""

import math
import re
import statistics
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from random import Random
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
from sqlalchemy import text

from benchmarks.corpus import load
from spamd.cli.output import say, say_table
from spamd.demo import sample
from spamd.filtering.decision import Action
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.history.archivist import Archivist, append
from spamd.history.recorder import CLUES, Record, Recorder
from spamd.history.tables import HOUR
from spamd.mail.authentication import from_address
from spamd.mail.extract import pack
from spamd.settings.schema import Settings
from spamd.store.bulk import chunks
from spamd.store.database import open_database
from tests.support.daemon import Site
from tests.support.traffic import hold

DAYS = 29
HELD = 5_000
PASSWORD = "only for this benchmark"
REPEATS = 9


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--database", help="a Postgres URL (default: SQLite)")
    parser.add_argument("--corpus", type=Path, help="real mail, for the cost of recording")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        site.configure(database=arguments.database).train()
        mail = _mail(site, arguments.corpus)
        costs = [("empty", *recording_cost(site.settings, mail))]
        newest = fill(site.settings, arguments.rows)
        costs.append((f"{arguments.rows:,} rows", *recording_cost(site.settings, mail)))
        say_table(("History", "Worker, ms of CPU a message", "Learner"), costs)
        say()
        say_table(("Page", "Median, ms", "Slowest", "CPU"), time_pages(site, newest))


def _mail(site: Site, corpus: Path | None) -> list[bytes]:
    if not corpus:
        return [(sample.ham if n % 3 else sample.spam)(n) for n in range(100, 3100)]
    loaded = load(corpus)
    spam = site.save("spam", (raw for is_spam, raw in loaded.first_half if is_spam))
    ham = site.save("ham", (raw for is_spam, raw in loaded.first_half if not is_spam))
    site.run("learn", "--spam", spam, "--ham", ham)
    return [raw for _, raw in loaded.second_half]


def recording_cost(settings: Settings, mail: list[bytes]) -> tuple[str, str]:
    """Under load: a flush for 500 messages, and a transaction for 2,000."""
    pipeline, recorder, random = Pipeline.open(settings), Recorder(settings), Random(1)
    worker = learner = 0.0
    with closing(Archivist(settings)) as archivist:
        while archivist.round():
            pass
        archivist.round()
        for second in chunks(mail * 2, 2000):
            for part in chunks(second, 500):
                for raw in part:
                    envelope = _envelope(random)
                    screening = pipeline.screen(raw, envelope)
                    worker -= time.process_time()
                    recorder.add("smtp", raw, envelope, screening, screening.site, Action.TAGGED)
                    worker += time.process_time()
                worker -= time.process_time()
                recorder.flush()
                worker += time.process_time()
            learner -= time.process_time()
            archivist.round()
            learner += time.process_time()
    return f"{500 * worker / len(mail):.3f}", f"{500 * learner / len(mail):.3f}"


def _envelope(random: Random) -> Envelope:
    """From 50,000 senders to 2,000 users, the first of whom gets a fifth of all mail."""
    user = 0 if random.random() < 0.2 else random.randrange(2000)
    return Envelope(
        f"sender{random.randrange(50_000)}@example.net",
        [f"user{user}@example.com"],
        f"192.0.2.{random.randrange(255)}",
        f"{random.getrandbits(40):010X}",
    )


def fill(settings: Settings, rows: int) -> Record:
    """Returns the newest entry whose text is kept."""
    with open_database(settings, create=True) as database:
        for records in chunks(made_up(settings, rows), 100_000):
            with database.writing() as connection:
                append(connection, records, settings)
        with database.writing() as connection:
            connection.execute(text("UPDATE history SET corrected = true WHERE size % 300 = 0"))
            if settings.database:  # as the server would have done by now
                connection.exec_driver_sql("ANALYZE")
    return next(record for record in reversed(records) if record.extract)


def made_up(settings: Settings, rows: int) -> Iterator[Record]:
    """A month in shadow mode. A third is spam, and the other filter disputes one in fifty."""
    pipeline, random, now = Pipeline.open(settings), Random(0), time.time_ns()
    models = {}
    for is_spam, kind in ((True, sample.spam), (False, sample.ham)):
        screenings = (pipeline.screen(kind(n), Envelope()) for n in range(60, 160))
        models[is_spam] = [
            (s.extract.subject, from_address(s.extract), pack(s.extract), s.score.strongest(CLUES))
            for s in screenings
        ]
    for n in range(rows):
        moment = now - DAYS * 24 * HOUR * (rows - n) // rows
        is_spam = random.random() < 1 / 3
        probability = 1 / (1 + math.exp(-random.gauss(6.5 if is_spam else -6.5, 2.4)))
        verdict = "spam" if probability > 0.9 else "unsure" if probability >= 0.5 else "ham"
        subject, author, extract, strongest = random.choice(models[is_spam])
        envelope = _envelope(random)
        yield Record(
            moment=moment,
            id=f"{moment // 10**6:011x}{random.getrandbits(36):09x}",
            verdict=verdict,
            probability=probability,
            action="tagged" if verdict == "spam" else "delivered",
            rule=None,
            protocol="smtp",
            queue_id=envelope.queue_id,
            client=envelope.client_address,
            subject=subject,
            size=random.randrange(1000, 50_000),
            sender=envelope.sender,
            author=author,
            recipients=envelope.recipients,
            likeness=random.getrandbits(63),
            identity=random.randbytes(16),
            other_verdict="spam" if is_spam ^ (random.random() < 0.02) else "ham",
            extract=None if verdict == "ham" else extract,
            strongest=strongest,
        )


def time_pages(site: Site, entry: Record) -> Iterator[tuple[str, ...]]:
    settings = site.settings
    for n in range(HELD):
        hold(settings, sample.spam(n), f"{n:020x}")
    site.run("password", stdin=PASSWORD.encode())
    web = psutil.Process(site.serve().pids("web")[0])
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def fetch(path: str, **form: str) -> str:
        body = urlencode(form).encode() or None
        with browser.open(f"http://127.0.0.1:{site.http_port}{path}", body) as response:
            assert response.url.endswith(path) or form, f"{path} led to {response.url}"
            return response.read().decode()

    def token(path: str) -> str:
        return re.search(r'name="csrf_token" value="(\w+)"', fetch(path))[1]

    fetch("/login", password=PASSWORD, csrf_token=token("/login"))
    check = {"text": sample.spam(999).decode(), "csrf_token": token("/check")}
    for name, path in _pages(entry).items():
        times, cpu = [], sum(web.cpu_times()[:2])
        for _ in range(REPEATS):
            started = time.perf_counter()
            fetch(path, **check if path == "/check" else {})
            times.append(1000 * (time.perf_counter() - started))
        cpu = 1000 * (sum(web.cpu_times()[:2]) - cpu) / REPEATS
        yield name, f"{statistics.median(times):.0f}", f"{max(times):.0f}", f"{cpu:.0f}"


def _pages(entry: Record) -> dict[str, str]:
    long_ago = date.today() - timedelta(days=20)
    return {
        "Overview, 24 hours": "/",
        "Overview, 30 days": "/?period=month",
        "History": "/history",
        "History, far back": f"/history?before={entry.moment - 20 * 24 * HOUR}",
        "History, one day": f"/history?from={long_ago}&to={long_ago}",
        "History, by verdict": "/history?show=unsure",
        "History, disputed": "/history?show=disputed",
        "History, corrected": "/history?show=corrected",
        "History, by id": f"/history?q={entry.id}",
        "History, by queue id": f"/history?q={entry.queue_id}",
        "History, rare address": f"/history?q={entry.sender}",
        "History, busiest address": "/history?q=user0@example.com",
        "The same, with a verdict it never got": "/history?q=user0@example.com&show=unscored",
        "History, a word that is nowhere": "/history?q=nowhere",
        "A message": f"/history/{entry.id}",
        "To review": "/review",
        f"Quarantine of {HELD:,}": "/quarantine",
        "Quarantine, a word that is nowhere": "/quarantine?q=nowhere",
        "A held message": f"/quarantine/{0:020x}",
        "Training": "/training",
        "Check a message": "/check",
    }


if __name__ == "__main__":
    main()
