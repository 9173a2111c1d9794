"""The help desk's history and lists, correspondents, and the last rebuild as one record."""

import json

import sqlalchemy as sa
from alembic import op

from spamd.history.terms import searchable
from spamd.store.bulk import insert_rows

revision = "0003"
down_revision = "0002"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _extend_the_history()
    _index_the_historys_words()
    _add_sender_lists()
    _add_correspondents()
    _record_the_last_rebuild()
    _record_lessons_left_out()


def _record_lessons_left_out() -> None:
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "left_out",
        sa.Column("lesson", id_type, primary_key=True, autoincrement=False),
        sa.Column("reason", sa.Text, nullable=False),
    )


def _extend_the_history() -> None:
    for name in ("reasons", "author_name", "message_id", "cause"):
        op.add_column("history", sa.Column(name, sa.Text))
    for name, column, condition in (
        ("history_by_message_id", "message_id", "message_id IS NOT NULL"),
        ("history_deferred", "moment", "cause IS NOT NULL"),
    ):
        where = sa.text(condition)
        op.create_index(name, "history", [column], sqlite_where=where, postgresql_where=where)
    op.create_table(
        "history_events",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("recipient", sa.Text, primary_key=True),
        sa.Column("moment", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("what", sa.Text, nullable=False),
        sa.Column("by", sa.Text),
        sa.Index("history_events_by_moment", "moment"),
        sqlite_with_rowid=False,
    )


def _index_the_historys_words() -> None:
    words = op.create_table(
        "history_words",
        sa.Column("moment", Id, primary_key=True, autoincrement=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    query = sa.text("SELECT moment, subject, author, sender FROM history")
    for rows in connection.execute(query.execution_options(yield_per=10_000)).partitions():
        insert_rows(
            connection,
            words,
            [(moment, searchable(subject, "", *named)) for moment, subject, *named in rows],
        )


def _add_sender_lists() -> None:
    op.create_table(
        "listed_senders",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("entry", sa.Text, primary_key=True),
        sa.Column("list", sa.Text, nullable=False),
        sa.Column("networks", sa.Text, nullable=False),
        sa.Column("added_by", sa.Text, nullable=False),
        sa.Column("added_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table("lists_version", sa.Column("version", sa.Text, primary_key=True))
    op.execute("INSERT INTO lists_version VALUES ('')")


def _add_correspondents() -> None:
    op.create_table(
        "correspondents",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("message", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("written_at", sa.Double, nullable=False),
        sa.Column("noted_at", sa.Double, nullable=False),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Index("correspondents_by_serial", "serial"),
        sqlite_with_rowid=False,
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
