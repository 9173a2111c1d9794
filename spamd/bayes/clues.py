"""Turn the tokens that decided a score back into text that a person can read."""

from typing import NamedTuple

import numpy as np

from spamd.bayes.scoring import DECIDER
from spamd.bayes.tokenizer import Tokenizer
from spamd.mail.extract import Extract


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
