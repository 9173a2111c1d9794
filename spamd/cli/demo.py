"""`spamd demo`: teach a throwaway filter, send mail through it, and show what it thought."""

from collections.abc import Iterator
from email.message import Message
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from spamd.bayes.scoring import Clue
from spamd.cli.options import command
from spamd.cli.output import say
from spamd.demo import sample
from spamd.demo.sample import ARRIVALS
from spamd.demo.site import DemoSite

LESSONS = 60
PHRASES_SHOWN = 2


@command()
def demo() -> None:
    with TemporaryDirectory(prefix="spamd-demo-") as folder:
        site = DemoSite(Path(folder))
        say(f"Teaching a new filter {LESSONS} spam and {LESSONS} ham, all made up.")
        site.learn(map(sample.spam, range(LESSONS)), map(sample.ham, range(LESSONS)))
        say(f"Sending {len(ARRIVALS)} messages that it has never seen through the daemon, by SMTP.")
        with site.serving():
            delivered = [site.send(message) for message in ARRIVALS]
        say("For each: the verdict, the probability of spam, and some words that spoke for it.")
        for message, sent in zip(delivered, ARRIVALS, strict=True):
            _show(message, site.explain(sent))
    say()
    say("Nothing was kept. Teach it your own mail with: spamd learn --spam JUNK --ham INBOX")


def _show(message: Message, clues: list[Clue]) -> None:
    probability, verdict, *_ = message["X-Spam-Probability"].split("; ")
    say()
    say(f"  {verdict.removeprefix('verdict='):<5} {probability}  {message['Subject']}")
    for clue in islice(_phrases(clues, for_spam=float(probability) > 0.5), PHRASES_SHOWN):
        phrase = '"' + " ".join(clue.token.split()) + '"'
        say(f"{'':16}{phrase:<16} was in {clue.spam:2} spam and {clue.ham:2} ham")


def _phrases(clues: list[Clue], for_spam: bool) -> Iterator[Clue]:
    """The longer words that spoke for the verdict, the strongest first, without overlaps."""
    used = set[str]()
    for clue in sorted(clues, key=lambda clue: (-abs(clue.weight), -len(clue.token))):
        words = clue.token.split()
        is_telling = clue.view == "word" and all(len(word) > 3 for word in words)
        if is_telling and (clue.weight > 0) == for_spam and used.isdisjoint(words):
            used.update(words)
            yield clue
