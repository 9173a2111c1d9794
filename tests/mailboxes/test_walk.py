"""Folders, Maildirs, compressed files, and what is not mail."""

import bz2
import gzip
import io
import lzma
import os
import random
import sys
from pathlib import Path

import pytest
import zstandard

from spamd.errors import SpamdError
from spamd.mailboxes import mbox
from spamd.mailboxes.walk import Found, Skipped, read_lessons, read_messages

MAIL = b"From: a@example.com\nSubject: hi\n\n" + b"Some text.\n" * 50
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


def write(root: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def walk(root: Path, as_ham: bool = False) -> tuple[list[str], dict[str, str]]:
    """The names found, and the reason for each name skipped."""
    items = list(read_lessons([str(root)], is_spam=False) if as_ham else read_messages([str(root)]))
    found = [os.path.relpath(item.source, root) for item in items if isinstance(item, Found)]
    skipped = {
        os.path.relpath(item.source, root): item.reason
        for item in items
        if isinstance(item, Skipped)
    }
    return found, skipped


def test_a_maildir_gives_its_mail_and_none_of_its_own_files(tmp_path):
    mail = [".Archive/cur/4:2,", "cur/1:2,S", "cur/2:2,", "new/3"]
    others = ["tmp/5", "dovecot-uidlist", "dovecot.index.cache", "subscriptions", "maildirsize"]
    write(tmp_path, dict.fromkeys([*mail, *others, ".Archive/maildirfolder"], MAIL))

    assert walk(tmp_path) == (mail, {})


def test_a_root_taught_as_ham_leaves_out_junk_trash_drafts_and_sent(tmp_path):
    left_out = [".Junk", ".INBOX.Trash", ".Drafts", ".Sent Items", ".Junk.Old", "spam"]
    write(tmp_path, {f"{folder}/cur/1": MAIL for folder in [*left_out, ".", ".Sentinel"]})

    found, skipped = walk(tmp_path, as_ham=True)

    assert (found, set(skipped)) == ([".Sentinel/cur/1", "cur/1"], set(left_out))
    assert walk(tmp_path / ".Junk", as_ham=True) == (["cur/1"], {})
    assert len(walk(tmp_path)[0]) == 8


def test_a_junk_mbox_is_not_ham_however_it_is_compressed(tmp_path):
    left_out = ["Junk", "Junk.mbox", "Junk.gz", "Junk.mbox.xz", "Spam.zst", "Trash.mbx.bz2"]
    write(tmp_path, dict.fromkeys([*left_out, "Inbox.mbox.xz", "draft.eml"], MAIL))

    assert walk(tmp_path, as_ham=True)[0] == ["Inbox.mbox.xz", "draft.eml"]


def test_mh_files_come_in_number_order_without_the_deleted(tmp_path):
    write(tmp_path, dict.fromkeys(["10", "9", ",8", ".mh_sequences", ".git/config"], MAIL))

    assert walk(tmp_path) == (["9", "10"], {})


def test_a_folder_named_tmp_outside_a_maildir_is_read(tmp_path):
    names = ["dovecot-question.eml", "new/b.eml", "old/tmp/c.txt"]
    write(tmp_path, dict.fromkeys(names, MAIL))

    assert walk(tmp_path) == (names, {})


@pytest.mark.parametrize(
    "text", [b"just words", "Grüße".encode("cp1252"), b"BZh is how it starts", MAIL * 200]
)
def test_any_text_is_mail(tmp_path, text):
    write(tmp_path, {"a": text})

    assert list(read_messages([str(tmp_path)])) == [Found(f"{tmp_path}/a", text)]


@pytest.mark.parametrize(
    "encode",
    [
        *COMPRESSORS,
        lambda raw: zstandard.compress(raw[:20]) + zstandard.compress(raw[20:]),
        lambda raw: raw.decode().encode("utf-16"),
    ],
)
def test_compression_is_told_by_content(tmp_path, encode):
    write(tmp_path, {"cur/1": encode(MAIL)})

    assert [item.raw for item in read_messages([str(tmp_path)])] == [MAIL]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_damaged_files_and_bombs_do_not_stop_the_folder(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(mbox, "MAX_MESSAGE_BYTES", 100_000)
    whole = compress(MAIL)
    garbled = whole[:12] + bytes(len(whole))
    write(tmp_path, {"a": whole[:-9], "b": garbled, "bomb": compress(MAIL * 2000), "z": whole})

    found, skipped = walk(tmp_path)

    assert found == ["z"]
    assert skipped["a"] == skipped["b"] == "compressed, but damaged or cut short"
    assert "expands beyond reason" in skipped["bomb"]


@pytest.mark.parametrize(
    ("content", "reason", "remedy"),
    [
        (b"CRYPTED\x03\x07\x02", "encrypted", "IMAP"),
        (b"Dovecot-LZ4\r\x2a\x9b\xc5\0\1\0\0", "lz4", "IMAP"),
        (b"2 M1e C677b9b10\n\x01\x02N 000000000000004F\n" + MAIL, "dbox", "IMAP"),
        (b"-----BEGIN PGP MESSAGE-----\n", "encrypted", "decrypt"),
        (b"\x89PNG\r\n\x1a\n", "picture", ""),
        (gzip.compress(b"mail/".ljust(257, b"\0") + b"ustar\0", mtime=0), "archive", "unpack"),
        (random.Random(1).randbytes(500), "binary", ""),
        (b"", "empty", ""),
    ],
)
def test_what_cannot_be_read_is_skipped_with_reason_and_remedy(tmp_path, content, reason, remedy):
    write(tmp_path, {"cur/1": content})

    [skipped] = read_messages([str(tmp_path)])

    assert reason in skipped.reason
    assert remedy in (skipped.remedy or "")


def test_index_files_beside_mboxes_are_skipped(tmp_path):
    write(tmp_path, dict.fromkeys(["Inbox", "Inbox.msf", "cyrus.header"], MAIL))

    assert walk(tmp_path) == (
        ["Inbox"],
        dict.fromkeys(["Inbox.msf", "cyrus.header"], "an index file, not mail"),
    )


def test_pipes_and_link_loops_neither_hang_nor_stop_the_walk(tmp_path):
    write(tmp_path, {"sub/mail": MAIL})
    os.mkfifo(tmp_path / "pipe")
    for link, target in {"sub/up": "..", "self": "self", "gone": "x", "link": "sub/mail"}.items():
        (tmp_path / link).symlink_to(target)

    found, skipped = walk(tmp_path)

    assert (found, set(skipped)) == (["link", "sub/mail"], {"pipe", "self", "gone"})


def test_a_file_that_vanishes_midway_is_skipped(tmp_path):
    write(tmp_path, dict.fromkeys("abc", MAIL))
    messages = read_messages([str(tmp_path)])

    next(messages)
    (tmp_path / "b").unlink()

    assert [type(item) for item in messages] == [Skipped, Found]


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(SpamdError, match="absent: No such file or directory; name a message"):
        read_messages([str(tmp_path), str(tmp_path / "absent")])


def test_standard_input_may_be_compressed(monkeypatch):
    stream = io.BufferedReader(io.BytesIO(gzip.compress(MAIL)))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))

    assert list(read_messages(["-"])) == [Found("-", MAIL)]
