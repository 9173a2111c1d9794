"""`spamd quarantine`: list, show, release and delete held mail, and send the digests."""

import sys
from datetime import datetime

import click

from spamd.cli.lessons import login
from spamd.cli.options import Group, flag, json_option, user_option, with_settings
from spamd.cli.output import say, say_json, say_table, warn
from spamd.delivery.commands import xforward_value
from spamd.delivery.quarantine import Held
from spamd.errors import SpamdError
from spamd.files import require_state_folder
from spamd.mail.reading import read_mail
from spamd.operations.digest import send_digests
from spamd.operations.quarantine import HeldMail, Release
from spamd.settings.schema import Settings
from spamd.text import counted, shortened


@click.group(cls=Group)
def quarantine() -> None:
    """An ID is as in `spamd quarantine list`, the log and the history."""


@quarantine.command("list", help="List held mail, oldest first. TERM is as for `spamd history`.")
@click.argument("term", nargs=-1)
@user_option(help="only mail for this recipient")
@json_option
@with_settings
def list_all(settings: Settings, term: tuple[str, ...], user: str | None, as_json: bool) -> None:
    found = _held_mail(settings, user).all(" ".join(term))
    for damage in filter(None, (held.damage for held in found)):
        warn(damage)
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
    held, raw = _held_mail(settings).read(id)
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
@user_option(help="for this recipient alone; it stays held for the others")
@flag("--no-learn", help="deliver without learning")
@json_option
@with_settings
def release_all(
    settings: Settings, ids: tuple[str, ...], user: str | None, no_learn: bool, as_json: bool
) -> int:
    def tell(done: Release) -> None:
        if done.served and not as_json:
            say(f"Released {done.id} to {', '.join(done.served)}.")

    releases = _held_mail(settings, user).release(ids, login(), learn=not no_learn, progress=tell)
    for done in releases:
        if as_json and done.served:
            outcome = {"released": done.served, "held": done.refused, "learned": done.learned}
            say_json({"id": done.id, **outcome})
        for problem in done.problems:
            warn(problem)
    if not as_json and (learned := sum(done.learned for done in releases)):
        say(f"{counted(learned, 'message')} will be learned as ham.")
    return int(any(done.problems for done in releases))


@quarantine.command("delete", help="Delete messages for good.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@user_option(help="for this recipient alone; it stays held for the others")
@json_option
@with_settings
def delete_all(settings: Settings, ids: tuple[str, ...], user: str | None, as_json: bool) -> int:
    held_mail, code = _held_mail(settings, user), 0
    for id in dict.fromkeys(ids):
        try:
            held_mail.delete(id, login())
        except SpamdError as error:
            warn(str(error))
            code = error.exit_code
            continue
        if as_json:
            say_json({"id": id, "deleted": True})
        else:
            say(f"Deleted {id}.")
    return code


@quarantine.command(help="Mail each user what is newly held for them.")
@json_option
@with_settings
def digest(settings: Settings, as_json: bool) -> int:
    require_state_folder(settings.state_dir)
    tried = code = 0
    for user, messages, problem in send_digests(settings):
        if problem:
            warn(f"{user} was not told: {problem}")
            code = 1
        elif as_json:
            say_json({"user": user, "messages": messages})
        else:
            say(f"Told {user} of {counted(messages, 'message')}.")
        tried += 1
    if not (tried or as_json):
        say("Nothing is newly held.")
    return code


def _held_mail(settings: Settings, user: str | None = None) -> HeldMail:
    require_state_folder(settings.state_dir)
    return HeldMail(settings, user)


def _record(held: Held) -> dict[str, object]:
    return {
        "id": held.id,
        "time": datetime.fromtimestamp(held.time).astimezone().isoformat(timespec="seconds"),
        "probability": held.probability,
        "sender": held.sender,
        "author": held.author,
        "author_name": held.author_name,
        "recipients": held.recipients,
        "subject": held.subject,
        "message_id": held.message_id,
        "size": held.size,
        "client": xforward_value(held.xforward, "ADDR"),
        "queue_id": xforward_value(held.xforward, "IDENT"),
    }


def _row(held: Held) -> list[str]:
    first, *others = held.recipients or [""]
    return [
        held.id,
        f"{datetime.fromtimestamp(held.time):%Y-%m-%d %H:%M}",
        f"{held.probability:.4f}",
        shortened(held.author or held.sender or "<>", 36),
        shortened(first, 36) + (f" +{len(others)}" if others else ""),
        "(damaged)" if held.damage else shortened(held.subject, 60),
    ]


def _say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line.removesuffix("\r").expandtabs())
