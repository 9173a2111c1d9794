"""The syntax of the commands that teach, take back and keep lessons."""

from argparse import ArgumentTypeError
from datetime import datetime

from spamd.cli.arguments.syntax import Commands, Parser


def add_commands(commands: Commands) -> None:
    _add_teaching(commands)
    _add_undoing(commands)
    _add_upkeep(commands)
    _add_users(commands)


def _add_teaching(commands: Commands) -> None:
    learn = commands.add("learn", "learn from messages, folders, Maildirs or mboxes")
    for label in ("spam", "ham"):
        learn.add_argument(
            f"--{label}",
            metavar="PATH",
            nargs="*",
            action="extend",
            help=f"mail that is {label}; without a PATH, standard input",
        )
    learn.add_user("teach this user's filter, rather than the site's")
    learn.add_argument("--teacher", metavar="NAME", help="for the ledger (default: your login)")

    forget = commands.add("forget", "take back every lesson on some messages", run="learn:forget")
    forget.add_argument("paths", metavar="PATH", nargs="*", help="default: standard input")
    forget.add_user("take back only this user's lessons")

    for parser in (learn, forget):
        parser.add_argument(
            "--queue", action="store_true", help="hand the mail to the daemon and return at once"
        )
        parser.add_json()


def _add_undoing(commands: Commands) -> None:
    batches = commands.add("batches", "list who taught what, newest first", run="undo:batches")
    _add_selection(batches)
    batches.add_argument("--limit", metavar="N", type=whole_number, default=50, help="default: 50")

    undo = commands.add("undo", "take back whole batches of lessons")
    _add_selection(undo)
    undo.add_argument("--dry-run", action="store_true", help="only show what would go")


def _add_selection(parser: Parser) -> None:
    parser.add_argument(
        "--batch", metavar="ID", type=whole_number, nargs="+", action="extend", help="these batches"
    )
    parser.add_argument("--teacher", metavar="NAME", help="batches from this teacher")
    parser.add_user("batches for this user's filter")
    parser.add_argument("--since", metavar="DATE", type=moment, help="batches from this time on")
    parser.add_argument("--before", metavar="DATE", type=moment, help="batches before this time")
    parser.add_json()


def _add_upkeep(commands: Commands) -> None:
    status = commands.add("status", "show how much has been learned")
    status.add_user("show this user's lessons")
    status.add_json()

    retrain = commands.add("retrain", "expire old lessons and rebuild the model from the rest")
    retrain.add_argument(
        "--forget-damaged", action="store_true", help="first drop lessons that cannot be read"
    )
    retrain.add_json()

    backup = commands.add("backup", "write all lessons to a file, for either kind of database")
    backup.add_argument("file", metavar="FILE", help="- for standard output")
    backup.add_json()

    restore = commands.add("restore", "read the lessons from a backup", run="backup:restore")
    restore.add_argument("file", metavar="FILE", help="- for standard input")
    restore.add_argument("--force", action="store_true", help="replace the present lessons")
    restore.add_json()


def _add_users(commands: Commands) -> None:
    users = Commands(commands.add("users", "list or delete the users who have lessons"))
    users.add("list", "list users and their lessons", run="users:list_users").add_json()
    delete = users.add("delete", "delete a user's lessons and history", run="users:delete")
    delete.add_argument("user", metavar="ADDRESS")
    delete.add_json()


def whole_number(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**63):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"write 2026-03-01 or 2026-03-01T14:30, not {text!r}") from None
