"""Read and write the token counts, and the record of which messages they include."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Column, Connection, MetaData, Select, Table, delete, inspect, select

from spamd.bayes.model import ROW, Rows, merge_rows
from spamd.bayes.tokens import Ids
from spamd.store.bulk import chunks, insert_columns, insert_rows
from spamd.store.database import Database
from spamd.store.tables import counted, left_out, recent_tokens, tokens

_FIELDS = ("id", "spam", "ham", "weight")
_PAGE = 100_000  # rows read at a time
_NEXT_PREFIX = "tokens_next_"


def look_up(connection: Connection, ids: Ids) -> Rows:
    """Return the rows of those `ids` that have one."""
    rows = np.zeros(0, ROW)
    for table in (tokens, recent_tokens):
        for chunk in chunks(ids.tolist()):
            rows = merge_rows(rows, _rows(connection, _all(table).where(table.c.id.in_(chunk))))
    return rows


def save_recent(connection: Connection, rows: Rows, generation: int) -> None:
    for chunk in chunks(rows["id"].tolist()):
        connection.execute(delete(recent_tokens).where(recent_tokens.c.id.in_(chunk)))
    generations = np.full(len(rows), generation, np.int64)
    insert_columns(connection, recent_tokens, [*_columns(rows), generations])


def recent_rows(connection: Connection, after_generation: int) -> Rows:
    newer = recent_tokens.c.generation > after_generation
    return _rows(connection, _all(recent_tokens).where(newer))


def base_rows(database: Database) -> Rows:
    """Return the rows of the last rebuild. If another ends meanwhile, they are a mix of the two."""
    pages, last_id = [], -1
    while True:
        query = _all(tokens).where(tokens.c.id > last_id).order_by(tokens.c.id).limit(_PAGE)
        with database.reading() as connection:
            pages.append(_rows(connection, query))
        if not len(pages[-1]):
            return np.concatenate(pages)
        last_id = int(pages[-1]["id"][-1])


def fill_next_table(database: Database, pages: Iterable[Rows]) -> Table:
    """Store a rebuild's rows beside the live ones, under the rebuild lock.

    Each page has its own transaction, so that no other writer waits long.
    """
    # Postgres builds an index faster from a full table; in SQLite, the key is the table.
    has_key = database.engine.dialect.name == "sqlite"
    columns = [
        Column(column.name, column.type, nullable=False, primary_key=has_key and column.primary_key)
        for column in tokens.columns
    ]
    table = Table(_NEXT_PREFIX + os.urandom(8).hex(), MetaData(), *columns)
    with database.writing() as connection:
        for name in inspect(connection).get_table_names():
            if name.startswith(_NEXT_PREFIX):  # left by a rebuild that was killed
                _drop(connection, name)
        table.create(connection)
    for page in pages:
        with database.writing() as connection:
            insert_columns(connection, table, _columns(page))
    if not has_key:
        with database.writing() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD PRIMARY KEY (id)")
    return table


def switch_to(connection: Connection, table: Table) -> None:
    """Make the table from `fill_next_table` the live one."""
    _drop(connection, tokens.name)
    connection.exec_driver_sql(f"ALTER TABLE {table.name} RENAME TO {tokens.name}")
    connection.execute(delete(recent_tokens))


def counted_as(connection: Connection, identity: bytes) -> bool | None:
    return connection.scalars(
        select(counted.c.is_spam).where(counted.c.identity == identity)
    ).first()


def all_counted(connection: Connection) -> dict[bytes, bool]:
    return {row.identity: row.is_spam for row in connection.execute(select(counted))}


def mark_counted(connection: Connection, labels: Mapping[bytes, bool | None]) -> None:
    """Note the label under which each message is counted; None means that it is not."""
    for chunk in chunks(labels):
        connection.execute(delete(counted).where(counted.c.identity.in_(chunk)))
    insert_rows(connection, counted, [row for row in labels.items() if row[1] is not None])


def mark_left_out(connection: Connection, reasons: Mapping[int, str]) -> None:
    """Note why each of these lessons, and no other, is not counted."""
    stored = {row.lesson: row.reason for row in connection.execute(select(left_out))}
    for chunk in chunks(lesson for lesson, _ in stored.items() - reasons.items()):
        connection.execute(delete(left_out).where(left_out.c.lesson.in_(chunk)))
    new = reasons.items() - stored.items()
    insert_rows(connection, left_out, [(lesson, str(reason)) for lesson, reason in new])


def _drop(connection: Connection, name: str) -> None:
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"DROP TABLE {name}")
        return
    # These pages hold no text, and zeroing them would write the whole table once more.
    connection.exec_driver_sql("PRAGMA secure_delete = FAST")
    try:
        connection.exec_driver_sql(f"DROP TABLE {name}")
    finally:
        connection.exec_driver_sql("PRAGMA secure_delete = ON")


def _columns(rows: Rows) -> list[NDArray[Any]]:
    return [rows["id"], rows["spam"].astype(np.int32), rows["ham"].astype(np.int32), rows["weight"]]


def _all(table: Table) -> Select[int, int, int, float]:
    return select(*(table.c[name] for name in _FIELDS))


def _rows(connection: Connection, query: Select[int, int, int, float]) -> Rows:
    with connection.execute(query) as result:
        return np.array(result.cursor.fetchall(), ROW)  # NumPy takes the driver's plain tuples
