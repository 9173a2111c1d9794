"""The commands that work on the lessons in the database: teach, list, take back and rebuild."""

import os
import pwd
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import click

from spamd.bayes.calibration import Estimate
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
from spamd.filtering.decision import Lacking
from spamd.filtering.sent import read_sent
from spamd.learning.lesson import Lesson, Taught, lessons_on
from spamd.learning.teacher import Listed, Status, open_teacher
from spamd.mailboxes.walk import Found, lessons_in, read_messages
from spamd.operations.quarantine import HeldMail
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.store.ledger import Batch, Selection
from spamd.text import counted, shortened


def learn(
    settings: Settings,
    spam_paths: Sequence[str],
    ham_paths: Sequence[str],
    sent_paths: Sequence[str],
    user: str | None,
    name: str | None,
    as_json: bool,
) -> int:
    spam, ham = spam_and_ham(spam_paths, ham_paths, settings)
    reading = Reading()
    hams = lessons_on(reading.messages(ham, "ham"), False, reading.skip)
    spams = lessons_on(reading.messages(spam, "spam"), True, reading.skip)
    copies = reading.messages(read_messages(sent_paths), "sent")
    with open_teacher(settings, create=True) as teacher:
        taught = teacher.teach(_ham_first(spams, hams), teacher=name or login(), user=user)
        sent = teacher.note_sent(filter(None, (read_sent(copy.raw, user) for copy in copies)))
        status, database = teacher.status(), teacher.database
    for skipped in taught.skipped:
        reading.skip(skipped)
    if as_json:
        results = {key: getattr(taught, key) for key in ("learned", "relabelled", "known", "batch")}
        say_json(results | {"sent": sent, "skipped": reading.skipped, "database": database.name})
        return reading.finish()
    if sent_paths:
        say(f"Noted the recipients of {counted(sent, 'message')}; automatic mail does not count.")
    if spam_paths or ham_paths:
        say(summary(taught, reading.skipped))
        say_model(status, database.name, settings)
    return reading.finish()


def forget(settings: Settings, walk: Walk, user: str | None, as_json: bool) -> int:
    reading = Reading()
    found = (
        Found(source, each)
        for source, raw in reading.messages(walk, "reading")
        for each in lessons_in(raw, None, settings.our_domains)
    )
    lessons = lessons_on(found, False, reading.skip)
    messages = {lesson.identity: lesson.identities for lesson in lessons}
    with open_teacher(settings) as teacher:
        forgotten = teacher.forget(chain(*messages.values()), user=user)
    unknown = max(len(messages) - forgotten, 0)
    if as_json:
        say_json({"forgotten": forgotten, "unknown": unknown, "skipped": reading.skipped})
    else:
        say(f"Forgot {counted(forgotten, 'message')}; {unknown:,} had not been learned.")
    return reading.finish()


def _ham_first(spam: Iterable[Lesson], ham: Iterable[Lesson]) -> Iterator[Lesson]:
    """Make a message under both labels ham from the start, or each run would relabel it twice."""
    hams = set()
    for lesson in ham:
        hams.add(lesson.identity)
        yield lesson
    for lesson in spam:
        yield lesson._replace(is_spam=False) if lesson.identity in hams else lesson


def summary(taught: Taught, skipped: int) -> str:
    batch = f" To take this back: spamd undo --batch {taught.batch}" if taught.batch else ""
    return (
        f"Learned {counted(taught.learned, 'message')}, relabelled {taught.relabelled:,}, "
        f"already knew {taught.known:,}, skipped {skipped:,}.{batch}"
    )


def say_model(status: Status, database: str, settings: Settings) -> None:
    say(f"The model has {status.spam:,} spam and {status.ham:,} ham ({database}).")
    _say_outlook(status, settings)


def _say_outlook(status: Status, settings: Settings) -> None:
    if lack := lacking(status, settings):
        say(lack)
    elif status.estimate:
        say(f"Estimate: {status.estimate.describe(settings.policy.threshold)}.")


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
    if selection == Selection():
        raise click.UsageError("choose with --batch, --teacher, --user, --since or --before")
    with open_teacher(settings) as teacher:
        lessons, chosen = teacher.undo(selection, dry_run=dry_run)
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
    with open_teacher(settings) as teacher:
        found = teacher.batches(Selection(**chosen_by), limit)
    if as_json:
        for batch in found:
            say_json(batch._asdict())
    elif found:
        _show_batches(found)
    else:
        say("No batches.")


