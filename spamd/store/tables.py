"""The tables of the ledger and of the model that is computed from it.

A change here needs a migration in ``migrations/versions``. Times are seconds since 1970.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# SQLite stores a row under its primary key only if the type is spelled INTEGER (64 bits there).
Id = BigInteger().with_variant(Integer(), "sqlite")

# The ledger: who taught what, and when.

batches = Table(
    "batches",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("teacher", Text, nullable=False),
    Column("taught_at", Double, nullable=False),
)

messages = Table(
    "messages",
    metadata,
    Column("identity", LargeBinary, primary_key=True),
    Column("extract", LargeBinary, nullable=False),
)

# The newest lesson on a message in a scope stands. Older ones stay, for undo to bring back.
lessons = Table(
    "lessons",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("batch", BigInteger, ForeignKey("batches.id"), nullable=False),
    Column("scope", Text, nullable=False),  # a user, or empty for the site
    Column("identity", LargeBinary, ForeignKey("messages.identity"), nullable=False),
    Column("is_spam", Boolean, nullable=False),
    Column("bulk", Boolean, nullable=False),  # left for a rebuild to count
    Index("lessons_by_message", "identity", "scope"),
    Index("lessons_by_scope", "scope", "id"),
    Index("lessons_by_batch", "batch"),
)

# The allow and block lists.

listed_senders = Table(
    "listed_senders",
    metadata,
    Column("scope", Text, primary_key=True),  # a user, or empty for the site
    Column("entry", Text, primary_key=True),  # an address or a domain
    Column("list", Text, nullable=False),  # allow or block
    Column("networks", Text, nullable=False),  # between spaces
    Column("added_by", Text, nullable=False),
    Column("added_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

# One row, which every change to the lists renews.
lists_version = Table("lists_version", metadata, Column("version", Text, primary_key=True))

# Whom each user has written to. An address has a row with the message 0, and one for each message.
correspondents = Table(
    "correspondents",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("message", BigInteger, primary_key=True, autoincrement=False),  # its Message-ID's hash
    Column("address", Text, primary_key=True),
    Column("written_at", Double, nullable=False),
    Column("noted_at", Double, nullable=False),  # expiry counts from here
    Column("serial", BigInteger, nullable=False),  # rises with each change, for hosts to follow
    Index("correspondents_by_serial", "serial"),
    sqlite_with_rowid=False,
)

# The model: all of it can be computed again from the ledger.

# Token counts as of the last rebuild. Each rebuild fills a new table and swaps it in.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("spam", Integer, nullable=False),
    Column("ham", Integer, nullable=False),
    Column("weight", Double, nullable=False),
)

# Rows that single lessons have changed since then. They stand in for those of `tokens`.
recent_tokens = Table(
    "recent_tokens",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("spam", Integer, nullable=False),
    Column("ham", Integer, nullable=False),
    Column("weight", Double, nullable=False),
    Column("generation", BigInteger, nullable=False),
    Index("recent_tokens_by_generation", "generation"),
)

# The messages that the token counts include, and under which label.
counted = Table(
    "counted",
    metadata,
    Column("identity", LargeBinary, primary_key=True),
    Column("is_spam", Boolean, nullable=False),
)

# The lessons that the last rebuild left out of the site's model, and why.
left_out = Table(
    "left_out",
    metadata,
    Column("lesson", Id, primary_key=True, autoincrement=False),
    Column("reason", Text, nullable=False),
)

# One row, described by `spamd.store.state.State`. Every writer locks it.
state = Table(
    "state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("last_batch", BigInteger, nullable=False),
    Column("last_lesson", BigInteger, nullable=False),
    Column("rebuild_requests", BigInteger, nullable=False),
    Column("rebuild", Text),
    Column("summary", Text),
)
