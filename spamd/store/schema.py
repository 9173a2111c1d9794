"""Bring a database to the version of the tables that this code expects.

A migration's revision is the number that starts its file name.
"""

from importlib import import_module

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select

from spamd.errors import SpamdError
from spamd.files import shipped
from spamd.store.tables import metadata, state

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def revisions() -> list[str]:
    """Oldest first."""
    return sorted(file.name[:4] for file in shipped("migrations").glob("versions/[0-9]*.py"))


def version_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_version.name):
        return None
    return connection.execute(select(_version.c.version_num)).scalar()


def is_current(connection: Connection, name: str) -> bool:
    version, known = version_of(connection), revisions()
    if version and version not in known:
        raise SpamdError(
            f"database {name}: its format ({version}) is from a newer spamd or another program; "
            "upgrade spamd, or name another database"
        )
    return version == known[-1]


def make_current(connection: Connection) -> None:
    """Runs in the caller's transaction, so a migration that is killed leaves no trace."""
    if version_of(connection):
        migrate(connection)
        return
    # A new database gets the outcome of the migrations directly, in a tenth of the time.
    import_module("spamd.store.history_tables")  # adds its tables to the metadata
    for tables in (metadata, _version.metadata):
        tables.create_all(connection, checkfirst=False)
    numbers = {column.name: 0 for column in state.columns if not column.nullable}
    connection.execute(insert(state).values(numbers | {"id": 1, "rebuild_id": ""}))
    connection.execute(insert(_version).values(version_num=revisions()[-1]))


def migrate(connection: Connection, to: str = "head") -> None:
    from alembic import command, config  # slow to import, and seldom needed

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    command.upgrade(alembic, to)
