from io import BytesIO

import pytest

from spamd.history.search import History
from spamd.learning.backup import back_up, read_backup, restore
from spamd.store.database import open_database
from tests.support.postgres import database_url, postgres, postgres_url  # noqa: F401


@pytest.fixture
def settings(trained_site, database_url):  # noqa: F811
    """On either database, with the lessons of the trained snapshot, which gives the verdicts."""
    with open_database(trained_site.settings) as sqlite:
        back_up(sqlite, backup := BytesIO())
    settings = trained_site.configure(database=database_url).settings
    if database_url:
        with open_database(settings, create=True) as server:
            restore(server, read_backup(BytesIO(backup.getvalue())), overwrite=False)
    return settings


@pytest.fixture
def database(settings):
    with open_database(settings) as database:
        yield database


@pytest.fixture
def history(settings, database):
    return History(settings, database)
