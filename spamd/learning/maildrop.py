"""Say which local users may teach, and take their lessons when the daemon cannot.

A mail user cannot enter the state folder. While the daemon is down, or the settings have a fault,
they leave lessons in the maildrop beside it. As in Postfix's folder of that name, anyone may write
there, only the daemon may list it, and a file's owner proves who wrote it. A file's name is its
secret, and it becomes readable once it is whole.
"""

import errno
import grp
import os
import pwd
import secrets
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Literal

import msgspec

from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import user_of
from spamd.logs import log
from spamd.settings.schema import Settings
from spamd.spool import Spool

Label = Literal["spam", "ham"]
_Queue = Callable[[list[bytes], Label | None, str | None, str], None]

GROUP_PREFIX = "group:"
_WHOLE = 0o644
_ABANDONED_SECONDS = 3600
# Writers cannot list the folder to measure it. They leave this much of its disk, on which the mail
# server's queue usually lies too.
SPARE_BYTES = 512 * 2**20


class NotATeacher(SpamdError):
    """This local user may not teach, or not in that name."""


class Right(Enum):
    ANYONE = auto()  # and the site, as the owner of virtual mailboxes must
    THEMSELVES = auto()  # as the members of a group, who may each have a shell


class _Dropped(msgspec.Struct):
    raw: bytes
    label: Label | None
    user: str | None
    teacher: str | None


def right_to_teach(uid: int, settings: Settings) -> Right | None:
    """Say for whom a local user may teach, if at all."""
    listed = set(settings.local.teachers).intersection(_names(uid))
    if _owns_site(uid, settings) or any(not name.startswith(GROUP_PREFIX) for name in listed):
        return Right.ANYONE
    return Right.THEMSELVES if listed else None


def authorise(
    uid: int, user: str | None, teacher: str | None, settings: Settings
) -> tuple[str | None, str]:
    """Return whom a local user's lesson is for, and the name that it goes under, or refuse it.

    Only those who could write to the ledger anyway may sign with another name.
    """
    login, right = _names(uid)[0], right_to_teach(uid, settings)
    if not right:
        raise NotATeacher(f"user {login} may not teach; add it to local.teachers")
    if teacher not in (None, login) and not _owns_site(uid, settings):
        raise NotATeacher(f"user {login} teaches under that name; leave out --teacher")
    if right is Right.THEMSELVES:
        user = user or login
        if user_of(user, settings.users) != user_of(login, settings.users):
            raise NotATeacher(
                f"user {login} teaches through a group, and so only for itself; "
                "leave out --user, or add its login to local.teachers"
            )
    return user, teacher or login


def make_maildrop(settings: Settings) -> None:
    """Make the folder if there is anyone to use it. Under systemd, the unit has done so."""
    if settings.local.teachers:
        with suppress(OSError):  # it is there, or doctor says how to make it
            (folder := maildrop_of(settings)).mkdir(0o700)
            os.chown(folder, settings.state_dir.stat().st_uid, -1)
            folder.chmod(0o1733)


def find_maildrop(settings: Settings) -> Path | None:
    """Return the folder, if it is there and is the daemon's own."""
    with suppress(OSError):
        status = (folder := maildrop_of(settings)).lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == settings.state_dir.stat().st_uid:
            return folder
    return None


def leave_lesson(
    settings: Settings, raw: bytes, label: Label | None, user: str | None, teacher: str | None
) -> bool:
    """Leave a lesson for the daemon to find. Returns False if there is no place for it."""
    if not (folder := find_maildrop(settings)):
        return False
    authorise(os.geteuid(), user, teacher, settings)  # a refusal is of more use now than later
    if shutil.disk_usage(folder).free - len(raw) < SPARE_BYTES:
        raise OSError(errno.ENOSPC, "the disk is nearly full; free some space", str(folder))
    path = folder / f"{time.time_ns():016x}{secrets.token_hex(16)}"
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.msgpack.encode(_Dropped(raw, label, user, teacher)))
        file.flush()
        os.fchmod(file.fileno(), _WHOLE)
        os.fsync(file.fileno())
    return True


def empty_maildrop(settings: Settings, queue: _Queue, seconds: float) -> None:
    """Pass the lessons of those who may teach to `queue`, for as long as it has room."""
    if not (folder := find_maildrop(settings)):
        return
    deadline = time.monotonic() + seconds
    for path in Spool(folder).entries():
        try:
            _pass_on(path, settings, queue)
        except OSError:  # the queue is full, or another process was quicker
            return
        except Exception as error:
            with suppress(OSError):  # a folder stays, and is passed over
                path.unlink()
                log.error("lesson_refused", problem=describe(error), file=path)
        if time.monotonic() > deadline:
            return


def _pass_on(path: Path, settings: Settings, queue: _Queue) -> None:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        raise SpamdError("it is not a plain file")
    if stat.S_IMODE(status.st_mode) != _WHOLE:
        if abs(time.time() - status.st_mtime) > _ABANDONED_SECONDS:
            raise SpamdError("its writer never finished it")
        return
    authorise(status.st_uid, None, None, settings)  # before a byte of it is read
    # Its owner could have put something else in its place by now.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if not os.path.samestat(status, os.fstat(file.fileno())):
            return
        data = file.read(2 * settings.limits.message_bytes)
    dropped = msgspec.msgpack.decode(data, type=_Dropped)
    user, teacher = authorise(status.st_uid, dropped.user, dropped.teacher, settings)
    queue([dropped.raw], dropped.label, user, teacher)
    path.unlink()


def maildrop_of(settings: Settings) -> Path:
    return settings.state_dir.with_name(f"{settings.state_dir.name}-maildrop")


def _owns_site(uid: int, settings: Settings) -> bool:
    return uid == 0 or (settings.state_dir.exists() and uid == settings.state_dir.stat().st_uid)


def _names(uid: int) -> list[str]:
    """Return the names by which `local.teachers` may list a user, their login first."""
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return [str(uid)]
    names = [account.pw_name, str(uid)]
    for gid in os.getgrouplist(account.pw_name, account.pw_gid):
        with suppress(KeyError):
            names.append(GROUP_PREFIX + grp.getgrgid(gid).gr_name)
    return names
