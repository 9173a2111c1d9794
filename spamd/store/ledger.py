"""Add lessons to the ledger, and read the ones that stand."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Select, exists, func, select

from spamd.store.bulk import chunks, insert_rows
from spamd.store.state import State
from spamd.store.tables import batches, lessons, messages

SITE = ""  # the scope of lessons that are no user's

_later = lessons.alias("later")
STANDS = ~exists().where(
    _later.c.identity == lessons.c.identity,
    _later.c.scope == lessons.c.scope,
    _later.c.id > lessons.c.id,
)


class Entry(NamedTuple):
    """A lesson as the ledger keeps it."""

    identity: bytes
    is_spam: bool
    extract: bytes  # packed


class Totals(NamedTuple):
    spam: int = 0
    ham: int = 0


def open_batch(connection: Connection, state: State, teacher: str) -> int:
    state.last_batch += 1
    insert_rows(connection, batches, [(state.last_batch, teacher, time.time())])
    return state.last_batch


def has_batch(connection: Connection, batch: int) -> bool:
    return bool(connection.scalar(select(exists().where(batches.c.id == batch))))


def append(
    connection: Connection,
    state: State,
    entries: Sequence[Entry],
    *,
    batch: int,
    scope: str,
    bulk: bool,
) -> None:
    """A message's first extract serves all its lessons."""
    extracts = {entry.identity: entry.extract for entry in reversed(entries)}
    for chunk in chunks(list(extracts)):
        stored = select(messages.c.identity).where(messages.c.identity.in_(chunk))
        for identity in connection.scalars(stored):
            del extracts[identity]
    insert_rows(connection, messages, list(extracts.items()))
    numbered = enumerate(entries, state.last_lesson + 1)
    rows = [(id, batch, scope, entry.identity, entry.is_spam, bulk) for id, entry in numbered]
    insert_rows(connection, lessons, rows)
    state.last_lesson += len(entries)


def labels(connection: Connection, scope: str, identities: Iterable[bytes]) -> dict[bytes, bool]:
    """The labels that stand in `scope` for these messages."""
    found: dict[bytes, bool] = {}
    for chunk in chunks(identities):
        # With the scope in the query, SQLite would choose to read all the lessons of that scope.
        query = select(lessons.c.scope, lessons.c.identity, lessons.c.is_spam)
        rows = connection.execute(query.where(lessons.c.identity.in_(chunk)).order_by(lessons.c.id))
        found |= {row.identity: row.is_spam for row in rows if row.scope == scope}
    return found


def all_labels(connection: Connection) -> dict[str, dict[bytes, bool]]:
    """The labels that stand in each scope."""
    scopes: dict[str, dict[bytes, bool]] = {SITE: {}}
    query = select(lessons.c.scope, lessons.c.identity, lessons.c.is_spam).order_by(lessons.c.id)
    for scope, identity, is_spam in connection.execute(query):
        scopes.setdefault(scope, {})[identity] = is_spam
    return scopes


def extracts(connection: Connection, identities: Iterable[bytes]) -> dict[bytes, bytes]:
    queries = (select(messages).where(messages.c.identity.in_(part)) for part in chunks(identities))
    return {row.identity: row.extract for query in queries for row in connection.execute(query)}


def all_extracts(connection: Connection) -> Iterator[tuple[bytes, bytes]]:
    """Each with its identity, fetched a part at a time."""
    rows = connection.execute(select(messages).execution_options(yield_per=1000))
    return ((row.identity, row.extract) for row in rows)


def single_site_lessons(connection: Connection, after: int) -> list[Entry]:
    """Oldest first."""
    query = _entries().where(lessons.c.scope == SITE, lessons.c.id > after, ~lessons.c.bulk)
    return [Entry(*row) for row in connection.execute(query.order_by(lessons.c.id))]


def latest_of_user(connection: Connection, user: str, limit: int) -> list[Entry]:
    query = _entries().where(lessons.c.scope == user).order_by(lessons.c.id.desc()).limit(limit)
    return [Entry(*row) for row in connection.execute(query)]


def users_with_single_lessons(connection: Connection, after: int) -> dict[str, int]:
    """Who has taught one at a time since a given lesson, and their first; the earliest first."""
    query = select(lessons.c.scope, lessons.c.id).order_by(lessons.c.id)
    query = query.where(lessons.c.id > after, lessons.c.scope != SITE, ~lessons.c.bulk)
    first: dict[str, int] = {}
    for user, lesson in connection.execute(query):
        first.setdefault(user, lesson)
    return first


def user_totals(connection: Connection, user: str | None = None) -> dict[str, Totals]:
    """The lessons that stand for every user, or for one."""
    spam, ham = func.count().filter(lessons.c.is_spam), func.count().filter(~lessons.c.is_spam)
    query = select(lessons.c.scope, spam, ham).group_by(lessons.c.scope).order_by(lessons.c.scope)
    whose = lessons.c.scope > SITE if user is None else lessons.c.scope == user
    return {row.scope: Totals(*row[1:]) for row in connection.execute(query.where(whose, STANDS))}


def taught_by_others(connection: Connection, teacher: str, identity: bytes) -> bool:
    """Whether anyone but `teacher` has labelled this message for the site."""
    query = select(lessons.c.scope).join(batches).where(lessons.c.identity == identity)
    return SITE in connection.scalars(query.where(batches.c.teacher != teacher)).all()


def _entries() -> Select[bytes, bool, bytes]:
    columns = lessons.c.identity, lessons.c.is_spam, messages.c.extract
    return select(*columns).join_from(lessons, messages).where(STANDS)
