"""The history of verdicts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "history",
        sa.Column("moment", Id, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("probability", sa.Double, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("rule", sa.Text),
        sa.Column("protocol", sa.Text, nullable=False),
        sa.Column("queue_id", sa.Text),
        sa.Column("client", sa.Text),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("likeness", sa.BigInteger),
        sa.Column("identity", sa.LargeBinary),
        sa.Column("other_verdict", sa.Text),
        sa.Column("other_field", sa.Text),
        sa.Column("disputed", sa.Boolean, nullable=False),
        sa.Column("corrected", sa.Boolean, nullable=False),
        sa.Index("history_by_id", "id"),
        sa.Index("history_by_likeness", "likeness"),
        sa.Index("history_by_verdict", "verdict", "moment"),
        _partial_index("history_by_queue_id", "queue_id IS NOT NULL", "queue_id"),
        _partial_index("history_disputed", "disputed", "moment"),
        _partial_index("history_corrected", "corrected", "moment"),
    )
    op.create_table(
        "history_addresses",
        sa.Column("moment", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("mailbox", sa.Text, nullable=False),
        sa.Column("spelled", sa.Text),
        sa.Index("history_addresses_by_mailbox", "mailbox", "moment"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "history_texts",
        sa.Column("moment", Id, primary_key=True, autoincrement=False),
        sa.Column("doubt", sa.SmallInteger),
        sa.Column("strongest", sa.LargeBinary, nullable=False),
        sa.Column("extract", sa.LargeBinary, nullable=False),
        sa.Index("history_texts_by_doubt", "doubt", "moment"),
    )
    op.create_table(
        "history_hours",
        sa.Column("hour", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("verdict", sa.Text, primary_key=True),
        sa.Column("band", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("other_verdict", sa.Text, primary_key=True),
        sa.Column("messages", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "history_progress",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last_lesson", sa.BigInteger, nullable=False),
    )


def _partial_index(name: str, condition: str, column: str) -> sa.Index:
    where = sa.text(condition)
    return sa.Index(name, column, sqlite_where=where, postgresql_where=where)
