"""Run doctor's checks, and hold those of spamd's own settings, state folder and model.

No check sends mail or repairs anything.
"""

import os
import pwd
import re
import shlex
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from spamd.bayes.model import Summary
from spamd.bayes.snapshot import SnapshotReader
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError, describe
from spamd.filtering.decision import Lacking
from spamd.learning.maildrop import find_maildrop
from spamd.learning.teacher import estimate_of, open_teacher
from spamd.operations.doctor import dns, dovecot, network, postfix
from spamd.operations.doctor.findings import Finding, Findings, error, warning
from spamd.operations.doctor.postconf import find_postconf
from spamd.settings.loading import load_settings
from spamd.settings.schema import MIB, Settings
from spamd.spool import Spool
from spamd.store.database import DatabaseMissing
from spamd.text import counted

Check = Callable[[Settings], Findings]

_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:.+@|[?&]password=")
LITTLE_SPACE = 500 * MIB  # a rebuild writes a second copy of the model before it drops the first
DATABASE_PATIENCE_SECONDS = 5
LOPSIDED = 5  # lessons of one kind for each of the other
MUCH_HAM_LOST, FEW_ERRORS = 0.02, 3  # fewer messages than that may be chance
LONG_WAIT_MINUTES = 30


def glance_at(settings: Settings) -> list[Finding]:
    """The findings that need no connection and no other program."""
    return [finding for check in (check_disk, check_training) for finding in _run(check, settings)]


def examine_by_subject(file: Path | None) -> Iterator[tuple[str, list[Finding]]]:
    """Each subject that applies to the site of this settings file, with its findings."""
    try:
        settings = load_settings(file)
    except SpamdError as fault:
        yield "settings", [_finding(fault)]
        return
    checks: dict[str, Check] = {"settings": partial(check_settings, file=file)}
    for subject, check in (checks | _checks_for(settings)).items():
        yield subject, _run(check, settings)


def _checks_for(settings: Settings) -> dict[str, Check]:
    checks: dict[str, Check] = {
        "permissions": check_permissions,
        "database": check_database,
        "disk": check_disk,
        "training": check_training,
        "ports": network.check_listeners,
    }
    if settings.smtp.listen or settings.lmtp.listen:
        checks["next hop"] = network.check_next_hops
    if settings.identity.domains or settings.trust.allow_senders:
        checks["dns"] = dns.check_dns
    if settings.blocklists.clients or settings.blocklists.links:
        checks["blocklists"] = dns.check_blocklists
    if find_postconf():
        checks["postfix"] = postfix.check_postfix
    if configured := dovecot.read_dovecot():
        checks["dovecot"] = partial(dovecot.check_dovecot, dovecot=configured)
    return checks | {"command name": check_command_name}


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
    return error(cause, remedy or "correct that, then run spamd doctor again")


def check_settings(settings: Settings, file: Path | None) -> Findings:
    if file and _shows_password(file, settings.database):
        yield warning(
            f"{file} holds the database's password, and every user may read it",
            "move the password to a private file, and add ?passfile=PATH to the URL",
        )
    if settings.policy.shadow:
        yield warning(
            "shadow mode is on, so no mail is flagged or rejected",
            "when the trial is over, set policy.shadow to false",
        )
    if settings.local.teachers and not (settings.local.listen or find_maildrop(settings)):
        yield warning(
            "local.teachers cannot reach the socket in the private state folder",
            "set local.listen to unix:/run/spamd-filter/spamd.sock",
        )
    for folder in (*settings.learning.watch_spam, *settings.learning.watch_ham):
        if not folder.exists():
            yield error(
                f"the watched folder {folder} does not exist",
                "correct learning.watch_spam or learning.watch_ham",
            )


def _shows_password(file: Path, database: str | None) -> bool:
    if not (database and _URL_WITH_PASSWORD.search(database)):
        return False
    return bool(file.stat().st_mode & stat.S_IROTH) and database.encode() in file.read_bytes()


def check_command_name(_: Settings) -> Findings:
    """Debian's SpamAssassin installs /usr/sbin/spamd. Ours has `spamd-filter` beside it."""
    found = (shutil.which("spamd", path=folder) for folder in os.get_exec_path())
    for program in {Path(path).resolve() for path in found if path}:
        if not program.with_name("spamd-filter").exists():
            yield warning(
                f"{program} is another program named spamd, probably SpamAssassin's",
                "write spamd-filter in scripts and mail rules, which always means this one",
            )


