"""Which of the users' lessons reach the site's model."""

import math
from unittest.mock import Mock

import pytest

from spamd.bayes import vetting
from spamd.bayes.vetting import SMALLEST_SHARE, LeftOut, rebuild_with_users
from spamd.demo import sample
from tests.support.host import NEWSLETTERS
from tests.support.lessons import TOKENIZER, probability, taught

TRAP = "trap@example.com"
PITCH = (
    "Our greenhouse kits keep seedlings warm all winter and arrive flat packed with every bolt, "
    "pane and gutter that you need, while the cedar frame weathers to silver and lasts for decades "
    "without paint, so order before the frost and our fitters will raise it in a single morning."
)


def rightly(numbers):
    return taught(map(sample.spam, numbers), True) + taught(map(sample.ham, numbers), False)


SITE = rightly(range(60))


def vetted(site=SITE, **users):
    traps = {TRAP: users.pop("trap")} if "trap" in users else {}
    return rebuild_with_users(site, users | traps, TOKENIZER.fingerprint, [TRAP])


def reasons(site=SITE, **users):
    return set(vetted(site, **users).left_out.values())


def campaign(number):
    """The same pitch from ever new senders."""
    return f"From: s{number}@shed{number}.example\nSubject: Kits\n\n{PITCH} Ref {number}\n".encode()


def test_rescues_count_though_the_model_is_sure_that_they_are_spam():
    rescued = [sample.spam(n) for n in range(100, 105)]
    assert min(probability(vetted().model, raw) for raw in rescued) > 0.9

    model = vetted(user=taught(rescued, False)).model

    assert max(probability(model, raw) for raw in rescued) < 0.9


@pytest.mark.parametrize("issues", [1, 3, 9])
def test_one_users_dislike_stays_theirs(issues):
    result = vetted(user=taught(NEWSLETTERS[:issues], True))

    assert list(result.left_out.values()) == [LeftOut.TASTE] * issues
    assert result.model.rows().tobytes() == vetted().model.rows().tobytes()


def test_spam_counts_if_the_model_agrees():
    assert reasons(user=taught([sample.spam(100)], True)) == set()


def test_users_who_junk_the_same_campaign_bear_each_other_out():
    a, b, c = (taught([campaign(n)], True) for n in range(3))

    assert reasons(a=a, b=taught(NEWSLETTERS[:1], True)) == {LeftOut.TASTE}
    assert reasons(a=a, b=b, c=c) == set()


def test_sender_whom_another_user_wants_stays_a_matter_of_taste():
    junked = {user: taught([NEWSLETTERS[n]], True) for n, user in enumerate("abc")}

    assert reasons(**junked) == set()
    assert reasons(**junked, fan=taught(NEWSLETTERS[5:6], False)) == {LeftOut.WANTED}


def test_three_users_who_agree_on_a_message_overrule_the_model():
    report = taught([sample.ham(70)], True)

    assert reasons(a=report, b=report)
    assert not reasons(a=report, b=report, c=report)


@pytest.mark.parametrize("site", [SITE, []], ids=["postmaster", "users alone"])
@pytest.mark.parametrize(("mail", "is_spam"), [(sample.ham, True), (sample.spam, False)])
def test_user_who_floods_either_label_moves_nobody_else(site, mail, is_spam):
    honest, lies = rightly(range(60, 115)), taught(map(mail, range(200, 400)), is_spam)

    result = vetted(site, honest=honest, hostile=lies)

    assert not {lie.identity for lie in lies} & result.counted.keys()
    assert probability(result.model, sample.spam(500)) > 0.9
    assert probability(result.model, sample.ham(500)) < 0.5


@pytest.mark.parametrize(
    ("certain", "expected"),
    [(math.inf, {12: 12, 13: 11, 20: 4, 24: 0}), (vetting.SURE, {6: 6, 7: 5, 12: 0})],
    ids=["doubtful", "certain"],
)
def test_rescues_count_ever_less_as_they_near_a_flood(monkeypatch, certain, expected):
    monkeypatch.setattr(vetting, "CERTAIN", certain)

    def counted(rescues):
        lessons = taught(map(sample.spam, range(100, 100 + rescues)), False)
        return vetted(user=lessons).model.summary.ham - 60

    assert {n: counted(n) for n in expected} == expected


def test_ham_that_was_only_unsure_does_not_crowd_out_a_users_rescues(monkeypatch):
    lessons = taught(map(sample.spam, range(100, 115)), False)
    scores = iter([1.5] * 12 + [5.0] * 3)
    monkeypatch.setattr(vetting, "adaptive_score", lambda *_: Mock(log_odds=next(scores)))

    assert reasons(user=lessons) == set()


def test_users_lessons_are_no_sample_for_the_estimate():
    before = vetted().model.summary.estimate

    after = vetted(user=taught(map(sample.spam, range(100, 105)), False)).model.summary.estimate

    assert after.ham_lost(0.5) == before.ham_lost(0.5) == 0


def test_rescue_costs_less_spam_than_the_same_lesson_from_the_postmaster():
    rescued = taught(map(sample.spam, range(100, 105)), False)

    def caught(model):
        return sum(probability(model, sample.spam(n)) for n in range(200, 300))

    assert caught(vetted(user=rescued).model) > caught(vetted(SITE + rescued).model) + 1


def test_estimate_of_a_site_that_users_teach_counts_the_spam_that_was_left_out():
    one, other = rightly(range(55)), rightly(range(55, 110))
    before = vetted([], one=one, other=other).model.summary.estimate

    result = vetted([], one=one + taught(NEWSLETTERS[:9], True), other=other)

    assert len(result.left_out) >= 9
    assert result.model.summary.estimate.spam_missed(0.9) > before.spam_missed(0.9) + 0.05


def test_even_true_lessons_of_one_user_are_only_a_share_of_the_model():
    summary = vetted(user=rightly(range(100, 200))).model.summary

    assert (summary.spam, summary.ham) == (60 + SMALLEST_SHARE, 60 + SMALLEST_SHARE)


def test_two_users_alone_train_the_site():
    model = vetted([], one=rightly(range(55)), other=rightly(range(55, 110))).model

    assert min(model.summary.spam, model.summary.ham) >= 100
    assert probability(model, sample.spam(200)) > 0.9 > probability(model, sample.ham(200))


def test_users_who_disagree_on_a_message_cancel_out():
    issue = NEWSLETTERS[:1]

    assert reasons([], fan=taught(issue, False), foe=taught(issue, True)) == {LeftOut.DISPUTED}


def test_the_postmasters_label_stands_against_any_number_of_users():
    users = {name: taught([sample.ham(1)], True) for name in "abcd"}

    assert reasons(**users) == {LeftOut.OVERRULED}


@pytest.mark.parametrize("site", [SITE, []], ids=["trained", "untrained"])
def test_traps_add_only_their_share(site):
    result = vetted(site, trap=taught(map(sample.spam, range(100, 300)), True))

    assert len(result.counted) == len(site) + SMALLEST_SHARE
    assert set(result.left_out.values()) == {LeftOut.SHARE}


@pytest.mark.parametrize("messages", [5, 200])
def test_good_mail_that_is_sent_to_a_trap_teaches_nothing(messages):
    result = vetted(trap=taught(map(sample.ham, range(100, 100 + messages)), True))

    assert len(result.left_out) == messages
