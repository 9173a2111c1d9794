"""`spamd quarantine`: list, show, release and delete held mail."""

import sys
from collections.abc import Callable
from datetime import datetime

import click

from spamd.cli.options import Group, flag, json_option, user_option, with_settings
from spamd.cli.output import say, say_json, say_table, warn
from spamd.delivery.commands import xforward_value
from spamd.delivery.quarantine import Held, Quarantine
from spamd.errors import SpamdError
from spamd.files import require_state_folder
from spamd.mail.reading import read_mail
from spamd.operations.quarantine import list_held, release
from spamd.settings.schema import Settings
from spamd.text import shortened


@click.group(cls=Group)
def quarantine() -> None:
    """An ID is as in `spamd quarantine list`, the log and the history."""


@quarantine.command("list", help="List the held messages, oldest first.")
@user_option(help="only mail for this recipient")
@json_option
@with_settings
def list_all(settings: Settings, user: str | None, as_json: bool) -> None:
    require_state_folder(settings.state_dir)
    found = list_held(settings, user, warn)
    if as_json:
        for held in found:
            say_json(_record(held))
    elif found:
        say_table(["ID", "HELD", "PROBABILITY", "FROM", "TO", "SUBJECT"], map(_row, found))
    else:
        say(f"Nothing is held in {settings.quarantine_dir}.")


@quarantine.command(help="Show a message's envelope and text.")
@click.argument("id")
@flag("--raw", "as_raw", help="write the message as it arrived")
@json_option
@with_settings
def show(settings: Settings, id: str, as_raw: bool, as_json: bool) -> None:
    require_state_folder(settings.state_dir)
    held, raw = Quarantine(settings).read(id)
    if as_raw and not sys.stdout.isatty():
        sys.stdout.buffer.write(raw)
    elif as_raw:  # a terminal would obey the message's control characters
        _say_lines(raw.decode(errors="surrogateescape"))
    elif as_json:
        say_json(_record(held) | {"text": read_mail(raw).text})
    else:
        shown = _record(held) | {"recipients": ", ".join(held.recipients)}
        for name, value in shown.items():
            say(f"{name.replace('_', ' ').capitalize() + ':':13}{value or '-'}")
        say()
        _say_lines(read_mail(raw).text)


@quarantine.command("release", help="Deliver messages and learn them as ham.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@flag("--no-learn", help="deliver without learning")
@json_option
@with_settings
def release_all(settings: Settings, ids: tuple[str, ...], no_learn: bool, as_json: bool) -> int:
    def release_one(id: str) -> None:
        done = release(settings, id, learn=not no_learn)
        if as_json:
            outcome = {"released": done.served, "held": done.refused, "learned": done.learned}
            say_json({"id": id, **outcome})
        else:
            lesson = "; it will be learned as ham" if done.learned else ""
            say(f"Released {id} to {', '.join(done.served)}{lesson}.")
        for problem in done.problems[:-1]:
            warn(problem)
        if done.problems:
            raise SpamdError(done.problems[-1])

    require_state_folder(settings.state_dir)
    return _for_each(ids, release_one)


@quarantine.command("delete", help="Delete messages for good.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
@with_settings
def delete_all(settings: Settings, ids: tuple[str, ...], as_json: bool) -> int:
    def delete_one(id: str) -> None:
        Quarantine(settings).delete(id)
        if as_json:
            say_json({"id": id, "deleted": True})
        else:
            say(f"Deleted {id}.")

    require_state_folder(settings.state_dir)
    return _for_each(ids, delete_one)


def _for_each(ids: tuple[str, ...], act: Callable[[str], None]) -> int:
    """One that fails does not stop the rest. Returns the exit code."""
    code = 0
    for id in dict.fromkeys(ids):
        try:
            act(id)
        except SpamdError as error:
            warn(str(error))
            code = error.exit_code
    return code


def _record(held: Held) -> dict[str, object]:
    return {
        "id": held.id,
        "time": datetime.fromtimestamp(held.time).astimezone().isoformat(timespec="seconds"),
        "probability": held.probability,
        "sender": held.sender,
        "recipients": held.recipients,
        "subject": held.subject,
        "size": held.size,
        "client": xforward_value(held.xforward, "ADDR"),
        "queue_id": xforward_value(held.xforward, "IDENT"),
    }


def _row(held: Held) -> list[str]:
    first, *others = held.recipients
    return [
        held.id,
        f"{datetime.fromtimestamp(held.time):%Y-%m-%d %H:%M}",
        f"{held.probability:.4f}",
        shortened(held.sender or "<>", 36),
        shortened(first, 36) + (f" +{len(others)}" if others else ""),
        shortened(held.subject, 60),
    ]


def _say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line.removesuffix("\r").expandtabs())
