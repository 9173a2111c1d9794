"""Open and migrate SQLite or Postgres, and hide how they differ in transactions and locks.

Whatever goes wrong in the database becomes a DatabaseError: one line, without the password.
"""

import re
import sqlite3
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    create_engine,
    event,
    func,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError

from spamd.errors import SettingsError, SpamdError, how_to_install
from spamd.files import locked, private_file, shipped
from spamd.settings.schema import Settings


class DatabaseError(SpamdError):
    """The database is down, locked, full or damaged. Trying again later may help."""


class DatabaseMissing(DatabaseError):
    """Nothing of spamd's is where the settings point: no SQLite file, or no tables."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"database {name}: there is none; check --config, state_dir and database, or bring it "
            "back with `spamd restore`. A new site starts with `spamd learn` or `spamd serve`"
        )
        self.name = name


def open_database(settings: Settings, *, create: bool = False, patience: float = 60) -> "Database":
    """Open the site's database and migrate it. A writer waits `patience` seconds for another.

    Without `create`, a missing database raises DatabaseMissing and nothing is left on the disk.
    """
    database = _database(settings, patience)
    try:
        database.prepare(create=create)
    except BaseException:
        database.close()
        raise
    return database


def revisions() -> list[str]:
    """List the numbers that start the migrations' file names, oldest first."""
    return sorted(file.name[:4] for file in shipped("migrations").glob("versions/[0-9]*.py"))


def migrate(connection: Connection, to: str = "head") -> None:
    """Migrate in the caller's transaction, so that a migration that is killed leaves no trace."""
    from alembic import command, config  # slow to import, and seldom needed

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    command.upgrade(alembic, to)


class Database(ABC):
    """`name` says which database this is, and is safe to show."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment throughout, and delays no writer."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once the block has ended without an exception."""

    @abstractmethod
    def lock(self, job: str, *, wait: bool = True) -> AbstractContextManager[None]:
        """Keep a long job to one process on any host. The lock ends with that process.

        Without `wait`, raises BlockingIOError if another holds it.
        """

    @abstractmethod
    def purge(self) -> None:
        """Remove the copies of deleted rows that the database keeps, as far as it lets us."""

    def prepare(self, *, create: bool = False) -> None:
        """Bring the tables to the format that this code expects."""
        revision, known = self._revision(), revisions()
        if not (revision or create):
            raise DatabaseMissing(self.name)
        if revision and revision not in known:
            raise SpamdError(
                f"database {self.name}: its format ({revision}) is from a newer spamd or another "
                "program; upgrade spamd, or name another database"
            )
        if revision != known[-1]:
            with self.lock("migration"), self.writing() as connection:
                migrate(connection)

    def _revision(self) -> str | None:
        with self.reading() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._explained(error.orig) from None
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException | None) -> DatabaseError:
        cause = str(error).strip().partition("\n")[0]
        return DatabaseError(f"database {self.name}: {cause}; {self._remedy(cause)}")

    @abstractmethod
    def _remedy(self, cause: str) -> str: ...


