"""Change the ledger: teach, forget, undo and expire.

Everything here is durable in the database when it returns. The learner of each host then brings
it into that host's verdicts; a command does so itself, through `spamd.learning.trainer`.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from spamd.bayes.model import Summary
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.filtering.envelope import user_of
from spamd.learning.counting import count_now
from spamd.learning.lesson import Lesson, Taught
from spamd.learning.parallel import map_in_forks
from spamd.mail.extract import DamagedError, unpack
from spamd.settings.schema import Settings
from spamd.store import ledger, removal
from spamd.store.bulk import chunks
from spamd.store.database import Database
from spamd.store.ledger import SITE, Entry
from spamd.store.removal import Batch, Chosen, Selection
from spamd.store.state import changing, current_state
from spamd.text import printable

DAY = 86_400
_NAME_LENGTH = 320  # of the longest mail address
_LESSONS_AT_ONCE = 800
_BYTES_AT_ONCE = 16 * 2**20
# Counting a lesson provisionally is a stopgap. We skip it if a rebuild costs no more than this
# many old lessons for each new one.
_CHEAP_REBUILD = 500

L = TypeVar("L", Lesson, Entry)


class Status(NamedTuple):
    spam: int
    ham: int
    tokens: int
    users: int
    user_lessons: int
    rebuilt_at: float | None
    lessons_since_rebuild: int
    needs_rebuild: bool


class Teacher:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._tokenizer = Tokenizer(settings.scorer)

    def scope_of(self, user: str | None) -> str:
        """The name under which the ledger keeps a user's lessons, or without a user the site's."""
        if user is None:
            return SITE
        if not (name := user_of(user, self._settings.users)):
            raise SpamdError("the user's name is empty; give an address or a login")
        return name[:_NAME_LENGTH]

    def teach(
        self,
        lessons: Iterable[Lesson],
        *,
        teacher: str,
        user: str | None = None,
        at_once: bool = False,
    ) -> Taught:
        """One batch. A repeat changes nothing, and the other label corrects.

        A few lessons are counted at once. Unless that is asked for, more are left for a rebuild.
        """
        scope, taught = self.scope_of(user), Taught()
        entries = map_in_forks(self._read, self._new_lessons(lessons, scope, taught))
        few = max(current_state(self._database).ledger_size // _CHEAP_REBUILD, 1)
        first = list(islice(entries, None if at_once else few + 1))
        if len(first) > few and not at_once:
            taught.bulk = True
            with self._database.lock("rebuild"):  # one that began halfway would be wasted
                for chunk in chunks(chain(first, entries)):
                    self._append(chunk, teacher, scope, taught)
        elif first:
            self._append(first, teacher, scope, taught)
        return taught

    def forget(self, identities: Iterable[bytes], *, user: str | None = None) -> int:
        """Drop one user's lessons on these messages, or everyone's. Returns how many had any."""
        scope, wanted = self.scope_of(user), set(identities)

        def choose(connection: Connection) -> list[Chosen]:
            found = removal.on_messages(connection, wanted)
            return [lesson for lesson in found if user is None or lesson.scope == scope]

        return len({lesson.identity for lesson in self._remove(choose)})

    def forget_damaged(self) -> int:
        """Drop everyone's lessons on the messages that cannot be read. Returns on how many."""
        damaged = []
        with self._database.reading() as connection:
            for identity, packed in ledger.all_extracts(connection):
                try:
                    unpack(packed)
                except DamagedError:
                    damaged.append(identity)
        return self.forget(damaged)

    def undo(self, selection: Selection, *, dry_run: bool = False) -> int:
        """Drop whole batches; a label that one replaced stands again. Returns how many lessons."""
        selection = self._spelled(selection)
        with self._database.reading() as connection:
            for batch in selection.batches:
                if not ledger.has_batch(connection, batch):
                    raise SpamdError(f"there is no batch {batch}; `spamd batches` lists them")
            if dry_run:
                return len(removal.in_batches(connection, selection))
        return len(self._remove(lambda connection: removal.in_batches(connection, selection)))

    def delete_user(self, user: str) -> tuple[int, int]:
        """Drop a user's lessons and history. Returns how many of each."""
        from spamd.history import archivist  # slow to import, and of no use to other teaching

        scope = self.scope_of(user)
        with self._database.writing() as connection:
            verdicts = archivist.delete_user(connection, scope)
        lessons = self.undo(Selection(user=user))
        self._database.purge()
        return lessons, verdicts

    def expire(self) -> int:
        """Drop the lessons that are too old. Returns how many."""
        limits = self._settings.learning
        if not limits.expire_after_days:
            return 0
        before = time.time() - limits.expire_after_days * DAY
        floors = limits.keep_at_least, limits.keep_at_least_per_user
        return len(self._remove(lambda connection: removal.expired(connection, before, *floors)))

    def batches(self, selection: Selection, limit: int | None = None) -> list[Batch]:
        with self._database.reading() as connection:
            return removal.list_batches(connection, self._spelled(selection), limit)

    def users(self) -> dict[str, ledger.Totals]:
        with self._database.reading() as connection:
            return ledger.user_totals(connection)

    def status(self, user: str | None = None) -> Status:
        """`spam` and `ham` are what the site's model counts, or with a user what they taught."""
        state = current_state(self._database)
        summary, scope = state.summary or Summary(), self.scope_of(user)
        with self._database.reading() as connection:
            users = ledger.user_totals(connection, scope or None)
        spam, ham = users.get(scope, (0, 0)) if scope else (summary.spam, summary.ham)
        suits = state.suits(self._tokenizer.fingerprint)
        return Status(
            spam=spam,
            ham=ham,
            tokens=summary.tokens,
            users=len(users),
            user_lessons=sum(map(sum, users.values())),
            rebuilt_at=state.base_summary.updated_at if state.base_summary else None,
            lessons_since_rebuild=state.new_lessons,
            needs_rebuild=state.rebuild_requests > 0 or not suits,
        )

    def _new_lessons(
        self, lessons: Iterable[Lesson], scope: str, taught: Taught
    ) -> Iterator[list[Lesson]]:
        """Leaves out what the ledger knows, before any time is spent on reading it."""
        labels: dict[bytes, bool] = {}
        for chunk in _bounded_chunks(lessons):
            with self._database.reading() as connection:
                stored = ledger.labels(connection, scope, (lesson.identity for lesson in chunk))
            for identity, is_spam in stored.items():
                labels.setdefault(identity, is_spam)  # what we passed on may not be stored yet
            yield [lesson for lesson, _ in _changes(chunk, labels, taught)]

    def _read(self, lessons: list[Lesson]) -> list[Entry]:
        return [lesson.entry(self._settings.trust.authserv_id) for lesson in lessons]

    def _append(self, entries: Sequence[Entry], teacher: str, scope: str, taught: Taught) -> None:
        with changing(self._database) as (connection, state):
            # Asked again under the lock, since another teacher may have been quicker.
            labels = ledger.labels(connection, scope, (entry.identity for entry in entries))
            changes = list(_changes(entries, labels, taught))
            if not changes:
                return
            if taught.batch is None or not ledger.has_batch(connection, taught.batch):
                taught.batch = ledger.open_batch(connection, state, _storable(teacher))
            taught.bulk |= scope == SITE and not state.suits(self._tokenizer.fingerprint)
            new = [entry for entry, _ in changes]
            ledger.append(connection, state, new, batch=taught.batch, scope=scope, bulk=taught.bulk)
            if taught.bulk:
                state.rebuild_requests += 1
            elif scope == SITE:
                count_now(connection, state, self._tokenizer, after=state.last_lesson - len(new))
        relabelled = sum(was_labelled for _, was_labelled in changes)
        taught.relabelled += relabelled
        taught.learned += len(changes) - relabelled

    def _remove(self, choose: Callable[[Connection], list[Chosen]]) -> list[Chosen]:
        with changing(self._database) as (connection, state):
            chosen = choose(connection)
            removal.remove(connection, state, chosen)
        if chosen:
            self._database.purge()
        return chosen

    def _spelled(self, selection: Selection) -> Selection:
        """With its names as the ledger has them."""
        return selection._replace(
            teacher=selection.teacher and _storable(selection.teacher),
            user=None if selection.user is None else self.scope_of(selection.user),
        )


def _changes(
    lessons: Iterable[L], labels: dict[bytes, bool], taught: Taught
) -> Iterator[tuple[L, bool]]:
    """The lessons that change `labels`, each with whether it replaces one. Counts the rest."""
    for lesson in lessons:
        before = labels.get(lesson.identity)
        if before == lesson.is_spam:
            taught.known += 1
        else:
            labels[lesson.identity] = lesson.is_spam
            yield lesson, before is not None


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


def _storable(name: str) -> str:
    return printable(name)[:_NAME_LENGTH]
