"""The commands that work on the lessons in the database: teach, list, take back and rebuild."""

import os
import pwd
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from spamd.cli.options import (
    WHOLE_NUMBER,
    Group,
    command,
    date_option,
    flag,
    json_option,
    limit_option,
    several,
    user_option,
    with_settings,
)
from spamd.cli.output import say, say_json, say_table
from spamd.cli.reading import Reading, Walk, spam_and_ham
from spamd.learning.lesson import Lesson, Taught, identity_of
from spamd.learning.teacher import Status, Teacher
from spamd.learning.trainer import Trainer
from spamd.mailboxes.walk import Found
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store.database import open_database
from spamd.store.removal import Batch, Selection
from spamd.text import counted


def learn(
    settings: Settings,
    spam_paths: Sequence[str],
    ham_paths: Sequence[str],
    user: str | None,
    name: str | None,
    as_json: bool,
) -> int:
    spam, ham = spam_and_ham(spam_paths, ham_paths)
    reading = Reading()
    lessons = _lessons(reading.messages(spam, "spam"), reading.messages(ham, "ham"))
    with open_database(settings, create=True) as database:
        teacher, trainer = Teacher(settings, database), Trainer(settings, database)
        taught = teacher.teach(lessons, teacher=name or login(), user=user)
        if taught.bulk or taught.known:  # the known may be from a run that was killed
            trainer.catch_up()
        else:
            trainer.catch_up_with_singles()
        status = teacher.status()
    if as_json:
        results = {key: getattr(taught, key) for key in ("learned", "relabelled", "known", "batch")}
        say_json(results | {"skipped": reading.skipped, "database": database.name})
    else:
        say(summary(taught, reading.skipped))
        say(f"The model has {status.spam:,} spam and {status.ham:,} ham ({database.name}).")
        if lack := lacking(status, settings):
            say(lack)
    return reading.finish()


def forget(settings: Settings, walk: Walk, user: str | None, as_json: bool) -> int:
    reading = Reading()
    messages = reading.messages(walk, "reading")
    identities = {identity_of(found.raw) for found in messages}
    with open_database(settings) as database:
        forgotten = Teacher(settings, database).forget(identities, user=user)
        Trainer(settings, database).catch_up()
    unknown = len(identities) - forgotten
    if as_json:
        say_json({"forgotten": forgotten, "unknown": unknown, "skipped": reading.skipped})
    else:
        say(f"Forgot {counted(forgotten, 'message')}; {unknown:,} had not been learned.")
    return reading.finish()


def _lessons(spam: Iterable[Found], ham: Iterable[Found]) -> Iterator[Lesson]:
    """A message under both labels is ham from the start, or each run would relabel it twice."""
    hams = set()
    for found in ham:
        yield (lesson := Lesson.on(found.raw, False))
        hams.add(lesson.identity)
    for found in spam:
        lesson = Lesson.on(found.raw, True)
        yield lesson._replace(is_spam=False) if lesson.identity in hams else lesson


def summary(taught: Taught, skipped: int) -> str:
    batch = f" To take this back: spamd undo --batch {taught.batch}" if taught.batch else ""
    return (
        f"Learned {counted(taught.learned, 'message')}, relabelled {taught.relabelled:,}, "
        f"already knew {taught.known:,}, skipped {skipped:,}.{batch}"
    )


def login() -> str:
    try:
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return f"uid {os.getuid()}"


def _selection_options(run: Callable[..., None]) -> Callable[..., None]:
    for option in (
        date_option("--before", help="batches before this time"),
        date_option("--since", help="batches from this time on"),
        user_option(help="batches for this user's filter"),
        click.option("--teacher", metavar="NAME", help="batches from this teacher"),
        several("--batch", "batches", metavar="ID...", type=WHOLE_NUMBER, help="these batches"),
    ):
        run = option(run)
    return run


