"""Teach and score raw messages with a model that is only in memory."""

from collections.abc import Iterable

from spamd.bayes.model import Model
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.tokens import Tokens
from spamd.bayes.training import Example, learn_one, rebuild
from spamd.mail.identity import identity
from spamd.mail.reading import read_mail
from spamd.settings.schema import ScorerSettings

TOKENIZER = Tokenizer(ScorerSettings())


def tokens_of(raw: bytes) -> Tokens:
    return TOKENIZER.tokenize(read_mail(raw))


def taught(messages: Iterable[bytes], is_spam: bool) -> list[Example]:
    def example(raw: bytes) -> Example:
        tokens = tokens_of(raw)
        return Example(identity(raw), is_spam, lambda: tokens)

    return [example(raw) for raw in messages]


def model_of(examples: list[Example]) -> Model:
    return rebuild(examples, TOKENIZER.fingerprint)


def one_by_one(model: Model, examples: Iterable[Example]) -> Model:
    for example in examples:
        model = model.with_changes(*learn_one(model, example.tokens(), example.is_spam))
    return model


def probability(model: Model, raw: bytes) -> float:
    return adaptive_score(model, tokens_of(raw)).probability
