"""Syntax of the commands for the history of verdicts and for the console."""

from spamd.cli.arguments.syntax import Commands
from spamd.cli.arguments.training import moment, whole_number

VERDICTS = ("ham", "unsure", "spam", "untrained", "unscored")


def add_commands(commands: Commands) -> None:
    history = commands.add("history", "search past verdicts, see their reasons and correct them")
    history.add_argument(
        "term",
        metavar="TERM",
        nargs="*",
        help="an address, a queue id, an id, or words of the subject or sender",
    )
    history.add_argument("--address", metavar="ADDRESS", help="mail from or to this address")
    history.add_argument("--queue-id", metavar="ID", help="mail with this Postfix queue id")
    history.add_argument("--verdict", choices=VERDICTS)
    history.add_argument("--since", metavar="DATE", type=moment, help="from this time on")
    history.add_argument("--before", metavar="DATE", type=moment, help="before this time")
    history.add_argument("--corrected", action="store_true", help="verdicts that a lesson reversed")
    history.add_argument(
        "--compare",
        action="store_true",
        help="shadow mode: where the other filter disagreed, and how often",
    )
    history.add_argument("--limit", metavar="N", type=whole_number, default=50, help="default: 50")
    history.add_argument("--explain", action="store_true", help="show the deciding words")
    for label in ("spam", "ham"):
        history.add_argument(
            f"--mark-{label}",
            metavar="ID",
            nargs="+",
            action="extend",
            default=[],
            help=f"learn these messages as {label}",
        )
    history.add_user("with --mark-spam or --mark-ham: teach this user's filter")
    history.add_json()

    password = commands.add("password", "set the console's password, typed or from standard input")
    password.add_argument("--remove", action="store_true", help="let nobody log in")
