"""Everything that must be right before the daemon takes mail. A fault here ends it at once."""

import fcntl
from contextlib import suppress
from functools import partial
from pathlib import Path

from spamd.bayes.snapshot import SnapshotError, SnapshotReader
from spamd.bayes.tokenizer import Tokenizer, is_usable
from spamd.daemon.listeners import listening
from spamd.daemon.shared_state import SharedState
from spamd.daemon.supervisor import Supervisor, notify_systemd
from spamd.errors import SettingsError, SpamdError
from spamd.files import private_file
from spamd.learning.maildrop import make_maildrop
from spamd.logs import log, set_up_logging
from spamd.processes import Job, run_in_child
from spamd.settings.schema import Settings
from spamd.version import current_version

EXTEND_EVERY_SECONDS = 10
EXTEND_BY_SECONDS = 90  # as long as systemd waits for a start by default


def serve(settings: Settings, settings_file: Path | None, runtime_folder: Path) -> None:
    set_up_logging(settings.log_level)
    current_version()  # worked out once, here, and not in the mail path
    tokenizer = Tokenizer(settings.scorer)  # fails now, not in each worker, if it lacks a word list
    with private_file(settings.state_dir / "daemon.lock").open("r+b") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # children do not inherit this kind
        except OSError:
            raise SpamdError(
                f"a daemon is already running on {settings.state_dir}; stop it, or change state_dir"
            ) from None
        _prepare_model(settings, tokenizer.fingerprint)
        make_maildrop(settings)
        with listening(settings) as sockets:
            Supervisor(SharedState(settings, runtime_folder), sockets, settings_file).run()


def _prepare_model(settings: Settings, fingerprint: str) -> None:
    """Publish the model from a child, so that the database's libraries stay out of workers."""
    try:
        if run_in_child(partial(_publish, settings)):
            _rebuild_first(settings)
    except (SpamdError, OSError) as error:
        published = _published_tokenizer(settings)
        if isinstance(error, SettingsError) or published is None:
            raise
        source = "the last snapshot" if is_usable(published, fingerprint) else "nothing"
        log.error("database_unavailable", problem=str(error), scoring_from=source)


def _published_tokenizer(settings: Settings) -> str | None:
    """Return the fingerprint in this host's snapshot, or None if none can be read."""
    snapshot = SnapshotReader(settings.snapshot_dir)
    with suppress(SnapshotError):
        snapshot.refresh()
    return snapshot.model.summary.tokenizer if snapshot.model else None


def _publish(settings: Settings) -> bool:
    """Publish what the database has. Returns whether workers can score only after a rebuild."""
    from spamd.learning.teacher import open_teacher

    with open_teacher(settings, create=True) as teacher:
        teacher.publisher.publish()
        published = _published_tokenizer(settings)
        return published is None or not is_usable(published, teacher.tokenizer.fingerprint)


def _rebuild_first(settings: Settings) -> None:
    """Mail waits with the mail server meanwhile, where it would otherwise pass unscored."""

    def rebuild() -> None:
        from spamd.learning.teacher import open_teacher

        with open_teacher(settings) as teacher:
            teacher.update_model()

    log.warning("tokenizer_changed", problem="mail waits until the model has been rebuilt")
    job = Job(rebuild)
    while True:
        notify_systemd(f"EXTEND_TIMEOUT_USEC={EXTEND_BY_SECONDS * 1_000_000}")
        if job.is_done(EXTEND_EVERY_SECONDS):
            return job.result()
