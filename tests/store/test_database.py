import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from spamd.errors import SettingsError, SpamdError
from spamd.history import tables as history_tables
from spamd.history.search import History, Query
from spamd.settings.schema import Settings
from spamd.store import tables
from spamd.store.database import DatabaseError, DatabaseMissing, open_database
from spamd.store.state import changing, current_state
from tests.support.host import SPAM, Host
from tests.support.postgres import PASSWORD, PostgresServer, database_url, postgres, postgres_url  # noqa: F401
from tests.support.programs import free_port, wait_until
from tests.support.traffic import remember

# ruff: noqa: F811

create = partial(open_database, create=True)


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(state_dir=tmp_path, database=database_url)


def test_migrations_give_the_tables_that_the_code_expects(settings):
    with create(settings) as database, database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, history_tables.metadata) == []


def test_missing_database_is_named_and_not_created(tmp_path, database_url):
    settings = Settings(state_dir=tmp_path / "state", database=database_url)

    for _ in range(2):
        with pytest.raises(
            DatabaseMissing, match="/postgres" if database_url else "state/spamd.db"
        ):
            open_database(settings)

    assert list(tmp_path.iterdir()) == []


def test_sqlite_file_that_is_moved_away_is_missed_until_it_is_back(tmp_path):
    state_dir, elsewhere = tmp_path / "100% state?", tmp_path / "elsewhere"
    with create(Settings(state_dir=state_dir)) as database:
        with changing(database) as (_, state):
            state.last_batch = 7
        state_dir.rename(elsewhere)
        with pytest.raises(DatabaseMissing):
            current_state(database)
        assert not state_dir.exists()

        elsewhere.rename(state_dir)
        assert current_state(database).last_batch == 7


def test_processes_that_start_together_make_one_database_and_take_turns(settings):
    def work(_):
        with create(settings) as database:
            for _ in range(10):
                with changing(database) as (_, state):
                    state.last_batch += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

    with create(settings) as database:
        assert current_state(database).last_batch == 40


def test_sqlite_writer_that_waits_goes_before_the_next_transaction_of_a_long_job(tmp_path):
    order = []

    def write(name):
        with database.writing():
            order.append(name)

    def is_waiting():
        try:
            with database.lock("turn", wait=False):
                return False
        except BlockingIOError:
            return True

    with create(Settings(state_dir=tmp_path)) as database, ThreadPoolExecutor() as pool:
        with database.writing():
            pool.submit(write, "lesson")
            wait_until(is_waiting, "the other writer")
        write("long job")

    assert order == ["lesson", "long job"]


def test_reader_sees_one_moment_and_delays_no_writer(settings):
    last_batch = select(func.max(tables.state.c.last_batch))
    with create(settings) as database, database.reading() as reader:
        assert reader.scalar(last_batch) == 0
        with changing(database) as (_, state):
            state.last_batch = 1
        assert reader.scalar(last_batch) == 0


def test_lock_admits_one_at_a_time(settings):
    with create(settings) as first, create(settings) as second:
        with (
            first.lock("rebuild"),
            pytest.raises(BlockingIOError),
            second.lock("rebuild", wait=False),
        ):
            pass
        with second.lock("rebuild"):
            pass


def test_writer_gives_up_on_a_stuck_one_with_a_remedy(settings):
    with (
        create(settings) as stuck,
        create(settings, patience=0.05) as other,
        changing(stuck),
        pytest.raises(DatabaseError, match="another program"),
        changing(other),
    ):
        pass


def test_database_of_a_newer_version_is_refused(settings):
    with create(settings) as database, database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(SpamdError, match="newer spamd"):
        create(settings)


def test_full_sqlite_names_the_remedy(tmp_path):
    with (  # noqa: PT012
        create(Settings(state_dir=tmp_path)) as database,
        pytest.raises(DatabaseError, match="free some space"),
        database.writing() as connection,
    ):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        connection.exec_driver_sql("INSERT INTO messages VALUES (x'00', zeroblob(100000))")


def test_damaged_sqlite_file_names_the_remedy(tmp_path):
    (tmp_path / "spamd.db").write_bytes(b"rubbish " * 1000)

    with pytest.raises(DatabaseError, match="spamd restore"):
        create(Settings(state_dir=tmp_path))