class Sqlite(Database):
    def __init__(self, file: Path, patience: float) -> None:
        self._file = file
        self._inode: int | None = None
        uri = {"uri": "true", "mode": "rw"}  # so that SQLite itself never creates the file
        engine = create_engine(
            URL.create("sqlite", database=file.absolute().as_uri(), query=uri),
            # We say BEGIN ourselves: the driver's own would leave out reads and DDL.
            connect_args={"timeout": patience, "isolation_level": None},
            hide_parameters=True,
        )
        event.listen(engine, "connect", self._configure)
        super().__init__(engine, str(file))

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # Of two processes that switch at once, one would fail instead of waiting.
            with self.lock("journal"):
                connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(
            """
            PRAGMA synchronous = FULL;
            PRAGMA secure_delete = ON;
            PRAGMA temp_store = MEMORY;
            PRAGMA foreign_keys = ON;
            PRAGMA journal_size_limit = 16777216;
            """
        )

    def prepare(self, *, create: bool = False) -> None:
        if create:
            private_file(self._file)
        inode, self._inode = self._inode, self._current_inode()
        try:
            super().prepare(create=create)
        except BaseException:
            self._inode = inode
            raise

    def _current_inode(self) -> int:
        try:
            return self._file.stat().st_ino
        except FileNotFoundError:
            self.engine.dispose()
            raise DatabaseMissing(self.name) from None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        # Open connections would go on writing to a file that was moved away or replaced.
        if self._current_inode() != self._inode:
            self.engine.dispose()
            self.prepare()
        with super()._connected() as connection:
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._connected() as connection:
            # SQLite has no queue: a rebuild's run of transactions would keep a lesson waiting.
            with self.lock("turn"):
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def lock(self, job: str, *, wait: bool = True) -> AbstractContextManager[None]:
        self._current_inode()  # no lock file beside a database that is gone
        return locked(self._file.with_name(f"{self._file.name}.{job}-lock"), wait=wait)

    def purge(self) -> None:
        with self._connected() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _remedy(self, cause: str) -> str:
        if "locked" in cause:
            return "another program is writing to it; end that or try again"
        if "full" in cause or "I/O" in cause:
            return "free some space on that disk, or check it for faults"
        if "readonly" in cause or "unable to open" in cause:
            return "run spamd as root or as the owner of that file"
        if "malformed" in cause or "not a database" in cause:
            return "the file is damaged; move it away and run spamd restore"
        if sqlite3.sqlite_version_info < (3, 34):
            return f"spamd needs SQLite 3.34 or later, and this is {sqlite3.sqlite_version}"
        return "if another program has changed the file, move it away and run spamd restore"


class Postgres(Database):
    def __init__(self, url: str, patience: float) -> None:
        try:
            from spamd.store.postgres import engine_for
        except ImportError:
            raise SettingsError(
                f"database: Postgres needs psycopg; {how_to_install('postgres')}"
            ) from None
        super().__init__(*engine_for(url, patience))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._connected() as connection, connection.begin():
            yield connection

    @contextmanager
    def lock(self, job: str, *, wait: bool = True) -> Iterator[None]:
        key = zlib.crc32(f"spamd {job}".encode())
        with self._connected() as connection:
            connection.detach()  # so that closing it ends the session, and with it the lock
            connection.exec_driver_sql("SET lock_timeout = 0")
            if wait:
                connection.execute(select(func.pg_advisory_lock(key)))
            elif not connection.scalar(select(func.pg_try_advisory_lock(key))):
                raise BlockingIOError
            connection.commit()
            yield

    def purge(self) -> None:
        """Deleted rows go when the server vacuums, which is its operator's business."""

    def _remedy(self, cause: str) -> str:
        if "lock timeout" in cause:
            return "another program holds a lock in it; end that or try again"
        if "permission denied" in cause or "must be owner" in cause:
            return "make spamd's role the owner of the database"
        if "certificate" in cause:
            return "check the host's name, or add sslrootcert=FILE for a private authority"
        return "check the `database` setting and the server's log"


def _database(settings: Settings, patience: float) -> Database:
    if not settings.database:
        return Sqlite(settings.state_dir / "spamd.db", patience)
    # No error quotes the URL: in a broken one, any part may be the password.
    if re.match(r"postgres(ql)?(\+\w+)?://", settings.database):
        return Postgres(settings.database, patience)
    if found := re.fullmatch(r"sqlite(?:\+\w+)?:///(?!:memory:)([^?&]+)(\?.*)?", settings.database):
        return Sqlite(settings.state_dir / unquote(found[1]), patience)
    raise SettingsError(
        "database: is not a URL that spamd can use; write postgresql://USER:PASSWORD@HOST/NAME, "
        "or leave it out to use SQLite"
    )
