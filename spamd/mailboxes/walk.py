"""Find the messages under the paths that a user names, in a fixed order, changing nothing.

A file or folder that cannot be read is reported as Skipped, and the walk goes on.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, cast

from spamd.errors import SpamdError
from spamd.mailboxes import formats, mbox

STANDARD_INPUT = "-"
MAX_EXPANSION = 200  # mail compresses some five times

_MBOX_SUFFIX = re.compile(r"(?:\.mbo?x)?(?:\.(?:gz|bz2|xz|zst))?\Z")
_BOOKKEEPING = re.compile(
    r"dovecot(?:-[a-z]+[\w.-]*|\.(?:index|list|mailbox|map|sieve|svbin)[\w.-]*)(?<!\.eml)(?<!\.txt)"
    r"|courier(?:imap|pop)\w*|cyrus\.(?:index|cache|header|squat|annotations|expunge)"
    r"|subscriptions|maildirsize|maildirfolder|msgFilterRules\.dat|.*\.msf"
)
_NOT_HAM = re.compile(
    r"junk(?: e-?mail| mail)?|spam|bulk mail|trash|bin|drafts?"
    r"|deleted(?: items| messages)?|sent(?:[ -](?:items|messages|mail))?",
    re.IGNORECASE,
)
_TOO_LARGE = f"holds a message above {mbox.MAX_MESSAGE_BYTES >> 20} MiB, or expands beyond reason"


class Found(NamedTuple):
    source: str
    """The file, followed by `:N` for the Nth message of an mbox that holds several."""
    raw: bytes


class Skipped(NamedTuple):
    source: str
    reason: str
    remedy: str | None = None


def read_messages(paths: Iterable[str], *, as_ham: bool = False) -> Iterator[Found | Skipped]:
    """Every message at or below the paths. `as_ham` leaves out Junk, Trash, Drafts and Sent."""
    paths = [os.fspath(path) for path in paths]
    for path in paths:
        _check(path)
    return chain.from_iterable(_read_path(path, as_ham) for path in paths)


def read_whole(path: Path) -> Found | Skipped:
    """Return a file as one message, whatever it holds."""
    try:
        return Found(str(path), path.read_bytes())
    except OSError as error:
        return _unreadable(str(path), error)


def _check(path: str) -> None:
    if path == STANDARD_INPUT:
        if sys.stdin is None:
            raise SpamdError("standard input is closed; pipe a message in, or name a file")
        return
    try:
        os.stat(path)  # noqa: PTH116 - Path would take "" for the current folder
    except OSError as error:
        raise SpamdError(
            f"{path}: {error.strerror}; name a message, an mbox, a folder or a Maildir"
        ) from error


def _read_path(path: str, as_ham: bool) -> Iterator[Found | Skipped]:
    if path == STANDARD_INPUT:
        yield from read_stream(path, cast(BufferedReader, sys.stdin.buffer))
    elif Path(path).is_dir():
        yield from _read_tree(path, as_ham)
    else:
        yield from _read_file(path, single=_holds_single_messages(Path(path).parent))


def _read_tree(root: str, as_ham: bool) -> Iterator[Found | Skipped]:
    pending = [root]
    seen = set()  # symbolic links can lead in circles
    while pending:
        folder = Path(name := pending.pop())
        try:
            status = folder.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(name), key=_order)
        except OSError as error:
            yield _unreadable(name, error)
            continue
        is_maildir = _is_maildir(name)
        single = _holds_single_messages(folder)
        subfolders = []
        for entry in entries:
            if _is_passed_over(entry, is_maildir):
                continue
            if as_ham and _is_not_ham(entry):
                yield Skipped(entry.path, "Junk, Trash, Drafts or Sent", "name it to learn it")
            elif _is_folder(entry):
                subfolders.append(entry.path)
            elif obstacle := _why_not_mail(entry, is_maildir):
                yield Skipped(entry.path, *obstacle)
            else:
                yield from _read_listed_file(entry.path, single)
        pending += reversed(subfolders)


def _order(entry: os.DirEntry[str]) -> str:
    """By name, and MH's numbered files by number."""
    return entry.name.zfill(12) if entry.name.isdigit() else entry.name


