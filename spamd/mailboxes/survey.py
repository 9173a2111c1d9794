"""Go through a site's mailboxes, and choose the messages that a person has vouched for.

Only what is new since the last survey counts, and from a large site only a recent sample. A
folder that cannot be read is noted as a problem, and the survey goes on.
"""

import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from heapq import nlargest
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from spamd.errors import SpamdError
from spamd.mailboxes.flags import Flags, objection, role_by_flags, was_called_spam
from spamd.mailboxes.folders import Entry, Folder
from spamd.mailboxes.roles import Role, role_of
from spamd.mailboxes.walk import Found, Skipped, unreadable

LOPSIDED = 3  # in a sample, one label may outnumber the other so many times...
BALANCED_FROM = 3_000  # ...or have so many messages, so that a site without Junk learns its ham
FAIR_SHARES = 3  # so many users' shares of the sample are open to one user before others' old mail
SENT_LIMIT = 50_000  # only their headers are read

UNREAD = "unread"
FILED = "filed by a spam filter, and never opened"
NOT_SAMPLED = "older than the sample"
_TAUGHT = (Role.JUNK, Role.KEPT, Role.SENT)


class Bookmark(Struct, array_like=True):
    """How a survey left a folder."""

    stamp: str
    marks: bytes  # a hash of each message's key and flags
    noted_at: float


