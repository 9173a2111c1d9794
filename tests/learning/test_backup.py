import os
import signal
from io import BytesIO

import pytest

from spamd.errors import SpamdError
from spamd.learning import backup as backup_module
from spamd.learning.backup import BadBackup, back_up, read_backup, restore, save_backup
from spamd.processes import ChildFailed, run_in_child
from spamd.store.ledger import Selection
from tests.support.host import HAM, NEWSLETTERS, SPAM


def backup_of(host):
    file = BytesIO()
    back_up(host.database, file)
    return file.getvalue()


def restore_to(host, backup, overwrite=False):
    lessons = restore(host.database, read_backup(BytesIO(backup)), overwrite=overwrite)
    host.teacher.update_model()
    return lessons


def test_backup_travels_to_postgres_and_back_with_its_batches(new_host, postgres_url):
    first, second, third = new_host().train(), new_host(postgres_url), new_host()
    mistake = first.learn(spam=HAM[:5]).batch
    first.learn(spam=NEWSLETTERS[:3], user="sales")

    assert restore_to(second, backup_of(first)) == 128
    restore_to(third, backup_of(second))

    for copy in (second, third):
        assert copy.teacher.batches(Selection()) == first.teacher.batches(Selection())
        assert copy.probabilities("sales") == first.probabilities("sales")
        copy.learn(spam=[SPAM[100]])
        assert copy.undo(batches=[mistake]) == 5
        copy.assert_counts_match_ledger()


def test_restore_replaces_training_only_when_told_to(host, new_host):
    backup = backup_of(new_host().train(3))
    host.learn(spam=SPAM[10:20], user="sales")

    with pytest.raises(SpamdError, match="--force"):
        restore_to(host, backup)
    restore_to(host, backup, overwrite=True)

    assert (host.totals(), host.teacher.users()) == ((3, 3), {})
    host.assert_counts_match_ledger()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: SPAM[0],
        lambda data: data.replace(b"backup 2", b"backup 3"),
        lambda data: data[: len(data) // 2],
        lambda data: data[:-11],
        lambda data: data[:-900] + bytes([data[-900] ^ 1]) + data[-899:],
    ],
    ids=["empty", "mail", "newer", "half", "no end", "one bit"],
)
def test_bad_backup_changes_nothing(host, new_host, damage):
    backup = damage(backup_of(new_host().train(20)))
    labels = host.train(2).labels()

    with pytest.raises(BadBackup):
        restore_to(host, backup, overwrite=True)

    assert host.labels() == labels


def test_empty_backup_replaces_neither_a_full_one_nor_a_site(host, new_host, tmp_path):
    file, empty = tmp_path / "lessons", new_host()
    save_backup(empty.database, file)
    save_backup(host.train(2).database, file)

    with pytest.raises(SpamdError, match="has no lessons"):
        save_backup(empty.database, file)
    with pytest.raises(BadBackup, match="would erase the 4"):
        restore_to(host, backup_of(empty), overwrite=True)

    assert file.read_bytes() == backup_of(host)
    assert host.totals() == (2, 2)


def test_killed_backup_leaves_the_older_one_and_nothing_else(tmp_path, monkeypatch):
    def die_midway(_, file):
        file.write(SPAM[0])
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    (older := tmp_path / "lessons").write_bytes(b"spamd backup 1\nolder")
    monkeypatch.setattr(backup_module, "back_up", die_midway)

    with pytest.raises(ChildFailed):
        run_in_child(lambda: save_backup(None, older), 60)

    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"spamd backup 1\nolder"]


def test_without_nameless_files_the_next_backup_clears_what_was_left(host, tmp_path, monkeypatch):
    (folder := tmp_path / "nfs").mkdir()
    (left := folder / ".unfinished-0123").write_bytes(SPAM[0])
    os.utime(left, (0, 0))
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # as a kernel that lacks it reads the flag

    save_backup(host.train(2).database, folder / "lessons")

    assert [file.read_bytes() for file in folder.iterdir()] == [backup_of(host)]