def _is_maildir(folder: str) -> bool:
    cur, new, tmp = (os.path.isdir(f"{folder}/{name}") for name in ("cur", "new", "tmp"))  # noqa: PTH112
    return cur or (new and tmp)


def _holds_single_messages(folder: Path) -> bool:
    folder = folder.absolute()
    return folder.name in ("cur", "new") and _is_maildir(str(folder.parent))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere; _why_not_mail reports it
        return False


def _is_passed_over(entry: os.DirEntry[str], in_maildir: bool) -> bool:
    """Hidden files, MH's deleted mail and a Maildir's own files: nobody means these."""
    if entry.name.startswith((".", ",")):
        return not _is_maildir(entry.path)
    return in_maildir and (
        entry.name in ("tmp", "sieve") or bool(_BOOKKEEPING.fullmatch(entry.name))
    )


def _is_not_ham(entry: os.DirEntry[str]) -> bool:
    if _is_folder(entry):  # Maildir++ writes the folder Junk/Old as .Junk.Old
        return any(map(_NOT_HAM.fullmatch, entry.name.split(".")))
    return bool(_NOT_HAM.fullmatch(_MBOX_SUFFIX.sub("", entry.name)))


def _why_not_mail(entry: os.DirEntry[str], in_maildir: bool) -> formats.Obstacle | None:
    if not (os.path.isfile(entry) if entry.is_symlink() else entry.is_file()):  # noqa: PTH113
        return formats.Obstacle("not a regular file")
    if _BOOKKEEPING.fullmatch(entry.name):
        return formats.Obstacle("an index file, not mail")
    if in_maildir:
        return formats.Obstacle("in a Maildir but outside cur and new", "name it to read it")
    return None


def _read_listed_file(path: str, single: bool) -> Iterable[Found | Skipped]:
    """Read a small file of one message without a file object, which saves 9% of `check`."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, formats.BLOCK_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        return [_unreadable(path, error)]
    is_whole = len(data) < formats.BLOCK_BYTES and formats.is_surely_mail(data)
    if is_whole and (single or not mbox.may_be_mailbox(data)):
        return [Found(path, data)]
    return _read_file(path, single)


def _read_file(path: str, single: bool) -> Iterator[Found | Skipped]:
    try:
        with Path(path).open("rb") as file:
            yield from read_stream(path, file, single, os.fstat(file.fileno()).st_size)
    except OSError as error:
        yield _unreadable(path, error)


def read_stream(
    source: str, file: BufferedReader, single: bool = False, size: int = 0
) -> Iterator[Found | Skipped]:
    """Yield the messages in an open file. With `single`, it is never taken for an mbox.

    Its `size` on disk, if known, bounds how far it may expand.
    """
    try:
        first, blocks = formats.read_blocks(file)
        if obstacle := formats.find_obstacle(first):
            yield Skipped(source, *obstacle)
            return
        blocks = _at_most(mbox.MAX_MESSAGE_BYTES + MAX_EXPANSION * size, blocks) if size else blocks
        yield from _numbered(source, mbox.split_messages(blocks, single=single))
    except mbox.TooLargeError:
        yield Skipped(source, _TOO_LARGE)
    except (*formats.DAMAGE, OSError) as error:
        yield _unreadable(source, error)


def _at_most(limit: int, blocks: Iterator[bytes]) -> Iterator[bytes]:
    for block in blocks:
        limit -= len(block)
        if limit < 0:
            raise mbox.TooLargeError
        yield block


def _numbered(source: str, messages: Iterator[bytes]) -> Iterator[Found]:
    opening = list(islice(messages, 2))
    if len(opening) == 1:
        yield Found(source, opening[0])
        return
    for number, raw in enumerate(chain(opening, messages), 1):
        yield Found(f"{source}:{number}", raw)


def _unreadable(source: str, error: Exception) -> Skipped:
    if isinstance(error, FileNotFoundError):
        return Skipped(source, "moved or deleted meanwhile", "run the command again")
    if isinstance(error, PermissionError):
        return Skipped(source, "permission denied", "run the command as a user who may read it")
    if isinstance(error, OSError) and error.strerror:
        return Skipped(source, error.strerror.lower())
    return Skipped(source, "compressed, but damaged or cut short")
