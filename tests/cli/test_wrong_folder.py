"""A command that finds no site says where it looked, and leaves nothing behind."""

import pytest

from tests.support.host import SPAM


@pytest.mark.parametrize(
    "words",
    [
        "backup lessons",
        "batches",
        "block example.org",
        "forget -",
        "history",
        "password",
        "password --remove",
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


def test_restore_of_what_is_no_backup_starts_no_site(site):
    assert b"not a backup" in site.run("restore", "-", stdin=SPAM[0], check=False).stderr
    assert not site.state_dir.exists()
