"""Syntax of the commands for the quarantine."""

from spamd.cli.arguments.syntax import Commands

ID_HELP = "as in `spamd quarantine list`, the log and the history"


def add_commands(commands: Commands) -> None:
    actions = Commands(commands.add("quarantine", "list, show, release or delete rejected mail"))

    listing = actions.add("list", "list the held messages, oldest first", run="quarantine:list_all")
    listing.add_user("only mail for this recipient")
    listing.add_json()

    show = actions.add("show", "show a message's envelope and text", run="quarantine:show")
    show.add_argument("id", metavar="ID", help=ID_HELP)
    show.add_argument("--raw", action="store_true", help="write the message as it arrived")
    show.add_json()

    release = actions.add(
        "release", "deliver messages and learn them as ham", run="quarantine:release_all"
    )
    release.add_argument("ids", metavar="ID", nargs="+", help=ID_HELP)
    release.add_argument("--no-learn", action="store_true", help="deliver without learning")
    release.add_json()

    delete = actions.add("delete", "delete messages for good", run="quarantine:delete_all")
    delete.add_argument("ids", metavar="ID", nargs="+", help=ID_HELP)
    delete.add_json()
