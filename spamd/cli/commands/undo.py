"""`spamd batches` and `spamd undo`: see who taught what, and take it back."""

from argparse import Namespace

from spamd.cli.commands.status import local_time
from spamd.cli.output import say, say_json, say_table
from spamd.learning.teacher import Teacher
from spamd.learning.trainer import Trainer
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.store.removal import Batch, Selection
from spamd.text import counted


def run(arguments: Namespace, settings: Settings) -> None:
    selection = _selection(arguments)
    if not selection.conditions():
        arguments.parser.error("choose with --batch, --teacher, --user, --since or --before")
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        chosen = teacher.batches(selection)
        lessons = teacher.undo(selection, dry_run=arguments.dry_run)
        if not arguments.dry_run:
            Trainer(settings, database).catch_up()
    if arguments.json:
        ids = [batch.id for batch in chosen]
        say_json({"forgotten": lessons, "batches": ids, "dry_run": arguments.dry_run})
        return
    if chosen:
        _show(chosen)
    say(f"{'Would take' if arguments.dry_run else 'Took'} back {counted(lessons, 'lesson')}.")


def batches(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        found = Teacher(settings, database).batches(_selection(arguments), arguments.limit)
    if arguments.json:
        for batch in found:
            say_json(batch._asdict())
    elif found:
        _show(found)
    else:
        say("No batches.")


def _selection(arguments: Namespace) -> Selection:
    return Selection(
        arguments.batch or (), arguments.teacher, arguments.user, arguments.since, arguments.before
    )


def _show(found: list[Batch]) -> None:
    say_table(
        ["Batch", "Time", "Teacher", "For", "Spam", "Ham"],
        (
            [b.id, local_time(b.taught_at), b.teacher, b.user or "(site)", b.spam, b.ham]
            for b in found
        ),
    )
