"""Correcting a verdict, and noticing the lessons that do."""

import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY

from spamd.demo import sample
from spamd.errors import SpamdError
from spamd.history.search import History, Query
from spamd.learning.lesson import Lesson
from spamd.learning.teacher import Teacher
from spamd.settings.schema import PolicySettings, RecipientPolicy
from spamd.store.ledger import Selection
from tests.support.traffic import archive, remember

HAM, SPAM = sample.ham(100), sample.spam(100)


@pytest.fixture
def teacher(settings, database):
    return Teacher(settings, database, background=True)


@pytest.fixture
def teach(settings, teacher):
    """Returns by how much the counter of corrections to that label rose."""

    def teach(raw, label, user=None):
        def count():
            return REGISTRY.get_sample_value("spamd_corrections_total", {"label": label})

        before = count()
        teacher.teach([Lesson.on(raw, label == "spam")], teacher="test", user=user)
        archive(settings)
        return count() - before

    return teach


def test_correction_by_id_is_the_lesson_that_the_message_itself_gives(settings, history):
    [id] = remember(settings, SPAM)

    identity, extract = history.taught_text(id)

    assert (identity, extract) == ((own := Lesson.on(SPAM, False)).identity, own.extract(None))


def test_message_whose_text_was_not_kept_cannot_be_corrected_by_id(settings, history):
    [id] = remember(settings, HAM)

    with pytest.raises(SpamdError, match="keep_text"):
        history.taught_text(id)


def test_lesson_on_the_delivered_copy_of_missed_spam_is_a_correction(settings, history, teach):
    id, _ = remember(settings, HAM, sample.ham(101))
    added = b"Return-Path: <a@example.net>\nX-Spam-Status: No\nReceived: by mx.example.com\n"

    assert teach(added + HAM.replace(b"\r\n", b"\n"), "spam") == 1
    assert [entry.id for entry in history.search(Query(corrected=True))] == [id]
    assert history.entry(id).taught_spam is True
    assert history.corrections(0) == {"ham": 1}


def test_verdict_is_corrected_once_and_not_by_a_lesson_that_agrees(settings, teach):
    remember(settings, SPAM)

    assert teach(SPAM, "spam") == 0
    assert teach(SPAM, "ham") == 1
    assert teach(SPAM, "ham", user="office@example.com") == 0


def test_lesson_from_before_the_message_is_no_correction(settings, teacher, history):
    remember(settings, HAM)
    teacher.teach([Lesson.on(SPAM, False)], teacher="test")

    remember(settings, SPAM)

    assert history.corrections(0) == {}


def test_users_lesson_corrects_only_their_own_copy(settings, history, teach):
    [theirs] = remember(settings, SPAM, recipients=["a@example.com"])
    remember(settings, SPAM, recipients=["b@example.com"])

    assert teach(SPAM, "ham", user="A+x@example.com") == 1
    assert [entry.id for entry in history.search(Query(corrected=True))] == [theirs]


def test_spam_for_someone_who_opted_out_is_no_mistake(settings, teach):
    policy = PolicySettings(recipients={"example.com": RecipientPolicy(opt_out=True)})
    remember(replace(settings, policy=policy), SPAM)

    assert teach(SPAM, "spam") == 0


def test_review_offers_the_least_sure_first_until_they_are_taught(settings, history, teacher):
    mail = [sample.spam(100), sample.ham(100), sample.spam(101)]
    keeping_all = replace(settings, history=replace(settings.history, keep_text="all"))
    *_, second_copy = remember(keeping_all, mail[0], mail[1], mail[2], mail[2])
    unsure = b"Subject: zq\r\n\r\nxq"
    [least_sure] = remember(keeping_all, unsure)

    offered = [entry.id for entry in history.to_review(10)]
    assert (offered[0], len(offered), second_copy in offered) == (least_sure, 4, True)

    taught = teacher.teach([Lesson.on(unsure, True)], teacher="test")
    assert [entry.id for entry in history.to_review(10)] == offered[1:]

    teacher.undo(Selection(batches=[taught.batch]))
    assert [entry.id for entry in history.to_review(10)] == offered


def test_review_fills_its_page_past_the_copies_of_one_mailing(settings, history):
    keeping_all = replace(settings, history=replace(settings.history, keep_text="all"))
    remember(keeping_all, *[b"Subject: zq\r\n\r\nxq"] * 55, *map(sample.spam, range(100, 104)))

    assert len({entry.identity for entry in history.to_review(4)}) == 4


def test_users_label_is_shown_as_theirs_and_leaves_the_message_to_review(
    settings, database, history, teach
):
    [id] = remember(settings, SPAM, recipients=["a@example.com", "b@example.com"])

    teach(SPAM, "ham", user="a@example.com")

    [entry] = history.to_review(9)
    assert (entry.taught_spam, entry.user_labels) == (None, {"a@example.com": False})
    for_another = History(settings, database, "b@example.com").entry(id)
    assert (for_another.user_labels, for_another.corrected) == ({}, False)


def test_correction_that_is_undone_or_reversed_is_listed_no_more(settings, history, teacher, teach):
    undone, reversed_ = remember(settings, SPAM, sample.spam(101))
    teach(SPAM, "ham")
    teacher.undo(Selection(teacher="test"))
    teach(sample.spam(101), "ham")
    assert [entry.id for entry in history.search(Query(corrected=True))] == [reversed_]

    teach(sample.spam(101), "spam")

    assert list(history.search(Query(corrected=True))) == []
    assert (history.entry(undone).corrected, history.corrections(0)) == (False, {})
