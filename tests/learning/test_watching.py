import pytest

from spamd.learning import lesson
from spamd.learning.lesson import WATCHED_FOLDERS
from spamd.learning.watching import last_changes, scan_folders
from spamd.settings.schema import LearningSettings
from tests.support.host import HAM, SPAM


@pytest.fixture
def junk(tmp_path):
    (tmp_path / "junk").mkdir()
    return tmp_path / "junk"


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def host(new_host, junk, inbox):
    for number in range(2):
        (junk / f"spam{number}.eml").write_bytes(SPAM[number])
        (inbox / f"ham{number}.eml").write_bytes(HAM[number])
    return new_host(learning=LearningSettings(watch_spam=(junk,), watch_ham=(inbox,)))


def scan(host):
    return scan_folders(host.teacher)


def test_move_between_watched_folders_relabels_and_a_move_back_reverses_it(host, junk, inbox):
    scan(host)
    assert host.totals() == (2, 2)
    (inbox / "ham0.eml").rename(junk / "moved.eml")
    scan(host)
    assert host.totals() == (3, 1)
    (junk / "moved.eml").rename(inbox / "back.eml")
    scan(host)
    assert host.totals() == (2, 2)


def test_persons_label_wins_when_the_mail_turns_up_in_a_watched_folder(host):
    host.learn(ham=[SPAM[0]])

    scan(host)

    assert host.totals() == (1, 3)


def test_undone_lessons_stay_away_while_the_mail_stays_put(host, junk):
    scan(host)
    host.undo(teacher=WATCHED_FOLDERS)
    (junk / "new.eml").write_bytes(SPAM[5])

    scan(host)

    assert host.totals() == (1, 0)


def test_message_in_both_folders_does_not_flip_at_every_scan(host, inbox):
    (inbox / "also.eml").write_bytes(SPAM[0])
    scan(host)

    again = scan(host)

    assert (again["spam"].batch, again["ham"].batch) == (None, None)


def test_folder_that_is_away_for_a_while_is_reported_and_not_learned_again(host, junk, capfd):
    scan(host)
    host.undo(teacher=WATCHED_FOLDERS)
    away = junk.rename(junk.with_name("away"))

    scan(host)
    assert str(junk) in capfd.readouterr().err
    away.rename(junk)
    scan(host)
    assert host.totals() == (0, 0)


def test_new_mail_in_a_subfolder_is_noticed_without_reading_any(host, junk):
    before = last_changes(host.settings)
    assert last_changes(host.settings) == before

    (junk / "old").mkdir()
    (junk / "old" / "new.eml").write_bytes(SPAM[5])

    assert last_changes(host.settings) != before


def test_message_that_raises_is_named_and_the_rest_is_learned(host, monkeypatch, capfd):
    works = lesson.read_mail
    monkeypatch.setattr(lesson, "read_mail", lambda raw, _: 1 / 0 if raw == HAM[0] else works(raw))

    scan(host)

    assert host.totals() == (2, 1)
    assert "ham0.eml" in capfd.readouterr().err


def test_users_label_wins_over_a_folders_whichever_comes_first(host):
    host.learn(ham=[SPAM[0]], user="sales")
    assert scan(host)["spam"].overruled == 1

    host.learn(ham=[SPAM[1]], user="sales")

    assert host.totals() == (0, 4)
