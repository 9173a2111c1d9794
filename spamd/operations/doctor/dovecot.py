"""Check that a move to Junk in this host's Dovecot gets as far as a lesson.

Dovecot's settings are read with its own `doveconf`, for which `CONFIG_FILE` names another instance.
"""

import os
import pwd
import re
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from spamd.learning.maildrop import Right, find_maildrop, maildrop_of, right_to_teach
from spamd.operations.doctor.findings import Findings, error, warning
from spamd.settings.schema import Settings

_PEOPLE = range(1000, 60_000)  # the uids that useradd gives out
_PASSWD_FILE = re.compile(r"(?:passwd_file_path|args(?=[^}]*passwd-file)) = .*?(/\S+)")
_REINSTALL = "run spamd init --dovecot"


def read_dovecot() -> str | None:
    """Return the settings of a Dovecot that has been set up for spamd, if there is one."""
    if not (program := shutil.which("doveconf")):
        return None
    done = subprocess.run([program, "-n"], capture_output=True, text=True, errors="replace")
    return done.stdout if "/learn-spam.sieve" in done.stdout else None


def check_dovecot(settings: Settings, dovecot: str) -> Findings:
    yield from _check_scripts(dovecot)
    yield from _check_accounts(settings, dovecot)
    if settings.local.teachers and not find_maildrop(settings):
        folder = maildrop_of(settings)
        yield warning(
            f"there is no {folder}, so moves to Junk teach nothing while the daemon is down",
            f"run install -d -m 1733 -o SERVICE_USER {folder}",
        )
    if _has_system_users(dovecot) and not settings.users.local_domains:
        yield warning(
            "Dovecot's logins have no domain, so their lessons apply to no recipient",
            "list your domains in users.local_domains",
        )


def _check_scripts(dovecot: str) -> Findings:
    for part in ("imap_sieve", "sieve_imapsieve", "sieve_extprograms", "vnd.dovecot.pipe"):
        if part not in dovecot:
            yield error(
                f"Dovecot does not load {part}, so moves to Junk teach nothing",
                "merge spamd's settings with yours that replace them; doveconf -n shows the result",
            )
    for name in dict.fromkeys(re.findall(r"(/\S+/(?:learn-\w+|file-spam)\.sieve)", dovecot)):
        script, compiled = Path(name), Path(name).with_suffix(".svbin")
        if not script.exists():
            yield error(f"Dovecot's script {script} does not exist", _REINSTALL)
        elif not compiled.exists() or compiled.stat().st_mtime < script.stat().st_mtime:
            yield warning(
                f"Dovecot compiles {script} again at every use", f"run sievec {script.parent}"
            )
    helper = Path(*re.findall(r"sieve_pipe_bin_dir = (.+)", dovecot)[:1], "spamd-learn")
    if not os.access(helper, os.X_OK):
        yield error(f"Dovecot cannot run {helper}", "put spamd-learn there, with mode 755")
        return
    for command in re.findall(r"(?m)^exec (/\S+)", helper.read_text(errors="replace")):
        if not os.access(command, os.X_OK):
            yield error(f"{helper} runs {command}, which is not there", "correct that path")


def _check_accounts(settings: Settings, dovecot: str) -> Findings:
    shared = _shared_accounts(dovecot)
    for name, uid in shared.items():
        if right_to_teach(uid, settings) is not Right.ANYONE:
            yield error(
                f"Dovecot's account {name} may not teach for its users, so moves to Junk fail",
                f"add {name} to local.teachers",
            )
    if _has_system_users(dovecot):
        people = [account for account in pwd.getpwall() if account.pw_uid in _PEOPLE]
        people = [account for account in people if account.pw_uid not in shared.values()]
        if refused := [p.pw_name for p in people if not right_to_teach(p.pw_uid, settings)]:
            yield warning(
                f"moves to Junk fail for system users such as {refused[0]}, who may not teach",
                'add their group to local.teachers, as in ["group:users"]',
            )
    if not (shared or settings.local.teachers):
        yield error(
            "local.teachers is empty, so every move to Junk fails",
            "add the account that owns the mailboxes, or the group of your system users",
        )


def _shared_accounts(dovecot: str) -> dict[str, int]:
    """Find the accounts that own virtual users' mail, unless only SQL or LDAP knows them."""
    names = re.findall(r"\b(?:mail_)?uid(?::default)? ?= ?([\w.-]+)", dovecot)
    for file in _PASSWD_FILE.findall(dovecot):
        with suppress(OSError):
            text = Path(file).read_text(errors="replace")
            uids = re.findall(r"(?m)^[^:#\n]*:[^:\n]*:([\w.-]+):", text)
            names += [uid for uid, users in Counter(uids).items() if users > 1]
    accounts = {account.pw_name: account.pw_uid for account in pwd.getpwall()}
    logins = {str(uid): login for login, uid in accounts.items()}
    return {
        logins.get(name, name): int(name) if name.isdecimal() else accounts[name]
        for name in names
        if name.isdecimal() or name in accounts
    }


def _has_system_users(dovecot: str) -> bool:
    return bool(re.search(r"(?m)^userdb (?:passwd \{|\{[^}]*driver = passwd$)", dovecot))
