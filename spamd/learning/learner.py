"""The daemon's learner: take lessons from the queue, publish changes, and start long jobs.

A database that is down, locked, full or gone only makes it try again later. Lessons stay in the
queue until they are committed. Long jobs run in a child, so single lessons stay live meanwhile,
and the memory of a rebuild goes back to the system after it.
"""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from spamd import metrics
from spamd.clock import DAY, SteadyClock
from spamd.errors import SpamdError, describe
from spamd.learning.lesson import Taught
from spamd.learning.model import needs_rebuild
from spamd.learning.queue import Queued, pick_up, take_lessons
from spamd.learning.sweeping import last_swept, sweep_by_night, sweep_is_due
from spamd.learning.teacher import Teacher, open_teacher
from spamd.learning.watching import last_changes, scan_folders
from spamd.logs import log
from spamd.processes import Job
from spamd.settings.schema import Settings
from spamd.store.database import DatabaseError
from spamd.store.state import State

TURN_SECONDS = 0.5  # then what has been learned is published, however long the queue
PATIENCE_SECONDS = 3.0  # with another writer
RETRY_SECONDS = 30.0  # after a long job failed
FIRST_RETRAIN_SECONDS = 3600.0  # by then, a clock that was wrong at boot has been set
TOKENIZER_SECONDS = 600.0  # so that hosts with different tokenizers do not rebuild without end


class Jobs(msgspec.Struct, frozen=True):
    """What a child is to do. It also publishes whatever is missing."""

    scan: bool = False
    sweep: bool = False
    retrain_at: float | None = None  # the time by which lessons expire
    rebuild: bool = False


class Report(msgspec.Struct):
    watched: dict[str, Taught] = {}  # by label
    sweep_failed: bool = False
    expired: int = 0
    rebuilt_from: int | None = None  # lessons
    seconds: float = 0


