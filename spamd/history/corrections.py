"""Find the verdicts that new lessons are about, and note which of them were wrong."""

from collections import Counter

from sqlalchemy import Connection

from spamd.history.record import JUDGED, likeness
from spamd.mail.extract import unpack
from spamd.store import history
from spamd.store.history import Alike, NewLesson
from spamd.store.history_tables import SECOND


def compare_with_lessons(connection: Connection, after: int, through: int) -> Counter[str]:
    """Counts the newly corrected verdicts by their right label. Each counts only once."""
    lessons = history.lessons_between(connection, after, through)
    likenesses = [likeness(unpack(lesson.extract)) for lesson in lessons]
    alike = history.alike(connection, set(likenesses))
    changed: dict[int, Alike] = {}
    corrections: Counter[str] = Counter()
    for lesson, key in zip(lessons, likenesses, strict=True):
        for found in _copies(connection, lesson, alike.get(key, [])):
            entry = changed.get(found.moment, found)._replace(identity=lesson.identity)
            if not entry.corrected and _contradicts(lesson, entry):
                entry = entry._replace(corrected=True)
                corrections["spam" if lesson.is_spam else "ham"] += 1
            changed[entry.moment] = entry
    history.note_lessons(connection, changed.values(), through)
    return corrections


def _copies(connection: Connection, lesson: NewLesson, alike: list[Alike]) -> list[Alike]:
    """A user's lesson is about their own copy; after an alias, there is no telling which."""
    copies = [
        entry
        for entry in alike
        if entry.identity in (None, lesson.identity) and entry.moment <= lesson.taught_at * SECOND
    ]
    if not lesson.user or len(copies) < 2:
        return copies
    own = history.sent_to(connection, lesson.user, (entry.moment for entry in copies))
    return [entry for entry in copies if entry.moment in own] or copies


def _contradicts(lesson: NewLesson, entry: Alike) -> bool:
    """Unsure mail was delivered without a flag, so it is wrong only if it was spam."""
    was_judged = entry.verdict in JUDGED and entry.rule != "opt-out"
    return was_judged and lesson.is_spam != (entry.verdict == "spam")
