"""`spamd filter`: a message in, the tagged message out.

Nothing is written until the whole result is at hand, and every failure exits 75, so the caller
keeps its copy. With a daemon this runs for every message, and imports nothing slow.
"""

import os
import sys

import click

from spamd.cli.options import Command, user_option, with_settings
from spamd.cli.output import warn
from spamd.errors import SpamdError, describe
from spamd.protocols.spamc import client
from spamd.settings.schema import Settings


class _Filter(Command):
    """Only what follows `--` is a command to run, so that `spamd filter FILE` runs nothing."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        stray = super().parse_args(ctx, args[:end]) or (["--"] if args[end:] == ["--"] else [])
        if stray and not ctx.resilient_parsing:
            raise SpamdError(
                f"unexpected {stray[0]}; give the message on standard input, and a command after --"
            )
        ctx.params["command"] = args[end + 1 :]
        return []


@click.command(
    "filter",
    cls=_Filter,
    options_metavar="[OPTIONS] [-- COMMAND]",
    context_settings={"allow_extra_args": True},
)
@user_option(help="give this recipient's verdict")
@with_settings
def filter_message(settings: Settings, user: str | None, command: list[str]) -> None:
    """With a COMMAND, such as sendmail, the tagged message goes to that instead."""
    raw = sys.stdin.buffer.read()
    try:
        tagged = client.process(settings, raw, user)
    except client.NoDaemon as absence:
        _check_access(settings, absence)
        tagged = _tag_alone(settings, raw, user)
    if command:
        _deliver(tagged, command)
    else:
        # A buffered writer of our own, as PYTHONUNBUFFERED would allow a silent short write.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(tagged)


def _check_access(settings: Settings, absence: SpamdError) -> None:
    """A model that this user cannot read must not pass for no model."""
    try:
        os.scandir(settings.snapshot_dir).close()
    except FileNotFoundError:
        warn(f"no model in {settings.state_dir}; run `spamd learn`, or name another --config")
    except OSError as error:
        raise SpamdError(f"{absence} (and cannot score alone: {describe(error)})") from None


def _tag_alone(settings: Settings, raw: bytes, user: str | None) -> bytes:
    """Score from the state folder, in a child, so that even a crash or a hang only costs the score.

    Deferring such a message would not help: it would fail in the same way until it bounced.
    """
    # These bring in NumPy, which doubles the start-up time.
    from spamd.filtering.decision import Screening
    from spamd.filtering.envelope import Envelope
    from spamd.filtering.marks import edits_for
    from spamd.filtering.pipeline import Pipeline
    from spamd.mail.editing import edit
    from spamd.processes import run_in_child

    def tagged(screening: Screening) -> bytes:
        return b"".join(edit(raw, edits_for(screening, screening.single, settings)))

    pipeline, envelope = Pipeline.open(settings), Envelope(recipients=[user] if user else [])
    seconds = settings.limits.analysis_seconds
    try:
        return run_in_child(lambda: tagged(pipeline.screen(raw, envelope)), seconds)
    except Exception as error:
        warn(f"this message could not be analysed, and passes unscored: {describe(error)}")
        return tagged(pipeline.conclude(pipeline.unscored(envelope)))


def _deliver(tagged: bytes, command: list[str]) -> None:
    import subprocess
    import tempfile

    # From a file, since sendmail would take the end of a broken pipe for the end of the message.
    with tempfile.TemporaryFile() as message:
        message.write(tagged)
        message.seek(0)
        if code := subprocess.call(command, stdin=message):
            raise SpamdError(f"{command[0]} did not take the message (exit code {code})")
