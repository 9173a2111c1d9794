import pytest
from msgspec.structs import replace

from spamd.bayes.personal import Layers, train_layer
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example, rebuild
from spamd.demo import sample
from spamd.mail.identity import identity
from spamd.mail.reading import read_mail
from spamd.settings.schema import ScorerSettings

TOKENIZER = Tokenizer(ScorerSettings())
STORIES = [
    "Prune the roses before the first frost and mulch the beds.",
    "Tomatoes under glass need air on warm afternoons.",
    "A pond brings frogs, and frogs eat the slugs.",
    "Sow broad beans now for an early crop next spring.",
]


def newsletter(issue):
    return (
        f"From: Garden Weekly <news@garden.example>\nList-Id: <weekly.garden.example>\n"
        f"Subject: Garden Weekly, issue {issue}\n\nWelcome to another week in the garden.\n"
        f"{STORIES[issue]}\nYou get this letter because you subscribed at garden.example.\n"
    ).encode()


def taught(messages, is_spam):
    def example(raw):
        tokens = TOKENIZER.tokenize(read_mail(raw))
        return Example(identity(raw), is_spam, lambda: tokens)

    return [example(raw) for raw in messages]


def rightly(numbers):
    return taught(map(sample.spam, numbers), True) + taught(map(sample.ham, numbers), False)


def probability(model, raw, layer=None):
    tokens = TOKENIZER.tokenize(read_mail(raw))
    score = adaptive_score(model, tokens)
    return (layer.adjust(tokens, score) if layer else score).probability


SITE = rightly(range(60))


@pytest.fixture(scope="module")
def model():
    return rebuild(SITE, TOKENIZER.fingerprint)


def test_three_lessons_decide_a_users_next_newsletter(model):
    issues = [newsletter(n) for n in range(3)]

    assert probability(model, newsletter(3), train_layer(model, taught(issues, True))) > 0.9
    assert probability(model, newsletter(3), train_layer(model, taught(issues, False))) < 0.1


def test_other_mail_keeps_the_sites_score_exactly(model):
    layer = train_layer(model, taught(map(newsletter, range(3)), True))

    for message in (sample.ham(70), sample.spam(70), b""):
        assert probability(model, message, layer) == probability(model, message)


@pytest.mark.parametrize("is_spam", [True, False])
def test_one_correction_overrules_a_sure_site(model, is_spam):
    message = sample.ham(70) if is_spam else sample.spam(70)
    layer = train_layer(model, taught([message], is_spam))

    after = probability(model, message + b"One more line.\r\n", layer)

    assert after > 0.9 if is_spam else after < 0.5


def test_only_a_close_likeness_lifts_the_doubt_from_unfamiliar_mail(model):
    layer = train_layer(model, taught([newsletter(0)], True))
    note = (
        b"From: Ann <ann@allotment.example>\nSubject: Saturday\n\n"
        b"Shall we meet at the shed at nine, with flasks and gloves? "
        b"Prune the roses before the first frost and mulch the\n"
    )

    def is_tagged(raw, is_unfamiliar):
        tokens = TOKENIZER.tokenize(read_mail(raw))
        site = replace(adaptive_score(model, tokens), log_odds=1.8, is_unfamiliar=is_unfamiliar)
        return layer.adjust(tokens, site).probability > 0.9

    assert is_tagged(note, is_unfamiliar=False)
    assert not is_tagged(note, is_unfamiliar=True)
    assert is_tagged(newsletter(1), is_unfamiliar=True)


def test_reporting_only_spam_costs_a_user_no_ham(model):
    reports = [*map(sample.spam, range(100, 400)), b"Subject: hi\n\nthe\n", b"\n"]
    layer = train_layer(model, taught(reports, True))

    assert max(probability(model, sample.ham(n), layer) for n in range(100, 200)) < 0.5


def test_layers_are_kept_apart_whatever_a_user_is_called(model, tmp_path):
    layers, layer = Layers(tmp_path / "users"), train_layer(model, SITE[:2])
    for user in ("../escape", "sales@example.com"):
        layers.write(user, layer)

    layers.keep_only(["../escape"])

    assert layers.get("../escape").sketches.tobytes() == layer.sketches.tobytes()
    assert layers.get("sales@example.com") is None
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1
