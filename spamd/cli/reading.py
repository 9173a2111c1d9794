"""Go through the mail that a command was given, with a progress bar and a tally of the rest."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from spamd.cli.output import warn
from spamd.mailboxes.walk import Found, Skipped, read_lessons
from spamd.settings.schema import Settings

T = TypeVar("T")
Walk = Iterator[Found | Skipped]


class Reading:
    def __init__(self) -> None:
        self.found = 0
        self._skipped: Counter[tuple[str, bool]] = Counter()
        self._first: dict[tuple[str, bool], Skipped] = {}

    @property
    def skipped(self) -> int:
        """How many messages and other files were skipped. Folders are not among them."""
        return sum(number for (_, is_folder), number in self._skipped.items() if not is_folder)

    def messages(self, walk: Iterable[Found | Skipped], label: str = "") -> Iterator[Found]:
        """`label` names the progress bar; without one there is none."""
        for item in with_progress(walk, label) if label else walk:
            if isinstance(item, Found):
                self.found += 1
                yield item
            else:
                self.skip(item)

    def skip(self, item: Skipped) -> None:
        self._skipped[item.reason, item.is_folder] += 1
        self._first.setdefault((item.reason, item.is_folder), item)

    def say_skipped(self) -> None:
        for kind, number in self._skipped.items():
            first = self._first[kind]
            others = f" and {number - 1:,} more" if number > 1 else ""
            what = f"all of {first.source}" if first.is_folder else first.source
            warn(f"skipped {what}{others}: {first.explanation}")

    def finish(self) -> int:
        """Say what was skipped. Returns the exit code, which is 1 if there was no mail at all."""
        self.say_skipped()
        if not self.found:
            warn("found no mail; name a message, a folder of messages, a Maildir or an mbox")
        return 0 if self.found else 1


def spam_and_ham(spam: Sequence[str], ham: Sequence[str], settings: Settings) -> tuple[Walk, Walk]:
    """A Maildir's Junk is left out of its ham; that is no news if it is named as spam."""
    named = set(map(os.path.realpath, spam))
    domains = settings.our_domains
    return read_lessons(spam, is_spam=True, our_domains=domains), (
        item
        for item in read_lessons(ham, is_spam=False, our_domains=domains)
        if isinstance(item, Found) or os.path.realpath(item.source) not in named
    )


def with_progress(items: Iterable[T], label: str) -> Iterable[T]:
    """Show a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # a slow import, which scripts need not pay for

    return tqdm(items, desc=label, unit=" messages", leave=False)
