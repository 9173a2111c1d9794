import os
import subprocess
import sys

import pytest
from packaging.version import Version

from spamd.version import source_version
from tests.support.daemon import SPAMD
from tests.support.programs import require

NOON = 1_800_014_400  # 2027-01-15 12:00:00 UTC


@pytest.fixture
def source(tmp_path):
    (tmp_path / "spamd").mkdir()
    edit(tmp_path, NOON - 1)
    return tmp_path


def edit(source, moment):
    (file := source / "spamd" / "code.py").write_text(os.urandom(4).hex())
    os.utime(file, (moment, moment))


def commit(source, moment):
    git = [require("git", "git"), "-C", source, "-c", "user.name=T", "-c", "user.email=t@t.example"]
    environment = os.environ | {"GIT_COMMITTER_DATE": f"{moment} +0900"}
    edit(source, moment + 9_999)  # a file's time is that of its checkout
    for words in ("init -q", "add .", "commit -qm Change"):
        subprocess.run([*git, *words.split()], env=environment, check=True)
    return Version(source_version(source))


def test_each_commit_has_a_higher_version_whatever_the_clock_says(source):
    versions = [commit(source, NOON + later) for later in (0, 0, -500, 60, 50_000)]

    assert str(versions[0]) == "0.2.20270115.120000"
    assert versions == sorted(set(versions))


def test_an_uncommitted_change_raises_the_version(source):
    committed = commit(source, NOON)
    edit(source, NOON + 5)

    assert Version(source_version(source)) > committed


def test_without_git_the_newest_file_gives_the_version(source):
    edit(source, NOON - 3 * 3600)

    assert source_version(source) == "0.2.20270115.90000"


def test_the_command_shows_it():
    shown = subprocess.check_output([SPAMD, "--version"], text=True)

    assert shown.startswith("spamd ")
    assert Version(shown.split()[1]) > Version("0.1.0")


def test_commands_that_run_for_each_message_do_not_work_it_out():
    program = "import sys, spamd.cli.filter, spamd.cli.main; sys.exit('subprocess' in sys.modules)"

    subprocess.run([sys.executable, "-c", program], check=True)
