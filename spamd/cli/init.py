"""`spamd init`: write a site's settings, its systemd unit and Dovecot's files.

Postfix's own files are never touched: its lines are printed, alone on standard output.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click

from spamd.cli.options import chosen_settings_file, command, config_option, flag
from spamd.cli.output import say, warn
from spamd.errors import SpamdError
from spamd.files import shipped
from spamd.operations.doctor.postconf import Postfix, Service, find_postconf, read_postfix
from spamd.settings.loading import SYSTEM_FILE, load_settings
from spamd.settings.schema import Settings

UNIT = Path("/etc/systemd/system/spamd-filter.service")
SERVICE_USER = Path("/etc/sysusers.d/spamd-filter.conf")
SIEVE_FOLDER = Path("/etc/dovecot/spamd-filter")
DOVECOT_SETTINGS = Path("/etc/dovecot/conf.d/99-spamd-filter.conf")

_BY_STAGE = {
    "after-queue": {},
    "before-queue": {"smtp.stage": "before-queue"},
    "milter": {"smtp.listen": "null", "milter.listen": "127.0.0.1:10027"},
    "lmtp": {"smtp.listen": "null", "lmtp.listen": "127.0.0.1:10024"},
}
_WATCHER = {"submission.listen": "127.0.0.1:10028"}
# The folders that the systemd unit provides.
_SYSTEM = {
    "state_dir": "/var/lib/spamd-filter",
    "local.listen": "unix:/run/spamd-filter/spamd.sock",
}
_SHIPPED_COMMAND = re.compile(r"/(?:opt/spamd-filter|usr/local)/bin/spamd-filter")

Files = dict[Path, str]


@command()
@click.option(
    "--stage",
    type=click.Choice(list(_BY_STAGE)),
    help="how Postfix hands mail to spamd (default: after-queue)",
)
@click.option("--domain", metavar="DOMAIN", multiple=True, help="one of your own; may be repeated")
@click.option("--teacher", metavar="LOGIN", multiple=True, help="who owns the mailboxes: vmail")
@flag("--system", help=f"write {SYSTEM_FILE} and the systemd unit, instead of ./spamd.yaml")
@flag("--unit", help="write only the systemd unit, as after an upgrade")
@flag("--dovecot", help="write only Dovecot's files, to file spam and learn from Junk")
@flag("--print", "only_print", help="write nothing; print Postfix's lines for your settings")
@flag("--force", help="replace files that exist")
def init(
    stage: str | None,
    domain: tuple[str, ...],
    teacher: tuple[str, ...],
    system: bool,
    unit: bool,
    dovecot: bool,
    only_print: bool,
    force: bool,
) -> None:
    """Only Postfix's lines go to standard output. Its own files are never touched."""
    if (unit or dovecot or only_print) and (system or domain or teacher):
        raise click.UsageError("--unit, --dovecot and --print write no settings; run them apart")
    if only_print:
        _print_postfix_lines(stage or _stage_of(load_settings(chosen_settings_file())))
    elif unit or dovecot:
        _write((_unit_files() if unit else {}) | (_dovecot_files() if dovecot else {}), force)
        if unit:
            warn("next: systemd-sysusers; systemctl daemon-reload; systemctl restart spamd-filter")
        if dovecot:
            # In this order, since sievec takes its settings from the Dovecot that is running.
            warn(f"next: systemctl restart dovecot; sievec {SIEVE_FOLDER}")
    else:
        lists = {"identity.domains": domain, "local.teachers": teacher}
        values = {key: json.dumps(given) for key, given in lists.items() if given}
        _set_up(stage or "after-queue", values, system, force)


def _set_up(stage: str, values: dict[str, str], system: bool, force: bool) -> None:
    file = _destination(system)
    if file.exists() and not force:
        raise SpamdError(f"{file} exists already; edit it, or replace it with --force")
    files = {
        file: _example_with(_BY_STAGE[stage] | _WATCHER | (_SYSTEM if system else {}) | values)
    }
    if file == SYSTEM_FILE and system:  # the unit names that file
        files |= {path: text for path, text in _unit_files().items() if force or not path.exists()}
    _write(files, force)
    _print_postfix_lines(stage)

    spamd = "spamd" if file == SYSTEM_FILE else f"spamd --config {shlex.quote(str(file))}"
    start = "systemd-sysusers; systemctl enable --now spamd-filter" if system else f"{spamd} serve"
    warn(f"next: start the daemon with `{start}`")
    warn(f"then: give Postfix the lines above, reload it, and run `{spamd} doctor`")


