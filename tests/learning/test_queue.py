"""Lessons that wait are neither lost, nor left behind by a deletion, nor without a bound."""

import msgspec
import pytest

from spamd.learning import lesson, queue
from spamd.learning.queue import queue_lessons
from spamd.spool import Spool
from spamd.store.ledger import Selection
from tests.support.host import HAM, SPAM

SALES = "sales@example.com"


@pytest.fixture
def host(new_host):
    return new_host().train(5)


@pytest.fixture
def unreadable(monkeypatch):
    """A message on which the reader raises."""
    read_mail = lesson.read_mail
    monkeypatch.setattr(
        lesson, "read_mail", lambda raw, *more: 1 / 0 if raw == SPAM[99] else read_mail(raw, *more)
    )
    return SPAM[99]


def files_with(text, host):
    files = (path for path in host.settings.state_dir.rglob("*") if path.is_file())
    return [file for file in files if text in file.read_bytes()]


def test_deleted_user_leaves_no_lesson_in_the_queue_or_set_aside(host, unreadable):
    for raw in (SPAM[10], unreadable):
        queue_lessons(host.settings, [raw], "spam", SALES, "dovecot")
    queue_lessons(host.settings, [SPAM[11]], "spam", "office@example.com", "dovecot")

    assert host.teacher.delete_user(SALES) == (1, 0)

    assert list(host.teacher.users()) == ["office@example.com"]
    assert files_with(SPAM[10], host) + files_with(unreadable, host) == []


def test_forgotten_message_does_not_come_back_from_the_queue(host, unreadable):
    for raw in (SPAM[10], unreadable):
        queue_lessons(host.settings, [raw], "spam", None, "dovecot")

    assert host.forget(SPAM[10], unreadable) == 1

    assert host.totals() == (5, 5)
    assert files_with(SPAM[10], host) + files_with(unreadable, host) == []


def test_later_label_from_a_command_wins_over_one_that_was_queued(host):
    queue_lessons(host.settings, [HAM[10]], "spam", None, "dovecot")

    assert host.learn(ham=[HAM[10]]).relabelled == 1


def test_messages_that_are_queued_together_are_one_batch(host):
    queue_lessons(host.settings, HAM[10:60], "ham", None, "quarantine")

    undone = host.teacher.undo(Selection(teacher="quarantine"))

    assert (undone.lessons, len(undone.batches)) == (50, 1)


def test_large_message_takes_little_room_and_is_the_same_lesson(host):
    large = SPAM[10] + b"A line of padding.\r\n" * 450_000
    for number in range(3):
        queue_lessons(host.settings, [large], "spam", f"user{number}", "dovecot")

    assert Spool(host.settings.lesson_spool).size() < len(large) / 10
    assert host.learn(spam=[large], user="user2").known == 1


@pytest.mark.parametrize("limit", ["MOST_ENTRIES", "MOST_BYTES"])
def test_full_queue_refuses_until_the_learner_has_made_room(host, monkeypatch, limit):
    monkeypatch.setattr(queue, limit, 1)
    queue_lessons(host.settings, [SPAM[10]], "spam", None, "dovecot")

    with pytest.raises(OSError, match="queue of lessons is full"):
        queue_lessons(host.settings, [SPAM[11]], "spam", None, "dovecot")
    host.teacher.take_queued()
    queue_lessons(host.settings, [SPAM[11]], "spam", None, "dovecot")


def test_entry_of_the_first_release_is_learned(host):
    entry = {"raw": SPAM[10], "label": "spam", "user": SALES, "teacher": "vmail"}
    Spool(host.settings.lesson_spool).put(msgspec.msgpack.encode(entry))

    host.teacher.take_queued()

    assert host.totals(SALES) == (1, 0)