class Learner:
    """`before_fork` closes the process's other connections: SQLite's locks do not survive one."""

    def __init__(self, settings: Settings, before_fork: Callable[[], None] = lambda: None) -> None:
        self.is_well = True
        self._before_fork = before_fork
        self._open = ExitStack()
        self._job: Job[Report] | None = None
        self._problem: str | None = None
        self._clock = SteadyClock()
        self.use(settings)

    def use(self, settings: Settings) -> None:
        """Start afresh under these settings."""
        self.close()
        self._settings, self._settings_since = settings, time.time()
        self._watched: list[int] | None = None
        self._swept_at = last_swept(settings)
        self._rest_until = self._scan_at = 0.0
        first_retrain = min(settings.learning.retrain_every_days * DAY, FIRST_RETRAIN_SECONDS)
        self._retrain_at = time.monotonic() + first_retrain

    def step(self) -> bool:
        """Do whatever is due, briefly. Never raises, but returns False to ask for a pause."""
        try:
            with suppress(BlockingIOError):  # a command is at it; we see to the rest next time
                self._step()
        except Exception as error:
            self._fail(error)
            return False
        if self._problem:
            log.info("learner_recovered")
            self._problem, self.is_well = None, True
        return True

    def close(self) -> None:
        if self._job:
            self._job.stop()
        self._job = None
        self._teacher: Teacher | None = None
        self._open.close()

    def _step(self) -> None:
        now = self._clock.now()
        if self._job and self._job.is_done():
            job, self._job = self._job, None
            self._take_report(job)
        pick_up(self._settings, TURN_SECONDS)
        teacher = self._teacher = self._teacher or self._open.enter_context(
            open_teacher(self._settings, background=True, patience=PATIENCE_SECONDS)
        )
        teacher.publisher.checked_state()
        teacher.publisher.lists.publish()
        failed = take_lessons(self._settings, partial(_learn, teacher), TURN_SECONDS)
        metrics.ERRORS["learner"].inc(failed)
        state = teacher.publisher.checked_state()
        teacher.correspondents.keep_up()
        teacher.publisher.publish_single_lessons(state, wait=False)
        if self._job or time.monotonic() < self._rest_until:
            return
        jobs = Jobs(
            scan=self._scan_is_due(),
            sweep=self._sweep_is_due(),
            retrain_at=now if self._retrain_is_due() else None,
            rebuild=self._rebuild_is_due(teacher, state),
        )
        if jobs != Jobs() or teacher.publisher.lacks_rebuild(state):
            self._before_fork()
            teacher.database.close()
            self._job = Job(partial(_work, self._settings, jobs))

    def _scan_is_due(self) -> bool:
        if time.monotonic() < self._scan_at:
            return False
        self._scan_at = time.monotonic() + self._settings.learning.watch_every_seconds
        before, self._watched = self._watched, last_changes(self._settings)
        return bool(self._watched) and self._watched != before

    def _sweep_is_due(self) -> bool:
        if not sweep_is_due(self._settings.mailboxes, self._swept_at, time.time()):
            return False
        self._swept_at = time.time()  # one that fails waits for the next night too
        return True

    def _retrain_is_due(self) -> bool:
        interval = self._settings.learning.retrain_every_days * DAY
        if not interval or time.monotonic() < self._retrain_at:
            return False
        self._retrain_at = time.monotonic() + interval
        return True

    def _rebuild_is_due(self, teacher: Teacher, state: State) -> bool:
        if state.suits(teacher.tokenizer.fingerprint):
            return needs_rebuild(state) and _nobody_rebuilds(teacher)
        rebuilt_at = state.rebuild.summary.updated_at
        is_recent = abs(time.time() - rebuilt_at) < TOKENIZER_SECONDS
        if (is_recent and rebuilt_at > self._settings_since) or not _nobody_rebuilds(teacher):
            return False
        log.warning(
            "tokenizer_changed",
            problem="the counts are from another version or other scorer settings, so they will be "
            "rebuilt; if this recurs, give all hosts and commands the same ones",
        )
        return True

    def _take_report(self, job: Job[Report]) -> None:
        try:
            report = job.result()
        except Exception as error:
            _log_failure("retraining_failed", error)
            metrics.ERRORS["learner"].inc()
            self.is_well, self._watched = False, None
            self._rest_until = time.monotonic() + RETRY_SECONDS
            return
        self.is_well = True
        for label, taught in report.watched.items():
            _count(label, taught)
            if taught.batch:
                new = taught.learned + taught.relabelled
                log.info("watched", label=label, lessons=new, batch=taught.batch)
        metrics.ERRORS["learner"].inc(report.sweep_failed)
        if report.expired:
            metrics.EXPIRED_LESSONS.inc(report.expired)
            log.info("expired", lessons=report.expired)
        if report.rebuilt_from is not None:
            log.info("rebuilt", lessons=report.rebuilt_from, seconds=round(report.seconds, 1))
            self._rest_until = time.monotonic() + report.seconds  # a flood gets half a core at most

    def _fail(self, error: Exception) -> None:
        metrics.ERRORS["learner"].inc()
        metrics.ERRORS["database"].inc(isinstance(error, DatabaseError))
        if self._problem != describe(error):  # an outage is one line, not thousands
            _log_failure("learner_failed", error)
        self._problem, self.is_well = describe(error), False


def _work(settings: Settings, jobs: Jobs) -> Report:
    os.nice(5)  # mail comes first
    report, started_at = Report(), time.monotonic()
    with open_teacher(settings, background=True) as teacher:
        teacher.publisher.publish()
        if jobs.scan:
            report.watched = scan_folders(teacher)
        if jobs.sweep:
            report.sweep_failed = not sweep_by_night(teacher)
        if jobs.retrain_at:
            report.expired = teacher.retrain(now=jobs.retrain_at, always=False)
        if jobs.rebuild and (model := teacher.update_model(wait=False)):
            report.rebuilt_from = model.summary.spam + model.summary.ham
            teacher.database.purge()  # a reader may have kept the last attempt from finishing
    report.seconds = time.monotonic() - started_at
    return report


def _learn(teacher: Teacher, queued: Queued) -> None:
    outcome, who = teacher.carry_out(queued), {"teacher": queued.teacher, "user": queued.user}
    if not isinstance(outcome, Taught):
        log.info("forgot", messages=outcome, **who)
        return
    _count(str(queued.label), outcome)
    result = "learned" if outcome.learned else "relabelled" if outcome.relabelled else "known"
    log.info("lesson", label=queued.label, result=result, batch=outcome.batch, **who)


def _count(label: str, taught: Taught) -> None:
    for result in ("learned", "relabelled", "known"):
        metrics.LESSONS[label, result].inc(getattr(taught, result))


def _nobody_rebuilds(teacher: Teacher) -> bool:
    try:
        with teacher.database.lock("rebuild", wait=False):
            return True
    except BlockingIOError:
        return False


def _log_failure(event: str, error: Exception) -> None:
    is_bug = not isinstance(error, SpamdError | OSError)
    log.error(event, problem=describe(error), exception=error if is_bug else None)
