"""`spamd init`: write the commented example with one stage's settings, and print Postfix's side.

The lines for Postfix go to standard output and all else to standard error, so that they can be
redirected. Postfix's own files are never touched.
"""

import os
import re
import shlex
from argparse import Namespace
from pathlib import Path

from spamd.cli.output import say, warn
from spamd.errors import SpamdError
from spamd.files import shipped
from spamd.settings.loading import SYSTEM_FILE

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


def run(arguments: Namespace, _: None) -> None:
    file = _destination(arguments)
    values = _BY_STAGE[arguments.stage] | (_SYSTEM if arguments.system else {})
    _write(file, _example_with(values), replace=arguments.force)
    (lines,) = shipped("deploy").glob(f"postfix/{arguments.stage}.*.cf")
    for line in lines.read_text().splitlines():
        say(line)

    spamd = "spamd" if file == SYSTEM_FILE else f"spamd --config {shlex.quote(str(file))}"
    start = "systemctl enable --now spamd-filter" if arguments.system else f"{spamd} serve"
    warn(f"wrote {file}")
    warn(f"next: start the daemon with `{start}`")
    warn(f"then: give Postfix the lines above, reload it, and run `{spamd} doctor`")


def _destination(arguments: Namespace) -> Path:
    """The system's file is written only on request, even if other commands read it by default."""
    file: Path | None = arguments.settings_file
    if file and (arguments.config or file != SYSTEM_FILE):
        return file
    return SYSTEM_FILE if arguments.system else Path("spamd.yaml")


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
