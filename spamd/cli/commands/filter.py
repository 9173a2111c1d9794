"""`spamd filter`: a message in, the tagged message out.

Nothing is written until the whole result is at hand, and every failure exits 75, so the caller
keeps its copy. With a daemon this runs for every message, and imports nothing slow.
"""

import os
import sys
from argparse import Namespace

from spamd.cli.output import warn
from spamd.errors import SpamdError, describe
from spamd.protocols.spamc import client
from spamd.settings.schema import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    command = _command(arguments.deliver)
    raw = sys.stdin.buffer.read()
    try:
        tagged = client.process(settings, raw, arguments.user)
    except client.NoDaemon as absence:
        _check_access(settings, absence)
        from spamd.cli.commands.filter_alone import tag_alone  # NumPy doubles the start-up time

        tagged = tag_alone(settings, raw, arguments.user)
    if command:
        _deliver(tagged, command)
    else:
        # A buffered writer of our own, as PYTHONUNBUFFERED would allow a silent short write.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(tagged)


def _command(words: list[str]) -> list[str]:
    if words and (words[0] != "--" or len(words) == 1):
        raise SpamdError(
            f"unexpected {words[0]}; give the message on standard input, and a command after --"
        )
    return words[1:]


def _check_access(settings: Settings, absence: SpamdError) -> None:
    """A model that this user cannot read must not pass for no model."""
    try:
        os.scandir(settings.snapshot_dir).close()
    except FileNotFoundError:
        warn(f"no model in {settings.state_dir}; run `spamd learn`, or name another --config")
    except OSError as error:
        raise SpamdError(f"{absence} (and cannot score alone: {describe(error)})") from None


def _deliver(tagged: bytes, command: list[str]) -> None:
    import subprocess

    # From a file, since sendmail would take the end of a broken pipe for the end of the message.
    with os.fdopen(os.memfd_create("message"), "w+b") as message:
        message.write(tagged)
        message.seek(0)
        if code := subprocess.call(command, stdin=message):
            raise SpamdError(f"{command[0]} did not take the message (exit code {code})")
