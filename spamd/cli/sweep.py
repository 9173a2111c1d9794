"""`spamd learn --mailboxes`: sweep a site's mailboxes, and say what became of every folder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from spamd.cli import lessons
from spamd.cli.output import say, say_json, say_table, warn
from spamd.cli.reading import Reading
from spamd.learning.lesson import Taught
from spamd.learning.sweeping import MISLABELLED, Sweep
from spamd.learning.teacher import open_teacher
from spamd.mailboxes.survey import FILED, Survey, Tally
from spamd.settings.schema import MailboxSettings, Settings
from spamd.store.database import DatabaseMissing
from spamd.text import counted

FOLDERS_NAMED = 20
USES = ("spam", "ham", "personal", "sent")


def learn(settings: Settings, source: MailboxSettings, dry_run: bool, as_json: bool) -> int:
    """Returns 1 if there was no mailbox that could be read."""
    sweep = Sweep(settings, source, may_ask=True)
    if not sweep.is_first:
        with suppress(DatabaseMissing), open_teacher(settings) as teacher:
            sweep.start_afresh_if_undone(teacher)
    survey = sweep.read(source.sample, _progress)
    _warn_of_problems(survey)
    if not survey.tallies:
        if not survey.problems:
            warn("found no mailbox; name the folder above the Maildirs or mbox files")
        return 1
    if dry_run:
        if as_json:
            say_json(_record(survey, Taught()) | {"dry_run": True})
        else:
            _say_folders(survey.tallies)
            _say_totals(survey.tallies, "Would teach")
        return 0
    if not as_json:
        _say_totals(survey.tallies, "Teaching")
    with open_teacher(settings, create=True) as teacher:
        taught = sweep.teach(teacher, _progress)
        status, database = teacher.status(), teacher.database
    if as_json:
        threshold = settings.policy.threshold
        estimate = status.estimate and lessons.estimate_figures(status.estimate, threshold)
        others = {"dry_run": False, "estimate": estimate, "database": database.name}
        say_json(_record(survey, taught) | others)
    else:
        say(lessons.summary(taught, _left_out(survey.tallies).total()))
        if taught.overruled:
            say(f"{counted(taught.overruled, 'message')} kept the label that a person had given.")
        lessons.say_model(status, database.name, settings)
    return 0


def _warn_of_problems(survey: Survey) -> None:
    """Name a few folders each on a line of its own, and otherwise give one line to a reason."""
    grouped, reasons = Reading(), Counter(problem.reason for problem in survey.problems)
    for problem in survey.problems:
        if problem.is_folder and survey.tallies and reasons[problem.reason] <= FOLDERS_NAMED:
            warn(f"skipped {problem.source}: {problem.explanation}")
        else:
            grouped.skip(problem)
    grouped.say_skipped()
    for tally in survey.tallies:
        if tally.whole == MISLABELLED:
            remedy = "look at it, and teach it with --spam or --ham"
            warn(f"left out {tally.folder.user}'s {tally.folder.name}: {MISLABELLED}; {remedy}")


def _say_folders(tallies: Sequence[Tally]) -> None:
    def note(tally: Tally) -> str:
        if tally.whole:
            return f"the whole folder: {tally.whole}"
        reasons = [f"{number:,} {reason}" for reason, number in (+tally.left_out).most_common()]
        return "(nothing new)" if tally.is_unchanged else "; ".join(reasons)

    rows = (
        [each.folder.user, each.folder.name, *(each.taught[use] or "-" for use in USES), note(each)]
        for each in tallies
    )
    say_table(["User", "Folder", *map(str.title, USES), "Left out"], rows)
    say()


def _say_totals(tallies: Sequence[Tally], verb: str) -> None:
    users, taught = len({tally.folder.user for tally in tallies}), _taught(tallies)
    unchanged = sum(tally.is_unchanged for tally in tallies)
    say(
        f"Found {counted(len(tallies), 'folder')} of {counted(users, 'user')}"
        + (f", {unchanged:,} of them unchanged since the last sweep." if unchanged else ".")
    )
    say(
        "There is nothing new to teach."
        if not taught
        else f"{verb} {taught['spam']:,} spam and {taught['ham']:,} ham for the site, "
        f"{counted(taught['personal'], 'personal lesson')}, "
        f"and the recipients of {counted(taught['sent'], 'sent message')}."
    )
    whole = Counter(tally.whole for tally in tallies if tally.whole)
    for noun, reasons in (("folder", whole), ("message", _left_out(tallies))):
        for reason, number in reasons.most_common():
            remedy = "; if you trust that filter, teach them with --spam" * (reason == FILED)
            say(f"Left out {counted(number, noun)}: {reason}{remedy}")


def _record(survey: Survey, taught: Taught) -> dict[str, object]:
    left_out, used = _left_out(survey.tallies), _taught(survey.tallies)
    results = ("learned", "relabelled", "known", "overruled", "batch")
    return {
        **{key: getattr(taught, key) for key in results},
        "skipped": left_out.total(),
        **{use: used[use] for use in USES},
        "left_out": dict(left_out),
        "folders": [_folder_record(tally) for tally in survey.tallies],
        "problems": [{"source": each.source, "reason": each.reason} for each in survey.problems],
    }


def _folder_record(tally: Tally) -> dict[str, object]:
    return {
        "user": tally.folder.user,
        "folder": tally.folder.name,
        "role": tally.folder.role.name.lower(),
        **{use: tally.taught[use] for use in USES},
        "left_out": dict(+tally.left_out),
        "folder_left_out": tally.whole,
        "unchanged": tally.is_unchanged,
    }


def _taught(tallies: Sequence[Tally]) -> Counter[str]:
    return sum((tally.taught for tally in tallies), Counter())


def _left_out(tallies: Sequence[Tally]) -> Counter[str]:
    return sum((tally.left_out for tally in tallies), Counter())


def _progress(items: Iterable[Any], unit: str, total: int | None) -> Iterable[Any]:
    """Show a bar on standard error, if that is a terminal."""
    return tqdm(items, unit=f" {unit}", total=total, leave=False, disable=None)
