import doctest
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.bayes import bayes_rule
from spamd.bayes.bayes_rule import posterior

chances = st.floats(1e-6, 1)


def test_rare_illness_stays_unlikely_after_one_positive_test():
    assert posterior([0.001, 0.999], [0.99, 0.02]) == pytest.approx([0.0472, 0.9528], abs=5e-5)


def test_three_classes():
    # Three machines make 20%, 30% and 50% of the parts, and spoil 5%, 3% and 1% of theirs.
    assert posterior([0.2, 0.3, 0.5], [0.05, 0.03, 0.01]) == pytest.approx(
        [10 / 24, 9 / 24, 5 / 24]
    )


def test_priors_may_be_counts():
    assert posterior([800, 200], [0.6, 0.1])[0] == pytest.approx(0.96)


def test_class_that_cannot_give_the_observation_is_ruled_out():
    assert posterior([1, 1, 1], [0.5, 0, 0.5]) == pytest.approx([0.5, 0, 0.5])


def test_thousands_of_observations_do_not_underflow():
    first, second = posterior([1, 1], [[0.002, 0.001]] * 5000, log=True)

    assert first - second == pytest.approx(5000 * math.log(2))


@given(st.lists(st.tuples(chances, chances, chances), min_size=2, max_size=6))
def test_observations_count_the_same_together_as_in_turn(classes):
    priors, first, second = zip(*classes, strict=True)

    together = posterior(priors, [first, second])

    assert together == pytest.approx(posterior(posterior(priors, first), second))
    assert sum(together) == pytest.approx(1)


@pytest.mark.parametrize(
    ("priors", "likelihoods", "complaint"),
    [
        ([0.5, 0.5], [0.1, 0.2, 0.3], "one prior for each class"),
        (0.5, [0.1, 0.2], "one prior for each class"),
        ([0.5, 0.5], [-0.1, 0.2], "from 0 up"),
        ([0.5, math.nan], [0.1, 0.2], "finite"),
        ([0.5, 0.5], [[0, 1], [1, 0]], "impossible in every class"),
    ],
)
def test_numbers_that_make_no_sense_are_refused(priors, likelihoods, complaint):
    with pytest.raises(ValueError, match=complaint):
        posterior(priors, likelihoods)


def test_documented_example_is_true():
    results = doctest.testmod(bayes_rule)

    assert results.attempted
    assert not results.failed
