"""Write the ledger, lists and correspondents to one file, and read them into either database.

After a line that names the format come frames, each with its length and CRC. A frame holds a
table's name and some of its rows in MessagePack; the last marks the end. The extracts are already
compressed, and the model is left out, since a rebuild gives it back.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec
from sqlalchemy import Connection, Table, delete, func, select

from spamd.errors import SpamdError
from spamd.files import replacing_without_trace
from spamd.learning.sender_lists import note_change
from spamd.store.bulk import insert_rows
from spamd.store.database import Database
from spamd.store.state import changing
from spamd.store.tables import batches, correspondents, lessons, listed_senders, messages

_FORMAT = b"spamd backup 2\n"
_FORMATS = (_FORMAT, b"spamd backup 1\n")  # the first had only the ledger
_FRAME_HEAD = struct.Struct(">II")
_END = b"end"
_START_BYTES = 32  # up to the first table's name, which is `batches` if there are lessons
# In the order that their references require.
_TABLES = {
    str(table.name): table for table in (batches, messages, lessons, listed_senders, correspondents)
}
_ROWS_IN_A_FRAME = 1000

Frames = Iterator[tuple[Table, list[list[Any]]]]


class BadBackup(SpamdError):
    """The file is no whole backup. The database has not changed."""


def back_up(database: Database, file: IO[bytes]) -> int:
    """Write the ledger as of one moment, while others go on. Returns the number of lessons."""
    with database.reading() as connection:
        file.write(_FORMAT)
        for name, table in _TABLES.items():
            result = connection.execute(select(table).execution_options(yield_per=_ROWS_IN_A_FRAME))
            for rows in result.partitions():
                file.write(_framed(msgspec.msgpack.encode((name, list(map(tuple, rows))))))
        file.write(_framed(_END))
        return _count(connection)


def restore(database: Database, frames: Frames, *, overwrite: bool) -> int:
    """Restore all or nothing, and return the number of lessons. A rebuild must follow."""
    with database.lock("rebuild"), changing(database) as (connection, state):
        note_change(connection)
        had = _count(connection)
        if any(_count(connection, table) for table in _TABLES.values()) and not overwrite:
            raise SpamdError(
                f"database {database.name} has lessons, lists or correspondents; "
                "add --force to replace them"
            )
        for table in reversed(_TABLES.values()):
            connection.execute(delete(table))
        # The numbers of lessons only ever rise: readers of the ledger keep their place by them.
        offset = state.last_lesson
        for table, rows in frames:
            if table is lessons:
                rows = [[offset + number, *rest, True] for number, *rest, _bulk in rows]
            insert_rows(connection, table, rows)
        state.last_lesson = connection.scalar(select(func.max(lessons.c.id))) or offset
        last_batch = connection.scalar(select(func.max(batches.c.id))) or 0
        state.last_batch = max(state.last_batch, last_batch)
        state.rebuild_requests += 1
        if not (restored := _count(connection)) and had:
            raise BadBackup(
                f"the backup holds no lessons, and would erase the {had:,} in {database.name}; "
                "use another copy"
            )
    database.purge()
    return restored


def read_backup(file: IO[bytes]) -> Frames:
    """Check at once that the file is a backup, and each frame as it is read."""
    if file.read(len(_FORMAT)) not in _FORMATS:
        raise BadBackup("this is not a backup, or is from a newer spamd; name another file")
    frames = map(msgspec.msgpack.decode, iter(lambda: _next_frame(file), _END))
    return ((_TABLES[name], rows) for name, rows in frames)


def save_backup(database: Database, path: Path) -> int:
    """Take the place of an older backup or an empty file, but of nothing else."""
    if not path.parent.is_dir():
        raise SpamdError(f"{path.parent}: no such folder; create it or name another")
    start = b""
    if path.is_file():
        with path.open("rb") as older:
            start = older.read(_START_BYTES)
    if path.exists() and not (path.is_file() and start[: len(_FORMAT)] in (*_FORMATS, b"")):
        raise SpamdError(f"{path} exists and is not a backup; name another file")
    with replacing_without_trace(path.resolve()) as file:
        count = back_up(database, file)
        if not count and batches.name.encode() in start:
            raise SpamdError(
                f"database {database.name} has no lessons, and {path} has some; check that this is "
                "the right database, or name another file"
            )
    return count


def _framed(data: bytes) -> bytes:
    return _FRAME_HEAD.pack(len(data), zlib.crc32(data)) + data


def _next_frame(file: IO[bytes]) -> bytes:
    with suppress(struct.error):
        length, checksum = _FRAME_HEAD.unpack(file.read(_FRAME_HEAD.size))
        if (data := file.read(length)) and zlib.crc32(data) == checksum:
            return data
    raise BadBackup("the backup is cut short or damaged; use another copy")


def _count(connection: Connection, table: Table = lessons) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
