"""Checks of the state folder and the database."""

import os
import pwd
import shlex
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from spamd.operations.doctor.findings import Findings, error, warning
from spamd.settings.limits import MIB
from spamd.settings.schema import Settings
from spamd.store.database import open_database

LITTLE_SPACE = 500 * MIB  # a rebuild writes a second copy of the model before it drops the first
DATABASE_PATIENCE_SECONDS = 5


def check_permissions(settings: Settings) -> Findings:
    folder = settings.state_dir
    existing = _nearest_existing(folder)
    if not existing.is_dir():
        yield error(f"{existing} is not a folder", "change state_dir")
    elif not os.access(existing, os.W_OK | os.X_OK):
        yield error(
            f"{_user_name(os.geteuid())} cannot write to {existing}",
            "run spamd doctor as root or as the user that runs spamd, or change state_dir",
        )
    elif existing == folder:
        yield from _check_ownership(folder)


def _check_ownership(folder: Path) -> Findings:
    status, quoted = folder.stat(), shlex.quote(str(folder))
    owner = _user_name(status.st_uid)
    if status.st_mode & stat.S_IRWXO:
        yield warning(
            f"{folder} holds mail, and every user may look into it", f"run chmod 700 {quoted}"
        )
    if stray := _owned_by_another(folder, status.st_uid):
        yield error(
            f"{stray} does not belong to {owner}, so the daemon may fail to use it",
            f"run chown -R {owner} {quoted}",
        )


def _owned_by_another(folder: Path, owner: int) -> Path | None:
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the spools change as we look
            if path.lstat().st_uid != owner and path.name != "lost+found":
                return path
    return None


def check_disk(settings: Settings) -> Findings:
    free = shutil.disk_usage(_nearest_existing(settings.state_dir)).free
    if free < LITTLE_SPACE:
        yield warning(
            f"the disk of {settings.state_dir} has only {free // MIB} MiB free",
            "free some space, or lower quarantine.keep_days and history.keep_days",
        )


def check_database(settings: Settings) -> Findings:
    # Opening it would create the state folder, perhaps for the wrong user.
    if settings.database or settings.state_dir.is_dir():
        open_database(settings, patience=DATABASE_PATIENCE_SECONDS).close()
    yield from ()


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
