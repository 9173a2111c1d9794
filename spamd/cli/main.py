"""The `spamd` command: parse the arguments, load the settings, run one command.

A fault that the operator can mend ends in one line on standard error, never in a traceback.
"""

import gc
import os
import signal
import sys
from argparse import Namespace
from importlib import import_module

from spamd.cli.arguments.parser import build_parser
from spamd.cli.numpy_tuning import tune_numpy
from spamd.errors import SpamdError, describe
from spamd.text import printable


def main() -> int:
    tune_numpy()
    gc.disable()  # imports make many objects and no garbage
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: PTH123, SIM115 - None if it was closed
    arguments = build_parser(sys.argv[1:]).parse_command(sys.argv[1:])
    try:
        code = _run(arguments) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return arguments.failure_code or 128 + signal.SIGINT
    except BrokenPipeError:  # the reader has seen enough, as in `spamd check mail/ | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return arguments.failure_code or 128 + signal.SIGPIPE
    except Exception as error:
        if not (isinstance(error, SpamdError | OSError) or arguments.failure_code):
            raise
        print(f"spamd: {printable(describe(error))}", file=sys.stderr)
        return int(arguments.failure_code or getattr(error, "exit_code", 1))
    gc.freeze()  # spares a last collection of all that is about to vanish
    return code


def _run(arguments: Namespace) -> int | None:
    from spamd.settings.loading import load_settings, settings_file  # not needed for --help

    arguments.settings_file = settings_file(arguments.config)
    settings = load_settings(arguments.settings_file) if arguments.needs_settings else None
    module, _, function = arguments.run.partition(":")
    command = getattr(import_module(f"spamd.cli.commands.{module}"), function or "run")
    gc.freeze()
    gc.enable()
    code: int | None = command(arguments, settings)
    return code
