from io import BytesIO

import pytest

from spamd.errors import SpamdError
from spamd.learning.backup import BadBackup, back_up, restore
from spamd.store.removal import Selection
from tests.support.host import HAM, NEWSLETTERS, SPAM


def backup_of(host):
    file = BytesIO()
    back_up(host.database, file)
    return file.getvalue()


def restore_to(host, backup, overwrite=False):
    lessons = restore(host.database, BytesIO(backup), overwrite=overwrite)
    host.trainer.catch_up()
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
        lambda data: data.replace(b"backup 1", b"backup 2"),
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
