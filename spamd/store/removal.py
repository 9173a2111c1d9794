"""Choose lessons by batch, message, user or age, and take them out of the ledger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select

from spamd.store.bulk import chunks
from spamd.store.ledger import SITE, STANDS
from spamd.store.state import State
from spamd.store.tables import batches, lessons, messages


class Selection(NamedTuple):
    """The batches that meet every condition given."""

    batches: Sequence[int] = ()
    teacher: str | None = None
    user: str | None = None
    since: float | None = None
    before: float | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = []
        if self.batches:
            conditions.append(batches.c.id.in_(self.batches))
        if self.teacher is not None:
            conditions.append(batches.c.teacher == self.teacher)
        if self.user is not None:
            conditions.append(lessons.c.scope == self.user)
        if self.since is not None:
            conditions.append(batches.c.taught_at >= self.since)
        if self.before is not None:
            conditions.append(batches.c.taught_at < self.before)
        return conditions


class Batch(NamedTuple):
    id: int
    taught_at: float
    teacher: str
    user: str | None
    spam: int
    ham: int


class Chosen(NamedTuple):
    """A lesson that is to go."""

    id: int
    batch: int
    scope: str
    identity: bytes


_CHOSEN = select(lessons.c.id, lessons.c.batch, lessons.c.scope, lessons.c.identity)


def list_batches(connection: Connection, selection: Selection, limit: int | None) -> list[Batch]:
    """Newest first."""
    query = (
        select(
            batches.c.id,
            batches.c.taught_at,
            batches.c.teacher,
            func.nullif(func.min(lessons.c.scope), SITE),
            func.count().filter(lessons.c.is_spam),
            func.count().filter(~lessons.c.is_spam),
        )
        .join_from(batches, lessons)
        .where(*selection.conditions())
        .group_by(batches.c.id)
        .order_by(batches.c.id.desc())
        .limit(limit)
    )
    return [Batch(*row) for row in connection.execute(query)]


def in_batches(connection: Connection, selection: Selection) -> list[Chosen]:
    query = _CHOSEN.join_from(lessons, batches).where(*selection.conditions())
    return [Chosen(*row) for row in connection.execute(query)]


def on_messages(connection: Connection, identities: Iterable[bytes]) -> list[Chosen]:
    """In every scope."""
    queries = (_CHOSEN.where(lessons.c.identity.in_(chunk)) for chunk in chunks(set(identities)))
    return [Chosen(*row) for query in queries for row in connection.execute(query)]


def expired(
    connection: Connection, before: float, site_floor: int, user_floor: int
) -> list[Chosen]:
    """The lessons on messages last labelled `before`, but for each scope's newest of a class."""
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


def remove(connection: Connection, state: State, chosen: Sequence[Chosen]) -> None:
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