@command("lessons")
@_selection_options
@flag("--left-out", help="only those that are not in the site's model, with the reason")
@limit_option
@json_option
@with_settings
def list_lessons(
    settings: Settings, /, left_out: bool, limit: int, as_json: bool, **chosen_by: Any
) -> None:
    with open_teacher(settings) as teacher:
        found = teacher.lessons(Selection(**chosen_by), limit, left_out=left_out)
    if as_json:
        for lesson in found:
            say_json(lesson._asdict())
    elif found:
        heading = ["Batch", "For", "Label", "From", "Subject", "Left out because"]
        say_table(heading, map(_lesson_row, found))
    else:
        say("No lessons.")


def _lesson_row(lesson: Listed) -> list[object]:
    label = "spam" if lesson.is_spam else "ham"
    mail = shortened(lesson.sender, 30), shortened(lesson.subject, 40)
    return [lesson.batch, lesson.user or "(site)", label, *mail, lesson.left_out or ""]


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
    with open_teacher(settings) as teacher:
        status, database = teacher.status(user), teacher.database
    queued = len(Spool(settings.lesson_spool))
    if as_json:
        estimate = status.estimate and estimate_figures(status.estimate, settings.policy.threshold)
        others = {"estimate": estimate, "queued": queued, "database": database.name}
        say_json(status._asdict() | others)
    elif user:
        name = teacher.names.of_address(user)
        say(f"{name} has taught {status.spam:,} spam and {status.ham:,} ham.")
        if status.left_out:
            say(f"{status.left_out:,} are not in the site's model; see spamd lessons --left-out.")
    else:
        _show_status(status, database.name, queued)
        _say_outlook(status, settings)


def estimate_figures(estimate: Estimate, threshold: float) -> dict[str, float]:
    return {
        "ham_lost": estimate.ham_lost(threshold),
        "spam_missed": estimate.spam_missed(threshold),
        "threshold": threshold,
        "ham": estimate.ham,
        "spam": estimate.spam,
    }


def lacking(status: Status, settings: Settings) -> str | None:
    """Say what an untrained filter still needs."""
    needed = Lacking.of(status.spam, status.ham, settings.scorer.minimum_lessons)
    missing = " and ".join(f"{n:,} more {label}" for label, n in needed._asdict().items() if n)
    return None if needed.is_trained else f"Untrained: nothing is tagged until it has {missing}."


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).isoformat(" ", "seconds")


def _show_status(status: Status, database: str, queued: int) -> None:
    rebuilt = local_time(status.rebuilt_at) if status.rebuilt_at else "never"
    say(f"Database  {database}")
    say(f"Spam      {status.spam:,}")
    say(f"Ham       {status.ham:,}")
    say(f"Tokens    {status.tokens:,}")
    say(f"Users     {status.users:,}, with {counted(status.user_lessons, 'lesson')}")
    if status.left_out:
        say(f"Left out  {status.left_out:,}; `spamd lessons --left-out` says why")
    say(f"Rebuilt   {rebuilt}; {counted(status.lessons_since_rebuild, 'lesson')} since")
    say(f"Queued    {queued:,}")
    if status.needs_rebuild:
        say("A rebuild is due. The daemon sees to it; without one, run `spamd retrain`.")


@command()
@flag("--forget-damaged", help="first drop lessons that cannot be read")
@json_option
@with_settings
def retrain(settings: Settings, forget_damaged: bool, as_json: bool) -> None:
    with open_teacher(settings) as teacher:
        damaged = teacher.forget_damaged() if forget_damaged else 0
        expired = teacher.retrain()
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
    with open_teacher(settings) as teacher:
        users = teacher.users()
    if as_json:
        for user, totals in users.items():
            say_json({"user": user, **totals._asdict()})
    elif users:
        say_table(["User", "Spam", "Ham"], ([user, *totals] for user, totals in users.items()))
    else:
        say("No user has lessons.")


@users_group.command("delete", help="Delete a user's lessons, lists, history and held mail.")
@click.argument("user", metavar="ADDRESS")
@json_option
@with_settings
def delete_user(settings: Settings, user: str, as_json: bool) -> None:
    with open_teacher(settings) as teacher:
        held = HeldMail(settings, user).clear(login())  # first, since the history notes it
        lessons, verdicts = teacher.delete_user(user)
    user = teacher.names.of_address(user)
    if as_json:
        say_json({"user": user, "forgotten": lessons, "history": verdicts, "held": held})
    else:
        say(f"Deleted {counted(lessons, 'lesson')} and {counted(verdicts, 'verdict')} of {user}.")
        if held:
            say(f"Deleted their copy of {counted(held, 'held message')}.")
