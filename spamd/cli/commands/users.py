"""`spamd users list` and `spamd users delete`."""

from argparse import Namespace

from spamd.cli.output import say, say_json, say_table
from spamd.learning.teacher import Teacher
from spamd.learning.trainer import Trainer
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


def list_users(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        users = Teacher(settings, database).users()
    if arguments.json:
        for user, totals in users.items():
            say_json({"user": user, **totals._asdict()})
    elif users:
        say_table(["User", "Spam", "Ham"], ([user, *totals] for user, totals in users.items()))
    else:
        say("No user has lessons.")


def delete(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        lessons, verdicts = teacher.delete_user(arguments.user)
        Trainer(settings, database).catch_up()
    user = teacher.scope_of(arguments.user)
    if arguments.json:
        say_json({"user": user, "forgotten": lessons, "history": verdicts})
    else:
        say(f"Deleted {counted(lessons, 'lesson')} and {counted(verdicts, 'verdict')} of {user}.")