def check_permissions(settings: Settings) -> Findings:
    folder = settings.state_dir
    existing = _nearest_existing(folder)
    if not existing.is_dir():
        yield error(f"{existing} is not a folder", "change state_dir")
    elif not os.access(existing, os.W_OK | os.X_OK):
        yield error(
            f"{_user_name(os.geteuid())} cannot write to {existing}",
            "run spamd doctor as root or as the user that runs spamd, or change state_dir",
        )
    elif existing == folder:
        yield from _check_ownership(folder)


def _check_ownership(folder: Path) -> Findings:
    status, quoted = folder.stat(), shlex.quote(str(folder))
    owner = _user_name(status.st_uid)
    if status.st_mode & stat.S_IRWXO:
        yield warning(
            f"{folder} holds mail, and every user may look into it", f"run chmod 700 {quoted}"
        )
    if stray := _owned_by_another(folder, status.st_uid):
        yield error(
            f"{stray} does not belong to {owner}, so the daemon may fail to use it",
            f"run chown -R {owner} {quoted}",
        )


def _owned_by_another(folder: Path, owner: int) -> Path | None:
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the spools change as we look
            if path.lstat().st_uid != owner and path.name != "lost+found":
                return path
    return None


def check_disk(settings: Settings) -> Findings:
    free = shutil.disk_usage(_nearest_existing(settings.state_dir)).free
    if free < LITTLE_SPACE:
        yield warning(
            f"the disk of {settings.state_dir} has only {free // MIB} MiB free",
            "free some space, or lower quarantine.keep_days and history.keep_days",
        )


def check_database(settings: Settings) -> Findings:
    with (
        suppress(DatabaseMissing),  # as on a new site; one with a model gets another error
        open_teacher(settings, patience=DATABASE_PATIENCE_SECONDS) as teacher,
    ):
        teacher.publisher.checked_state()
    yield from ()


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def check_training(settings: Settings) -> Findings:
    yield from _check_queue(settings)
    fingerprint = Tokenizer(settings.scorer).fingerprint
    snapshot = SnapshotReader(settings.snapshot_dir)
    snapshot.refresh()
    summary = snapshot.model.summary if snapshot.model else Summary(tokenizer=fingerprint)
    if summary.tokenizer != fingerprint:
        yield warning(
            "the model was built by another version of spamd, or with other scorer settings",
            "run spamd retrain",
        )
    yield from _check_balance({"spam": summary.spam, "ham": summary.ham}, settings)
    if estimate := estimate_of(summary, settings):
        lost = estimate.ham_lost(settings.policy.threshold)
        if lost > MUCH_HAM_LOST and lost * estimate.ham >= FEW_ERRORS:
            yield warning(
                estimate.describe(settings.policy.threshold),
                "teach more ham, look for wrong labels with spamd evaluate, or raise the threshold",
            )


def estimated_errors(file: Path | None) -> str | None:
    """Describe the errors that the site's model expects of itself, if it can tell."""
    with suppress(SpamdError):  # the checks report it
        settings = load_settings(file)
        snapshot = SnapshotReader(settings.snapshot_dir)
        snapshot.refresh()
        if snapshot.model and (estimate := estimate_of(snapshot.model.summary, settings)):
            return estimate.describe(settings.policy.threshold)
    return None


def _check_balance(lessons: dict[str, int], settings: Settings) -> Findings:
    needed = Lacking.of(lessons["spam"], lessons["ham"], settings.scorer.minimum_lessons)
    lacking = {label: count for label, count in needed._asdict().items() if count}
    rare, common = sorted(lessons, key=lessons.__getitem__)
    if lacking:
        amounts = " and ".join(f"{count:,} more {label}" for label, count in lacking.items())
        options = " ".join(f"--{label} PATH" for label in lacking)
        yield warning(
            f"the filter is untrained and flags nothing: it needs {amounts}",
            f"run spamd learn {options}",
        )
    elif lessons[common] > LOPSIDED * lessons[rare]:
        yield warning(
            f"training is lopsided: {lessons[common]:,} {common} but only {lessons[rare]:,} {rare}",
            f"teach it more {rare}: spamd learn --{rare} PATH",
        )


def _check_queue(settings: Settings) -> Findings:
    waiting = Spool(settings.lesson_spool).entries()
    with suppress(FileNotFoundError):  # learned as we looked
        if waiting and time.time() - waiting[0].stat().st_mtime > LONG_WAIT_MINUTES * 60:
            yield error(
                f"the learner is {counted(len(waiting), 'lesson')} behind, "
                f"and the oldest has waited for over {LONG_WAIT_MINUTES} minutes",
                "start the daemon; if it runs, its log says what stops the learner",
            )
