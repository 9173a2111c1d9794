"""Find the messages under the paths that a user names, in a fixed order, changing nothing.

A file or folder that cannot be read is reported as Skipped, and the walk goes on. So is mail that
must not get the label for which it is read, such as Junk or deleted mail among ham.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, cast

from spamd.errors import SpamdError
from spamd.mail.header import BOM
from spamd.mailboxes import formats, mbox
from spamd.mailboxes.flags import Flags, MaildirFlags, header_flags, objection
from spamd.mailboxes.reports import read_report
from spamd.mailboxes.roles import Role, role_of, says_not_spam

STANDARD_INPUT = "-"
MAX_EXPANSION = 200  # mail compresses some five times

_MBOX_SUFFIX = re.compile(r"(?:\.(?:mbo?x|sbd))?(?:\.(?:gz|bz2|xz|zst))?\Z")
_MESSAGE_SUFFIXES = (".eml", ".txt")
_BOOKKEEPING = re.compile(
    r"dovecot(?:-[a-z]+[\w.-]*|\.(?:index|list|mailbox|map|sieve|svbin)[\w.-]*)(?<!\.eml)(?<!\.txt)"
    r"|courier(?:imap|pop)\w*|cyrus\.(?:index|cache|header|squat|annotations|expunge)"
    r"|subscriptions|maildirsize|maildirfolder|msgFilterRules\.dat|.*\.msf"
)
_NAME_IT = "name it to learn it"
_TOO_LARGE = f"holds a message above {mbox.MAX_MESSAGE_BYTES >> 20} MiB, or expands beyond reason"


class Found(NamedTuple):
    source: str
    """The file, followed by `:N` for the Nth message of an mbox that holds several."""
    raw: bytes


class Skipped(NamedTuple):
    source: str
    reason: str
    remedy: str | None = None
    is_folder: bool = False

    @property
    def explanation(self) -> str:
        return f"{self.reason}; {self.remedy}" if self.remedy else self.reason


def read_messages(paths: Iterable[str]) -> Iterator[Found | Skipped]:
    """Return every message at or below the paths."""
    return _read_paths(paths, None)


def read_lessons(
    paths: Iterable[str], *, is_spam: bool, our_domains: Collection[str] = ()
) -> Iterator[Found | Skipped]:
    """Return the messages that may get this label, and for a user's report, what it reports."""
    return _read_paths(paths, _Label(is_spam, our_domains))


def reported(
    found: Found, is_spam: bool, our_domains: Collection[str], *, is_alone: bool = False
) -> list[Found | Skipped]:
    """Return the messages that a user's report holds, or for any other mail, itself.

    A report that says the opposite of its label is left out, unless it was named alone.
    """
    report = None
    with suppress(Exception):  # whoever reads the message next meets the same fault, and names it
        report = read_report(found.raw, our_domains)
    # A colleague's forward in an inbox is good mail, whatever is attached to it.
    if report is None or (not is_spam and report.says_spam is None):
        return [found]
    if report.says_spam == (not is_spam) and not is_alone:
        return [Skipped(found.source, f"a user's report of {'ham' if is_spam else 'spam'}")]
    if not report.originals:
        remedy = "have it forwarded as an attachment, in .eml format"
        return [Skipped(found.source, "a report without the original message", remedy)]
    return [Found(f"{found.source}#{n}", raw) for n, raw in enumerate(report.originals, 1)]


def lessons_in(raw: bytes, is_spam: bool | None, our_domains: Collection[str]) -> list[bytes]:
    """Return the messages that teaching this one teaches, or with None, that forgetting it does."""
    items = reported(Found("", raw), is_spam is not False, our_domains, is_alone=True)
    found = [item.raw for item in items if isinstance(item, Found)]
    return list(dict.fromkeys([raw, *found])) if is_spam is None else found


