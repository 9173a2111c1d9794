"""Run the checks. They send no mail and mend nothing."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from spamd.errors import SpamdError, describe
from spamd.operations.doctor import host, network, postfix, storage, training
from spamd.operations.doctor.findings import Finding, Findings, error
from spamd.operations.doctor.postconf import find_postconf
from spamd.settings.loading import load_settings
from spamd.settings.schema import Settings

Check = Callable[[Settings], Findings]

_QUICK: dict[str, Check] = {"disk": storage.check_disk, "training": training.check_training}


def glance_at(settings: Settings) -> list[Finding]:
    """The findings that need no connection and no other program."""
    return [finding for check in _QUICK.values() for finding in _run(check, settings)]


def examine_by_subject(file: Path | None) -> Iterator[tuple[str, list[Finding]]]:
    """Each subject that applies to the site of this settings file, with its findings."""
    try:
        settings = load_settings(file)
    except SpamdError as fault:
        yield "settings", [_finding(fault)]
        return
    checks: dict[str, Check] = {"settings": partial(host.check_settings, file=file)}
    for subject, check in (checks | _checks_for(settings)).items():
        yield subject, _run(check, settings)


def _checks_for(settings: Settings) -> dict[str, Check]:
    checks: dict[str, Check] = {
        "permissions": storage.check_permissions,
        "database": storage.check_database,
        **_QUICK,
        "ports": network.check_listeners,
    }
    if settings.smtp.listen or settings.lmtp.listen:
        checks["next hop"] = network.check_next_hops
    if (settings.smtp.listen or settings.milter.listen) and find_postconf():
        checks["postfix"] = postfix.check_postfix
    return checks | {"command name": host.check_command_name}


def _run(check: Check, settings: Settings) -> list[Finding]:
    """A check that cannot go on ends with the reason as its last finding."""
    findings: list[Finding] = []
    try:
        findings.extend(check(settings))
    except (SpamdError, OSError) as fault:
        findings.append(_finding(fault))
    return findings


def _finding(fault: Exception) -> Finding:
    if isinstance(fault, PermissionError):
        return error(describe(fault), "run spamd doctor as root, or as the user that runs spamd")
    # Our errors read "cause; remedy".
    cause, _, remedy = describe(fault).partition("; ")
    return error(cause, remedy or "mend that, then run spamd doctor again")
