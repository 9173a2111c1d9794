"""`spamd backup` and `spamd restore`. Both work while the daemon serves."""

import sys
from pathlib import Path

import click

from spamd.cli.options import PATH, command, flag, json_option, with_settings
from spamd.cli.output import say, say_json
from spamd.errors import SpamdError
from spamd.learning import backup
from spamd.learning.teacher import Teacher, open_teacher
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


@command("backup")
@click.argument("path", metavar="FILE", type=PATH)
@json_option
@with_settings
def back_up(settings: Settings, path: str, as_json: bool) -> None:
    """FILE may be - for standard output."""
    with open_teacher(settings) as teacher:
        teacher.take_queued()
        database = teacher.database
        if path == "-":
            if sys.stdout.isatty():
                raise SpamdError("a backup is not text; send it to a file or a pipe")
            backup.back_up(database, sys.stdout.buffer)
            return
        lessons = backup.save_backup(database, Path(path))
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
    with click.open_file(path, "rb") as file:
        frames = backup.read_backup(file)
        with open_database(settings, create=True) as database:
            lessons = backup.restore(database, frames, overwrite=force)
            Teacher(settings, database).update_model()
    if as_json:
        say_json({"lessons": lessons, "database": database.name})
    else:
        say(f"Restored {counted(lessons, 'lesson')} into {database.name}.")
