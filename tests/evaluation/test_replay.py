import math

import pytest

from spamd.demo import sample
from spamd.evaluation import corpus
from spamd.evaluation.corpus import Labelled, sampled
from spamd.evaluation.replay import OVERLAY_LESSONS, ReplayFilter, replay, run_trial
from spamd.learning.lesson import unreadable
from spamd.mail import reading
from spamd.settings.schema import ScorerSettings, Settings

SETTINGS = Settings()
COUNTING = Settings(scorer=ScorerSettings(method="textbook"))  # its scores rest on counts alone


@pytest.fixture(scope="module")
def examples():
    kinds = ((True, sample.spam), (False, sample.ham))
    mail = (Labelled("", is_spam, make(n)) for n in range(70) for is_spam, make in kinds)
    with sampled(mail, SETTINGS) as samples:
        yield samples


def mislabelled(example):
    return example._replace(example=example.example._replace(is_spam=not example.is_spam))


def opinions(spam_filter, examples):
    return [spam_filter.screen(example).score.log_odds for example in examples]


def test_message_is_scored_before_its_label_is_known(examples):
    honest, lying = (
        run_trial([*examples[:30], last], SETTINGS, "all").scored.log_odds
        for last in (examples[30], mislabelled(examples[30]))
    )

    assert honest.tolist() == lying.tolist()


@pytest.mark.parametrize(("feedback", "learned"), [("all", [0, 1]), ("errors", [1]), ("none", [])])
def test_feedback_says_which_messages_become_lessons(examples, feedback, learned):
    first = examples[:100]
    stream = [examples[100], mislabelled(examples[101])]
    spam_filter = ReplayFilter(COUNTING, first)

    list(replay(spam_filter, stream, feedback))

    taught_at_once = ReplayFilter(COUNTING, first + [stream[n] for n in learned])
    assert opinions(spam_filter, examples) == opinions(taught_at_once, examples)


def test_copy_is_no_new_lesson_and_a_new_label_replaces_the_old(examples):
    spam_filter = ReplayFilter(COUNTING, examples)

    spam_filter.learn(examples[0])
    spam_filter.learn(mislabelled(examples[1]))

    taught_at_once = ReplayFilter(COUNTING, [examples[0], mislabelled(examples[1]), *examples[2:]])
    assert opinions(spam_filter, examples) == opinions(taught_at_once, examples)


def test_no_single_lesson_is_lost_while_rebuilds_wait(examples):
    spam_filter = ReplayFilter(COUNTING, patience=math.inf)

    list(replay(spam_filter, examples, "all"))

    assert len(examples) > OVERLAY_LESSONS
    assert opinions(spam_filter, examples) == opinions(ReplayFilter(COUNTING, examples), examples)


def test_enough_single_lessons_bring_a_rebuild(examples):
    spam_filter = ReplayFilter(SETTINGS, examples[:100], patience=0)

    list(replay(spam_filter, examples[100:103], "all"))

    assert opinions(spam_filter, examples) == opinions(
        ReplayFilter(SETTINGS, examples[:103]), examples
    )


@pytest.mark.parametrize(
    ("feedback", "split", "taught", "measured"),
    [("all", None, 0, 70), ("errors", None, 70, 70), ("none", 0.8, 112, 28), ("all", 0.35, 49, 91)],
)
def test_mail_taught_in_bulk_and_the_warm_up_are_not_measured(
    examples, feedback, split, taught, measured
):
    trial = run_trial(examples, SETTINGS, feedback, split)

    assert trial.taught == taught
    assert len(trial.scored.is_spam) == len(examples) - taught
    assert trial.measured.spam + trial.measured.ham == measured


def test_message_that_raises_is_skipped_and_named(monkeypatch):
    def read_mail(raw, authserv_id):
        if raw == sample.spam(1):
            raise ValueError("an odd header")
        return reading.read_mail(raw, authserv_id)

    monkeypatch.setattr(corpus, "read_mail", read_mail)
    mail, skipped = [Labelled(f"{n}.eml", True, sample.spam(n)) for n in range(3)], []

    with sampled(mail, SETTINGS, skipped.append) as samples:
        assert [found.source for found in samples] == ["0.eml", "2.eml"]
    assert skipped == [unreadable("1.eml", ValueError("an odd header"))]
