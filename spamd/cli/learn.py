"""`spamd learn` and `spamd forget`: do the work here, or hand the mail to the daemon.

A mail user's IMAP move waits for this, so the choice is made before any slow import.
"""

import os
from functools import partial
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from spamd.cli.options import (
    PATH,
    chosen_settings_file,
    command,
    flag,
    json_option,
    several,
    user_option,
)
from spamd.cli.output import say, say_json, warn
from spamd.cli.reading import Reading, Walk, spam_and_ham
from spamd.errors import SettingsError, SpamdError
from spamd.mailboxes.walk import read_messages
from spamd.protocols.spamc import client
from spamd.settings.loading import load_settings, salvage_settings
from spamd.settings.schema import MailboxSettings, Settings
from spamd.text import counted

Label = Literal["spam", "ham"] | None  # None forgets

imap_file = partial(click.option, metavar="FILE", type=click.Path(readable=False, path_type=Path))
queue_option = flag("--queue", help="hand the mail to the daemon and return at once")


@command()
@several("--spam", metavar="[PATH]...", type=PATH, alone="-", help="mail that is spam")
@several("--ham", metavar="[PATH]...", type=PATH, alone="-", help="mail that is ham")
@click.option(
    "--mailboxes",
    "root",
    metavar="ROOT",
    type=PATH,
    help="every mailbox in a folder, or at imaps://LOGIN@HOST",
)
@flag("--dry-run", help="only show what --mailboxes would teach")
@imap_file("--users-file", help="for IMAP: a user a line, each with or without a password")
@imap_file("--password-file", help="for IMAP: the password of the URL's login")
@imap_file("--ca-file", help="for IMAP: the authority to trust, in place of the system's")
@several("--sent", metavar="[PATH]...", type=PATH, alone="-", help="note whom this mail went to")
@user_option(help="teach this user's filter, rather than the site's")
@click.option("--teacher", metavar="NAME", help="for the ledger (default: your login)")
@queue_option
@json_option
def learn(
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    root: str | None,
    dry_run: bool,
    sent: tuple[str, ...],
    user: str | None,
    teacher: str | None,
    queue: bool,
    as_json: bool,
    **imap_files: Path | None,
) -> int:
    """Without a PATH, standard input is read. Mail that was --sent is its author's, or --user's."""
    files = {name: file for name, file in imap_files.items() if file}
    if root is not None:
        if spam or ham or sent or user or teacher or queue:
            raise click.UsageError("--mailboxes goes with none of the options for other mail")
        return _sweep(root, files, dry_run, as_json)
    if dry_run or files:
        raise click.UsageError("--dry-run and the files for IMAP go only with --mailboxes")
    if not (spam or ham or sent):
        raise click.UsageError("say what the mail is, with --spam, --ham or --sent")
    if (spam + ham + sent).count("-") > 1:
        raise click.UsageError("standard input can be read only once; name a PATH")
    settings = _settings(queue)
    if queue or not _can_write_state(settings):
        if sent:
            raise SpamdError("--sent cannot be queued; run it as root or as spamd's own user")
        spams, hams = spam_and_ham(spam, ham, settings)
        return _hand_over(settings, {"spam": spams, "ham": hams}, user, teacher, as_json)
    from spamd.cli import lessons

    return lessons.learn(settings, spam, ham, sent, user, teacher, as_json)


@command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@user_option(help="take back only this user's lessons")
@queue_option
@json_option
def forget(paths: tuple[str, ...], user: str | None, queue: bool, as_json: bool) -> int:
    """Without a PATH, standard input is read."""
    walk = read_messages(paths or ["-"])
    settings = _settings(queue)
    if queue or not _can_write_state(settings):
        return _hand_over(settings, {None: walk}, user, None, as_json)
    from spamd.cli import lessons

    return lessons.forget(settings, walk, user, as_json)


def _sweep(root: str, files: dict[str, Path], dry_run: bool, as_json: bool) -> int:
    settings = _settings(queue=False)
    if not (dry_run or _can_write_state(settings)):
        raise SpamdError(f"--mailboxes must write to {settings.state_dir}; run it with sudo")
    from spamd.cli import sweep

    # The password in the settings is for the server in the settings, and goes to no other.
    source = settings.mailboxes
    if root != source.root:
        source = MailboxSettings(root=root, sample=source.sample)
    return sweep.learn(settings, replace(source, **files), dry_run, as_json)


def _settings(queue: bool) -> Settings:
    """Load the settings. Nobody repeats a move to Junk, so `--queue` gets past a fault in them."""
    file = chosen_settings_file()
    try:
        return load_settings(file)
    except SettingsError as error:
        if not (queue and file and (settings := salvage_settings(file))):
            raise
        warn(str(error))
        # Whether this user may teach is left to the daemon, which checks in any case.
        return replace(settings, local=replace(settings.local, teachers=(str(os.geteuid()),)))


def _can_write_state(settings: Settings) -> bool:
    folder = settings.state_dir
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))  # noqa: PTH110
    return os.access(nearest, os.W_OK | os.X_OK)


def _hand_over(
    settings: Settings,
    sources: dict[Label, Walk],
    user: str | None,
    teacher: str | None,
    as_json: bool,
) -> int:
    """Queue the mail of each label. It counts once it is on disk."""
    reading, queued = Reading(), 0
    try:
        for label, walk in sources.items():
            for found in reading.messages(walk, label or "forgetting"):
                _queue(settings, found.raw, label, user, teacher)
                queued += 1
    except SpamdError:
        if queued:
            warn(f"stopped after {counted(queued, 'message')}; it is safe to repeat them")
        raise
    if as_json:
        # What becomes of the messages is for the learner to find out: nothing has, so far.
        learning = {"learned": 0, "relabelled": 0, "known": 0, "batch": None}
        so_far = {"forgotten": 0} if None in sources else learning
        say_json({"queued": queued, "skipped": reading.skipped, **so_far})
    else:
        say(f"Handed {counted(queued, 'message')} to the daemon.")
    return reading.finish()


def _queue(
    settings: Settings, raw: bytes, label: Label, user: str | None, teacher: str | None
) -> None:
    try:
        client.tell(settings, raw, label, user, teacher)
    except client.NoAnswer:
        from spamd.learning.maildrop import authorise, leave_lesson

        if os.access(settings.state_dir, os.W_OK | os.X_OK):
            from spamd.learning.queue import queue_lessons

            user, name = authorise(os.geteuid(), user, teacher, settings)
            queue_lessons(settings, [raw], label, user, name)
        elif not leave_lesson(settings, raw, label, user, teacher):
            raise
