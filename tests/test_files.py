import errno
import os
from pathlib import Path

import pytest

from spamd.files import private_folder, replacing
from spamd.spool import Spool
from tests.support.programs import require_root


def test_a_durable_file_is_synced_then_renamed_then_its_folder_synced(tmp_path, monkeypatch):
    target = tmp_path / "file"
    synced = []

    def fsync(descriptor):
        what = Path(f"/proc/self/fd/{descriptor}").resolve()
        synced.append(("folder" if what.is_dir() else what.read_bytes(), target.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    with replacing(target) as file:
        file.write(b"whole")

    assert synced == [(b"whole", False), ("folder", True)]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_leaves_the_old_file_and_no_partial_one(tmp_path, monkeypatch, step):
    target = tmp_path / "file"
    target.write_bytes(b"old")

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space"), replacing(target) as file:
        file.write(b"new")

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_what_root_creates_belongs_to_the_owner_of_the_folder(tmp_path):
    require_root("change of owner")
    os.chown(private_folder(tmp_path / "state"), 12345, 12345)

    entry = Spool(tmp_path / "state/spool/lessons").put(b"lesson")

    assert {path.stat().st_uid for path in (entry, *entry.parents[:2])} == {12345}


def test_a_spool_gives_whole_entries_oldest_first(tmp_path):
    spool = Spool(tmp_path / "spool")
    spool.put(b"first")
    spool.put(b"sec", b"ond")

    with replacing(spool.folder / "still-being-written"):
        assert [entry.read_bytes() for entry in spool.entries()] == [b"first", b"second"]
