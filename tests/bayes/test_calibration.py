import random
import string

import msgspec
import numpy as np
import pytest

from spamd.bayes.calibration import (
    Calibration,
    Curve,
    Familiarity,
    HeldOut,
    Odds,
    calibrate,
    estimate,
)
from spamd.bayes.model import Model, Summary
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.snapshot import SnapshotReader, write_base
from spamd.demo import sample
from tests.support.lessons import model_of, one_by_one, taught, tokens_of
from tests.support.unfamiliar import UNFAMILIAR

LESSONS = taught(map(sample.spam, range(60)), True) + taught(map(sample.ham, range(60)), False)
WELL_KNOWN = Familiarity((1.0, 1.0, 1.0), 0.5)


@pytest.fixture(scope="module")
def model():
    return model_of(LESSONS)


def score(model, raw):
    return adaptive_score(model, tokens_of(raw))


def gibberish(chance, words):
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(words))


def test_unfamiliar_mail_that_leans_toward_spam_stays_below_the_threshold(model):
    calibration = msgspec.structs.replace(model.summary.calibration, usual=())
    undoubting = Model(msgspec.structs.replace(model.summary, calibration=calibration), model.base)

    assert score(undoubting, UNFAMILIAR).probability > 0.9
    assert 0.5 < score(model, UNFAMILIAR).probability < 0.9
    assert score(model, UNFAMILIAR).is_unfamiliar


def test_mail_like_the_lessons_is_familiar(model):
    for n in range(60, 80):
        assert not score(model, sample.spam(n)).is_unfamiliar
        assert not score(model, sample.ham(n)).is_unfamiliar


def test_one_lesson_makes_unfamiliar_spam_familiar(model):
    lesson = taught([UNFAMILIAR], True)
    for corrected in (one_by_one(model, lesson), model_of(LESSONS + lesson)):
        assert score(corrected, UNFAMILIAR).probability > 0.9


def test_a_sender_of_spam_lessons_gets_no_benefit_of_the_doubt():
    earlier = sample.compose("Kundenkonto <noreply@konto.example>", "Prize", "Claim your prize")
    for model, good_faith in (
        (model_of(LESSONS), 1),
        (model_of(LESSONS + taught([earlier], True)), 0),
    ):
        tokens = tokens_of(UNFAMILIAR)
        assert Familiarity.of(tokens, model.lookup(tokens.ids)).good_faith == good_faith


def test_tokens_that_the_limit_left_out_count_less_as_unknown(model, tmp_path):
    write_base(tmp_path, model, model.summary.tokens // 2)
    reader = SnapshotReader(tmp_path)
    reader.refresh()
    tokens = tokens_of(sample.spam(70))
    rows = reader.model.lookup(tokens.ids)

    assert (model.kept_share, reader.model.kept_share) == (1, pytest.approx(0.5, abs=0.01))
    assert sum(Familiarity.of(tokens, rows, 0.5).known) > sum(Familiarity.of(tokens, rows).known)


def test_gibberish_does_not_make_a_known_pitch_unfamiliar(model):
    for n in range(60, 70):
        salted = sample.spam(n) + gibberish(random.Random(n), 100).encode()
        assert not score(model, salted).is_unfamiliar


def test_a_well_known_header_does_not_make_up_for_unknown_text():
    odds = Odds(Calibration(usual=(0.85, 0.6, 0.9)), 60, 60)
    usual, better = (Familiarity((0.5, header, 0.9), 0) for header in (0.6, 1))
    assert odds.doubted(1.5, better) == odds.doubted(1.5, usual)
    assert odds.doubted(1.5, better)[1]


def held_out(even, count):
    """Lessons whose true log odds are 7 for each unit of margin beyond `even`."""
    chance = np.random.default_rng(1)
    margins = even + chance.uniform(-1, 1, count)
    labels = chance.random(count) < 1 / (1 + np.exp(-7 * (margins - even)))
    return [HeldOut(bool(s), float(m), WELL_KNOWN) for s, m in zip(labels, margins, strict=True)]


@pytest.mark.parametrize("drift", [-0.15, 0.3])
def test_many_held_out_lessons_move_the_odds_to_the_truth_and_a_few_hardly_do(drift):
    default = Curve.default(1000, 1000).even
    few, many = (
        Odds(calibrate(held_out(default + drift, count), 1000, 1000), 1000, 1000).curve.even
        for count in (10, 4000)
    )
    assert many == pytest.approx(default + drift, abs=0.05)
    assert few == pytest.approx(default, abs=0.15)


def test_lessons_with_reversed_labels_do_not_turn_the_odds_round():
    lessons = [lesson._replace(is_spam=not lesson.is_spam) for lesson in held_out(0, 2000)]
    assert Odds(calibrate(lessons, 1000, 1000), 1000, 1000).curve.slope > 0


def test_the_estimate_counts_the_errors_at_a_threshold():
    odds = Odds(calibrate([], 1000, 1000), 1000, 1000)
    log_odds = [(False, -5)] * 18 + [(False, 1), (False, 3)] + [(True, 9)] * 15 + [(True, 1)] * 5
    lessons = [HeldOut(is_spam, odds.curve.margin(x), WELL_KNOWN) for is_spam, x in log_odds]

    found = estimate(lessons, odds)

    assert (found.ham_lost(0.9), found.spam_missed(0.9)) == (0.05, 0.25)
    assert (found.ham_lost(0.6), found.spam_missed(0.6)) == (0.1, 0)
    assert estimate(lessons[15:], odds) is None


def test_the_estimate_is_not_flattered_by_a_senders_other_lessons():
    """Each sender repeats a text of its own, so nothing carries over to a new sender."""
    lessons = []
    for sender in range(120):
        text = gibberish(random.Random(sender), 40)
        copies = (f"From: a@{text[:7]}.example\n\n{text} {n}".encode() for n in range(2))
        lessons += taught(copies, is_spam=sender % 2 == 0)

    assert model_of(lessons).summary.estimate.spam_missed(0.9) > 0.9


def test_a_summary_comes_back_from_json_as_it_was(model):
    assert model.summary.estimate
    assert msgspec.json.decode(msgspec.json.encode(model.summary), type=Summary) == model.summary
