import pytest

from spamd.errors import SpamdError
from spamd.evaluation.corpus import read_index


@pytest.fixture
def index(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("one", "the other"):
        (tmp_path / "data" / name).touch()
    return tmp_path / "index"


def listed(index):
    return [(is_spam, path.name) for is_spam, path in read_index(index)]


@pytest.mark.parametrize(
    "content",
    [
        b"spam data/one\nham data/the other\n",
        b"spam data/one\r\nham data/the other",
        b"spam data/one\rham data/the other\r",
        b"\xef\xbb\xbfspam data/one\nham data/the other\n",
        b"# June\n\n  Spam\tdata/one  \n\nHAM   ./data/the other\n\n",
        b'"spam","data/one"\n,\nham;data/the other;\n',
        "spam\tdata/one\r\nham\tdata/the other\r\n".encode("utf-16"),
    ],
)
def test_index_is_read_as_people_save_it(index, content):
    index.write_bytes(content)

    assert listed(index) == [(True, "one"), (False, "the other")]


def test_paths_start_at_the_index_as_in_trec_corpora(index):
    full = index.with_name("full")
    full.mkdir()
    (full / "index").write_text(f"spam ../data/one\nham {index.parent}/data/one\n")

    assert listed(full / "index") == [(True, "one"), (False, "one")]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("junk data/one", "line 2: expected `spam FILE` or `ham FILE`, not 'junk data/one'"),
        ("spam", "line 2: expected"),
        ("spam data/\0", "line 2: expected"),
        ("From sender@example.com", "use --spam and --ham"),
        ("spam data/absent", "line 2: .*absent is not a file"),
        ("spam data", "line 2: .*data is not a file"),
    ],
)
def test_faulty_line_is_named(index, line, complaint):
    index.write_text(f"ham data/one\n{line}\n")

    with pytest.raises(SpamdError, match=complaint):
        read_index(index)


def test_folder_of_mail_is_not_taken_for_an_index(index):
    with pytest.raises(SpamdError, match="no such index; for folders of mail, use --spam"):
        read_index(index.with_name("data"))
