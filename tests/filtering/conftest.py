import pytest

from spamd.filtering.pipeline import Pipeline


@pytest.fixture
def pipeline_with(trained_site):
    return lambda **settings: Pipeline.open(trained_site.configure(**settings).settings)
