import mailbox

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.mail.identity import identity
from spamd.mailboxes.mbox import split_messages
from spamd.mailboxes.walk import Found, read_messages
from tests.support import recent_mail

POSTMARK = b"From a@example.com Mon Jan  6 09:00:00 2025\n"
ONE = POSTMARK + b"Subject: one\n\ntext\n\n"
TWO = POSTMARK + b"Subject: two\n\ntext\n\n"


def split(data: bytes) -> list[bytes]:
    return list(split_messages(iter([data])))


def with_length(body: bytes, length: int) -> bytes:
    return POSTMARK + b"Content-Length: %d\n\n%b\n" % (length, body)


def test_an_mbox_of_the_standard_library_gives_back_the_same_lessons(tmp_path):
    messages = [recent_mail.spam(n) for n in range(20)] + [b"To: a\n\nFrom me\n>From you\n"]
    box = mailbox.mbox(tmp_path / "box")
    for raw in messages:
        box.add(raw)
    box.close()

    found = list(read_messages([str(tmp_path)]))

    assert [identity(item.raw) for item in found] == [identity(raw) for raw in messages]
    assert found[-1].source == f"{tmp_path}/box:21"


@pytest.mark.parametrize(
    "postmark",
    [
        b"From - Mon Jan 06 09:00:00 2025\r\n",
        b"From 1820@xxx Mon Jan 06 09:00:00 +0000 2025\n",
        b'From "a b"@example.com Mon, 6 Jan 2025 09:00 GMT\n',
        b"From  Mon Jan  6 09:00:00 2025\n",
        b"From MAILER-DAEMON\n",
        b"From \n",
    ],
)
def test_the_from_lines_of_many_programs_separate_messages(postmark):
    message = postmark + b"Subject: hi\n\ntext\n"

    assert split(message * 3) == [message] * 3


@pytest.mark.parametrize(
    "body",
    [
        b"From now on we meet on Mon at 09:00\nin the hall\n",
        b"From the minutes\nTopic: budget\n",
        b"From here\nhttp://example.com/\n",
        POSTMARK + b"is how such a line looks\n",
    ],
)
def test_unescaped_prose_does_not_split_a_message(body):
    assert split(ONE + body) == [ONE + body]


def test_a_file_in_a_maildir_is_one_message_whatever_it_quotes(tmp_path):
    (tmp_path / "cur").mkdir()
    (tmp_path / "cur" / "1").write_bytes(ONE + TWO)

    for path in (tmp_path, tmp_path / "cur", tmp_path / "cur" / "1"):
        assert list(read_messages([str(path)])) == [Found(f"{tmp_path}/cur/1", ONE + TWO)]


def test_content_length_keeps_a_quoted_message_inside():
    quoting = with_length(b"see\n\n" + ONE, 5 + len(ONE))

    assert split(quoting + TWO + quoting) == [quoting, TWO, quoting]


@pytest.mark.parametrize("length", [0, 30, 10_000])
def test_a_wrong_content_length_is_not_believed(length):
    wrong = with_length(b"text\n", length)

    assert split(wrong + ONE + TWO) == [wrong, ONE, TWO]


def test_the_imap_servers_pseudo_message_is_not_mail(tmp_path):
    notes = POSTMARK + b"Subject: FOLDER INTERNAL DATA\nX-IMAP: 1736154000 0000000002\n\ntext\n\n"
    (tmp_path / "empty").write_bytes(notes)
    (tmp_path / "inbox").write_bytes(notes + ONE)

    assert [item.raw for item in read_messages([str(tmp_path)])] == [ONE]


def test_a_large_mbox_is_streamed():
    blocks = iter([ONE] * 10_000)

    assert next(split_messages(blocks)) == ONE
    assert len(list(blocks)) > 9900


@given(st.integers(1, 3000))
def test_block_boundaries_do_not_matter(size):
    messages = [ONE + b"x\n" * 700, with_length(ONE, len(ONE)), TWO] * 3
    data = b"".join(messages)

    blocks = (data[at : at + size] for at in range(0, len(data), size))

    assert list(split_messages(blocks)) == messages


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize(
    "saved",
    [lambda box: box.replace(b"\n", b"\r"), lambda box: b"\n" + box, lambda box: b"\r\n\r\n" + box],
    ids=["bare CR", "empty line on top", "two of them"],
)
def test_an_mbox_is_split_however_it_was_saved(tmp_path, saved, copies):
    (tmp_path / "box").write_bytes(saved((ONE + TWO) * copies))

    for path in (tmp_path, tmp_path / "box"):
        assert [item.raw for item in read_messages([str(path)])] == [ONE, TWO] * copies


def test_an_mbox_is_split_in_a_folder_that_is_only_called_new(tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "box").write_bytes(ONE + TWO)

    assert [item.raw for item in read_messages([f"{tmp_path}/new/box"])] == [ONE, TWO]
