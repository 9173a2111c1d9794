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
from unittest.mock import patch
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
from sqlalchemy import text

from benchmarks.corpus import load
from spamd.cli.output import say, say_table
from spamd.delivery.quarantine import Held, Quarantine
from spamd.demo import sample
from spamd.filtering.decision import Action
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.history.archivist import Archivist, append
from spamd.history.recorder import CLUES, Heading, Record, Recorder
from spamd.history.tables import HOUR
from spamd.learning.lesson import Lesson
from spamd.learning.sender_lists import SenderLists
from spamd.learning.teacher import open_teacher
from spamd.mail.extract import pack
from spamd.operations.links import link_for
from spamd.settings.schema import Settings
from spamd.store.bulk import chunks
from spamd.store.database import open_database
from tests.support.daemon import Site

DAYS = 29
HELD = 50_000
USERS = 10_000
BUSIEST = "user0@example.com"
TARGET_MS = 200
PASSWORD = "only for this benchmark"
REPEATS = 9


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--database", help="a Postgres URL (default: SQLite)")
    parser.add_argument("--corpus", type=Path, help="real mail, for the cost of recording")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        site.configure(database=arguments.database, quarantine={"digest_hours": []})
        site.configure(http={"public_url": f"http://127.0.0.1:{site.http_port}"}).train()
        mail = _mail(site, arguments.corpus)
        costs = [("empty", *recording_cost(site.settings, mail))]
        newest = fill(site.settings, arguments.rows)
        fill_users(site.settings)
        costs.append((f"{arguments.rows:,} rows", *recording_cost(site.settings, mail)))
        say_table(("History", "Worker, ms of CPU a message", "Learner"), costs)
        say()
        columns = "Page", "Median, ms", "Slowest", "CPU", f"{TARGET_MS} ms"
        say_table(columns, time_pages(site, newest))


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
    """From 50,000 senders to all users, the first of whom gets a fifth of all mail."""
    user = 0 if random.random() < 0.2 else random.randrange(USERS)
    return Envelope(
        f"sender{random.randrange(50_000)}@example.net",
        [f"user{user}@example.com"],
        f"192.0.2.{random.randrange(255)}",
        f"{random.getrandbits(40):010X}",
    )


def fill(settings: Settings, rows: int) -> Record:
    """Fill the history and the quarantine. Returns the newest entry that is held."""
    with open_database(settings, create=True) as database:
        for records in chunks(made_up(settings, rows), 100_000):
            with database.writing() as connection:
                append(connection, records, settings)
            held = [record for record in records if record.action == Action.QUARANTINED]
            hold(settings, held)
        with database.writing() as connection:
            connection.execute(text("UPDATE history SET corrected = true WHERE size % 300 = 0"))
            if settings.database:  # as the server would have done by now
                connection.exec_driver_sql("ANALYZE")
    return held[-1]


def hold(settings: Settings, records: list[Record]) -> None:
    quarantine, raw = Quarantine(settings), sample.spam(100)
    for record in records:
        envelope = f"MAIL FROM:<{record.sender}>", [f"RCPT TO:<{record.recipients[0]}>"]
        heading = record.author, record.author_name, record.message_id
        about = record.id, record.moment / 1e9, record.probability, record.subject, len(raw)
        with patch("os.fsync"):  # it would take minutes
            quarantine.hold(Held(*about, "smtp", *envelope, {}, *heading), raw)


def fill_users(settings: Settings) -> None:
    """Give every user a lesson of each label, and three entries on their lists."""
    users = [f"user{n}@example.com" for n in range(USERS)]
    lessons = [
        Lesson.on(kind(1000 + n), kind is sample.spam)._replace(user=user)
        for n, user in enumerate(users)
        for kind in (sample.spam, sample.ham)
    ]
    with open_teacher(settings, background=True) as teacher, patch("os.fsync"):
        for batch in chunks(lessons, 100):
            teacher.teach(batch, teacher="dovecot")
        teacher.update_model()
        for n, user in enumerate(users):
            senders = [f"sender{n + USERS * k}@example.net" for k in range(3)]
            SenderLists(settings, teacher.database, user).add("block", senders, user)


