"""Score a message's tokens by the chosen method, and remember which tokens decided."""

import math
from typing import NamedTuple

import numpy as np

from spamd.bayes import adaptive
from spamd.bayes.adaptive import Floats
from spamd.bayes.model import Model, Rows
from spamd.bayes.tokens import Ids, Tokens
from spamd.settings.scorer import ScorerSettings

# The packed form of `Score.strongest`. The history stores it, so it must not change.
DECIDER = np.dtype([("id", "<u8"), ("weight", "<f4"), ("spam", "<u4"), ("ham", "<u4")])


class Score(NamedTuple):
    log_odds: float
    ids: Ids
    contributions: Floats  # what each of `ids` added to the log odds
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
        chosen = np.abs(self.contributions).argpartition(-n)[-n:]
        rows = self.rows.take(chosen)
        deciders = np.empty(n, DECIDER)
        deciders["id"], deciders["weight"] = self.ids[chosen], self.contributions[chosen]
        deciders["spam"], deciders["ham"] = rows["spam"], rows["ham"]
        return deciders.tobytes()


def score(model: Model, tokens: Tokens, settings: ScorerSettings, shift: float = 0.0) -> Score:
    """How likely the message is spam. `shift` is further evidence, in log odds."""
    if settings.method == "adaptive":
        found = adaptive_score(model, tokens)
    else:
        from spamd.bayes.classic import classic_score  # which needs Score from here

        found = classic_score(model, tokens, settings)
    return found._replace(log_odds=found.log_odds + shift) if shift else found


def adaptive_score(model: Model, tokens: Tokens) -> Score:
    summary, rows = model.summary, model.lookup(tokens.ids)
    spam, ham = rows["spam"].astype(np.float32), rows["ham"].astype(np.float32)
    counted, inputs = adaptive.features(
        tokens.ids, adaptive.evidence(spam, ham, summary.spam, summary.ham)
    )
    contributions = adaptive.SLOPE * (counted + rows["weight"] * inputs)
    return Score(float(contributions.sum()) + summary.offset, tokens.ids, contributions, rows)
