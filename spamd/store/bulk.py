"""Move many rows at once, faster than a statement for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table

T = TypeVar("T")

_ROWS_IN_A_STATEMENT = 150  # more gain little, and each length is a cached statement
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"


def chunks(items: Iterable[T], size: int = 900) -> Iterator[list[T]]:
    """Split into lists, by default as long as any database takes in an IN list."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def insert_named(connection: Connection, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    """Insert rows that have each column's value under its name. Other keys are ignored."""
    insert_rows(connection, table, list(map(itemgetter(*table.c.keys()), rows)))


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert rows that have the table's columns in its order."""
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, list(chain.from_iterable(rows)))
        return
    with _cursor(connection) as cursor, cursor.copy(f"COPY {_target(table)} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def insert_columns(connection: Connection, table: Table, columns: Sequence[NDArray[Any]]) -> None:
    """Insert the table's columns in its order, each array as wide in bytes as its SQL type."""
    if connection.dialect.name == "sqlite":
        values = np.empty((len(columns[0]), len(columns)), object)
        for place, column in enumerate(columns):
            values[:, place] = column
        _insert_values(connection, table, values.ravel().tolist())
        return
    command = f"COPY {_target(table)} FROM STDIN (FORMAT BINARY)"
    with _cursor(connection) as cursor, cursor.copy(command) as copy:
        copy.write(_COPY_HEADER + _copy_records(columns) + _COPY_TRAILER)


def _insert_values(connection: Connection, table: Table, values: list[Any]) -> None:
    width = len(table.columns)
    marks = f"({','.join('?' * width)})"
    step = width * _ROWS_IN_A_STATEMENT
    cursor = _cursor(connection)
    for start in range(0, len(values), step):
        part = values[start : start + step]
        all_marks = ",".join([marks] * (len(part) // width))
        cursor.execute(f"INSERT INTO {_target(table)} VALUES {all_marks}", part)


def _copy_records(columns: Sequence[NDArray[Any]]) -> bytes:
    """Postgres's binary format: the number of fields, then each one's length and value."""
    fields: list[Any] = [np.int16(len(columns))]
    for column in columns:
        fields += [np.int32(column.itemsize), column]
    layout = [(f"f{n}", field.dtype.newbyteorder(">")) for n, field in enumerate(fields)]
    records = np.empty(len(columns[0]), layout)
    for (name, _), field in zip(layout, fields, strict=True):
        records[name] = field
    return records.tobytes()


def _target(table: Table) -> str:
    """Name the columns too: a migration adds its own at the end, whatever the table's order."""
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    return f"{table.name} ({names})"


def _cursor(connection: Connection) -> Any:
    return connection.connection.cursor()
