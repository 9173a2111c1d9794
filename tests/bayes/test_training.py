import random
from collections import Counter

import numpy as np
import pytest

from spamd.bayes import training
from spamd.bayes.model import ROW, Model, Summary
from spamd.bayes.training import learn_one
from spamd.demo import sample
from tests.support.lessons import model_of, one_by_one, probability, taught, tokens_of

SPAM = taught(map(sample.spam, range(60)), True)
HAM = taught(map(sample.ham, range(60)), False)
LESSONS = SPAM + HAM


@pytest.fixture(scope="module")
def model():
    return model_of(LESSONS)


def assert_counts(model, examples):
    for label, is_spam in (("spam", True), ("ham", False)):
        chosen = [example for example in examples if example.is_spam == is_spam]
        recount = Counter(token for example in chosen for token in example.tokens().ids.tolist())
        rows = model.rows()[model.rows()[label] > 0]
        assert dict(rows[["id", label]].tolist()) == recount
        assert getattr(model.summary, label) == len(chosen)
    assert model.summary.tokens == len(model.rows())


def near_copies(raw):
    return [
        raw,
        raw.replace(b"\r\nSubject: ", b"\r\nSubject: Reminder: "),
        raw.replace(b"\r\nTo: ", b"\r\nTo: sales@example.org, "),
    ]


def has_verdict(model, raw, is_spam):
    return probability(model, raw) > 0.9 if is_spam else probability(model, raw) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_rebuild_is_the_same_in_any_order(model, seed):
    shuffled = model_of(random.Random(seed).sample(LESSONS, len(LESSONS)))
    assert shuffled.rows().tobytes() == model.rows().tobytes()
    assert shuffled.summary == model.summary


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_rebuild_counts_each_token_once_for_each_lesson(monkeypatch, batch):
    monkeypatch.setattr(training, "COUNTED_AT_ONCE", batch)
    examples = LESSONS + taught([b""], True)
    assert_counts(model_of(examples), examples)


def test_single_lessons_count_as_a_rebuild_does(model):
    gradual = one_by_one(Model.empty(model.summary.tokenizer), LESSONS)
    assert_counts(gradual, LESSONS)
    assert gradual.summary.tallies == model.summary.tallies


def test_a_relabelled_lesson_moves_its_counts(model):
    relabelled = model.with_changes(*learn_one(model, SPAM[0].tokens(), False, counted_as=True))
    assert_counts(relabelled, [SPAM[0]._replace(is_spam=False), *LESSONS[1:]])


def test_new_mail_gets_the_right_verdict(model):
    for n in range(60, 120):
        assert has_verdict(model, sample.spam(n), True)
        assert has_verdict(model, sample.ham(n), False)


@pytest.mark.parametrize("examples", [[], SPAM[:1], SPAM, HAM], ids=["none", "one", "spam", "ham"])
def test_lessons_of_one_label_or_none_give_a_model_that_can_score(examples):
    for model in (model_of(examples), one_by_one(model_of([]), examples)):
        assert_counts(model, examples)
        assert 0 < probability(model, sample.ham(99)) < 1


@pytest.mark.parametrize("is_spam", [True, False])
@pytest.mark.parametrize("n", range(100, 106))
def test_one_correction_holds_for_near_copies_and_through_a_rebuild(model, n, is_spam):
    raw = sample.ham(n) if is_spam else sample.spam(n)
    assert has_verdict(model, raw, not is_spam)
    assert len(set(near_copies(raw))) == 3
    correction = taught([raw], is_spam)
    for corrected in (one_by_one(model, correction), model_of(LESSONS + correction)):
        assert all(has_verdict(corrected, copy, is_spam) for copy in near_copies(raw))


def test_a_long_run_of_spam_lessons_does_not_raise_the_ham_lost(model):
    junk = taught(map(sample.spam, range(60, 660)), True)
    for later in (one_by_one(model, junk), model_of(LESSONS + junk)):
        assert all(has_verdict(later, sample.ham(n), False) for n in range(60, 260))
        assert all(has_verdict(later, sample.spam(n), True) for n in range(660, 700))


def test_the_same_text_under_both_labels_does_no_harm():
    disputed = [HAM[0]._replace(identity=bytes([n]) * 16, is_spam=n % 2 == 0) for n in range(6)]
    model = model_of(LESSONS + disputed)
    assert np.isfinite(model.rows()["weight"]).all()
    assert all(probability(model, sample.ham(n)) < 0.9 for n in range(60, 120))
    assert all(has_verdict(model, sample.spam(n), True) for n in range(60, 120))


def test_a_lesson_without_tokens_changes_no_row(model):
    rows, summary = learn_one(model, tokens_of(b""), True)
    assert (len(rows), summary.spam) == (0, model.summary.spam + 1)


@pytest.mark.parametrize(("spam", "ham"), [(50, 100_000), (100_000, 50), (100_000, 100_000)])
def test_a_message_without_evidence_is_not_tagged_however_lopsided_the_lessons(spam, ham):
    model = Model.from_rows(np.zeros(0, ROW), Summary(spam=spam, ham=ham))
    assert probability(model, b"") < 0.9