class _Label(NamedTuple):
    """The label that mail is read for, and the checks that go with it."""

    is_spam: bool
    our_domains: Collection[str]

    def check(
        self, items: Iterable[Found | Skipped], flags: Flags | None, *, is_alone: bool = False
    ) -> Iterator[Found | Skipped]:
        """Without `flags`, each message has its own in its header."""
        for item in items:
            if isinstance(item, Skipped):
                yield item
                continue
            own = header_flags(item.raw) if flags is None else flags
            if reason := objection(own, is_spam=self.is_spam):
                yield Skipped(item.source, reason)
            elif self.is_spam and own & Flags.IN_GMAIL and not own & Flags.IN_JUNK:
                yield Skipped(item.source, "not in Gmail's Spam")
            else:
                yield from reported(item, self.is_spam, self.our_domains, is_alone=is_alone)


def _read_paths(paths: Iterable[str], label: _Label | None) -> Iterator[Found | Skipped]:
    paths = [os.fspath(path) for path in paths]
    for path in paths:
        _check(path)
    return chain.from_iterable(_read_path(path, label) for path in paths)


def read_whole(path: Path) -> Found | Skipped:
    """Return a file as one message, whatever it holds."""
    try:
        return Found(str(path), path.read_bytes())
    except OSError as error:
        return unreadable(str(path), error)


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


def _read_path(path: str, label: _Label | None) -> Iterator[Found | Skipped]:
    flags = None
    if path == STANDARD_INPUT:
        items = read_stream(path, cast(BufferedReader, sys.stdin.buffer))
    elif Path(path).is_dir():
        yield from _read_tree(path, label)
        return
    else:
        maildir = _maildir_flags(Path(path).parent)
        items = _read_file(path, single=bool(maildir))
        flags = maildir.of(path) if maildir else None
    for item in items:
        # Whoever hands us one message has labelled it, whatever its header claims.
        is_alone = flags is None and item.source == path
        own = Flags.NONE if is_alone else flags
        yield from label.check([item], own, is_alone=is_alone) if label else [item]


def _read_tree(root: str, label: _Label | None) -> Iterator[Found | Skipped]:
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
            yield unreadable(name, error, is_folder=True)
            continue
        in_maildir, maildir = is_maildir(name), _maildir_flags(folder)
        is_ham = label and not label.is_spam and not maildir
        names = telling_names(folder, entries) if is_ham else {}
        subfolders = []
        for entry in entries:
            if _is_passed_over(entry, in_maildir):
                continue
            obstacle = None if _is_folder(entry) else _why_not_mail(entry, in_maildir)
            if obstacle:
                yield Skipped(entry.path, *obstacle)
            elif is_ham and (role := _role(entry, names.get(entry.name))) is not Role.KEPT:
                yield Skipped(entry.path, role.value, _NAME_IT, is_folder=True)
            elif label and label.is_spam and not maildir and _is_named_as_ham(entry):
                yield Skipped(entry.path, "named as ham", _NAME_IT, is_folder=True)
            elif _is_folder(entry):
                subfolders.append(entry.path)
            else:
                items = read_file(entry.path, single=bool(maildir))
                flags = maildir.of(entry.name) if maildir and label else None
                yield from label.check(items, flags) if label else items
        pending += reversed(subfolders)


def levels_of(name: str) -> list[str]:
    """Split the name of a folder or an mbox. Maildir++ writes `Junk/Old` as `.Junk.Old`."""
    return [level for level in _MBOX_SUFFIX.sub("", name).split(".") if level]


def telling_names(folder: Path, entries: Iterable[os.DirEntry[str]]) -> dict[str, str]:
    """Return, for links and what they point to in this folder, the name that tells their role.

    Sites link `.Spam` to `.Junk` so that all mail programs share one folder.
    """
    names = {}
    for link in filter(os.DirEntry.is_symlink, entries):
        target = Path(os.path.realpath(link))
        for name in (link.name, target.name):
            if role_of(levels_of(name)) is not Role.KEPT:
                names[link.name] = name
                if target.parent == folder.resolve():
                    names[target.name] = name
    return names


def role_of_mbox(path: str, levels: list[str]) -> Role:
    """Google Takeout's one mbox has Spam and Trash in its name, but labels every message."""
    role = role_of(levels)
    with suppress(OSError):
        if role is Role.UNCLEAR and b"\nX-Gmail-Labels:" in first_block(path):
            return Role.KEPT
    return role


