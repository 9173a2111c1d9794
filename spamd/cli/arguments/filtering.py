"""Syntax of the commands that score mail."""

from spamd.cli.arguments.syntax import Commands


def add_commands(commands: Commands) -> None:
    commands.add("serve", "run the filter daemon in the foreground")

    check = commands.add("check", "score messages, without changing them or the model")
    check.add_argument(
        "paths", metavar="PATH", nargs="*", help="a message, folder, Maildir or mbox; - is stdin"
    )
    check.add_argument("--explain", action="store_true", help="show the strongest words")
    check.add_argument("--exit-code", action="store_true", help="exit 3 if any message is spam")
    check.add_user("give this recipient's verdict")
    check.add_json()

    tokens = commands.add("tokens", "show a message as the scorer sees it")
    tokens.add_argument("path", metavar="PATH", nargs="?", default="-", help="a message")
    tokens.add_json()
