from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.host import Host
from tests.support.postgres import database_url, postgres, postgres_url  # noqa: F401


@pytest.fixture
def new_host(tmp_path):
    """Makes hosts, each with a state folder of its own unless one is given."""
    with ExitStack() as hosts:
        numbers = count()

        def make(url=None, folder=None, **sections):
            folder = folder or tmp_path / f"host{next(numbers)}"
            return hosts.enter_context(Host(folder, url, **sections))

        yield make


@pytest.fixture
def host(new_host, database_url):  # noqa: F811
    """An untrained host, once on each kind of database."""
    return new_host(database_url)
