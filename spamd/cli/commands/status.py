"""`spamd status`: how much has been learned, and where it is kept."""

from argparse import Namespace
from datetime import datetime

from spamd.cli.output import say, say_json
from spamd.learning.teacher import Status, Teacher
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store.database import open_database
from spamd.text import counted


def run(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        status, user = teacher.status(arguments.user), teacher.scope_of(arguments.user)
    queued = len(Spool(settings.lesson_spool))
    if arguments.json:
        say_json(status._asdict() | {"queued": queued, "database": database.name})
    elif user:
        say(f"{user} has taught {status.spam:,} spam and {status.ham:,} ham.")
    else:
        _show(status, database.name, queued)
        if lack := lacking(status, settings):
            say(lack)


def lacking(status: Status, settings: Settings) -> str | None:
    """What an untrained filter still needs."""
    minimum = settings.scorer.minimum_lessons
    missing = [
        f"{minimum - lessons:,} more {label}"
        for label, lessons in (("spam", status.spam), ("ham", status.ham))
        if lessons < minimum
    ]
    return (
        f"Untrained: nothing is tagged until it has {' and '.join(missing)}." if missing else None
    )


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).isoformat(" ", "seconds")


def _show(status: Status, database: str, queued: int) -> None:
    rebuilt = local_time(status.rebuilt_at) if status.rebuilt_at else "never"
    say(f"Database  {database}")
    say(f"Spam      {status.spam:,}")
    say(f"Ham       {status.ham:,}")
    say(f"Tokens    {status.tokens:,}")
    say(f"Users     {status.users:,}, with {counted(status.user_lessons, 'lesson')}")
    say(f"Rebuilt   {rebuilt}; {counted(status.lessons_since_rebuild, 'lesson')} since")
    say(f"Queued    {queued:,}")
    if status.needs_rebuild:
        say("A rebuild is due. The daemon sees to it; without one, run `spamd retrain`.")
