"""Everything that must be right before the daemon takes mail. A fault here ends it at once."""

import fcntl
from pathlib import Path

from spamd.bayes.snapshot import SnapshotError, SnapshotReader
from spamd.bayes.tokenizer import Tokenizer
from spamd.daemon.listeners import listening
from spamd.daemon.shared_state import SharedState
from spamd.daemon.supervisor import Supervisor
from spamd.errors import SettingsError, SpamdError
from spamd.files import private_file
from spamd.learning.maildrop import make_maildrop
from spamd.logs import log, set_up_logging
from spamd.processes import run_in_child
from spamd.settings.schema import Settings
from spamd.version import current_version


def serve(settings: Settings, settings_file: Path | None, runtime_folder: Path) -> None:
    set_up_logging(settings.log_level)
    current_version()  # worked out once, here, and not in the mail path
    Tokenizer(settings.scorer)  # fails now, not in each worker, if a word list is missing
    with private_file(settings.state_dir / "daemon.lock").open("r+b") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # children do not inherit this kind
        except OSError:
            raise SpamdError(
                f"a daemon is already running on {settings.state_dir}; stop it, or change state_dir"
            ) from None
        _prepare_model(settings)
        make_maildrop(settings)
        with listening(settings) as sockets:
            Supervisor(SharedState(settings, runtime_folder), sockets, settings_file).run()


def _prepare_model(settings: Settings) -> None:
    """Publish the model from a child, so that the database's libraries stay out of workers."""
    try:
        run_in_child(lambda: _publish(settings))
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
    from spamd.learning.teacher import open_teacher

    with open_teacher(settings, create=True) as teacher:
        teacher.publisher.publish()
