"""The one row that says how far the ledger and the model have come.

Every change to either locks this row first. So writers on all hosts take turns, cannot deadlock,
and number their lessons in the order of their commits; and one cheap query shows any change.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from sqlalchemy import Connection, Executable, select, update

from spamd.bayes.model import Summary
from spamd.store import tables
from spamd.store.database import Database


class Rebuild(msgspec.Struct, frozen=True):
    """What a rebuild saw and made. The time in its summary tells it from any other database's."""

    last_lesson: int = 0
    ledger_size: int = 0  # lessons that stood
    summary: Summary = Summary()


class State(msgspec.Struct):
    last_batch: int
    last_lesson: int
    rebuild_requests: int  # changes to the ledger that only a rebuild brings into the model
    rebuild: Rebuild  # the last one
    summary: Summary  # of its model with the single lessons since

    @property
    def new_lessons(self) -> int:
        return self.last_lesson - self.rebuild.last_lesson

    def suits(self, fingerprint: str) -> bool:
        """Say whether the token counts, if there are any, are from this tokenizer."""
        return self.summary.generation == 0 or self.summary.tokenizer == fingerprint


_READ = select(*(tables.state.c[name] for name in State.__struct_fields__))


def read_state(connection: Connection, query: Executable = _READ) -> State:
    last_batch, last_lesson, requests, rebuild, summary = connection.execute(query).one()
    return State(
        last_batch,
        last_lesson,
        requests,
        msgspec.json.decode(rebuild or "{}", type=Rebuild),
        msgspec.json.decode(summary or "{}", type=Summary),
    )


def current_state(database: Database) -> State:
    with database.reading() as connection:
        return read_state(connection)


@contextmanager
def changing(database: Database) -> Iterator[tuple[Connection, State]]:
    """Open a transaction under the lock. Changes to the state are saved with it."""
    with database.writing() as connection:
        state = read_state(connection, _READ.with_for_update())
        before = msgspec.structs.asdict(state)
        yield connection, state
        if (values := msgspec.structs.asdict(state)) != before:
            for name in ("rebuild", "summary"):
                values[name] = msgspec.json.encode(values[name]).decode()
            connection.execute(update(tables.state).values(values))