def first_block(path: str) -> bytes:
    """Return the start of a file, expanded if it is compressed."""
    with open(path, "rb", opener=formats.open_untouched) as file, suppress(*formats.DAMAGE):
        return formats.read_blocks(file)[0].removeprefix(BOM)
    return b""


def is_mbox(path: str) -> bool:
    try:
        return first_block(path).lstrip().startswith(b"From ")
    except OSError:
        return True  # so that it is reported


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name))


def _order(entry: os.DirEntry[str]) -> str:
    """Sort files by name, and MH's numbered files by number."""
    return entry.name.zfill(12) if entry.name.isdigit() else entry.name


def is_maildir(folder: str) -> bool:
    cur, new, tmp = (os.path.isdir(f"{folder}/{name}") for name in ("cur", "new", "tmp"))  # noqa: PTH112
    return cur or (new and tmp)


def _maildir_flags(folder: Path) -> MaildirFlags | None:
    """Return None unless this is a Maildir's `cur` or `new`, where each file is one message."""
    folder = folder.absolute()
    is_part = folder.name in ("cur", "new") and is_maildir(str(folder.parent))
    return MaildirFlags(folder.parent) if is_part else None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere; _why_not_mail reports it
        return False


def _is_passed_over(entry: os.DirEntry[str], in_maildir: bool) -> bool:
    """Hidden files, MH's deleted mail and a Maildir's own files: nobody means these."""
    if entry.name.startswith((".", ",")):
        return not is_maildir(entry.path)
    return in_maildir and (entry.name in ("tmp", "sieve") or is_bookkeeping(entry.name))


def _role(entry: os.DirEntry[str], alias: str | None) -> Role:
    levels = levels_of(alias or entry.name)
    if _is_folder(entry):
        return role_of(levels)
    if entry.name.endswith(_MESSAGE_SUFFIXES):
        return Role.KEPT
    role = role_of_mbox(entry.path, levels)
    # `Junk.old` is a folder, but a message may be named after the host `spam.example.com`.
    return role if role is Role.KEPT or len(levels) == 1 or is_mbox(entry.path) else Role.KEPT


def _is_named_as_ham(entry: os.DirEntry[str]) -> bool:
    if entry.name.endswith(_MESSAGE_SUFFIXES) or not says_not_spam(entry.name):
        return False
    return _is_folder(entry) or is_mbox(entry.path)


def _why_not_mail(entry: os.DirEntry[str], in_maildir: bool) -> formats.Obstacle | None:
    if not (os.path.isfile(entry) if entry.is_symlink() else entry.is_file()):  # noqa: PTH113
        return formats.Obstacle("not a regular file")
    if is_bookkeeping(entry.name):
        return formats.Obstacle("an index file, not mail")
    if in_maildir:
        return formats.Obstacle("in a Maildir but outside cur and new", "name it to read it")
    return None


def read_file(path: str, *, single: bool) -> Iterable[Found | Skipped]:
    """Read a small file of one message without a file object, which saves 9% of `check`."""
    try:
        descriptor = formats.open_untouched(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, formats.BLOCK_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        return [unreadable(path, error)]
    is_whole = len(data) < formats.BLOCK_BYTES and formats.is_surely_mail(data)
    if is_whole and (single or not mbox.may_be_mailbox(data)):
        return [Found(path, data)]
    return _read_file(path, single)


def _read_file(path: str, single: bool) -> Iterator[Found | Skipped]:
    try:
        with open(path, "rb", opener=formats.open_untouched) as file:
            yield from read_stream(path, file, single, os.fstat(file.fileno()).st_size)
    except OSError as error:
        yield unreadable(path, error)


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
        yield unreadable(source, error)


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


def unreadable(source: str, error: Exception, *, is_folder: bool = False) -> Skipped:
    remedy = None
    if isinstance(error, FileNotFoundError):
        reason, remedy = "moved or deleted meanwhile", "run the command again"
    elif isinstance(error, PermissionError):
        reason, remedy = "permission denied", "run the command as a user who may read it"
    elif isinstance(error, OSError) and error.strerror:
        reason = error.strerror.lower()
    elif isinstance(error, SpamdError):
        reason = str(error)
    else:
        reason = "compressed, but damaged or cut short"
    return Skipped(source, reason, remedy, is_folder)
