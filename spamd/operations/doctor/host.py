"""Checks of settings that are valid but unwise, and of other programs on this host."""

import os
import re
import shutil
import stat
from pathlib import Path

from spamd.operations.doctor.findings import Findings, error, warning
from spamd.settings.schema import Settings

_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:.+@|[?&]password=")


def check_settings(settings: Settings, file: Path | None) -> Findings:
    if file and _shows_password(file, settings.database):
        yield warning(
            f"{file} holds the database's password, and every user may read it",
            "move the password to a private file, and add ?passfile=PATH to the URL",
        )
    if settings.policy.shadow:
        yield warning(
            "shadow mode is on, so no mail is flagged or rejected",
            "when the trial is over, set policy.shadow to false",
        )
    if settings.local.teachers and not settings.local.listen:
        yield warning(
            "local.teachers cannot reach the socket in the private state folder",
            "set local.listen to unix:/run/spamd-filter/spamd.sock",
        )
    for folder in (*settings.learning.watch_spam, *settings.learning.watch_ham):
        if not folder.exists():
            yield error(
                f"the watched folder {folder} does not exist",
                "correct learning.watch_spam or learning.watch_ham",
            )


def _shows_password(file: Path, database: str | None) -> bool:
    if not (database and _URL_WITH_PASSWORD.search(database)):
        return False
    return bool(file.stat().st_mode & stat.S_IROTH) and database.encode() in file.read_bytes()


def check_command_name(_: Settings) -> Findings:
    """Debian's SpamAssassin installs /usr/sbin/spamd. Ours has `spamd-filter` beside it."""
    found = (shutil.which("spamd", path=folder) for folder in os.get_exec_path())
    for program in {Path(path).resolve() for path in found if path}:
        if not program.with_name("spamd-filter").exists():
            yield warning(
                f"{program} is another program named spamd, probably SpamAssassin's",
                "write spamd-filter in scripts and mail rules, which always means this one",
            )
