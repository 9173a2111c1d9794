import math

import numpy as np
import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.naive_bayes import MultinomialNB

from spamd.bayes.bayes_rule import odds
from spamd.bayes.model import Model
from spamd.bayes.scoring import clues, score
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example, learn_one, rebuild
from spamd.demo import sample
from spamd.mail.identity import identity
from spamd.mail.reading import read_mail
from spamd.settings.schema import ScorerSettings
from tests.support.daemon import Site

TOKENIZER = Tokenizer(ScorerSettings())

# How many of 2,000 spam and of 1,000 ham hold each word.
WORDS = {
    "rolex": (250, 5),
    "stock": (400, 60),
    "undervalued": (200, 25),
    "free": (1200, 100),
    "jackpot": (30, 0),
    "agenda": (0, 30),
}
WORKED_EXAMPLES = [("rolex", 0.5, 0.962), ("stock undervalued", 0.5, 0.930), ("free", 0.8, 0.960)]


def note(text, subject="A note"):
    return f"From: sender@example.com\nSubject: {subject}\n\n{text}\n".encode()


def notes(label):
    column, total = (0, 2000) if label == "spam" else (1, 1000)
    for number in range(total):
        words = [word for word, counts in WORDS.items() if number < counts[column]]
        yield note(" ".join([*words, f"{label}{number}"]))


def tokens(raw):
    return TOKENIZER.tokenize(read_mail(raw))


def model_of(spam, ham):
    mail = [(True, raw) for raw in spam] + [(False, raw) for raw in ham]
    kept = [(identity(raw), is_spam, tokens(raw)) for is_spam, raw in mail]
    return rebuild([Example(*lesson, lambda t=t: t) for *lesson, t in kept], TOKENIZER.fingerprint)


def textbook(**options):
    return ScorerSettings(**{"method": "textbook", "alpha": 0.0} | options)


@pytest.fixture(scope="module")
def model():
    return model_of(notes("spam"), notes("ham"))


@pytest.fixture(scope="module")
def taught_site(tmp_path_factory):
    with Site(
        tmp_path_factory.mktemp("textbook"), scorer={"method": "textbook", "alpha": 0}
    ) as site:
        spam, ham = (site.save(label, notes(label)) for label in ("spam", "ham"))
        site.run("learn", "--spam", spam, "--ham", ham)
        yield site


@pytest.mark.parametrize(("text", "prior", "expected"), WORKED_EXAMPLES)
def test_worked_examples_come_out_of_learn_and_check(taught_site, text, prior, expected):
    taught_site.configure(scorer={"prior": prior})

    result = taught_site.check(note(text))

    assert result["probability"] == pytest.approx(expected, abs=5e-4)
    assert result["verdict"] == "spam"


def test_explanation_sets_the_likelihood_ratio_against_the_prior_odds(taught_site):
    taught_site.configure(scorer={"prior": 0.8})

    output = taught_site.run("check", "--explain", "-", stdin=note("free")).stdout.decode()

    assert "prior odds 4 x likelihood ratio 6 = odds 24" in output


@pytest.mark.parametrize(
    "message",
    [
        note("rolex"),
        note("", subject="rolex"),
        note("rolex rolex rolex", subject="rolex"),
        note("rolex among some words never seen", subject="Unheard of"),
        b"\nrolex\n",
    ],
)
def test_only_known_words_count_and_each_of_them_once(model, message):
    assert score(model, tokens(message), textbook()).probability == pytest.approx(25 / 26)


def test_measured_prior_is_the_share_of_spam_among_the_lessons(model):
    found = score(model, tokens(note("rolex")), textbook(prior="measured"))

    assert found.probability == pytest.approx(250 / 255)


def test_alpha_adds_imaginary_messages_with_and_without_the_word(model):
    in_spam, in_ham = (30 + 2) / (2000 + 4), (0 + 2) / (1000 + 4)

    found = score(model, tokens(b"\njackpot"), textbook(alpha=2.0))

    assert found.probability == pytest.approx(in_spam / (in_spam + in_ham))


def test_pairs_count_only_when_asked_for(model):
    message = tokens(b"\nstock undervalued")

    assert odds(model, message, textbook())[1] == pytest.approx(10 / 3 * 4)
    assert odds(model, message, textbook(pairs=True))[1] == pytest.approx(10 / 3 * 4 * 4)


@pytest.mark.parametrize("method", ["textbook", "multinomial"])
def test_unsmoothed_words_of_one_class_decide_and_cancel_without_nan(model, method):
    def probability(text):
        return score(model, tokens(note(text)), textbook(method=method)).probability

    assert probability("jackpot") == pytest.approx(1)
    assert probability("agenda") == pytest.approx(0)
    assert 0.1 < probability("jackpot agenda") < 0.9


def test_overwhelming_evidence_still_has_a_finite_ratio(model):
    message = tokens(note(" ".join(f"spam{number}" for number in range(100))))

    assert 1e300 < odds(model, message, textbook())[1] < math.inf


@pytest.mark.parametrize("method", ["textbook", "multinomial"])
def test_without_lessons_the_answer_is_one_half(method):
    empty = Model.empty(TOKENIZER.fingerprint)
    settings = textbook(method=method, prior="measured")

    assert score(empty, tokens(note("rolex")), settings).probability == 0.5


@pytest.mark.parametrize("method", ["textbook", "multinomial"])
def test_lessons_of_one_class_alone_give_a_number(method):
    one_sided = model_of([note("rolex")], [])

    assert math.isfinite(score(one_sided, tokens(note("rolex")), textbook(method=method)).log_odds)


def test_clues_are_the_words_with_their_likelihood_ratios(model):
    message = b"\nrolex stock unheard"
    strongest = score(model, tokens(message), textbook()).strongest(5)

    found = clues(TOKENIZER, read_mail(message), strongest)

    assert [(c.token, c.spam, c.ham) for c in found] == [("rolex", 250, 5), ("stock", 400, 60)]
    assert [math.exp(clue.weight) for clue in found] == pytest.approx([25, 10 / 3], rel=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"alpha": 0.1, "pairs": True}, {"alpha": 0.1}),
        ({"prior": 0.5}, {"fit_prior": False}),
        ({"prior": 0.8}, {"class_prior": [0.2, 0.8]}),
    ],
)
def test_multinomial_agrees_with_scikit_learn(ours, theirs):
    settings = ScorerSettings(method="multinomial", **ours)
    spam, ham = [sample.spam(n) for n in range(20)], [sample.ham(n) for n in range(45)]
    unseen = [make(n) for make in (sample.spam, sample.ham) for n in range(50, 60)]
    model = model_of(spam, ham[1:])
    model = model.with_changes(*learn_one(model, tokens(ham[0]), False, None))

    def bags(mail):
        return [dict.fromkeys(map(str, tokens(raw).words(settings.pairs)), 1) for raw in mail]

    columns = DictVectorizer(sparse=False)
    peer = MultinomialNB(**theirs).fit(columns.fit_transform(bags(spam + ham)), [1] * 20 + [0] * 45)
    expected = np.diff(peer.predict_log_proba(columns.transform(bags(unseen)))).ravel()

    assert [score(model, tokens(raw), settings).log_odds for raw in unseen] == pytest.approx(
        expected
    )
