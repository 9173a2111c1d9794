"""`spamd learn` and `forget` through the daemon: for --queue, or a user outside the state folder.

Dovecot runs this while a user waits for a move, so it imports nothing slow. A message counts as
queued only once the daemon has it on disk.
"""

from argparse import Namespace
from collections.abc import Iterator

from spamd.cli.output import say, say_json, warn
from spamd.cli.reading import Reading
from spamd.errors import SpamdError
from spamd.mailboxes.walk import Found, Skipped, read_messages
from spamd.protocols.spamc import client
from spamd.settings.schema import Settings
from spamd.text import counted


def run(arguments: Namespace, settings: Settings) -> int:
    sources, teacher = _sources(arguments), getattr(arguments, "teacher", None)
    reading, queued = Reading(), 0
    try:
        for label, walk in sources.items():
            for found in reading.messages(walk, label or "forgetting"):
                client.tell(settings, found.raw, label, arguments.user, teacher)
                queued += 1
    except SpamdError:
        if queued:
            warn(f"stopped after {counted(queued, 'message')}; it is safe to repeat them")
        raise
    if arguments.json:
        # What becomes of the messages is for the learner to find out: nothing has, so far.
        learning = {"learned": 0, "relabelled": 0, "known": 0, "batch": None}
        so_far = {"forgotten": 0} if None in sources else learning
        say_json({"queued": queued, "skipped": reading.skipped, **so_far})
    else:
        say(f"Handed {counted(queued, 'message')} to the daemon.")
    return reading.finish()


def _sources(arguments: Namespace) -> dict[str | None, Iterator[Found | Skipped]]:
    """The mail for each label. That of `forget` has none."""
    if "paths" in arguments:
        return {None: read_messages(arguments.paths)}
    return {"spam": read_messages(arguments.spam), "ham": read_messages(arguments.ham, as_ham=True)}
