"""Learn what appears in the watched folders.

Only a message that is new in a folder is a lesson, so one that was undone or has expired stays
away. A person's label is never replaced.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from spamd.errors import SpamdError, describe
from spamd.files import replacing
from spamd.learning.lesson import WATCHED_FOLDERS, Lesson, Taught, lessons_on
from spamd.learning.teacher import Teacher
from spamd.logs import log
from spamd.mailboxes.walk import Found, Skipped, read_lessons
from spamd.settings.schema import Settings

_Seen = dict[str, set[bytes]]  # the messages that each folder held at the last scan


def last_changes(settings: Settings) -> list[int]:
    """Return times that differ from the last call's if a message has come or gone."""
    moments = []
    for root in settings.learning.watch_spam + settings.learning.watch_ham:
        for place in (str(root), *(folder for folder, _, _ in os.walk(root))):
            with suppress(OSError):
                moments.append(Path(place).stat().st_mtime_ns)
    return moments


def scan_folders(teacher: Teacher) -> dict[str, Taught]:
    """Teach what is new, as one batch for each label. Whatever cannot be read is logged."""
    file, watched = teacher.settings.state_dir / "watched", teacher.settings.learning
    seen: _Seen = {}
    with suppress(FileNotFoundError, msgspec.DecodeError):
        seen = msgspec.msgpack.decode(file.read_bytes(), type=_Seen)
    results, domains = {}, teacher.settings.our_domains
    for label, folders in (("spam", watched.watch_spam), ("ham", watched.watch_ham)):
        lessons = (
            lesson for folder in folders for lesson in _arrivals(folder, label, seen, domains)
        )
        results[label] = teacher.teach(lessons, teacher=WATCHED_FOLDERS)
        for skipped in results[label].skipped:
            _log_skipped(skipped)
    with replacing(file) as new:
        new.write(msgspec.msgpack.encode(seen))
    return results


def _arrivals(folder: Path, label: str, seen: _Seen, domains: set[str]) -> Iterator[Lesson]:
    key = f"{label} {folder}"
    before, present = seen.get(key, set()), set()
    try:
        walk = read_lessons([str(folder)], is_spam=label == "spam", our_domains=domains)
    except SpamdError as error:
        log.warning("watching_failed", problem=describe(error))
        return
    messages = (found for found in walk if isinstance(found, Found))
    for lesson in lessons_on(messages, label == "spam", _log_skipped):
        present.add(lesson.identity)
        if lesson.identity not in before:
            yield lesson
    # A folder that looks empty may only be unmounted or unreadable for now.
    seen[key] = present or before


def _log_skipped(skipped: Skipped) -> None:
    log.warning("watching_failed", problem=f"skipped {skipped.source}: {skipped.reason}")
