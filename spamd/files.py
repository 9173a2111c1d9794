"""Files in the state folder: private, whole or absent, and owned by the service user.

Whatever root creates goes to the owner of the folder that it lies in, so a command run with sudo
never leaves a file that the daemon cannot open.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spamd.errors import SpamdError

UNFINISHED_PREFIX = ".unfinished-"
ABANDONED_SECONDS = 600  # no living writer leaves its file untouched for so long


def require_state_folder(folder: Path) -> None:
    """Stop a command that would otherwise take the wrong folder for an empty site."""
    try:
        folder.stat()
    except FileNotFoundError:
        raise SpamdError(
            f"{folder}: there is no site here; check --config and state_dir. "
            "A new site starts with `spamd learn` or `spamd serve`"
        ) from None


def private_folder(folder: Path) -> Path:
    """Create `folder`, and any missing parents, for their owner's eyes only."""
    if not folder.is_dir():
        private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        adopt(folder)
        sync_folder(folder.parent)
    return folder


def private_file(path: Path) -> Path:
    """Create an empty file, unless there is one, for a library that would make it public."""
    private_folder(path.parent)
    with suppress(FileExistsError):
        _create(path).close()
    return path


def adopt(path: Path) -> None:
    """Give what root just created to the owner of its folder."""
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that appears at `path` whole or not at all.

    If `durable`, it also survives a power cut: the file is synced, renamed, and its folder synced.
    """
    unfinished = _unfinished_beside(path)
    try:
        with _create(unfinished) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        unfinished.replace(path)
    except BaseException:
        unfinished.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


@contextmanager
def replacing_without_trace(path: Path) -> Iterator[BinaryIO]:
    """Like `replacing`, for a folder that no daemon tidies: a killed writer leaves nothing there.

    The file has no name until it is whole. A file system that cannot do that, such as NFS, gets
    `replacing`, and the next writer clears away what is left.
    """
    _remove_older(path.parent.glob(UNFINISHED_PREFIX + "*"), time.time() - ABANDONED_SECONDS)
    try:
        descriptor = os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, 0o600)
    except OSError:
        with replacing(path) as file:
            yield file
        return
    with os.fdopen(descriptor, "wb") as file:
        yield file
        file.flush()
        os.fsync(descriptor)
        whole = _unfinished_beside(path)
        # A link cannot replace a file. With a `dir_fd`, Python follows the link in /proc.
        os.link(f"/proc/self/fd/{descriptor}", whole, src_dir_fd=descriptor)
    adopt(whole)
    whole.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_unfinished(folder: Path, *, older_than: float) -> None:
    """Clear away what killed writers left under `folder` before the given time."""
    _remove_older(folder.rglob(UNFINISHED_PREFIX + "*"), older_than)


def _remove_older(paths: Iterable[Path], moment: float) -> None:
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):
            if path.stat().st_mtime < moment:
                path.unlink()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with its process, so a crash leaves nothing to clean up.

    Without `wait`, raises BlockingIOError if another process holds it.
    """
    with private_file(path).open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def shipped(name: str) -> Path:
    """The `migrations`, `config` or `deploy` folder: in the package, or beside it in a clone."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def _unfinished_beside(path: Path) -> Path:
    return private_folder(path.parent) / (UNFINISHED_PREFIX + os.urandom(8).hex())


def _create(path: Path) -> BinaryIO:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    adopt(path)
    return os.fdopen(descriptor, "wb")
