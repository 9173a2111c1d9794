"""Score a message's tokens by the chosen method, and remember which tokens decided."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spamd.bayes.adaptive import Floats, Weighing, scale_for
from spamd.bayes.model import Model, Rows
from spamd.bayes.tokens import Ids, Tokens
from spamd.settings.scorer import ScorerSettings

# The packed form of `Score.strongest`. The history stores it, so it must not change.
DECIDER = np.dtype([("id", "<u8"), ("weight", "<f4"), ("spam", "<u4"), ("ham", "<u4")])


class Score(NamedTuple):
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
    if settings.method == "adaptive":
        return adaptive_score(model, tokens)
    from spamd.bayes.classic import classic_score  # which needs Score from here

    return classic_score(model, tokens, settings)


def adaptive_score(model: Model, tokens: Tokens) -> Score:
    rows = model.lookup(tokens.ids)
    scale = scale_for(model.summary.spam, model.summary.ham)
    weighing = Weighing(rows, tokens.places, scale)
    return Score(weighing.log_odds, tokens.ids, weighing.contributions, rows)
