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
from spamd.settings.schema import Settings
from spamd.store import tables
from spamd.store.database import DatabaseError, DatabaseMissing, open_database
from spamd.store.state import changing, current_state
from tests.support.host import SPAM, Host
from tests.support.postgres import PASSWORD, database_url, postgres, postgres_url  # noqa: F401
from tests.support.programs import free_port, wait_until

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
        (postgres.url("postgres") + "?colour=blue", "colour"),
    ):
        with pytest.raises(DatabaseError, match=cause) as error:
            create(Settings(state_dir=tmp_path, database=url))
        assert PASSWORD not in str(error.value)
        assert "\n" not in str(error.value)


def test_postgres_made_under_the_c_locale_works(tmp_path, postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")

    with Host(tmp_path, postgres.url("plain")) as host:
        host.learn(spam=[SPAM[0]], user="büro")
        assert list(host.teacher.users()) == ["büro"]


def test_missing_driver_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)

    with pytest.raises(SettingsError, match=r"pip install '\.\[postgres\]'"):
        create(Settings(state_dir=tmp_path, database="postgresql:///spamd"))
