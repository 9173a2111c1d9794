import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# The developer's own settings must not reach the tests.
for variable in [name for name in os.environ if name.startswith("SPAMD_")]:
    del os.environ[variable]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skip((yield), collector.config)


def _without_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture
def site(tmp_path):
    """An untrained site whose daemon is not yet running."""
    with Site(tmp_path / "site") as site:
        yield site


@pytest.fixture(scope="session")
def trained_state(tmp_path_factory):
    """A state folder, taught the first 60 of the sample's spam and ham. Copy it before use."""
    with Site(tmp_path_factory.mktemp("trained")) as site:
        site.train()
    return site.state_dir


@pytest.fixture
def trained_site(site, trained_state):
    shutil.copytree(trained_state, site.state_dir)
    return site
