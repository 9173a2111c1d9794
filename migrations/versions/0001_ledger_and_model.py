"""The ledger of lessons and the token counts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "batches",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("teacher", sa.Text, nullable=False),
        sa.Column("taught_at", sa.Double, nullable=False),
    )
    op.create_table(
        "messages",
        sa.Column("identity", sa.LargeBinary, primary_key=True),
        sa.Column("extract", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "lessons",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("batch", sa.BigInteger, sa.ForeignKey("batches.id"), nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("identity", sa.LargeBinary, sa.ForeignKey("messages.identity"), nullable=False),
        sa.Column("is_spam", sa.Boolean, nullable=False),
        sa.Column("bulk", sa.Boolean, nullable=False),
        sa.Index("lessons_by_message", "identity", "scope"),
        sa.Index("lessons_by_scope", "scope", "id"),
        sa.Index("lessons_by_batch", "batch"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("spam", sa.Integer, nullable=False),
        sa.Column("ham", sa.Integer, nullable=False),
        sa.Column("weight", sa.Double, nullable=False),
    )
    op.create_table(
        "recent_tokens",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("spam", sa.Integer, nullable=False),
        sa.Column("ham", sa.Integer, nullable=False),
        sa.Column("weight", sa.Double, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Index("recent_tokens_by_generation", "generation"),
    )
    op.create_table(
        "counted",
        sa.Column("identity", sa.LargeBinary, primary_key=True),
        sa.Column("is_spam", sa.Boolean, nullable=False),
    )
    op.create_table(
        "state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last_batch", sa.BigInteger, nullable=False),
        sa.Column("last_lesson", sa.BigInteger, nullable=False),
        sa.Column("rebuilt_through", sa.BigInteger, nullable=False),
        sa.Column("rebuild_requests", sa.BigInteger, nullable=False),
        sa.Column("rebuild_id", sa.Text, nullable=False),
        sa.Column("ledger_size", sa.BigInteger, nullable=False),
        sa.Column("retrained_at", sa.Double, nullable=False),
        sa.Column("base_summary", sa.Text),
        sa.Column("summary", sa.Text),
    )
    op.execute("INSERT INTO state VALUES (1, 0, 0, 0, 0, '', 0, 0, NULL, NULL)")
