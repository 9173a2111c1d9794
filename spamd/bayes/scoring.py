"""Score a message's tokens by the chosen method, and remember which tokens decided."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from spamd.bayes.adaptive import Ballot, Floats, Weighing, scale_for
from spamd.bayes.model import Model, Rows
from spamd.bayes.tokens import Ids, Tokens, spans
from spamd.settings.scorer import ScorerSettings

# The packed form of `Score.strongest`. The history stores it, so it must not change.
DECIDER = np.dtype([("id", "<u8"), ("weight", "<f4"), ("spam", "<u4"), ("ham", "<u4")])


class Score(Struct, frozen=True):
    log_odds: float
    ids: Ids
    contributions: Callable[[], Floats]  # what each of `ids` added to the log odds
    rows: Rows  # and its counts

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
    """How likely the message is spam."""
    return score_all(model, [tokens], settings)[0]


def score_all(model: Model, messages: Sequence[Tokens], settings: ScorerSettings) -> list[Score]:
    """The same for several at once, which is quicker."""
    if settings.method == "adaptive":
        return _adaptive_scores(model, messages)
    from spamd.bayes.classic import classic_score  # which needs Score from here

    return [classic_score(model, tokens, settings) for tokens in messages]


def adaptive_score(model: Model, tokens: Tokens) -> Score:
    return _adaptive_scores(model, [tokens])[0]


def _adaptive_scores(model: Model, messages: Sequence[Tokens]) -> list[Score]:
    rows = model.lookup(np.concatenate([tokens.ids for tokens in messages]))
    scale = scale_for(model.summary.spam, model.summary.ham)
    weighing = Weighing(Ballot.of(messages, rows["spam"], rows["ham"], scale), rows["weight"])
    return [
        Score(scale.log_odds(margin), tokens.ids, partial(weighing.contributions, own), rows[own])
        for tokens, margin, own in zip(messages, weighing.margins, spans(messages), strict=True)
    ]
