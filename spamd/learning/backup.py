"""Write the ledger to one file, and read it back into either kind of database.

The file is a zstd stream with a checksum. It holds a line that names the format, then frames of
a four-byte length and a MessagePack list of a table's name and some of its rows, then an empty
frame. The model is left out, since a rebuild gives it back.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard
from sqlalchemy import Connection, Table, delete, exists, func, select

from spamd.errors import SpamdError
from spamd.store.bulk import insert_rows
from spamd.store.database import Database
from spamd.store.state import changing
from spamd.store.tables import batches, lessons, messages

_FORMAT = b"spamd backup 1\n"
_TABLES = {
    str(table.name): table for table in (batches, messages, lessons)
}  # as references require
_ROWS_IN_A_FRAME = 1000


class BadBackup(SpamdError):
    """The file is no whole backup. The database has not changed."""


def back_up(database: Database, file: IO[bytes]) -> int:
    """The ledger at one moment, while others go on writing. Returns the number of lessons."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with database.reading() as connection, compressor.stream_writer(file, closefd=False) as stream:
        stream.write(_FORMAT)
        for name, table in _TABLES.items():
            result = connection.execute(select(table).execution_options(yield_per=_ROWS_IN_A_FRAME))
            for rows in result.partitions():
                frame = msgspec.msgpack.encode((name, list(map(tuple, rows))))
                stream.write(len(frame).to_bytes(4) + frame)
        stream.write(bytes(4))
        return _count(connection)


def restore(database: Database, file: IO[bytes], *, overwrite: bool) -> int:
    """All or nothing; a rebuild must follow. Returns the number of lessons."""
    with database.lock("rebuild"), changing(database) as (connection, state):
        if not overwrite and connection.scalar(select(exists(select(lessons)))):
            raise SpamdError(
                f"database {database.name} already has lessons; add --force to replace them"
            )
        for table in reversed(_TABLES.values()):
            connection.execute(delete(table))
        # The numbers of lessons only ever rise: readers of the ledger keep their place by them.
        offset = state.last_lesson
        for table, rows in _frames(file):
            if table is lessons:
                rows = [[offset + number, *rest, True] for number, *rest, _bulk in rows]
            insert_rows(connection, table, rows)
        state.last_lesson = connection.scalar(select(func.max(lessons.c.id))) or offset
        last_batch = connection.scalar(select(func.max(batches.c.id))) or 0
        state.last_batch = max(state.last_batch, last_batch)
        state.rebuild_requests += 1
        restored = _count(connection)
    database.purge()
    return restored


def may_replace(path: Path) -> bool:
    """Whether this is an older backup, or an empty file that was made to hold one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.stat().st_size == 0 or _opened(file) is not None


def _opened(file: IO[bytes]) -> IO[bytes] | None:
    """The frames of a backup, or None if this is something else."""
    stream = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    with suppress(zstandard.ZstdError):
        if stream.read(len(_FORMAT)) == _FORMAT:
            return stream
    return None


def _frames(file: IO[bytes]) -> Iterator[tuple[Table, list[list[Any]]]]:
    if (stream := _opened(file)) is None:
        raise BadBackup(
            "this is not a backup, or is from a newer spamd; use one from `spamd backup`"
        )
    try:
        while (length := stream.read(4)) != bytes(4):
            frame = stream.read(int.from_bytes(length))
            name, rows = msgspec.msgpack.decode(frame, type=tuple[str, list[list[Any]]])
            yield _TABLES[name], rows
        stream.read(1)  # reaches the checksum
    except (KeyError, msgspec.DecodeError, zstandard.ZstdError):
        raise BadBackup("the backup is cut short or damaged; use another copy") from None


def _count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(lessons)).scalar_one()
