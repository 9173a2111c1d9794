"""`spamd backup` and `spamd restore`. Both work while the daemon serves."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from spamd.cli.options import PATH, command, flag, json_option, with_settings
from spamd.cli.output import say, say_json
from spamd.errors import SpamdError
from spamd.files import replacing
from spamd.learning import backup
from spamd.learning.trainer import Trainer
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


@command("backup")
@click.argument("path", metavar="FILE", type=PATH)
@json_option
@with_settings
def back_up(settings: Settings, path: str, as_json: bool) -> None:
    """FILE may be - for standard output."""
    with open_database(settings) as database:
        if path == "-":
            if sys.stdout.isatty():
                raise SpamdError("a backup is not text; send it to a file or a pipe")
            backup.back_up(database, sys.stdout.buffer)
            return
        with replacing(_target(Path(path))) as file:
            lessons = backup.back_up(database, file)
    if as_json:
        say_json({"lessons": lessons, "file": path})
    else:
        say(f"Wrote {counted(lessons, 'lesson')} to {path}. It holds the text of mail.")


@command()
@click.argument("path", metavar="FILE", type=PATH)
@flag("--force", help="replace the present lessons")
@json_option
@with_settings
def restore(settings: Settings, path: str, force: bool, as_json: bool) -> None:
    """FILE may be - for standard input."""
    is_piped = path == "-"
    source = nullcontext(sys.stdin.buffer) if is_piped else Path(path).open("rb")  # noqa: SIM115
    with source as file, open_database(settings, create=True) as database:
        lessons = backup.restore(database, file, overwrite=force)
        Trainer(settings, database).catch_up()
    if as_json:
        say_json({"lessons": lessons, "database": database.name})
    else:
        say(f"Restored {counted(lessons, 'lesson')} into {database.name}.")


def _target(file: Path) -> Path:
    """A backup takes the place of an older one, but of nothing else."""
    if not file.parent.is_dir():
        raise SpamdError(f"{file.parent}: no such folder; create it or name another")
    if file.exists() and not backup.may_replace(file):
        raise SpamdError(f"{file} exists and is not a backup; name another file")
    return file.resolve()
