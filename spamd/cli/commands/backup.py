"""`spamd backup` and `spamd restore`. Both work while the daemon serves."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from spamd.cli.output import say, say_json
from spamd.errors import SpamdError
from spamd.files import replacing
from spamd.learning import backup
from spamd.learning.trainer import Trainer
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


def run(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        if arguments.file == "-":
            if sys.stdout.isatty():
                raise SpamdError("a backup is not text; send it to a file or a pipe")
            backup.back_up(database, sys.stdout.buffer)
            return
        with replacing(_target(Path(arguments.file))) as file:
            lessons = backup.back_up(database, file)
    if arguments.json:
        say_json({"lessons": lessons, "file": arguments.file})
    else:
        say(f"Wrote {counted(lessons, 'lesson')} to {arguments.file}. It holds the text of mail.")


def restore(arguments: Namespace, settings: Settings) -> None:
    is_piped = arguments.file == "-"
    source = nullcontext(sys.stdin.buffer) if is_piped else Path(arguments.file).open("rb")  # noqa: SIM115
    with source as file, open_database(settings, create=True) as database:
        lessons = backup.restore(database, file, overwrite=arguments.force)
        Trainer(settings, database).catch_up()
    if arguments.json:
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
