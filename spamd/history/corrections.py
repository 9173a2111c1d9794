"""Find the verdicts that new lessons are about, and note which of them were wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, update

from spamd.history.recorder import likeness
from spamd.history.tables import JUDGED, SECOND, addresses, entries, progress
from spamd.mail.extract import unpack
from spamd.store.bulk import chunks
from spamd.store.tables import batches, lessons, messages


def last_lesson(connection: Connection) -> int:
    return connection.scalar(select(func.max(lessons.c.id))) or 0


def compare_with_lessons(connection: Connection, after: int, through: int) -> Counter[str]:
    """Count the newly corrected verdicts by their right label. Each counts only once."""
    new = _lessons_between(connection, after, through)
    likenesses = [likeness(unpack(lesson.extract)) for lesson in new]
    alike = _entries_like(connection, set(likenesses))
    identities: dict[int, bytes] = {}
    corrected: dict[int, str] = {}
    for lesson, key in zip(new, likenesses, strict=True):
        for entry in _copies(connection, lesson, alike[key]):
            identities[entry.moment] = lesson.identity
            if not entry.corrected and _contradicts(lesson, entry):
                corrected.setdefault(entry.moment, "spam" if lesson.is_spam else "ham")

    change = update(entries).where(entries.c.moment == bindparam("at"))
    if identities:
        connection.execute(change, [{"at": at, "identity": i} for at, i in identities.items()])
    if corrected:
        connection.execute(change, [{"at": at, "corrected": True} for at in corrected])
    connection.execute(update(progress).values(last_lesson=through))
    return Counter(corrected.values())


def _lessons_between(connection: Connection, after: int, through: int) -> Sequence[Row[Any]]:
    """Read lessons by their numbers, but none that is older than the whole history."""
    oldest = connection.scalar(select(func.min(entries.c.moment)))
    if oldest is None:
        return []
    found = select(lessons, batches.c.taught_at, messages.c.extract)
    found = found.select_from(lessons.join(batches).join(messages))
    found = found.where(lessons.c.id > after, lessons.c.id <= through).order_by(lessons.c.id)
    return connection.execute(found.where(batches.c.taught_at >= oldest / SECOND)).all()


def _entries_like(connection: Connection, likenesses: Iterable[int]) -> dict[int, list[Row[Any]]]:
    found = defaultdict(list)
    for chunk in chunks(likenesses):
        for entry in connection.execute(select(entries).where(entries.c.likeness.in_(chunk))):
            found[entry.likeness].append(entry)
    return found


def _copies(connection: Connection, lesson: Row[Any], alike: list[Row[Any]]) -> list[Row[Any]]:
    """A user's lesson is about their own copy; after an alias, there is no telling which."""
    copies = [
        entry
        for entry in alike
        if entry.identity in (None, lesson.identity) and entry.moment <= lesson.taught_at * SECOND
    ]
    if not lesson.scope or len(copies) < 2:
        return copies
    got = select(addresses.c.moment)
    got = got.where(addresses.c.mailbox == lesson.scope, addresses.c.position >= 0)
    own: set[int] = set()
    for chunk in chunks(entry.moment for entry in copies):
        own.update(connection.scalars(got.where(addresses.c.moment.in_(chunk))))
    return [entry for entry in copies if entry.moment in own] or copies


def _contradicts(lesson: Row[Any], entry: Row[Any]) -> bool:
    """Unsure mail was delivered without a flag, so it is wrong only if it was spam."""
    was_judged = entry.verdict in JUDGED and entry.rule != "opt-out"
    return was_judged and lesson.is_spam != (entry.verdict == "spam")
