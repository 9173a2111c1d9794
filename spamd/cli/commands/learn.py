"""`spamd learn` and `spamd forget`: do the work here, or hand the mail to the daemon.

A mail user's IMAP move waits for this, so the choice is made before any slow import.
"""

import os
from argparse import Namespace

from spamd.cli.commands import hand_over
from spamd.settings.schema import Settings


def run(arguments: Namespace, settings: Settings) -> int:
    if arguments.spam is None and arguments.ham is None:
        arguments.parser.error("say what the mail is, with --spam or --ham")
    arguments.spam, arguments.ham = _paths(arguments.spam), _paths(arguments.ham)
    if (arguments.spam + arguments.ham).count("-") > 1:
        arguments.parser.error("standard input can be read only once; name a PATH")
    if _is_for_the_daemon(arguments, settings):
        return hand_over.run(arguments, settings)
    from spamd.cli.commands import teaching

    return teaching.learn(arguments, settings)


def forget(arguments: Namespace, settings: Settings) -> int:
    arguments.paths = _paths(arguments.paths)
    if _is_for_the_daemon(arguments, settings):
        return hand_over.run(arguments, settings)
    from spamd.cli.commands import teaching

    return teaching.forget(arguments, settings)


def _paths(given: list[str] | None) -> list[str]:
    """An option without a PATH means standard input."""
    return [] if given is None else given or ["-"]


def _is_for_the_daemon(arguments: Namespace, settings: Settings) -> bool:
    folder = settings.state_dir
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))  # noqa: PTH110
    return arguments.queue or not os.access(nearest, os.W_OK | os.X_OK)
