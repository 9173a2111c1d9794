"""The learner process: the daemon's one user of the database, and its housekeeper."""

import signal
import socket
import time
from contextlib import closing

from spamd.clock import SteadyClock
from spamd.daemon.shared_state import SharedState, Slot
from spamd.delivery.quarantine import Quarantine
from spamd.errors import describe
from spamd.files import remove_unfinished
from spamd.learning.maildrop import make_maildrop
from spamd.logs import log
from spamd.settings.schema import Settings

TICK_SECONDS = 0.2
RETRY_SECONDS = 2.0  # after a fault, such as a database that is down
TIDY_EVERY_SECONDS = 3600


def run(shared: SharedState, slot: Slot, _listeners: dict[str, socket.socket]) -> None:
    # Only this process needs SQLAlchemy in memory.
    from spamd.history.archivist import Archivist
    from spamd.learning.learner import Learner
    from spamd.operations.digest import DigestSchedule

    # Only noted: an exception from the handler could land inside the database's own clean-up.
    told_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: told_to_stop.append(number))
    tidy_at, clock, digests = 0.0, SteadyClock(), DigestSchedule()
    with (
        closing(Archivist(shared.settings)) as history,
        closing(Learner(shared.settings, before_fork=history.close)) as learner,
    ):
        while not told_to_stop:
            slot.beat()
            if shared.refresh():
                make_maildrop(shared.settings)
                learner.use(shared.settings)
                history.settings = shared.settings
                tidy_at = 0.0
            has_worked = learner.step()
            if learner.is_well:
                shared.learner_succeeded_at.value = time.time()
            history.step()
            digests.step(shared.settings)
            if time.monotonic() >= tidy_at:
                tidy_at = time.monotonic() + TIDY_EVERY_SECONDS
                _tidy(shared.settings, clock.now())
            time.sleep(TICK_SECONDS if has_worked else RETRY_SECONDS)


def _tidy(settings: Settings, now: float) -> None:
    try:
        remove_unfinished(settings.state_dir, older_than=now - TIDY_EVERY_SECONDS)
        if expired := Quarantine(settings).expire(now):
            log.info("quarantine_expired", messages=expired)
    except OSError as error:
        log.error("tidying_failed", problem=describe(error))
