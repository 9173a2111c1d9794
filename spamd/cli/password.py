"""`spamd password`: set the console's password."""

import sys
from getpass import getpass
from pathlib import Path

from spamd.cli.options import chosen_settings_file, command, flag, with_settings
from spamd.cli.output import say
from spamd.console.login import Login
from spamd.errors import SpamdError
from spamd.files import require_state_folder
from spamd.settings.schema import Settings


@command()
@flag("--remove", help="let nobody log in")
@with_settings
def password(settings: Settings, remove: bool) -> None:
    # A folder that the settings name may await its first start. One that merely follows from the
    # working directory is most likely a slip.
    if not chosen_settings_file() and settings.state_dir.parent == Path.cwd():
        require_state_folder(settings.state_dir)
    is_new = not settings.state_dir.exists()
    login = Login(settings)
    if remove:
        login.remove_password()
        say("The console has no password now, so nobody can log in.")
        return
    login.set_password(_typed() if sys.stdin.isatty() else _piped())
    if is_new:
        say(f"There was no site in {settings.state_dir}. The password is set for a new one there.")
    else:
        say(f"The password is set in {settings.state_dir}, and earlier sessions have ended.")
    if not (address := settings.http.listen):
        say("The console is off: set http.listen to turn it on.")
    elif address.host in ("0.0.0.0", "::"):  # as in a container; no browser goes there
        say(f"Log in at http://localhost:{address.port}/")
    elif not address.path:
        say(f"Log in at http://{address}/")


def _typed() -> str:
    try:
        password, again = getpass("New password: "), getpass("Again: ")
    except EOFError:
        raise SpamdError("no password was typed; nothing has changed") from None
    if password != again:
        raise SpamdError("the two passwords differ; nothing has changed")
    return password


def _piped() -> str:
    return sys.stdin.buffer.readline().rstrip(b"\r\n").decode(errors="surrogateescape")
