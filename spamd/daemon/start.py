"""Everything that must be right before the daemon takes mail. A fault here ends it at once."""

import fcntl
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from spamd.bayes.snapshot import SnapshotError, SnapshotReader
from spamd.bayes.tokenizer import Tokenizer
from spamd.daemon.board import Board
from spamd.daemon.child import end_with
from spamd.daemon.listeners import listening
from spamd.daemon.supervisor import Supervisor
from spamd.errors import SettingsError, SpamdError
from spamd.files import private_file
from spamd.logs import log
from spamd.settings.schema import Settings


def serve(settings: Settings, settings_file: Path | None, runtime_folder: Path) -> None:
    Tokenizer(settings.scorer)  # fails now, not in each worker, if a word list is missing
    with private_file(settings.state_dir / "daemon.lock").open("r+b") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # children do not inherit this kind
        except OSError:
            raise SpamdError(
                f"a daemon is already running on {settings.state_dir}; stop it, or change state_dir"
            ) from None
        _prepare_model(settings)
        with listening(settings) as sockets:
            Supervisor(Board(settings, runtime_folder), sockets, settings_file).run()


def _prepare_model(settings: Settings) -> None:
    """In a passing process, so that the database's libraries stay out of every worker."""
    fork = multiprocessing.get_context("fork")
    try:
        with ProcessPoolExecutor(1, fork, end_with, (os.getpid(), signal.SIGKILL)) as helper:
            helper.submit(_publish, settings).result()
    except (SpamdError, OSError) as error:
        if isinstance(error, SettingsError) or not _has_snapshot(settings):
            raise
        log.error("database_unavailable", problem=str(error), scoring_from="the last snapshot")


def _has_snapshot(settings: Settings) -> bool:
    try:
        return SnapshotReader(settings.snapshot_dir).refresh()
    except SnapshotError:
        return False


def _publish(settings: Settings) -> None:
    from spamd.learning.trainer import bring_up_to_date

    bring_up_to_date(settings)