@command()
@_selection_options
@flag("--dry-run", help="only show what would go")
@json_option
@with_settings
def undo(settings: Settings, /, dry_run: bool, as_json: bool, **chosen_by: Any) -> None:
    selection = Selection(**chosen_by)
    if not selection.conditions():
        raise click.UsageError("choose with --batch, --teacher, --user, --since or --before")
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        chosen = teacher.batches(selection)
        lessons = teacher.undo(selection, dry_run=dry_run)
        if not dry_run:
            Trainer(settings, database).catch_up()
    if as_json:
        ids = [batch.id for batch in chosen]
        say_json({"forgotten": lessons, "batches": ids, "dry_run": dry_run})
        return
    if chosen:
        _show_batches(chosen)
    say(f"{'Would take' if dry_run else 'Took'} back {counted(lessons, 'lesson')}.")


@command()
@_selection_options
@limit_option
@json_option
@with_settings
def batches(settings: Settings, /, limit: int, as_json: bool, **chosen_by: Any) -> None:
    with open_database(settings) as database:
        found = Teacher(settings, database).batches(Selection(**chosen_by), limit)
    if as_json:
        for batch in found:
            say_json(batch._asdict())
    elif found:
        _show_batches(found)
    else:
        say("No batches.")


def _show_batches(found: list[Batch]) -> None:
    say_table(
        ["Batch", "Time", "Teacher", "For", "Spam", "Ham"],
        (
            [b.id, local_time(b.taught_at), b.teacher, b.user or "(site)", b.spam, b.ham]
            for b in found
        ),
    )


@command("status")
@user_option(help="show this user's lessons")
@json_option
@with_settings
def show_status(settings: Settings, user: str | None, as_json: bool) -> None:
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        status, user = teacher.status(user), teacher.scope_of(user)
    queued = len(Spool(settings.lesson_spool))
    if as_json:
        say_json(status._asdict() | {"queued": queued, "database": database.name})
    elif user:
        say(f"{user} has taught {status.spam:,} spam and {status.ham:,} ham.")
    else:
        _show_status(status, database.name, queued)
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


def _show_status(status: Status, database: str, queued: int) -> None:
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


@command()
@flag("--forget-damaged", help="first drop lessons that cannot be read")
@json_option
@with_settings
def retrain(settings: Settings, forget_damaged: bool, as_json: bool) -> None:
    with open_database(settings) as database:
        teacher, trainer = Teacher(settings, database), Trainer(settings, database)
        damaged = teacher.forget_damaged() if forget_damaged else 0
        expired = trainer.expire()
        trainer.publish(trainer.rebuild(always=True))
        spam, ham, tokens, *_ = teacher.status()
    if as_json:
        results = {"spam": spam, "ham": ham, "tokens": tokens, "expired": expired}
        say_json(results | {"damaged": damaged})
        return
    if forget_damaged:
        say(f"Forgot {counted(damaged, 'damaged message')}.")
    say(f"Rebuilt from {spam:,} spam and {ham:,} ham; {counted(expired, 'lesson')} expired.")


@click.group("users", cls=Group)
def users_group() -> None:
    pass


@users_group.command("list", help="List users and their lessons.")
@json_option
@with_settings
def list_users(settings: Settings, as_json: bool) -> None:
    with open_database(settings) as database:
        users = Teacher(settings, database).users()
    if as_json:
        for user, totals in users.items():
            say_json({"user": user, **totals._asdict()})
    elif users:
        say_table(["User", "Spam", "Ham"], ([user, *totals] for user, totals in users.items()))
    else:
        say("No user has lessons.")


@users_group.command("delete", help="Delete a user's lessons and history.")
@click.argument("user", metavar="ADDRESS")
@json_option
@with_settings
def delete_user(settings: Settings, user: str, as_json: bool) -> None:
    with open_database(settings) as database:
        teacher = Teacher(settings, database)
        lessons, verdicts = teacher.delete_user(user)
        Trainer(settings, database).catch_up()
    user = teacher.scope_of(user)
    if as_json:
        say_json({"user": user, "forgotten": lessons, "history": verdicts})
    else:
        say(f"Deleted {counted(lessons, 'lesson')} and {counted(verdicts, 'verdict')} of {user}.")
