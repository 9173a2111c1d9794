"""Add lessons to the ledger, read the ones that stand, and take them out again.

A lesson's scope is the site, or the name that its user had when they taught it. One user can have
several such names, so queries for a user take all of their scopes.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, case, delete, exists, func, select

from spamd.store.bulk import chunks, insert_rows
from spamd.store.state import State
from spamd.store.tables import batches, left_out, lessons, messages

SITE = ""  # the scope of lessons that are no user's

_later = lessons.alias("later")
STANDS = ~exists().where(
    _later.c.identity == lessons.c.identity,
    _later.c.scope == lessons.c.scope,
    _later.c.id > lessons.c.id,
)


class Entry(NamedTuple):
    """A lesson with its text, as the ledger keeps it."""

    identity: bytes
    is_spam: bool
    extract: bytes  # packed
    scope: str


class Label(NamedTuple):
    """A lesson without its text."""

    id: int
    batch: int
    scope: str
    identity: bytes
    is_spam: bool
    teacher: str


class Batch(NamedTuple):
    id: int
    taught_at: float
    teacher: str
    user: str | None  # if all its lessons are one user's
    spam: int
    ham: int


class Totals(NamedTuple):
    spam: int = 0
    ham: int = 0


class Selection(NamedTuple):
    """The lessons that meet every condition given."""

    batches: Sequence[int] = ()
    teacher: str | None = None
    user: str | None = None
    since: float | None = None
    before: float | None = None

    def conditions(self, scopes: Collection[str]) -> list[ColumnElement[bool]]:
        """Return the conditions in SQL, given the scopes of the chosen user."""
        conditions: list[ColumnElement[bool]] = []
        if self.batches:
            conditions.append(batches.c.id.in_(self.batches))
        if self.teacher is not None:
            conditions.append(batches.c.teacher == self.teacher)
        if self.user is not None:
            conditions.append(lessons.c.scope.in_(scopes))
        if self.since is not None:
            conditions.append(batches.c.taught_at >= self.since)
        if self.before is not None:
            conditions.append(batches.c.taught_at < self.before)
        return conditions


_LABELS = (
    select(
        lessons.c.id,
        lessons.c.batch,
        lessons.c.scope,
        lessons.c.identity,
        lessons.c.is_spam,
        batches.c.teacher,
    )
    .join_from(lessons, batches)
    .order_by(lessons.c.id)
)


def open_batch(connection: Connection, state: State, teacher: str) -> int:
    state.last_batch += 1
    insert_rows(connection, batches, [(state.last_batch, teacher, time.time())])
    return state.last_batch


def has_batch(connection: Connection, batch: int) -> bool:
    return bool(connection.scalar(select(exists().where(batches.c.id == batch))))


def append(
    connection: Connection, state: State, entries: Sequence[Entry], *, batch: int, bulk: bool
) -> None:
    """Add lessons to a batch. A message's first extract serves all its lessons."""
    extracts = {entry.identity: entry.extract for entry in reversed(entries)}
    for chunk in chunks(list(extracts)):
        stored = select(messages.c.identity).where(messages.c.identity.in_(chunk))
        for identity in connection.scalars(stored):
            del extracts[identity]
    insert_rows(connection, messages, list(extracts.items()))
    numbered = enumerate(entries, state.last_lesson + 1)
    rows = [(id, batch, entry.scope, entry.identity, entry.is_spam, bulk) for id, entry in numbered]
    insert_rows(connection, lessons, rows)
    state.last_lesson += len(entries)


def remove(connection: Connection, state: State, chosen: Sequence[Label]) -> None:
    """Delete lessons, with the extracts and batches that only they needed."""
    for chunk in chunks(lesson.id for lesson in chosen):
        connection.execute(delete(lessons).where(lessons.c.id.in_(chunk)))
    for key, reference, values in (
        (messages.c.identity, lessons.c.identity, {lesson.identity for lesson in chosen}),
        (batches.c.id, lessons.c.batch, {lesson.batch for lesson in chosen}),
    ):
        unused = ~exists().where(reference == key)
        for part in chunks(values):
            connection.execute(delete(key.table).where(key.in_(part), unused))
    state.rebuild_requests += bool(chosen)


def on_messages(connection: Connection, identities: Iterable[bytes]) -> list[Label]:
    """Return everyone's lessons on these messages; each message's are in the order taught."""
    queries = (_LABELS.where(lessons.c.identity.in_(chunk)) for chunk in chunks(set(identities)))
    return [Label(*row) for query in queries for row in connection.execute(query)]


def selected(connection: Connection, conditions: Sequence[ColumnElement[bool]] = ()) -> list[Label]:
    """Return the lessons of a selection in the order taught, with those that were replaced."""
    return [Label(*row) for row in connection.execute(_LABELS.where(*conditions))]


