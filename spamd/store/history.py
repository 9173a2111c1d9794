"""Write the history of verdicts: append, expire, mark what lessons contradict, and erase."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, exists, func, select, text, update

from spamd.store.bulk import chunks, insert_rows
from spamd.store.history_tables import HOUR, SECOND, addresses, entries, hours, progress, texts
from spamd.store.tables import batches, lessons, messages

_ADD_TO_HOUR = text(
    "INSERT INTO history_hours VALUES (:hour, :verdict, :band, :other_verdict, :messages) "
    "ON CONFLICT (hour, verdict, band, other_verdict) "
    "DO UPDATE SET messages = history_hours.messages + excluded.messages"
)
_LOCK = text(
    "INSERT INTO history_progress VALUES (1, 0) "
    "ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING last_lesson"
)
_NOTE_LESSON = text(
    "UPDATE history SET identity = :identity, corrected = :corrected WHERE moment = :moment"
)


class NewLesson(NamedTuple):
    identity: bytes
    is_spam: bool
    user: str
    """Empty for the site."""
    taught_at: float
    extract: bytes


class Alike(NamedTuple):
    """An entry that a lesson may be about."""

    moment: int
    verdict: str
    rule: str | None
    identity: bytes | None
    corrected: bool


class Rows(NamedTuple):
    """New rows, each in the order of its table's columns."""

    entries: list[tuple[Any, ...]]
    addresses: list[tuple[Any, ...]]
    texts: list[tuple[Any, ...]]
    hours: Counter[tuple[int, str, int, str]]


def lock(connection: Connection) -> int:
    """Make other hosts' writers wait. Returns the last lesson that was compared with verdicts."""
    return int(connection.execute(_LOCK).scalar_one())


def moments_between(connection: Connection, first: int, last: int) -> set[int]:
    moment = entries.c.moment
    return set(connection.scalars(select(moment).where(moment.between(first, last))))


def append(connection: Connection, rows: Rows) -> None:
    insert_rows(connection, entries, rows.entries)
    insert_rows(connection, addresses, rows.addresses)
    insert_rows(connection, texts, rows.texts)
    sums = [dict(zip(hours.c.keys(), (*key, n), strict=True)) for key, n in rows.hours.items()]
    if sums:
        connection.execute(_ADD_TO_HOUR, sums)


def expire(connection: Connection, before: int, limit: int) -> bool:
    """Delete up to `limit` entries from before a moment. Returns whether more are left."""
    moment = entries.c.moment
    survivor = select(moment).where(moment < before).order_by(moment).offset(limit).limit(1)
    reached = connection.scalar(survivor) or before
    for table in (entries, addresses, texts):
        connection.execute(delete(table).where(table.c.moment < reached))
    connection.execute(delete(hours).where(hours.c.hour < reached // HOUR))
    return reached < before


def drop_texts(connection: Connection, kept: Sequence[str], start: int, limit: int) -> int | None:
    """Among `limit` texts, delete those whose verdict is not `kept`. Returns where to go on."""
    stretch = [texts.c.moment >= start]
    following = select(texts.c.moment).where(*stretch).order_by(texts.c.moment).offset(limit)
    end: int | None = connection.scalar(following.limit(1))
    if end:
        stretch.append(texts.c.moment < end)
    allowed = exists().where(entries.c.moment == texts.c.moment, entries.c.verdict.in_(kept))
    connection.execute(delete(texts).where(*stretch, ~allowed))
    return end


def last_lesson(connection: Connection) -> int:
    return connection.scalar(select(func.max(lessons.c.id))) or 0


def lessons_between(connection: Connection, after: int, through: int) -> list[NewLesson]:
    """Leaves out those that are older than the whole history."""
    oldest = connection.scalar(select(func.min(entries.c.moment)))
    if oldest is None:
        return []
    columns = (lessons.c.identity, lessons.c.is_spam, lessons.c.scope, batches.c.taught_at)
    found = select(*columns, messages.c.extract).select_from(lessons.join(batches).join(messages))
    found = found.where(lessons.c.id > after, lessons.c.id <= through).order_by(lessons.c.id)
    rows = connection.execute(found.where(batches.c.taught_at >= oldest / SECOND))
    return [NewLesson(*row) for row in rows]


def alike(connection: Connection, likenesses: Iterable[int]) -> dict[int, list[Alike]]:
    found = defaultdict(list)
    columns = [entries.c[name] for name in Alike._fields]
    for chunk in chunks(likenesses):
        query = select(entries.c.likeness, *columns).where(entries.c.likeness.in_(chunk))
        for likeness, *values in connection.execute(query):
            found[likeness].append(Alike(*values))
    return found


def sent_to(connection: Connection, user: str, moments: Iterable[int]) -> set[int]:
    query = select(addresses.c.moment).where(addresses.c.mailbox == user, addresses.c.position >= 0)
    queries = (query.where(addresses.c.moment.in_(chunk)) for chunk in chunks(moments))
    return {moment for query in queries for moment in connection.scalars(query)}


def note_lessons(connection: Connection, changed: Iterable[Alike], through: int) -> None:
    if values := [entry._asdict() for entry in changed]:
        connection.execute(_NOTE_LESSON, values)
    connection.execute(update(progress).values(last_lesson=through))


def delete_user(connection: Connection, user: str) -> int:
    """Erase the mail that `user` sent or got; of shared mail, only their name. Counts entries.

    The hourly sums stay: they name nobody.
    """
    lock(connection)
    own, other = addresses.alias(), addresses.alias()
    is_shared = exists().where(
        other.c.moment == own.c.moment, other.c.position >= 0, other.c.mailbox != user
    )
    named = select(own.c.moment).where(own.c.mailbox == user)
    erased = named.where((own.c.position < 0) | ~is_shared)
    count = connection.scalar(select(func.count()).select_from(named.distinct().subquery()))
    for table in (entries, texts, addresses):
        connection.execute(delete(table).where(table.c.moment.in_(erased)))
    connection.execute(delete(addresses).where(addresses.c.mailbox == user))
    return count or 0
