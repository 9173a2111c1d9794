"""`spamd allow`, `spamd block` and `spamd lists`: senders whose mail is never or always spam."""

from collections.abc import Sequence

import click

from spamd.cli.lessons import login
from spamd.cli.options import command, flag, json_option, user_option, with_settings
from spamd.cli.output import say, say_json, say_table
from spamd.learning.sender_lists import Kind, Listed, SenderLists
from spamd.learning.teacher import open_teacher
from spamd.settings.schema import Settings
from spamd.store.database import open_database

entries_argument = click.argument("entries", metavar="ENTRY...", nargs=-1, required=True)
whose_option = user_option(help="this user's list, not the site's")
remove_option = flag("--remove", help="take the entries off the list")


@command()
@entries_argument
@whose_option
@click.option(
    "--network",
    "networks",
    metavar="IP[/BITS]",
    multiple=True,
    help="take mail from this network as the sender's, without proof; may be repeated",
)
@remove_option
@json_option
@with_settings
def allow(
    settings: Settings,
    entries: Sequence[str],
    user: str | None,
    networks: Sequence[str],
    remove: bool,
    as_json: bool,
) -> None:
    """An ENTRY is an address, or a domain with all below it. Its mail must prove to be its own."""
    _change(settings, "allow", entries, user, networks, remove, as_json)


@command()
@entries_argument
@whose_option
@remove_option
@json_option
@with_settings
def block(
    settings: Settings, entries: Sequence[str], user: str | None, remove: bool, as_json: bool
) -> None:
    """An ENTRY is an address, or a domain with all below it."""
    _change(settings, "block", entries, user, (), remove, as_json)


@command("lists")
@click.argument("term", nargs=-1)
@user_option(help="only this user's entries")
@json_option
@with_settings
def show_lists(settings: Settings, term: Sequence[str], user: str | None, as_json: bool) -> None:
    """TERM is a sender, a user, or part of either. The lists in the settings apply as well."""
    with open_database(settings) as database:
        found = SenderLists(settings, database, user).page(" ".join(term))
    if as_json:
        for listed in found:
            say_json(listed._asdict())
    elif found:
        say_table(["List", "For", "Entry", "Networks", "Added by"], map(_row, found))
    else:
        say(f"No entries in {database.name}.")


def _change(
    settings: Settings,
    kind: Kind,
    entries: Sequence[str],
    user: str | None,
    networks: Sequence[str],
    remove: bool,
    as_json: bool,
) -> None:
    with open_teacher(settings) as teacher:
        lists = SenderLists(settings, teacher.database, user)
        changed = (
            lists.remove(kind, entries) if remove else lists.add(kind, entries, login(), networks)
        )
        lists.publish()
    for listed in changed:
        where = f"{listed.user or 'the site'}'s {kind} list"
        if as_json:
            say_json(listed._asdict() | {"removed": remove})
        elif remove:
            say(f"Took {listed.entry} off {where}.")
        else:
            say(f"Put {listed.entry} on {where}{_condition(listed)}.")


def _condition(listed: Listed) -> str:
    if listed.list == "block":
        return ""
    otherwise = f", or that comes from {' or '.join(listed.networks)}" if listed.networks else ""
    return f", for mail that SPF or DKIM proves to be theirs{otherwise}"


def _row(listed: Listed) -> list[str]:
    return [
        listed.list,
        listed.user or "(site)",
        listed.entry,
        " ".join(listed.networks),
        listed.added_by,
    ]