class Tally:
    """What became of one folder's messages."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.whole: str | None = None
        """Why all of the folder was left out, if it was."""
        self.is_unchanged = False
        self.new = 0
        self.taught: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.stamp = ""
        self.marks = array("Q")


class Chosen(NamedTuple):
    tally: Tally
    role: Role
    entry: Entry


class Survey:
    """`limit` is the most messages of each label. `bookmarks` are by a hash of the place."""

    def __init__(self, bookmarks: Mapping[int, Bookmark], limit: int) -> None:
        self.tallies: list[Tally] = []
        self.problems: list[Skipped] = []
        self._bookmarks = bookmarks
        self._limits = {Role.JUNK: limit, Role.KEPT: limit, Role.SENT: SENT_LIMIT}
        self._candidates: dict[Role, list[Chosen]] = {role: [] for role in _TAUGHT}

    def choose(self, folders: Iterable[Folder | Skipped]) -> list[Chosen]:
        """List the folders, and return the sample."""
        for folder in folders:
            if isinstance(folder, Skipped):
                self.problems.append(folder)
            else:
                self._visit(folder)
        for role, other in ((Role.JUNK, Role.KEPT), (Role.KEPT, Role.JUNK)):
            balanced = max(LOPSIDED * len(self._candidates[other]), BALANCED_FROM)
            self._limits[role] = min(self._limits[role], balanced)
        return [each for role in _TAUGHT for each in self._thin_out(role, self._limits[role])]

    def read(self, sample: Iterable[Chosen]) -> Iterator[tuple[Chosen, Found]]:
        """Read the sample. What cannot be read now is new again at the next survey."""
        by_folder: dict[Tally, list[Chosen]] = {tally: [] for tally in self.tallies}
        for chosen in sample:
            by_folder[chosen.tally].append(chosen)
        for tally, some in by_folder.items():
            if some:
                yield from self._read_folder(tally, {chosen.entry: chosen for chosen in some})

    def bookmarks(self) -> dict[int, Bookmark]:
        """Return the bookmarks of the folders that were there, for the next survey."""
        found, now = {}, time.time()
        for tally in self.tallies:
            key = digest(tally.folder.place)
            if not (tally.whole or tally.is_unchanged):
                found[key] = Bookmark(tally.stamp, tally.marks.tobytes(), now)
            elif old := self._bookmarks.get(key):
                found[key] = Bookmark(old.stamp, old.marks, now)
        return found

    def _visit(self, folder: Folder) -> None:
        self.tallies.append(tally := Tally(folder))
        if folder.role not in _TAUGHT:
            tally.whole = folder.role.value
        elif folder.role is Role.KEPT and not _is_a_persons(folder.user):
            tally.whole = "in a mailbox that is named like Junk or Trash"
        else:
            try:
                self._list(tally)
            except (OSError, SpamdError) as error:
                self.problems.append(problem := unreadable(folder.place, error, is_folder=True))
                tally.whole = problem.reason

    def _list(self, tally: Tally) -> None:
        folder = tally.folder
        tally.stamp, before = folder.stamp(), self._bookmarks.get(digest(folder.place))
        if before and before.stamp == tally.stamp:
            tally.is_unchanged = True
            return
        known = set(array("Q", before.marks if before else b""))

        def wanted(key: str, flags: Flags) -> bool:
            tally.marks.append(mark := digest(key, flags))
            if mark in known:
                return False
            tally.new += 1
            if reason := _why_not(folder.role, flags):
                tally.left_out[reason] += 1
            return not reason

        most = max(self._limits.values())
        entries = nlargest(most, folder.entries(wanted), key=lambda entry: entry.arrived)
        tally.left_out[NOT_SAMPLED] += tally.new - tally.left_out.total() - len(entries)
        filed = self._filed_by_a_filter(folder, entries)
        tally.left_out[FILED] += len(filed)
        for entry in entries:
            if entry not in filed:
                role = _role(folder.role, entry.flags)
                self._candidates[role].append(Chosen(tally, role, entry))
        for role, limit in self._limits.items():
            if (
                len(self._candidates[role]) > 6 * limit
            ):  # so that memory does not grow with the site
                self._thin_out(role, 3 * limit)

    def _filed_by_a_filter(self, folder: Folder, entries: list[Entry]) -> set[Entry]:
        """Find the Junk that nobody has looked at. A filter would learn its own mistakes there."""
        unseen = [entry for entry in entries if _is_unseen_junk(folder.role, entry.flags)]
        return {
            entry
            for entry, found in (folder.read(unseen, header_only=True) if unseen else ())
            if isinstance(found, Found) and was_called_spam(found.raw)
        }

    def _thin_out(self, role: Role, limit: int) -> list[Chosen]:
        """Keep the newest, but let no one user's mail crowd out the others'."""
        candidates = sorted(self._candidates[role], key=lambda each: -each.entry.arrived)
        users = {each.tally.folder.user for each in candidates}
        share, taken = FAIR_SHARES * limit // max(len(users), 1) + 1, Counter[str]()

        def turn(each: Chosen) -> int:
            taken[each.tally.folder.user] += 1
            return (taken[each.tally.folder.user] - 1) // share

        candidates.sort(key=turn)
        for dropped in candidates[limit:]:
            dropped.tally.left_out[NOT_SAMPLED] += 1
        self._candidates[role] = candidates[:limit]
        return self._candidates[role]

    def _read_folder(
        self, tally: Tally, due: dict[Entry, Chosen]
    ) -> Iterator[tuple[Chosen, Found]]:
        header_only, failed = tally.folder.role is Role.SENT, []
        reason = "moved or deleted meanwhile"
        try:
            for entry, found in tally.folder.read(list(due), header_only=header_only):
                chosen = due.pop(entry)
                if isinstance(found, Found):
                    yield chosen, found
                else:
                    self.problems.append(found)
                    tally.left_out[found.reason] += 1
                    failed.append(entry)
        except (OSError, SpamdError) as error:
            self.problems.append(problem := unreadable(tally.folder.place, error, is_folder=True))
            reason = problem.reason
        tally.left_out[reason] += len(due)
        if missed := {digest(entry.key, entry.flags) for entry in (*due, *failed)}:
            tally.stamp = ""
            tally.marks = array("Q", (mark for mark in tally.marks if mark not in missed))


def digest(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"), seed)


def _is_a_persons(mailbox: str) -> bool:
    """The inbox of `spam@` holds no ham. Google Takeout's long name only mentions Spam."""
    role = role_of([mailbox.partition("@")[0]])
    return role is Role.KEPT or (role is Role.UNCLEAR and " " in mailbox)


def _role(folder: Role, flags: Flags) -> Role:
    return role_by_flags(flags) if folder is Role.KEPT else folder


@cache
def _is_unseen_junk(folder: Role, flags: Flags) -> bool:
    return _role(folder, flags) is Role.JUNK and not flags & Flags.SEEN


@cache
def _why_not(folder: Role, flags: Flags) -> str | None:
    """Return why a message with these flags, in a folder with this role, is no lesson."""
    role = _role(folder, flags)
    if reason := objection(flags, is_spam=role in (Role.JUNK, Role.SENT)):
        return reason
    if role is Role.JUNK and flags & Flags.NOT_JUNK and not flags & Flags.JUNK:
        return "in Junk, but marked as not junk"
    return UNREAD if role is Role.KEPT and not flags & Flags.SEEN else None
