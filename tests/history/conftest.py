import pytest

from spamd.history.search import History
from spamd.store.database import open_database
from tests.support.postgres import database_url, postgres, postgres_url  # noqa: F401


@pytest.fixture
def settings(trained_site, database_url):  # noqa: F811
    """On both databases. The trained snapshot gives the verdicts, whatever the ledger holds."""
    return trained_site.configure(database=database_url).settings


@pytest.fixture
def database(settings):
    with open_database(settings, create=True) as database:
        yield database


@pytest.fixture
def history(settings, database):
    return History(settings, database)
