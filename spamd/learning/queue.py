"""Lessons on their way to the ledger. They wait on disk, in order, and need no database.

An entry goes only after its commit; a crash in between repeats it, which changes nothing. An entry
that cannot be learned is set aside with an error, so that it does not hold up the others.
"""

import errno
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from spamd.errors import SpamdError, describe
from spamd.files import locked, private_folder
from spamd.learning.lesson import TRAPS, Lesson
from spamd.learning.maildrop import Label, empty_maildrop
from spamd.logs import log
from spamd.mailboxes.walk import lessons_in
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.text import storable

# Days of a large site's corrections, should the database be down for so long.
MOST_ENTRIES, MOST_BYTES = 10_000, 256 * 2**20
# Of a larger message, the queue keeps only what the ledger would.
LARGE_BYTES = 256 * 2**10

# An entry's name carries this mark while we work on it. Marks add up only if we die meanwhile.
_MARK = "!"
_DEATHS_ALLOWED = 3


class Queued(msgspec.Struct, omit_defaults=True):
    """One batch. Without a label, its messages are to be forgotten."""

    label: Label | None
    user: str | None
    teacher: str
    messages: list[bytes | Lesson] = []
    raw: bytes | None = None  # the one message of an entry that version 0.1 wrote

    def lessons(self) -> list[Lesson]:
        return [
            Lesson.on(message, self.label == "spam") if isinstance(message, bytes) else message
            for message in self.messages or filter(None, [self.raw])
        ]


def queue_lessons(
    settings: Settings, raws: Iterable[bytes], label: Label | None, user: str | None, teacher: str
) -> None:
    """Queue messages as one batch, which is durable once this returns."""
    queue = Spool(settings.lesson_spool)
    if len(queue) >= MOST_ENTRIES or queue.size() >= MOST_BYTES:
        raise OSError(errno.ENOSPC, "the queue of lessons is full; `spamd doctor` says why")
    is_spam = None if label is None else label == "spam"
    if teacher != TRAPS:  # what strangers attach is no report
        raws = [each for raw in raws for each in lessons_in(raw, is_spam, settings.our_domains)]
    messages = [_reduced(raw, label, settings) if len(raw) > LARGE_BYTES else raw for raw in raws]
    queued = Queued(label, user and storable(user), storable(teacher), messages)
    queue.put(msgspec.msgpack.encode(queued))


def pick_up(settings: Settings, seconds: float = math.inf) -> None:
    """Queue the lessons that mail users left while the daemon could not take them."""
    empty_maildrop(settings, partial(queue_lessons, settings), seconds)


def read_queued(entry: Path) -> Queued:
    return msgspec.msgpack.decode(entry.read_bytes(), type=Queued)


def take_lessons(
    settings: Settings, learn: Callable[[Queued], object], seconds: float = math.inf
) -> int:
    """Pass the entries to `learn`, oldest first. Returns how many had to be set aside.

    With a limit of `seconds`, raises BlockingIOError rather than wait for another process.
    """
    from spamd.store.database import DatabaseError  # workers only queue, and never load SQL

    queue, deadline, failed = Spool(settings.lesson_spool), time.monotonic() + seconds, 0
    if not len(queue):
        return 0
    with locked(queue.folder.with_suffix(".lock"), wait=seconds == math.inf):
        for entry in queue.entries():
            marked = entry.rename(entry.with_name(entry.name + _MARK))
            try:
                if entry.name.count(_MARK) >= _DEATHS_ALLOWED:
                    raise SpamdError("the learner died each time that it tried")
                learn(read_queued(marked))
            except (DatabaseError, OSError, KeyboardInterrupt):
                marked.rename(entry)
                raise
            except Exception as error:
                aside = private_folder(_set_aside(settings).folder) / entry.name.rstrip(_MARK)
                log.error("lesson_failed", problem=describe(error), file=marked.rename(aside))
                failed += 1
            else:
                marked.unlink()
            if time.monotonic() > deadline:
                break
    return failed


def discard_set_aside(settings: Settings, is_unwanted: Callable[[Queued], bool]) -> None:
    """Delete entries that could not be learned, so that none outlives `forget` or its user."""
    for entry in _set_aside(settings).entries():
        with suppress(Exception):  # it may fail now just as it did then
            if is_unwanted(read_queued(entry)):
                entry.unlink()


def _set_aside(settings: Settings) -> Spool:
    return Spool(settings.lesson_spool.with_name("failed-lessons"))


def _reduced(raw: bytes, label: Label | None, settings: Settings) -> Lesson | bytes:
    try:
        lesson = Lesson.on(raw, label == "spam")
        return lesson._replace(content=lesson.extract(settings.trust.authserv_id))
    except Exception:  # the learner will meet the same fault, and set the message aside
        return raw