def _destination(system: bool) -> Path:
    """The system's file is written only on request, even if other commands read it by default."""
    file = chosen_settings_file()
    if file and (config_option() or file != SYSTEM_FILE):
        return file
    return SYSTEM_FILE if system else Path("spamd.yaml")


def _example_with(values: dict[str, str]) -> str:
    """Edited as text, since a YAML writer would drop the comments."""
    text = (shipped("config") / "spamd.yaml").read_text()
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        if section:
            text = re.sub(rf"(?ms)(^{section}:.*?^  {key}: )\S+", rf"\g<1>{value}", text, count=1)
        else:
            text = re.sub(rf"(?m)^# {key}: .*", f"{key}: {value}", text, count=1)
    return (f"# Set by `spamd init`: {', '.join(values)}.\n#\n" if values else "") + text


def _stage_of(settings: Settings) -> str:
    if settings.smtp.listen:
        return settings.smtp.stage
    return "lmtp" if settings.lmtp.listen else "milter" if settings.milter.listen else "after-queue"


def _print_postfix_lines(stage: str) -> None:
    """The shipped lines are chrooted as on Debian, unless this host's port 25 is not."""
    (file,) = shipped("deploy").glob(f"postfix/{stage}.*.cf")
    text, postfix = file.read_text(), Postfix({}, [])
    with suppress(SpamdError):
        postfix = read_postfix() if find_postconf() else postfix
    if (server := postfix.port_25()) and not server.chrooted:
        text = re.sub(r"(?m)^(\S+ +inet +n +- +)y", r"\1n", text)
    for line in (text + _submission_lines(postfix.submission_ports())).splitlines():
        say(line)


def _submission_lines(servers: list[Service]) -> str:
    """The shipped commands, for this host's ports and with the milters that they have now."""
    text = (shipped("deploy") / "postfix" / "submission.txt").read_text()
    if not servers:
        return text
    milters = dict.fromkeys(milter for server in servers for milter in server.milters())
    others = "".join(f"{milter}, " for milter in milters if not re.search(r":1002[78]\b", milter))
    *head, for_port = text.replace("= {", f"= {others}{{").splitlines(keepends=True)
    return "".join([*head, *(for_port.replace("submission/", f"{s.name}/") for s in servers)])


def _unit_files() -> Files:
    folder = shipped("deploy") / "systemd"
    return {
        UNIT: _for_this_install(folder / UNIT.name),
        SERVICE_USER: _for_this_install(folder / "spamd-filter.sysusers"),
    }


def _dovecot_files() -> Files:
    program = shutil.which("dovecot") or shutil.which("dovecot", path="/usr/sbin")
    if not program:
        raise SpamdError("Dovecot is not installed; install it, with Pigeonhole for Sieve")
    is_old = subprocess.run([program, "--version"], capture_output=True).stdout < b"2.4"
    folder = shipped("deploy") / "dovecot"
    sources = {DOVECOT_SETTINGS: folder / f"dovecot-{'2.3' if is_old else '2.4'}.conf"}
    for script in sorted([*folder.glob("*.sieve"), *folder.glob("bin/*")]):
        sources[SIEVE_FOLDER / script.relative_to(folder)] = script
    return {path: _for_this_install(source) for path, source in sources.items()}


def _for_this_install(file: Path) -> str:
    """A shipped file's text, naming the command where it is installed on this host."""
    installed = Path(sys.argv[0]).resolve().with_name("spamd-filter")
    return _SHIPPED_COMMAND.sub(lambda _: shlex.quote(str(installed)), file.read_text())


def _write(files: Files, force: bool) -> None:
    """Writes nothing if that would replace a file which the postmaster may have edited."""
    for path, text in files.items():
        if not force and path.exists() and path.read_bytes() != text.encode():
            raise SpamdError(f"{path} exists already, and differs; replace it with --force")
    os.umask(0o022)  # the service user and the mail users read them
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        except PermissionError as error:
            raise SpamdError(f"{error.filename}: {error.strerror}; run this with sudo") from None
        if text.startswith("#!"):
            path.chmod(0o755)
        warn(f"wrote {path}")
