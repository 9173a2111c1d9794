"""Go through the mail that a command was given, with a progress bar and a tally of the rest."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from spamd.cli.output import warn
from spamd.mailboxes.walk import Found, Skipped, read_messages

T = TypeVar("T")
Walk = Iterator[Found | Skipped]


class Reading:
    def __init__(self) -> None:
        self.found = 0
        self._skipped: Counter[str] = Counter()
        self._first: dict[str, Skipped] = {}

    @property
    def skipped(self) -> int:
        return self._skipped.total()

    def messages(self, walk: Iterable[Found | Skipped], label: str = "") -> Iterator[Found]:
        """`label` names the progress bar; without one there is none."""
        for item in with_progress(walk, label) if label else walk:
            if isinstance(item, Found):
                self.found += 1
                yield item
            else:
                self.skip(item)

    def skip(self, item: Skipped) -> None:
        self._skipped[item.reason] += 1
        self._first.setdefault(item.reason, item)

    def finish(self) -> int:
        """Say what was skipped. Returns the exit code, which is 1 if there was no mail at all."""
        for reason, number in self._skipped.items():
            source, _, remedy = self._first[reason]
            others = f" and {number - 1:,} more" if number > 1 else ""
            warn(f"skipped {source}{others}: {reason}" + (f"; {remedy}" if remedy else ""))
        if not self.found:
            warn("found no mail; name a message, a folder of messages, a Maildir or an mbox")
        return 0 if self.found else 1


def spam_and_ham(spam: Sequence[str], ham: Sequence[str]) -> tuple[Walk, Walk]:
    """A Maildir's Junk is left out of its ham; that is no news if it is named as spam."""
    named = set(map(os.path.realpath, spam))
    return read_messages(spam), (
        item
        for item in read_messages(ham, as_ham=True)
        if isinstance(item, Found) or os.path.realpath(item.source) not in named
    )


def with_progress(items: Iterable[T], label: str) -> Iterable[T]:
    """Show a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # a slow import, which scripts need not pay for

    return tqdm(items, desc=label, unit=" messages", leave=False)
