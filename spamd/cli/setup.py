"""`spamd init` and `spamd doctor`: write a site's settings, and check its set-up."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

import click

from spamd.cli.options import chosen_settings_file, command, config_option, flag, json_option
from spamd.cli.output import say, say_json, warn
from spamd.errors import SpamdError
from spamd.files import shipped
from spamd.operations.doctor.checks import examine_by_subject
from spamd.operations.doctor.findings import Finding
from spamd.operations.doctor.postconf import find_postconf, read_postfix
from spamd.settings.loading import SYSTEM_FILE, load_settings
from spamd.settings.schema import Settings
from spamd.text import counted

_BY_STAGE = {
    "after-queue": {},
    "before-queue": {"smtp.stage": "before-queue"},
    "milter": {"smtp.listen": "null", "milter.listen": "127.0.0.1:10027"},
    "lmtp": {"smtp.listen": "null", "lmtp.listen": "127.0.0.1:10024"},
}
# The folders that the systemd unit provides.
_SYSTEM = {
    "state_dir": "/var/lib/spamd-filter",
    "local.listen": "unix:/run/spamd-filter/spamd.sock",
}


@command()
@click.option(
    "--stage",
    type=click.Choice(list(_BY_STAGE)),
    help="how Postfix hands mail to spamd (default: after-queue)",
)
@flag("--system", help=f"write {SYSTEM_FILE}, for the systemd unit, instead of ./spamd.yaml")
@flag("--force", help="replace the file if it exists")
@flag("--print", "only_print", help="write nothing; print Postfix's lines for your settings")
def init(stage: str | None, system: bool, force: bool, only_print: bool) -> None:
    """Only those lines go to standard output. Postfix's own files are never touched."""
    if only_print:
        _say_lines(_postfix_lines(stage or _stage_of(load_settings(chosen_settings_file()))))
        return
    stage = stage or "after-queue"
    file = _destination(system)
    values = _BY_STAGE[stage] | (_SYSTEM if system else {})
    _write(file, _example_with(values), replace=force)
    _say_lines(_postfix_lines(stage))

    spamd = "spamd" if file == SYSTEM_FILE else f"spamd --config {shlex.quote(str(file))}"
    start = "systemctl enable --now spamd-filter" if system else f"{spamd} serve"
    warn(f"wrote {file}")
    warn(f"next: start the daemon with `{start}`")
    warn(f"then: give Postfix the lines above, reload it, and run `{spamd} doctor`")


def _stage_of(settings: Settings) -> str:
    if settings.smtp.listen:
        return settings.smtp.stage
    return "lmtp" if settings.lmtp.listen else "milter" if settings.milter.listen else "after-queue"


def _postfix_lines(stage: str) -> str:
    """The shipped lines are chrooted as on Debian, unless this host's port 25 is not."""
    (file,) = shipped("deploy").glob(f"postfix/{stage}.*.cf")
    with suppress(SpamdError):
        if find_postconf() and (server := read_postfix().port_25()) and not server.chrooted:
            return re.sub(r"(?m)^(\S+ +inet +n +- +)y", r"\1n", file.read_text())
    return file.read_text()


def _say_lines(text: str) -> None:
    for line in text.splitlines():
        say(line)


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


def _write(file: Path, text: str, *, replace: bool) -> None:
    if file.exists() and not replace:
        raise SpamdError(f"{file} exists already; edit it, or replace it with --force")
    os.umask(0o022)  # the service user reads it, and mail users look up the daemon's socket in it
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    except PermissionError as error:
        raise SpamdError(f"{error.filename}: {error.strerror}; run this with sudo") from None


@command()
@json_option
def doctor(as_json: bool) -> int:
    """Ends with 1 if it finds an error; warnings leave it 0."""
    settings_file = chosen_settings_file()
    report = _as_json if as_json else _as_text
    if not as_json:
        say(f"Settings: {settings_file or 'the defaults, as no file was named'}")
        say()
    severities = []
    for subject, findings in examine_by_subject(settings_file):
        report(subject, findings)
        severities += [finding.severity for finding in findings]
    errors, warnings = severities.count("error"), severities.count("warning")
    if not as_json:
        say()
        say(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}")
    return 1 if errors else 0


def _as_text(subject: str, findings: list[Finding]) -> None:
    if not findings:
        say(f"ok       {subject}")
    for finding in findings:
        say(f"{finding.severity:<8} {subject}: {finding.problem}")
        say(f"         -> {finding.remedy}")


def _as_json(subject: str, findings: list[Finding]) -> None:
    if not findings:
        say_json({"check": subject, "severity": "ok", "problem": None, "remedy": None})
    for finding in findings:
        say_json({"check": subject, **finding._asdict()})