def made_up(settings: Settings, rows: int) -> Iterator[Record]:
    """A month in shadow mode. A third is spam, and the other filter disputes one in fifty."""
    pipeline, random, now = Pipeline.open(settings), Random(0), time.time_ns()
    models = {}
    for is_spam, kind in ((True, sample.spam), (False, sample.ham)):
        screenings = (pipeline.screen(kind(n), Envelope()) for n in range(60, 160))
        models[is_spam] = [
            (Heading.of(s.extract), pack(s.extract), s.score.strongest(CLUES)) for s in screenings
        ]
    for n in range(rows):
        moment = now - DAYS * 24 * HOUR * (rows - n) // rows
        is_held = n * HELD // rows < (n + 1) * HELD // rows
        is_spam = is_held or random.random() < 0.3
        log_odds = 12 if is_held else random.gauss(6.5 if is_spam else -6.5, 2.4)
        probability = 1 / (1 + math.exp(-log_odds))
        verdict = "spam" if probability > 0.9 else "unsure" if probability >= 0.5 else "ham"
        heading, extract, strongest = random.choice(models[is_spam])
        envelope = _envelope(random)
        yield Record(
            moment=moment,
            id=f"{moment // 10**6:011x}{random.getrandbits(36):09x}",
            verdict=verdict,
            probability=probability,
            action="quarantined" if is_held else "tagged" if verdict == "spam" else "delivered",
            rule=None,
            protocol="smtp",
            queue_id=envelope.queue_id,
            client=envelope.client_address,
            subject=heading.subject,
            size=random.randrange(1000, 50_000),
            sender=envelope.sender,
            author=heading.author,
            author_name=heading.author_name,
            message_id=f"{n}.{moment}@example.net",
            recipients=envelope.recipients,
            likeness=random.getrandbits(63),
            identity=random.randbytes(16),
            other_verdict="spam" if is_spam ^ (random.random() < 0.02) else "ham",
            extract=None if verdict == "ham" else extract,
            strongest=strongest,
        )


def time_pages(site: Site, entry: Record) -> Iterator[tuple[str, ...]]:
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
    own = urlsplit(link_for(site.settings, BUSIEST)).path.removesuffix("/quarantine")
    started = time.perf_counter()
    fetch("/quarantine")
    yield (
        "Quarantine, first after a start",
        f"{1000 * (time.perf_counter() - started):.0f}",
        "",
        "",
        "",
    )
    for name, path in _pages(entry, own).items():
        times, cpu = [], sum(web.cpu_times()[:2])
        for _ in range(REPEATS):
            started = time.perf_counter()
            fetch(path, **check if path == "/check" else {})
            times.append(1000 * (time.perf_counter() - started))
        cpu = 1000 * (sum(web.cpu_times()[:2]) - cpu) / REPEATS
        median = statistics.median(times)
        outcome = "met" if median <= TARGET_MS else "missed"
        yield name, f"{median:.0f}", f"{max(times):.0f}", f"{cpu:.0f}", outcome


def _pages(entry: Record, own: str) -> dict[str, str]:
    """`own` is where the busiest user's pages are."""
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
        "History, by Message-ID": f"/history?q={entry.message_id}",
        "History, sender and recipient": f"/history?q={entry.sender}+{BUSIEST}",
        "History, rare address": f"/history?q={entry.sender}",
        "History, busiest address": f"/history?q={BUSIEST}",
        "The same, with a verdict it never got": f"/history?q={BUSIEST}&show=unscored",
        "History, a word that is nowhere": "/history?q=nowhere",
        "A message": f"/history/{entry.id}",
        "To review": "/review",
        f"Quarantine of {HELD:,}": "/quarantine",
        "Quarantine, a word that is nowhere": "/quarantine?q=nowhere",
        "A held message": f"/quarantine/{entry.id}",
        "Quarantine, busiest address": f"/quarantine?q={BUSIEST}",
        "Lists": "/lists",
        "Lists, a word that is nowhere": "/lists?q=nowhere",
        "Training": "/training",
        "Training, one user": f"/training?user={BUSIEST}",
        "A batch": "/training/2",
        "A user's held mail": f"{own}/quarantine",
        "A user's recent mail": f"{own}/history",
        "A user's recent mail, a word that is nowhere": f"{own}/history?q=nowhere",
        "A user's lists": f"{own}/lists",
        "Check a message": "/check",
    }


if __name__ == "__main__":
    main()
