"""All of a verdict's reasons in the history, and the last rebuild as one record."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("history", sa.Column("reasons", sa.Text))
    _record_the_last_rebuild()
    _record_lessons_left_out()


def _record_lessons_left_out() -> None:
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "left_out",
        sa.Column("lesson", id_type, primary_key=True, autoincrement=False),
        sa.Column("reason", sa.Text, nullable=False),
    )


def _record_the_last_rebuild() -> None:
    op.add_column("state", sa.Column("rebuild", sa.Text))
    connection = op.get_bind()
    query = sa.text("SELECT rebuilt_through, ledger_size, base_summary FROM state")
    last_lesson, ledger_size, summary = connection.execute(query).one()
    if summary:
        rebuild = {"last_lesson": last_lesson, "ledger_size": ledger_size}
        text = json.dumps(rebuild | {"summary": json.loads(summary)})
        connection.execute(sa.text("UPDATE state SET rebuild = :text"), {"text": text})
    folded = "rebuilt_through", "ledger_size", "base_summary", "rebuild_id", "retrained_at"
    with op.batch_alter_table("state") as state:  # SQLite 3.34 cannot drop a column
        for name in folded:
            state.drop_column(name)
