import re

from spamd.settings.schema import LimitSettings


def test_page_names_every_limit_and_only_tests_that_exist(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "reliability.md").read_text()
    source = "".join(path.read_text() for path in (pytestconfig.rootpath / "tests").rglob("*.py"))

    assert set(re.findall(r"`(test_\w+)`", page)) - set(re.findall(r"def (\w+)", source)) == set()
    assert set(re.findall(r"`limits\.(\w+)`", page)) == set(LimitSettings.__struct_fields__)
