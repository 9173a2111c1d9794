"""Write the history of verdicts: append, expire, mark what lessons contradict, and erase."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    delete,
    exists,
    func,
    or_,
    select,
    text,
    update,
)

from spamd.store.bulk import insert_rows
from spamd.store.history_tables import HOUR, SECOND, addresses, entries, hours, progress, texts
from spamd.store.tables import batches, lessons

_ADD_TO_HOUR = text(
    "INSERT INTO history_hours VALUES (:hour, :verdict, :band, :other_verdict, :messages) "
    "ON CONFLICT (hour, verdict, band, other_verdict) "
    "DO UPDATE SET messages = history_hours.messages + excluded.messages"
)
_LOCK = text(
    "INSERT INTO history_progress VALUES (1, 0) "
    "ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING last_lesson"
)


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


def drop_texts(connection: Connection, kept_verdicts: Sequence[str]) -> None:
    """Delete the texts that a stricter `keep_text` no longer allows."""
    allowed = exists().where(
        entries.c.moment == texts.c.moment, entries.c.verdict.in_(kept_verdicts)
    )
    connection.execute(delete(texts).where(~allowed))


def last_lesson(connection: Connection) -> int:
    return connection.scalar(select(func.max(lessons.c.id))) or 0


def contradiction() -> ColumnElement[bool]:
    """A lesson says that an entry's verdict was wrong. Unsure mail was delivered, like ham."""
    passed = entries.c.verdict.in_(["ham", "unsure"])
    return and_(
        lessons.c.identity == entries.c.identity,
        or_(lessons.c.is_spam & passed, ~lessons.c.is_spam & (entries.c.verdict == "spam")),
    )


def mark_corrected(connection: Connection, after: int, through: int) -> Counter[str]:
    """Flag the entries that these lessons contradict. Counts them by the right label."""
    # A user's lesson speaks for that user's copy. Where the login is not a recipient's name, as
    # after an alias, it cannot be told which that was.
    copy = entries.alias()
    to_user = (addresses.c.mailbox == lessons.c.scope, addresses.c.position >= 0)
    is_own = exists().where(addresses.c.moment == entries.c.moment, *to_user)
    own_exists = exists().where(
        copy.c.identity == lessons.c.identity, addresses.c.moment == copy.c.moment, *to_user
    )
    found = connection.execute(
        select(entries.c.moment, lessons.c.is_spam)
        .select_from(lessons.join(batches).join(entries, contradiction()))
        .where(
            lessons.c.id.between(after + 1, through),
            ~entries.c.corrected,
            entries.c.rule.is_distinct_from("opt-out"),
            entries.c.moment <= batches.c.taught_at * SECOND,
            is_own | ~own_exists,
        )
    )
    labels = {moment: "spam" if is_spam else "ham" for moment, is_spam in found}
    if labels:
        flag = text("UPDATE history SET corrected = true WHERE moment = :moment")
        connection.execute(flag, [{"moment": moment} for moment in labels])
    connection.execute(update(progress).values(last_lesson=through))
    return Counter(labels.values())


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
