"""A database or backup of any earlier format opens whole. `make_format.py` made the samples."""

import lzma
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import MetaData, create_engine, func, insert, select

from spamd.history import tables
from spamd.learning.backup import read_backup, restore
from spamd.learning.sender_lists import SenderLists
from spamd.store.database import migrate, revisions
from spamd.store.ledger import Selection
from tests.store.make_format import FORMATS
from tests.support.host import HAM, SPAM, Host
from tests.support.postgres import database_url, postgres, postgres_url  # noqa: F401

# ruff: noqa: F811

every_format = pytest.mark.parametrize("revision", revisions())


def copy_to_postgres(file, url, revision):
    source, target = (
        create_engine(f"sqlite:///{file}"),
        create_engine(url.replace("sql:", "sql+psycopg:")),
    )
    with source.connect() as old, target.begin() as new:
        migrate(new, revision)
        tables = MetaData()
        tables.reflect(new)
        for table in tables.sorted_tables:
            new.execute(table.delete())
            if rows := old.execute(select(table)).mappings().all():
                new.execute(insert(table), [dict(row) for row in rows])
    source.dispose()
    target.dispose()


def assert_training_is_whole(host, revision):
    assert len(SenderLists(host.settings, host.database).page()) == (revision >= "0003")
    assert host.totals("sales@example.com") == (2, 0)
    batches = host.teacher.batches(Selection())
    assert [batch.teacher for batch in batches] == ["mistake", "dovecot", "postmaster"]
    host.teacher.update_model()
    assert host.undo(teacher="mistake") == 1
    assert host.learn(SPAM[:3], HAM[:3]).known == 6
    assert host.decision(SPAM[1]).probability > 0.5 > host.decision(HAM[1]).probability
    host.assert_counts_match_ledger()


@every_format
def test_database_opens_whole(revision, tmp_path, database_url):
    dump = lzma.decompress((FORMATS / f"{revision}.sql.xz").read_bytes()).decode()
    with closing(sqlite3.connect(tmp_path / "spamd.db")) as database:
        database.executescript(dump)
    if database_url:
        copy_to_postgres(tmp_path / "spamd.db", database_url, revision)

    with Host(tmp_path, database_url) as host:
        assert host.totals() == (6, 2)
        assert_training_is_whole(host, revision)
        with host.database.reading() as connection:
            verdicts = connection.scalar(select(func.count()).select_from(tables.entries))
    assert verdicts == (revision > "0001")


@every_format
def test_backup_restores_whole(revision, tmp_path):
    with Host(tmp_path) as host, (FORMATS / f"{revision}.backup").open("rb") as file:
        restore(host.database, read_backup(file), overwrite=False)
        assert_training_is_whole(host, revision)
