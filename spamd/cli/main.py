"""The `spamd` command: find the command that was named, run it, and choose the exit code.

A fault that the operator can mend ends in one line on standard error, never in a traceback.
"""

import gc
import os
import signal
import sys
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

import click

from spamd.cli.options import Group, flag
from spamd.cli.output import say, warn
from spamd.errors import SpamdError, describe
from spamd.text import printable
from spamd.version import current_version

# Each command's module and summary. A module is imported only when one of its commands runs:
# most take ten times as long to import as `filter`, which runs for every message, takes in all.
COMMANDS = {
    "serve": ("serve", "Run the filter daemon in the foreground"),
    "check": ("check", "Score messages, without changing them or the model"),
    "tokens": ("check", "Show a message as the scorer sees it"),
    "filter": ("filter", "Tag one message, from standard input to standard output"),
    "learn": ("learn", "Learn from messages, folders, Maildirs or mboxes"),
    "forget": ("learn", "Take back every lesson on some messages"),
    "batches": ("lessons", "List who taught what, newest first"),
    "lessons": ("lessons", "List taught messages, and why any were left out"),
    "undo": ("lessons", "Take back whole batches of lessons"),
    "status": ("lessons", "Show how much has been learned"),
    "retrain": ("lessons", "Expire old lessons and rebuild the model from the rest"),
    "users": ("lessons", "List or delete the users who have lessons"),
    "backup": ("backup", "Write all lessons and lists to a file"),
    "restore": ("backup", "Read the lessons and lists from a backup"),
    "history": ("history", "Search past verdicts, see their reasons and correct them"),
    "quarantine": ("quarantine", "List, release or delete held mail, and tell users of it"),
    "allow": ("lists", "Never take a sender's mail for spam"),
    "block": ("lists", "Always take a sender's mail for spam"),
    "lists": ("lists", "Show the allowed and blocked senders"),
    "password": ("password", "Set the console's password, typed or from standard input"),
    "evaluate": ("evaluate", "Measure accuracy on labelled mail; changes nothing"),
    "demo": ("demo", "Watch the filter at work; needs no mail server"),
    "init": ("init", "Write the settings or Dovecot's files, and print Postfix's lines"),
    "doctor": ("doctor", "Find what is wrong with the set-up, and say how to fix it"),
    "completion": ("main", "Print a script that completes commands in a shell"),
}
COMPLETION_VARIABLE = "_SPAMD_COMPLETE"


class LazyGroup(Group):
    """Help and completion list the commands from their summaries, with no import."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return click.Command(name, short_help=COMMANDS[name][1]) if name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest


def load_command(name: str) -> click.Command:
    module, summary = COMMANDS[name]
    gc.disable()  # imports make many objects and no garbage; this saves a tenth of a `check`
    defined = vars(import_module(f"spamd.cli.{module}")).values()
    gc.freeze()
    gc.enable()
    command = next(c for c in defined if isinstance(c, click.Command) and c.name == name)
    command.help = f"{summary}.\n\n{command.callback.__doc__ or ''}"
    return command


def _show_version(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        say(f"spamd {current_version()}")
        context.exit()


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@flag("--version", callback=_show_version, expose_value=False, help="show the version")
def spamd() -> None:
    """A Bayesian spam filter for mail servers."""


@spamd.command()
@click.argument("shell", type=click.Choice(["bash", "zsh"]))
def completion(shell: str) -> int:
    return _complete(f"{shell}_source")


def main() -> int:
    # Our arrays are small, and starting a pool of BLAS threads adds a quarter to a `check`'s CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: PTH123, SIM115 - None if it was closed
    if isinstance(sys.stdout, TextIOWrapper):  # the locale may lack a subject's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:]
    # To a mail server, most other codes from a pipe filter mean "bounce it".
    is_filter = next((word for word in words if word in COMMANDS), None) == "filter"
    forced_code = os.EX_TEMPFAIL if is_filter else None
    try:
        code = _run(words)
        sys.stdout.flush()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "spamd"
        problem = printable(" ".join(error.format_message().split())).removesuffix(".")
        print(f"{command}: {problem}; see `{command} --help`", file=sys.stderr)
        return forced_code or error.exit_code
    except KeyboardInterrupt:
        return forced_code or 128 + signal.SIGINT
    except BrokenPipeError:  # the reader has seen enough, as in `spamd check mail/ | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return forced_code or 128 + signal.SIGPIPE
    except Exception as error:
        if not (isinstance(error, SpamdError | OSError) or forced_code):
            raise
        warn(describe(error))
        return forced_code or int(getattr(error, "exit_code", 1))
    gc.freeze()  # spares the collection at exit, which is a tenth of a short command
    return code


def _run(words: list[str]) -> int:
    if request := os.environ.get(COMPLETION_VARIABLE):
        return _complete(request)
    # Not `spamd.main()`, which has its own exit codes for an interrupt and a broken pipe.
    try:
        with spamd.make_context("spamd", words) as context:
            return spamd.invoke(context) or 0
    except click.exceptions.Exit as end:  # after --help or --version
        return end.exit_code


def _complete(request: str) -> int:
    """Answer the shell, for the name that spamd was run by."""
    from click.shell_completion import shell_complete

    return shell_complete(spamd, {}, Path(sys.argv[0]).name, COMPLETION_VARIABLE, request)
