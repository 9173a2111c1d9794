"""Syntax of the pipe filter."""

import os
from argparse import REMAINDER

from spamd.cli.arguments.syntax import Commands


def add_commands(commands: Commands) -> None:
    pipe = commands.add("filter", "tag one message, from standard input to standard output")
    pipe.add_user("give this recipient's verdict")
    pipe.add_argument(
        "deliver",
        metavar="-- COMMAND",
        nargs=REMAINDER,
        help="give the tagged message to this command, such as sendmail, instead",
    )
    # To a mail server, most other codes mean "bounce it".
    pipe.set_defaults(failure_code=os.EX_TEMPFAIL)
