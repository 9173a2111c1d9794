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


class State(msgspec.Struct):
    last_batch: int
    last_lesson: int
    rebuilt_through: int  # the last lesson that the last rebuild saw
    rebuild_requests: int  # changes to the ledger that only a rebuild brings into the model
    rebuild_id: str  # random, so that no other database's snapshot passes for this one's
    ledger_size: int  # lessons that stood at the last rebuild
    retrained_at: float  # when old lessons last expired
    base_summary: Summary | None  # of the last rebuild
    summary: Summary | None  # with the single lessons since

    @property
    def new_lessons(self) -> int:
        return self.last_lesson - self.rebuilt_through

    def suits(self, fingerprint: str) -> bool:
        """Whether the token counts, if there are any, are from this tokenizer."""
        return self.summary is None or self.summary.tokenizer == fingerprint


_SUMMARIES = ("base_summary", "summary")
_READ = select(*(tables.state.c[name] for name in State.__struct_fields__))
_LOCK = _READ.with_for_update()


def read_state(connection: Connection, query: Executable = _READ) -> State:
    *plain, base_summary, summary = connection.execute(query).one()
    summaries = (
        text and msgspec.json.decode(text, type=Summary) for text in (base_summary, summary)
    )
    return State(*plain, *summaries)


def current_state(database: Database) -> State:
    with database.reading() as connection:
        return read_state(connection)


@contextmanager
def changing(database: Database) -> Iterator[tuple[Connection, State]]:
    """A transaction under the lock. Changes to the state are saved with it."""
    with database.writing() as connection:
        state = read_state(connection, _LOCK)
        before = msgspec.structs.asdict(state)
        yield connection, state
        if (values := msgspec.structs.asdict(state)) != before:
            for name in _SUMMARIES:
                values[name] = values[name] and msgspec.json.encode(values[name]).decode()
            connection.execute(update(tables.state).values(values))
