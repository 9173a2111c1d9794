"""The learner's long jobs, run in a child process.

Single lessons stay live meanwhile, and the memory of a rebuild goes back to the system after it.
"""

import os
import pickle
import subprocess
import sys
import threading
import time

import msgspec

from spamd.errors import SpamdError, describe
from spamd.learning.trainer import Trainer
from spamd.learning.watching import Scan, Watcher
from spamd.settings.schema import Settings
from spamd.store.database import open_database


class Jobs(msgspec.Struct, frozen=True):
    """Publishing is always among them."""

    scan: bool = False
    expire: bool = False
    rebuild: bool = False


class Report(msgspec.Struct):
    scan: Scan | None = None
    expired: int = 0
    rebuilt_from: int | None = None  # lessons
    problem: str | None = None


class Upkeep:
    """A running child. It ends when its standard input does, and so never outlives the learner."""

    def __init__(self, settings: Settings, jobs: Jobs) -> None:
        self._started_at = time.monotonic()
        command = [sys.executable, "-P", "-m", __name__]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._child.stdin
        pickle.dump((settings, jobs), self._child.stdin)
        self._child.stdin.flush()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started_at

    def report(self) -> Report | None:
        """None while it runs."""
        if (code := self._child.poll()) is None:
            return None
        output, _ = self._child.communicate()
        if code != 0:
            hint = "is there enough memory?" if code < 0 else "see the lines above"
            return Report(problem=f"the job's process ended with code {code}; {hint}")
        return msgspec.json.decode(output, type=Report)

    def stop(self) -> None:
        self._child.kill()
        self._child.communicate()


def _work(settings: Settings, jobs: Jobs, report: Report) -> None:
    with open_database(settings) as database:
        trainer = Trainer(settings, database)
        trainer.publish()
        if jobs.scan:
            report.scan = Watcher(settings, database).scan()
        if jobs.expire:
            report.expired = trainer.expire()
        if (jobs.rebuild or jobs.expire) and (model := trainer.rebuild(wait=False)):
            report.rebuilt_from = model.summary.spam + model.summary.ham
            trainer.publish(model)
            database.purge()  # a reader may have kept the last attempt from finishing


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    settings, jobs = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.nice(5)  # mail comes first
    report = Report()
    try:
        _work(settings, jobs, report)
    except (SpamdError, OSError) as error:
        report.problem = describe(error)
    sys.stdout.buffer.write(msgspec.json.encode(report))


if __name__ == "__main__":
    main()
