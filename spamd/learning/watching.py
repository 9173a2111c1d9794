"""Learn what appears in the watched folders.

Only a message that is new in a folder is a lesson, so one that was undone or has expired stays
away. A label from any other teacher is never replaced.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from spamd.errors import SpamdError, describe
from spamd.files import replacing
from spamd.learning.lesson import Lesson, Taught
from spamd.learning.teacher import Teacher
from spamd.mailboxes.walk import Found, read_messages
from spamd.settings.schema import Settings
from spamd.store import ledger
from spamd.store.database import Database

TEACHER = "watched folders"


class Scan(msgspec.Struct):
    spam: Taught = msgspec.field(default_factory=Taught)
    ham: Taught = msgspec.field(default_factory=Taught)
    problems: list[str] = []


def last_changes(settings: Settings) -> list[int]:
    """Differs from the last call's if a message has come or gone. Reads no file."""
    moments = []
    for root in settings.learning.watch_spam + settings.learning.watch_ham:
        for place in (str(root), *(folder for folder, _, _ in os.walk(root))):
            with suppress(OSError):
                moments.append(Path(place).stat().st_mtime_ns)
    return moments


class Watcher:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._file = settings.state_dir / "watched"
        self._seen: dict[str, set[bytes]] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._seen = msgspec.msgpack.decode(self._file.read_bytes(), type=dict[str, set[bytes]])

    def scan(self) -> Scan:
        teacher, problems = Teacher(self._settings, self._database), list[str]()
        spam = self._arrivals(self._settings.learning.watch_spam, True, problems)
        ham = self._arrivals(self._settings.learning.watch_ham, False, problems)
        scan = Scan(
            teacher.teach(spam, teacher=TEACHER), teacher.teach(ham, teacher=TEACHER), problems
        )
        with replacing(self._file) as file:
            file.write(msgspec.msgpack.encode(self._seen))
        return scan

    def _arrivals(
        self, folders: tuple[Path, ...], is_spam: bool, problems: list[str]
    ) -> Iterator[Lesson]:
        for folder in folders:
            key = f"{'spam' if is_spam else 'ham'} {folder}"
            before, present = self._seen.get(key, set()), set()
            try:
                messages = read_messages([str(folder)], as_ham=not is_spam)
            except SpamdError as error:
                problems.append(describe(error))
                continue
            for found in messages:
                if not isinstance(found, Found):
                    continue
                lesson = Lesson.on(found.raw, is_spam)
                present.add(lesson.identity)
                if lesson.identity not in before and not self._is_settled(lesson):
                    yield lesson
            # A folder that looks empty may only be unmounted or unreadable for now.
            self._seen[key] = present or before

    def _is_settled(self, lesson: Lesson) -> bool:
        with self._database.reading() as connection:
            return ledger.taught_by_others(connection, TEACHER, lesson.identity)
