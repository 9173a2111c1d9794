"""Add one batch of lessons to the ledger, reading only the messages that it does not know yet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from typing import TypeVar

from sqlalchemy import Connection

from spamd.bayes.tokenizer import Tokenizer
from spamd.learning.lesson import AUTOMATIC_TEACHERS, Lesson, Taught, UserNames, unreadable
from spamd.learning.model import contradictions, count_single_lessons
from spamd.learning.parallel import map_in_forks
from spamd.mail.extract import pack
from spamd.mailboxes.walk import Skipped
from spamd.settings.schema import Settings
from spamd.store import ledger
from spamd.store.bulk import chunks
from spamd.store.database import Database
from spamd.store.ledger import SITE, Entry
from spamd.store.state import changing, current_state

_LESSONS_AT_ONCE = 800
_BYTES_AT_ONCE = 16 * 2**20
# Counting a lesson provisionally is a stopgap. We skip it if a rebuild costs no more than this
# many old lessons for each new one.
_CHEAP_REBUILD = 500
_FEW_IN_BACKGROUND = 100  # nobody waits for the rebuild there, so a page of ticks counts at once

L = TypeVar("L", Lesson, Entry)


class NewBatch:
    def __init__(
        self, settings: Settings, database: Database, tokenizer: Tokenizer, teacher: str
    ) -> None:
        self._authserv_id = settings.trust.authserv_id
        self._names = UserNames(settings.users)
        self._database = database
        self._tokenizer = tokenizer
        self._teacher = teacher
        self._taught = Taught()

    def add(self, lessons: Iterable[Lesson], *, background: bool) -> Taught:
        """Count a few lessons at once, and leave more for a rebuild."""
        entries = self._read(self._new_lessons(lessons))
        few = current_state(self._database).rebuild.ledger_size // _CHEAP_REBUILD
        few = max(few, _FEW_IN_BACKGROUND if background else 1)
        first = list(islice(entries, few + 1))
        self._taught.bulk = len(first) > few
        # A rebuild that began halfway through would be wasted.
        holds_back_rebuilds = self._taught.bulk and not background
        with self._database.lock("rebuild") if holds_back_rebuilds else nullcontext():
            for chunk in chunks(chain(first, entries)):
                self._append(chunk)
        return self._taught

    def _new_lessons(self, lessons: Iterable[Lesson]) -> Iterator[list[Lesson]]:
        passed_on: dict[tuple[str, bytes], bool] = {}  # and perhaps not stored yet
        for chunk in _bounded_chunks(lessons):
            with self._database.reading() as connection:
                changes = self._changes(connection, _as_stored(connection, chunk), passed_on)
            yield [lesson for lesson, _ in changes]

    def _read(self, lessons: Iterable[list[Lesson]]) -> Iterator[Entry]:
        def read(lesson: Lesson) -> Entry | Skipped:
            try:
                extract = pack(lesson.extract(self._authserv_id))
            except Exception as error:
                return unreadable(lesson.source, error)
            return Entry(lesson.identity, lesson.is_spam, extract, lesson.scope)

        for result in map_in_forks(lambda chunk: list(map(read, chunk)), lessons):
            if isinstance(result, Skipped):
                self._taught.skipped.append(result)
            else:
                yield result

    def _append(self, entries: Sequence[Entry]) -> None:
        taught = self._taught
        with changing(self._database) as (connection, state):
            # Asked again under the lock, since another teacher may have been quicker.
            if not (changes := self._changes(connection, entries, {})):
                return
            if taught.batch is None or not ledger.has_batch(connection, taught.batch):
                taught.batch = ledger.open_batch(connection, state, self._teacher)
            new, last_before = [entry for entry, _ in changes], state.last_lesson
            if any(entry.scope == SITE for entry in new):
                taught.bulk |= not state.suits(self._tokenizer.fingerprint)
            ledger.append(connection, state, new, batch=taught.batch, bulk=taught.bulk)
            if taught.bulk:
                state.rebuild_requests += 1
            else:
                count_single_lessons(connection, state, self._tokenizer, after=last_before)
        relabelled = sum(replaces for _, replaces in changes)
        taught.relabelled += relabelled
        taught.learned += len(changes) - relabelled

    def _changes(
        self, connection: Connection, lessons: Sequence[L], labels: dict[tuple[str, bytes], bool]
    ) -> list[tuple[L, bool]]:
        """Return the lessons that change a label, each with whether it replaces one.

        The rest are counted. `labels` go before those in the ledger, and gain the changes.
        """
        found = ledger.on_messages(connection, (lesson.identity for lesson in lessons))
        stored = {(self._names.of_scope(old.scope), old.identity): old.is_spam for old in found}
        off_limits = set()
        if self._teacher in AUTOMATIC_TEACHERS:
            by_people = (old for old in found if old.teacher not in AUTOMATIC_TEACHERS)
            off_limits = contradictions(by_people, self._names)
        changes = []
        for lesson in lessons:
            key: tuple[str, bytes] = lesson.scope, lesson.identity
            before = labels.get(key, stored.get(key))
            if before == lesson.is_spam:
                self._taught.known += 1
            elif (lesson.scope, lesson.identity, lesson.is_spam) in off_limits:
                self._taught.overruled += 1
            else:
                labels[key] = lesson.is_spam
                changes.append((lesson, before is not None))
        return changes


def _as_stored(connection: Connection, lessons: Sequence[Lesson]) -> list[Lesson]:
    """Give each lesson its former identity, if that is how the ledger knows its message."""
    stored = ledger.extracts(connection, filter(None, (lesson.former for lesson in lessons)))
    return [
        each._replace(identity=each.former) if each.former and each.former in stored else each
        for each in lessons
    ]


def _bounded_chunks(lessons: Iterable[Lesson]) -> Iterator[list[Lesson]]:
    chunk: list[Lesson] = []
    size = 0
    for lesson in lessons:
        chunk.append(lesson)
        size += len(lesson.content) if isinstance(lesson.content, bytes) else 0
        if len(chunk) == _LESSONS_AT_ONCE or size > _BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    yield chunk
