"""Lessons on their way from a worker to the learner. They wait on disk, and need no database."""

from pathlib import Path
from typing import Literal

import msgspec

from spamd.settings.schema import Settings
from spamd.spool import Spool

Label = Literal["spam", "ham"]


class Queued(msgspec.Struct):
    raw: bytes
    label: Label | None
    user: str | None
    teacher: str


def queue_lesson(
    settings: Settings, raw: bytes, label: Label | None, user: str | None, teacher: str
) -> None:
    """Durable once this returns. Without a label, the message is to be forgotten."""
    user, teacher = user and _encodable(user), _encodable(teacher)
    Spool(settings.lesson_spool).put(msgspec.msgpack.encode(Queued(raw, label, user, teacher)))


def read_queued(entry: Path) -> Queued:
    return msgspec.msgpack.decode(entry.read_bytes(), type=Queued)


def _encodable(name: str) -> str:
    return name.encode(errors="replace").decode()
