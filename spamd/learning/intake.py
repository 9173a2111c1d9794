"""Move lessons from the queue into the ledger, in their order.

An entry goes only after its commit; a crash in between repeats it, which changes nothing. An entry
that cannot be learned is set aside with an error, so that it does not hold up the others.
"""

import time
from pathlib import Path

from spamd import metrics
from spamd.errors import describe
from spamd.files import private_folder
from spamd.learning.lesson import Lesson, Taught, identity_of
from spamd.learning.queue import Queued, read_queued
from spamd.learning.teacher import Teacher
from spamd.logs import log
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store.database import Database, DatabaseError

TURN_SECONDS = 0.5  # then what has been learned is published, however long the queue
# An entry's name carries this mark while we work on it. Marks add up only if we die meanwhile.
_MARK = "!"
_DEATHS_ALLOWED = 3


def count_lessons(label: str, taught: Taught) -> None:
    for result in ("learned", "relabelled", "known"):
        metrics.LESSONS[label, result].inc(getattr(taught, result))


class Intake:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._queue = Spool(settings.lesson_spool)
        self._failed = settings.lesson_spool.with_name("failed-lessons")
        self._teacher = Teacher(settings, database)

    def take_lessons(self) -> bool:
        """Returns whether there were any."""
        entries, deadline = self._queue.entries(), time.monotonic() + TURN_SECONDS
        for entry in entries:
            self._take(entry)
            if time.monotonic() > deadline:
                break
        return bool(entries)

    def _take(self, entry: Path) -> None:
        marked = entry.rename(entry.with_name(entry.name + _MARK))
        try:
            if entry.name.count(_MARK) >= _DEATHS_ALLOWED:
                raise RuntimeError("the learner died each time that it tried")
            self._learn(read_queued(marked))
        except (DatabaseError, OSError, SystemExit):
            marked.rename(entry)
            raise
        except Exception as error:
            aside = marked.rename(private_folder(self._failed) / entry.name.rstrip(_MARK))
            metrics.ERRORS["learner"].inc()
            log.error("lesson_failed", problem=describe(error), file=aside)
        else:
            marked.unlink()

    def _learn(self, queued: Queued) -> None:
        who = {"teacher": queued.teacher, "user": queued.user}
        if queued.label is None:
            forgotten = self._teacher.forget([identity_of(queued.raw)], user=queued.user)
            log.info("forgot", messages=forgotten, **who)
            return
        lesson = Lesson.on(queued.raw, queued.label == "spam")
        taught = self._teacher.teach([lesson], teacher=queued.teacher, user=queued.user)
        count_lessons(queued.label, taught)
        result = "known" if taught.known else "relabelled" if taught.relabelled else "learned"
        log.info("lesson", label=queued.label, result=result, batch=taught.batch, **who)
