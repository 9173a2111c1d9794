"""The reference is what the definitions give, and the guides name and link only what exists."""

import re

import click
import pytest
from msgspec.structs import fields

from docs.reference import GENERATED, ROOT
from spamd.cli.main import COMMANDS, load_command
from spamd.settings.schema import Section, Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_up_to_date(name):
    assert (ROOT / name).read_text() == GENERATED[name](), "run `make reference`"


def test_the_guides_name_only_settings_that_exist():
    settings = Settings()
    sections = [f.name for f in fields(settings) if isinstance(getattr(settings, f.name), Section)]
    mention = re.compile(rf"`({'|'.join(sections)})\.(\w+)[`:]")

    named = {found for page in PAGES for found in mention.findall(page.read_text())}

    assert len(named) > 20
    assert {(a, b) for a, b in named if not hasattr(getattr(settings, a), b)} == set()


def test_the_guides_name_only_options_that_exist():
    mention = re.compile(rf"\bspamd ({'|'.join(COMMANDS)}) (\w*)([^`|#;\n]*)")
    named, known = set(), set()
    for name, action, rest in (m for page in PAGES for m in mention.findall(page.read_text())):
        command = load_command(name)
        command = getattr(command, "commands", {}).get(action, command)
        options = command.get_params(click.Context(command))
        known |= {(name, action, word) for option in options for word in option.opts}
        named |= {(name, action, w) for w in re.findall(r"--[\w-]+", rest.partition(" -- ")[0])}

    assert len(named) > 20
    assert named - known == set()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and anchor of each link into the project."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    assert [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ] == []


def test_the_readme_links_to_every_page():
    readme, *guides = PAGES

    assert {page.resolve() for page in guides} <= {file for file, _ in links(readme)}