def expired(connection: Connection, before: float, site_floor: int, user_floor: int) -> list[Label]:
    """Return the lessons on messages last labelled `before`, but for each scope's newest."""
    place = func.row_number().over(
        partition_by=(lessons.c.scope, lessons.c.is_spam), order_by=lessons.c.id.desc()
    )
    ranked = (
        select(lessons.c.scope, lessons.c.identity, batches.c.taught_at, place.label("place"))
        .join_from(lessons, batches)
        .where(STANDS)
        .subquery()
    )
    old = {
        (row.scope, row.identity)
        for row in connection.execute(select(ranked).where(ranked.c.taught_at < before))
        if row.place > (site_floor if row.scope == SITE else user_floor)
    }
    # The labels that these replaced go too, or they would stand again.
    on_old = on_messages(connection, (identity for _, identity in old))
    return [lesson for lesson in on_old if (lesson.scope, lesson.identity) in old]


def list_batches(
    connection: Connection, conditions: Sequence[ColumnElement[bool]], limit: int | None
) -> list[Batch]:
    """Return the batches of a selection, newest first."""
    scope = func.min(lessons.c.scope)
    query = (
        select(
            batches.c.id,
            batches.c.taught_at,
            batches.c.teacher,
            case((scope == func.max(lessons.c.scope), func.nullif(scope, SITE))),
            func.count().filter(lessons.c.is_spam),
            func.count().filter(~lessons.c.is_spam),
        )
        .join_from(batches, lessons)
        .where(*conditions)
        .group_by(batches.c.id)
        .order_by(batches.c.id.desc())
        .limit(limit)
    )
    return [Batch(*row) for row in connection.execute(query)]


def list_lessons(
    connection: Connection,
    conditions: Sequence[ColumnElement[bool]],
    limit: int,
    before: int | None,
    only_left_out: bool,
) -> Sequence[Row[Any]]:
    """Return the newest lessons of a selection, each with its extract and any `reason`."""
    query = (
        select(lessons, messages.c.extract, left_out.c.reason)
        .join_from(lessons, batches)
        .join(messages)
        .join(left_out, left_out.c.lesson == lessons.c.id, isouter=not only_left_out)
        .where(*conditions, *([lessons.c.id < before] if before else []))
    )
    return connection.execute(query.order_by(lessons.c.id.desc()).limit(limit)).all()


def count_left_out(connection: Connection, scopes: Collection[str] | None) -> int:
    query = select(func.count()).join_from(left_out, lessons, left_out.c.lesson == lessons.c.id)
    return connection.scalar(query.where(lessons.c.scope.in_(scopes)) if scopes else query) or 0


def extracts(connection: Connection, identities: Iterable[bytes]) -> dict[bytes, bytes]:
    queries = (select(messages).where(messages.c.identity.in_(part)) for part in chunks(identities))
    return {row.identity: row.extract for query in queries for row in connection.execute(query)}


def all_extracts(connection: Connection) -> Iterator[tuple[bytes, bytes]]:
    """Yield each message's identity and extract, fetched a part at a time."""
    rows = connection.execute(select(messages).execution_options(yield_per=1000))
    return ((row.identity, row.extract) for row in rows)


def single_site_lessons(connection: Connection, after: int) -> list[Entry]:
    """Return the site's lessons since a given one that were not taught in bulk, oldest first."""
    query = _entries().where(lessons.c.scope == SITE, lessons.c.id > after, ~lessons.c.bulk)
    return [Entry(*row) for row in connection.execute(query.order_by(lessons.c.id))]


def latest_of_user(connection: Connection, scopes: Collection[str], limit: int) -> list[Entry]:
    query = _entries().where(lessons.c.scope.in_(scopes)).order_by(lessons.c.id.desc()).limit(limit)
    oldest_first = reversed(connection.execute(query).all())
    return list({row.identity: Entry(*row) for row in oldest_first}.values())


def scopes_with_single_lessons(connection: Connection, after: int) -> dict[str, int]:
    """Return who has taught one at a time since a given lesson, and their first; earliest first."""
    query = select(lessons.c.scope, lessons.c.id).order_by(lessons.c.id)
    query = query.where(lessons.c.id > after, lessons.c.scope != SITE, ~lessons.c.bulk)
    first: dict[str, int] = {}
    for scope, lesson in connection.execute(query):
        first.setdefault(scope, lesson)
    return first


def totals_by_scope(connection: Connection) -> dict[str, Totals]:
    """Count the lessons that stand in every scope but the site's."""
    spam, ham = func.count().filter(lessons.c.is_spam), func.count().filter(~lessons.c.is_spam)
    query = select(lessons.c.scope, spam, ham).group_by(lessons.c.scope)
    rows = connection.execute(query.where(lessons.c.scope > SITE, STANDS))
    return {scope: Totals(*totals) for scope, *totals in rows.all()}


def _entries() -> Select[bytes, bool, bytes, str]:
    columns = lessons.c.identity, lessons.c.is_spam, messages.c.extract, lessons.c.scope
    return select(*columns).join_from(lessons, messages).where(STANDS)
