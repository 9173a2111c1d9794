"""Made-up mail for the demonstration and the tests. The same number gives the same message.

It is easy mail, put together from a few sentences, and says nothing about accuracy.
"""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from random import Random
from textwrap import fill

from spamd.demo.topics import HAM_TOPICS, SPAM_TOPICS, Topic

RECIPIENT = "office@example.com"
_FIRST_DAY = datetime(2025, 3, 3, 8, tzinfo=UTC)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


def spam(number: int) -> bytes:
    return _message(SPAM_TOPICS, number, Random(f"spam {number}"))


def ham(number: int) -> bytes:
    return _message(HAM_TOPICS, number, Random(f"ham {number}"))


def compose(sender: str, subject: str, text: str) -> bytes:
    """One paragraph under the sample's kind of header. `sender` is `Name <address>`."""
    return _joined(_head(sender, subject, 0, Random(subject)), [text])


def _message(topics: tuple[Topic, ...], number: int, random: Random) -> bytes:
    topic = topics[number % len(topics)]
    blanks = {
        "day": random.choice(_WEEKDAYS),
        "count": random.randrange(12, 90),
        "reference": random.randrange(10_000, 100_000),
    }
    sentences = [topic.sentences[i] for i in sorted(random.sample(range(len(topic.sentences)), 4))]
    paragraphs = [topic.greeting, " ".join(sentences[:2]), " ".join(sentences[2:]), topic.closing]
    head = _head(topic.sender, random.choice(topic.subjects).format_map(blanks), number, random)
    return _joined(head, [paragraph.format_map(blanks) for paragraph in paragraphs])


def _joined(head: str, paragraphs: list[str]) -> bytes:
    body = "\n\n".join(fill(paragraph, 72, break_on_hyphens=False) for paragraph in paragraphs)
    return f"{head}\n{body}\n".replace("\n", "\r\n").encode("ascii")


def _head(sender: str, subject: str, number: int, random: Random) -> str:
    domain = sender.partition("@")[2].removesuffix(">")
    # Ten years hold the dates of any number of messages.
    sent = _FIRST_DAY + timedelta(hours=number % 87_600, seconds=random.randrange(3600))
    date = format_datetime(sent)
    return (
        f"Received: from mail.{domain} (mail.{domain} [192.0.2.{random.randrange(1, 255)}])\n"
        f"\tby mx.example.com (Postfix) with ESMTPS id {random.getrandbits(40):010X}\n"
        f"\tfor <{RECIPIENT}>; {date}\n"
        f"From: {sender}\n"
        f"To: {RECIPIENT}\n"
        f"Subject: {subject}\n"
        f"Date: {date}\n"
        f"Message-ID: <{random.getrandbits(64):016x}.{number}@{domain}>\n"
        "MIME-Version: 1.0\n"
        "Content-Type: text/plain; charset=us-ascii\n"
        "Content-Transfer-Encoding: 7bit\n"
    )
