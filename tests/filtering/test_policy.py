from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.demo import sample
from spamd.filtering.envelope import Envelope, user_of
from spamd.filtering.policy import Policy
from spamd.settings.schema import UserSettings
from tests.support.daemon import GTUBE

probabilities = st.floats(0, 1)
thresholds = st.floats(0.001, 0.999999)
policies = st.builds(Policy, thresholds, st.none() | thresholds)


@pytest.mark.parametrize(
    ("probability", "verdict"),
    [(0.0, "ham"), (0.499, "ham"), (0.5, "unsure"), (0.9, "unsure"), (0.9001, "spam")],
)
def test_spam_lies_above_the_threshold(probability, verdict):
    assert Policy(0.9, None).verdict(probability) == verdict


@given(policies, probabilities)
def test_points_tell_the_same_story_as_the_verdict(policy, probability):
    points = policy.points(probability)

    assert points >= 0
    assert (points >= 5) == (policy.verdict(probability) == "spam")
    assert (points >= 15) == policy.rejects(probability)


@given(policies, probabilities, probabilities)
def test_points_never_fall_as_the_probability_rises(policy, one, other):
    assert policy.points(min(one, other)) <= policy.points(max(one, other))


@pytest.mark.parametrize(
    "spelling",
    [
        "sales@bücher.example",
        "<Sales@BÜCHER.example.>",
        "sales+news@xn--bcher-kva.example",
        '"sales"@bu\u0308cher.example',
        "@relay.example:sales@bücher.example",
    ],
)
def test_one_mailbox_is_one_user(spelling):
    assert user_of(spelling, UserSettings()) == "sales@bücher.example"


def test_a_login_is_the_same_user_only_in_a_local_domain():
    users = UserSettings(local_domains=("Example.com",))

    assert user_of("Sales+x@example.com", users) == user_of("sales", users) == "sales"
    assert user_of("sales@example.org", users) == "sales@example.org"


def outcomes(screening):
    return {r: (d.verdict, d.reject) for d in screening.decisions for r in d.recipients}


def test_a_recipient_overrides_their_domain_and_the_domain_the_site(pipeline_with):
    recipients = {
        "example.org": {"reject_threshold": "never"},
        "example.net": {"reject_threshold": None},
        "picky@example.com": {"threshold": 0.8},
        "strict@example.org": {"reject_threshold": 0.9},
        "abuse@example.org": {"opt_out": True},
    }
    pipeline = pipeline_with(policy={"reject_threshold": 0.9, "recipients": recipients})
    expected = {
        "sales@example.com": ("spam", True),
        "sales@EXAMPLE.org": ("spam", False),
        "sales@example.net": ("spam", False),
        "picky@example.com": ("spam", True),
        "strict+x@example.org": ("spam", True),
        "abuse@example.org": ("ham", False),
    }

    screening = pipeline.screen(sample.spam(70), Envelope(recipients=list(expected)))

    assert outcomes(screening) == expected
    assert len(screening.decisions) == 3


@pytest.mark.parametrize("minimum_lessons", [50, 1000])
@pytest.mark.parametrize("raw", [sample.ham(70), sample.spam(70), GTUBE, None])
def test_recipients_fare_together_as_each_does_alone(pipeline_with, raw, minimum_lessons):
    recipients = {
        "a@example.com": {},
        "b@example.com": {"threshold": 0.95},
        "c@example.com": {"threshold": 0.95, "reject_threshold": 0.96},
        "d@example.com": {"threshold": 0.8, "opt_out": True},
        "e@example.com": {"opt_out": True},
    }
    scorer = {"minimum_lessons": minimum_lessons}
    pipeline = pipeline_with(policy={"recipients": recipients}, scorer=scorer)

    def fates(*to):
        envelope = Envelope(recipients=to)
        evidence = pipeline.analyse(raw, envelope) if raw else pipeline.unscored(envelope)
        return outcomes(pipeline.conclude(evidence))

    for one, other in combinations(recipients, 2):
        assert fates(one, other) == fates(one) | fates(other)


def test_one_answer_refuses_only_if_every_recipient_would(pipeline_with):
    lenient = {"abuse@example.com": {"opt_out": True}}
    pipeline = pipeline_with(policy={"reject_threshold": 0.9, "recipients": lenient})

    def site_decision(*recipients):
        decision = pipeline.screen(sample.spam(70), Envelope(recipients=recipients)).site
        assert (decision.points >= 15) == decision.reject
        return decision.verdict, decision.reject

    assert site_decision("a@example.com", "b@example.com") == ("spam", True)
    assert site_decision("a@example.com", "abuse@example.com") == ("spam", False)
    assert site_decision("abuse@example.com") == ("ham", False)
