"""The daemon's learner: take lessons from the queue, publish changes, and start long jobs.

A database that is down, locked or full only makes it try again later. Lessons stay in the queue
until they are committed.
"""

import time

from spamd import metrics
from spamd.errors import SpamdError, describe
from spamd.learning.intake import Intake, count_lessons
from spamd.learning.rebuilding import is_due
from spamd.learning.teacher import DAY
from spamd.learning.trainer import Trainer
from spamd.learning.upkeep import Jobs, Report, Upkeep
from spamd.learning.watching import last_changes
from spamd.logs import log
from spamd.settings.schema import Settings
from spamd.store.database import Database, open_database
from spamd.store.state import State, current_state

POLL_SECONDS = 0.5  # between looks at the database, for what other processes and hosts did
PATIENCE_SECONDS = 3.0  # with another writer
RETRY_SECONDS = 2.0
LONG_RETRY_SECONDS = 30.0  # after a long job failed
TOKENIZER_SECONDS = 600.0  # so that hosts with different tokenizers do not rebuild without end


class Timer:
    """Starts out expired."""

    def __init__(self) -> None:
        self._ends_at = 0.0

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._ends_at

    def start(self, seconds: float) -> None:
        self._ends_at = time.monotonic() + seconds


class Learner:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._session: _Session | None = None
        self._retry = Timer()
        self._problem: str | None = None

    def step(self) -> bool:
        """Do whatever is due, briefly. Returns whether all is well, and never raises."""
        if not self._retry.expired:
            return False
        try:
            if self._session and self._session.settings != self.settings:
                self.close()
            self._session = self._session or _Session(self.settings)
            self._session.step()
        except Exception as error:
            self._fail(error)
            return False
        if self._problem:
            log.info("learner_recovered")
            self._problem = None
        return self._session.is_well

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _fail(self, error: Exception) -> None:
        metrics.ERRORS["learner"].inc()
        self._retry.start(RETRY_SECONDS)
        if self._problem != (problem := describe(error)):  # an outage is one line, not thousands
            is_bug = not isinstance(error, SpamdError | OSError)
            log.error("learner_failed", problem=problem, exception=error if is_bug else None)
        self._problem = problem


class _Session:
    """The learner's work under one set of settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_well = True
        self._database = open_database(settings, patience=PATIENCE_SECONDS)
        self._trainer = Trainer(settings, self._database)
        self._intake = Intake(settings, self._database)
        self._upkeep: Upkeep | None = None
        self._poll, self._scan, self._tokenizer_change = Timer(), Timer(), Timer()
        self._rest, self._long_retry = Timer(), Timer()
        self._watched: list[int] | None = None

    def step(self) -> None:
        if self._upkeep and (report := self._upkeep.report()):
            seconds, self._upkeep = self._upkeep.seconds, None
            self._take_report(report, seconds)
        if not (self._intake.take_lessons() or self._poll.expired):
            return
        self._poll.start(POLL_SECONDS)
        state = current_state(self._database)
        try:
            self._trainer.publish_singles(state, wait=False)
        except BlockingIOError:  # another process is publishing; we see to the rest next time
            return
        if self._upkeep is None and self._long_retry.expired:
            jobs = Jobs(
                self._scan_is_due(), self._expiry_is_due(state), self._rebuild_is_due(state)
            )
            if jobs != Jobs() or self._trainer.needs_long_publishing(state):
                self._upkeep = Upkeep(self.settings, jobs)

    def close(self) -> None:
        if self._upkeep:
            self._upkeep.stop()
        self._database.close()

    def _scan_is_due(self) -> bool:
        if not self._scan.expired:
            return False
        self._scan.start(self.settings.learning.watch_every_seconds)
        before, self._watched = self._watched, last_changes(self.settings)
        return bool(self._watched) and self._watched != before

    def _expiry_is_due(self, state: State) -> bool:
        interval = self.settings.learning.retrain_every_days * DAY
        return bool(interval and state.summary) and time.time() > state.retrained_at + interval

    def _rebuild_is_due(self, state: State) -> bool:
        if self._trainer.suits(state):
            return is_due(state) and self._rest.expired and _is_free(self._database)
        if not (self._tokenizer_change.expired and _is_free(self._database)):
            return False
        self._tokenizer_change.start(TOKENIZER_SECONDS)
        log.warning(
            "tokenizer_changed",
            problem="the counts are from another version or other scorer settings, so they will be "
            "rebuilt; if this recurs, give all hosts and commands the same ones",
        )
        return True

    def _take_report(self, report: Report, seconds: float) -> None:
        if report.scan:
            for label, taught in (("spam", report.scan.spam), ("ham", report.scan.ham)):
                count_lessons(label, taught)
                if taught.batch:
                    new = taught.learned + taught.relabelled
                    log.info("watched", label=label, lessons=new, batch=taught.batch)
            for problem in report.scan.problems:
                log.warning("watching_failed", problem=problem)
        if report.expired:
            metrics.EXPIRED_LESSONS.inc(report.expired)
            log.info("expired", lessons=report.expired)
        if report.rebuilt_from is not None:
            log.info("rebuilt", lessons=report.rebuilt_from, seconds=round(seconds, 1))
            self._rest.start(seconds)  # a flood of lessons gets half a core at most
        self.is_well = report.problem is None
        if report.problem:
            metrics.ERRORS["learner"].inc()
            log.error("retraining_failed", problem=report.problem)
            self._long_retry.start(max(LONG_RETRY_SECONDS, seconds))
            self._watched, self._tokenizer_change = None, Timer()


def _is_free(database: Database) -> bool:
    """Whether no command and no other host is rebuilding."""
    try:
        with database.lock("rebuild", wait=False):
            return True
    except BlockingIOError:
        return False