@pytest.mark.parametrize(
    "url",
    [
        "host=localhost password=sesame",
        "mysql://spamd:sesame@localhost/spamd",
        "postgresql://spamd:open@sesame@localhost/spamd",
        "postgresql://spamd:sesame/spamd",
        "postgresql://spamd@127.0.0.1/spamd&password=sesame",
        "postgresql://spamd@127.0.0.1&password=sesame",
        "postgresql://spamd@127.0.0.1/spamd password=sesame",
        "postgresql://spamd@127.0.0.1/spamd?sslmode=require?password=sesame",
        "postgresql://spamd@127.0.0.1/spamd?password=open&sesame=1",
        "postgresql://spamd@127.0.0.1/spamd?password=%sesame",
        "postgresql://spamd:sesame@127.0.0.1/spamd?port=abc",
        "postgresql://spamd:sesame@[::1/spamd",
        "postgresql://spamd:sesame@127.0.0.1/spamd?colour=blue",
        "sqlite:///spamd.db&password=sesame",
        "sqlite://",
    ],
)
def test_wrong_url_is_a_settings_error_without_the_password(tmp_path, url):
    with pytest.raises(SettingsError, match=r"^database: ") as error:
        create(Settings(state_dir=tmp_path, database=url))

    assert "sesame" not in str(error.value)


def test_refusals_by_postgres_are_one_line_without_the_password(tmp_path, postgres):
    for url, cause in (
        (postgres.url("absent"), "does not exist"),
        (postgres.url("postgres").replace(PASSWORD, PASSWORD + "2"), "authentication failed"),
        (f"postgresql://spamd@127.0.0.1:{free_port()}/x?password={PASSWORD}", "refused"),
        (postgres.url("postgres") + "?connect_timeout=soon", "connect_timeout"),
    ):
        with pytest.raises(DatabaseError, match=cause) as error:
            create(Settings(state_dir=tmp_path, database=url))
        assert PASSWORD not in str(error.value)
        assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://spamd:{password}@127.0.0.1:{dead},127.0.0.1:{port}/postgres"
        "?target_session_attrs=read-write&{schema}",
        "postgres://127.0.0.1:{port}/postgres?user=spamd&password={password}&{schema}",
        "postgresql+psycopg://spamd:{password}@/postgres?host=127.0.0.1&port={port}&{schema}",
    ],
)
def test_postgres_is_reached_by_each_form_of_url(tmp_path, postgres, postgres_url, form):
    schema = postgres_url.partition("?")[2]
    url = form.format(password=PASSWORD, port=postgres.port, dead=free_port(), schema=schema)

    with create(Settings(state_dir=tmp_path, database=url)) as database:
        assert database.name.endswith(f"127.0.0.1:{postgres.port}/postgres")
        assert PASSWORD not in database.name


def test_password_may_hold_what_a_generator_puts_in_one(tmp_path, postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE ROLE odd LOGIN PASSWORD 'a/b+c?d#e@f%='")
    url = f"postgresql://odd:a/b+c?d#e%40f%25=@127.0.0.1:{postgres.port}/postgres"

    with pytest.raises(DatabaseMissing):  # which it can tell only once it is let in
        open_database(Settings(state_dir=tmp_path, database=url))


def test_verify_full_trusts_the_systems_authorities_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with PostgresServer(tls=True) as server:
        url = server.url("postgres") + "?sslmode=verify-full"
        with pytest.raises(DatabaseError, match=r"certificate verify failed.*sslrootcert"):
            create(Settings(state_dir=tmp_path, database=url))

        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        create(Settings(state_dir=tmp_path, database=url)).close()


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_postgres_of_any_encoding_keeps_any_text(tmp_path, postgres, encoding):
    name, subject = encoding.lower(), "Счёт für 😀"
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")

    with Host(tmp_path, postgres.url(name)) as host:
        host.learn(spam=[SPAM[0]], user="büro-отдел")
        remember(
            host.settings, f"Subject: {subject}\r\n\r\n".encode(), sender="\x1a00041f@example.net"
        )

        [entry] = History(host.settings, host.database).page(Query(words=("счет",)), 9).entries
        assert (entry.subject, entry.sender) == (subject, "\x1a00041f@example.net")
        assert list(host.teacher.users()) == ["büro-отдел"]


def test_missing_driver_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "spamd.store.postgres", raising=False)

    with pytest.raises(SettingsError, match=r"pip install '\.\[postgres\]'"):
        create(Settings(state_dir=tmp_path, database="postgresql:///spamd"))
