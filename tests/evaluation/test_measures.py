import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from scipy.stats import binom
from sklearn.metrics import brier_score_loss, roc_auc_score

from spamd.evaluation.measures import (
    Band,
    Outcome,
    Outcomes,
    advise,
    smallest_budget,
    tolerable_losses,
)

scores = st.lists(st.sampled_from([0.01, 0.5, 0.9]) | st.floats(0.001, 0.999), min_size=1)


def outcomes(spam=(), ham=()):
    pairs = [(True, p) for p in spam] + [(False, p) for p in ham]
    return Outcomes.of(Outcome(is_spam, p, logit(p)) for is_spam, p in pairs)


@given(scores, scores)
def test_auc_and_brier_score_agree_with_scikit_learn(spam, ham):
    found = outcomes(spam, ham)

    assert 1 - found.ranking_errors() == pytest.approx(roc_auc_score(found.is_spam, found.log_odds))
    assert found.brier_score() == pytest.approx(brier_score_loss(found.is_spam, spam + ham))


def test_probabilities_that_round_to_one_are_still_ranked():
    found = Outcomes.of([Outcome(True, 1.0, 900), Outcome(False, 1.0, 50)])

    assert found.ranking_errors() == 0


def test_one_class_alone_has_no_ranking():
    assert outcomes(spam=[0.9]).ranking_errors() is None


def test_mail_exactly_at_the_threshold_is_not_spam():
    found = outcomes(spam=[0.9, 0.91, 0.2], ham=[0.9, 0.91, 0.2])

    assert (found.ham_lost(0.9), found.spam_missed(0.9)) == (1, 2)


def test_warm_up_lasts_until_both_classes_have_enough_lessons():
    stream = Outcomes.of(Outcome(label == "s", 0.5, n) for n, label in enumerate("ssshhsh"))

    assert stream.after_warm_up(2).log_odds.tolist() == [5, 6]


def test_calibration_sets_promised_spam_against_found_spam():
    assert outcomes(spam=[0.6, 0.8, 0.9, 1.0], ham=[0.0, 0.7]).calibration() == [
        Band(0, 0.01, 1, 0, 0),
        Band(0.5, 0.9, 4, pytest.approx(0.75), 0.75),
        Band(0.9999, 1, 1, 1, 1),
    ]


@pytest.mark.parametrize(("ham", "budget"), [(299, 0.01), (5000, 0.003), (200_000, 0.05)])
def test_tolerated_losses_are_the_most_that_luck_cannot_explain(ham, budget):
    losses = tolerable_losses(ham, budget)

    assert binom.cdf(losses, ham, budget) <= 0.05 < binom.cdf(losses + 1, ham, budget)


def test_too_little_ham_gets_no_threshold():
    advice = advise(outcomes(spam=[0.99], ham=[0.01] * 298), "threshold", 0.01)

    assert (advice.threshold, advice.ham_needed) == (None, 299)
    assert smallest_budget(299) < 0.01 < smallest_budget(298)


def test_threshold_lies_just_above_the_worst_ham_that_must_pass():
    ham = [0.99999, 0.99871] + [0.01] * 498  # of 500, a budget of 1% tolerates one loss

    advice = advise(outcomes(spam=[0.9, 0.9999], ham=ham), "threshold", 0.01)

    assert (advice.threshold, advice.ham_lost, advice.spam_missed) == (0.9988, 1, 1)


def test_no_threshold_below_one_half_is_recommended():
    assert advise(outcomes(ham=[0.01] * 300), "threshold", 0.01).threshold == 0.5


def test_no_threshold_can_save_ham_that_scores_one():
    assert advise(outcomes(ham=[1.0] * 300), "threshold", 0.01).threshold is None
