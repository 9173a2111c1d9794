"""The tables of the history of verdicts.

A new fact about a verdict is a column of `entries`, a migration, and a field of the same name in
`recorder.Record`. With those it is stored, read back and shown by `--json`.

An entry's key is its moment, in nanoseconds since 1970. So the newest entries, a page, a span of
time and whatever has expired are each one range of keys, however long the history grows.
"""

import math
from enum import IntEnum

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    text,
)

from spamd.filtering.decision import Verdict
from spamd.store.tables import Id, metadata

SECOND = 10**9
HOUR = 3600 * SECOND
END_OF_TIME = 2**63 - 1

JUDGED = (Verdict.HAM, Verdict.UNSURE, Verdict.SPAM)

BANDS = 24
DECADES = 4  # the bands reach from odds of 1:10,000 to 10,000:1


class Role(IntEnum):
    """An address's `position`, if it is not that of a recipient, who count from 0."""

    SENDER = -2  # of the envelope
    AUTHOR = -1  # the address in From


def position_among_bands(probability: float) -> float:
    """Place a score from 0 to BANDS by its log odds, since most lie very near 0 or 1."""
    decades = math.log10((probability + 1e-12) / (1 - probability + 1e-12))
    return min(max((decades / DECADES + 1) / 2, 0), 1) * BANDS


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


entries = Table(
    "history",
    metadata,
    Column("moment", Id, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("action", Text, nullable=False),
    Column("rule", Text),
    Column("protocol", Text, nullable=False),
    Column("queue_id", Text),
    Column("client", Text),
    Column("subject", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sender", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("likeness", BigInteger),  # by which a new lesson finds this entry
    Column("identity", LargeBinary),  # the ledger's, once the text is kept or a lesson has come
    Column("other_verdict", Text),  # in shadow mode: spam, ham or silent
    Column("other_field", Text),
    Column("disputed", Boolean, nullable=False),  # the other filter disagreed
    Column("corrected", Boolean, nullable=False),  # a later lesson disagreed
    Column("reasons", Text),  # all that applied, one a line
    Column("author_name", Text),
    Column("message_id", Text),  # without its angle brackets
    Column("cause", Text),  # why it was deferred or refused
    Index("history_by_id", "id"),
    Index("history_by_likeness", "likeness"),
    Index("history_by_verdict", "verdict", "moment"),
    _partial_index("history_by_queue_id", "queue_id IS NOT NULL", "queue_id"),
    _partial_index("history_by_message_id", "message_id IS NOT NULL", "message_id"),
    _partial_index("history_deferred", "cause IS NOT NULL", "moment"),
    _partial_index("history_disputed", "disputed", "moment"),
    _partial_index("history_corrected", "corrected", "moment"),
)

addresses = Table(
    "history_addresses",
    metadata,
    Column("moment", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("mailbox", Text, nullable=False),  # one name for all spellings
    Column("spelled", Text),  # if not as the mailbox is
    Index("history_addresses_by_mailbox", "mailbox", "moment"),
    sqlite_with_rowid=False,
)

texts = Table(
    "history_texts",
    metadata,
    Column("moment", Id, primary_key=True, autoincrement=False),
    Column("doubt", SmallInteger),  # 0 at either end, 500 at one half; 500 more if unfamiliar
    Column("strongest", LargeBinary, nullable=False),
    Column("extract", LargeBinary, nullable=False),
    Index("history_texts_by_doubt", "doubt", "moment"),
)

# Apart from the entries, since a search for a word reads every row.
words = Table(
    "history_words",
    metadata,
    Column("moment", Id, primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
)

# What became of held mail. An event may be here before its entry is.
events = Table(
    "history_events",
    metadata,
    Column("id", Text, primary_key=True),  # the entry's
    Column("recipient", Text, primary_key=True),  # a mailbox, or empty for all
    Column("moment", BigInteger, primary_key=True, autoincrement=False),
    Column("what", Text, nullable=False),
    Column("by", Text),
    Index("history_events_by_moment", "moment"),
    sqlite_with_rowid=False,
)

# Sums of the entries, so that charts need not read them.
hours = Table(
    "history_hours",
    metadata,
    Column("hour", Integer, primary_key=True, autoincrement=False),  # since 1970
    Column("verdict", Text, primary_key=True),
    Column("band", SmallInteger, primary_key=True, autoincrement=False),  # -1: no score decided
    Column("other_verdict", Text, primary_key=True),  # empty outside shadow mode
    Column("messages", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# One row: how far the ledger has been compared with the verdicts.
progress = Table(
    "history_progress",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("last_lesson", BigInteger, nullable=False),
)
