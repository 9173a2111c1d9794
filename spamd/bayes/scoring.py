"""Score a message's tokens by the chosen method, and name the tokens that decided."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from spamd.bayes.adaptive import CountEvidence, Margins, scale_for
from spamd.bayes.bayes_rule import naive_bayes
from spamd.bayes.calibration import Familiarity, Odds
from spamd.bayes.model import Model, Rows
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.tokens import Floats, Ids, Tokens, spans
from spamd.mail.extract import Extract
from spamd.settings.schema import ScorerSettings

# The packed form of `Score.strongest`. The history stores it, so it must not change.
DECIDER = np.dtype([("id", "<u8"), ("weight", "<f4"), ("spam", "<u4"), ("ham", "<u4")])


class Score(Struct, frozen=True):
    log_odds: float
    ids: Ids
    contributions: Callable[[], Floats]  # what each of `ids` added to the log odds
    rows: Rows  # and its counts
    is_unfamiliar: bool = False
    """It leans toward spam, but is too unlike the lessons to be more than unsure."""

    @property
    def probability(self) -> float:
        odds = math.exp(-abs(self.log_odds))
        return (1 if self.log_odds >= 0 else odds) / (1 + odds)

    def strongest(self, n: int) -> bytes:
        """The `n` tokens that moved the score most, packed for `clues`."""
        n = min(n, len(self.ids))
        if not n:
            return b""
        contributions = self.contributions()
        chosen = np.abs(contributions).argpartition(-n)[-n:]
        rows = self.rows.take(chosen)
        deciders = np.empty(n, DECIDER)
        deciders["id"], deciders["weight"] = self.ids[chosen], contributions[chosen]
        deciders["spam"], deciders["ham"] = rows["spam"], rows["ham"]
        return deciders.tobytes()


def score(model: Model, tokens: Tokens, settings: ScorerSettings) -> Score:
    """Score one message by the method that `settings` names."""
    return score_all(model, [tokens], settings)[0]


def score_all(model: Model, messages: Sequence[Tokens], settings: ScorerSettings) -> list[Score]:
    """Score several messages in one pass, which is quicker than one by one."""
    if settings.method == "adaptive":
        return _adaptive_scores(model, messages)
    return [_classic_score(model, tokens, settings) for tokens in messages]


def adaptive_score(model: Model, tokens: Tokens) -> Score:
    return _adaptive_scores(model, [tokens])[0]


def _classic_score(model: Model, tokens: Tokens, settings: ScorerSettings) -> Score:
    log_odds, ids, rows, ratios = naive_bayes(model, tokens, settings)
    return Score(log_odds, ids, partial(np.log, ratios), rows)


def _adaptive_scores(model: Model, messages: Sequence[Tokens]) -> list[Score]:
    rows = model.lookup(np.concatenate([tokens.ids for tokens in messages]))
    summary = model.summary
    scale = scale_for(summary.spam, summary.ham)
    odds = Odds(summary.calibration, summary.spam, summary.ham)
    weighed = Margins(CountEvidence.of(messages, rows["spam"], rows["ham"], scale), rows["weight"])
    scores = []
    for tokens, margin, own in zip(messages, weighed.margins, spans(messages), strict=True):
        log_odds, is_unfamiliar = odds.curve.log_odds(margin), False
        if log_odds > 0:
            familiarity = Familiarity.of(tokens, rows[own], model.kept_share)
            log_odds, is_unfamiliar = odds.doubted(margin, familiarity)
        contributions = partial(weighed.contributions, own, *odds.curve)
        scores.append(Score(log_odds, tokens.ids, contributions, rows[own], is_unfamiliar))
    return scores


class Clue(NamedTuple):
    view: str
    token: str
    weight: float  # in log odds: above zero speaks for spam
    spam: int  # lessons that held the token
    ham: int


def clues(tokenizer: Tokenizer, extract: Extract, strongest: bytes) -> list[Clue]:
    """The tokens of `Score.strongest`, the strongest first.

    The model keeps no text, so it is found in the message again. Left out are tokens that had no
    effect, and those that a changed tokenizer no longer finds.
    """
    spelling = {token.id: token for token in tokenizer.spell(extract)}
    found = [
        Clue(spelling[token].view, spelling[token].text, weight, spam, ham)
        for token, weight, spam, ham in np.frombuffer(strongest, DECIDER).tolist()
        if weight and token in spelling
    ]
    return sorted(found, key=lambda clue: -abs(clue.weight))
