"""A command that finds no site says where it looked, and leaves nothing behind."""

import subprocess

import pytest

from spamd.console.login import Login
from tests.support.daemon import SPAMD
from tests.support.host import SPAM


@pytest.mark.parametrize(
    "words",
    [
        "backup lessons",
        "batches",
        "block example.org",
        "forget -",
        "history",
        "quarantine list",
        "quarantine delete 1a2b",
        "retrain",
        "status",
        "undo --batch 1",
        "users delete sales@example.com",
    ],
)
def test_command_names_the_site_that_is_missing(site, words):
    (older := site.folder / "lessons").write_bytes(b"spamd backup 1\n" + SPAM[0])

    done = site.run(*words.split(), stdin=SPAM[0], check=False, cwd=site.folder)

    assert done.returncode == 1
    assert str(site.state_dir) in done.stderr.decode()
    assert not site.state_dir.exists()
    assert older.read_bytes().endswith(SPAM[0])


@pytest.mark.parametrize("words", ["password", "password --remove"])
def test_password_is_not_changed_in_a_folder_that_no_settings_name(tmp_path, words):
    done = subprocess.run(
        [SPAMD, *words.split()], input=b"long enough\n", cwd=tmp_path, capture_output=True
    )

    assert done.returncode == 1
    assert f"{tmp_path / 'state'}: there is no site here" in done.stderr.decode()
    assert not (tmp_path / "state").exists()


def test_password_is_set_before_the_first_start_of_a_site_that_the_settings_name(site):
    said = site.run("password", stdin=b"long enough\n", cwd=site.folder).stdout.decode()

    assert f"There was no site in {site.state_dir}" in said
    assert "sessions" not in said
    assert Login(site.settings).is_password("long enough")


def test_restore_of_what_is_no_backup_starts_no_site(site):
    assert b"not a backup" in site.run("restore", "-", stdin=SPAM[0], check=False).stderr
    assert not site.state_dir.exists()
