"""Make a model from lessons: all of them at once, or one more on top.

Weights are learned in two ways. In *practice*, a lesson is weighed as new mail would be, without
its own counts, and the weights make up for what the other lessons' counts miss. That is what
carries over to new mail. *Insisting* weighs it as its next copy will be, and changes the weights
only if that copy would get the wrong verdict. That is what makes a correction stick.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spamd.bayes.adaptive import VOTES, Ballot, Floats, Scale, Weighing, scale_for
from spamd.bayes.counts import count_tokens
from spamd.bayes.model import Model, Summary, tally
from spamd.bayes.table import Rows, Table
from spamd.bayes.tokenizer import AT_ONCE
from spamd.bayes.tokens import Tokens, spans

PRACTICE_ROUNDS = 2
SPAM_GOAL, HAM_GOAL = 1.15, -1.0  # the margins that practice aims for
OVERRATING = 1.25  # of the votes in practice, so that weights go to lessons that counts get wrong
INSISTING_ROUNDS = 8  # the same text under both labels would go on for ever
# The log odds that a lesson must get: far enough beyond 0.9 or 0.5 for its near copies to follow.
SURELY_SPAM, SURELY_HAM = 4.0, -2.0
LEEWAY = 1.0  # insisting aims this far beyond them, and watches the lessons that are nearer

_PRACTICE_VOTES = OVERRATING * VOTES


class Example(NamedTuple):
    identity: bytes
    is_spam: bool
    tokens: Callable[[], Tokens]


class Exercise(NamedTuple):
    ballot: Callable[[Rows, Sequence[Tokens], Sequence[bool], Scale], Ballot]
    """Of several lessons, given their tokens' rows end to end, and their labels."""
    step: Callable[[Ballot, Floats, bool], bool]
    """Changes one lesson's weights if need be. True if the lesson needs another round."""


def rebuild(examples: Sequence[Example], fingerprint: str) -> Model:
    """The model of `examples`, the same in whatever order they come."""
    # Identities are digests, so this also shuffles: all spam and then all ham would teach badly.
    examples = sorted(examples, key=lambda example: example[:2])
    spam = [example.tokens for example in examples if example.is_spam]
    ham = [example.tokens for example in examples if not example.is_spam]
    table = count_tokens(spam, ham)
    if table and spam and ham:
        scale = scale_for(len(spam), len(ham))
        for exercise in [_PRACTICE] * PRACTICE_ROUNDS + [_INSISTING] * INSISTING_ROUNDS:
            examples = list(_train(table, examples, exercise, scale))
    summary = Summary(
        spam=len(spam),
        ham=len(ham),
        tokens=len(table),
        tokenizer=fingerprint,
        tallies=tally(table.rows),
    )
    return Model(summary, table)


def learn_one(
    model: Model, tokens: Tokens, is_spam: bool, counted_as: bool | None = None
) -> tuple[Rows, Summary]:
    """The rows that one more lesson changes, and the new summary.

    `counted_as` is the label under which the model already counts this message, if it does. Only
    the rows of `tokens` are read, so `model` need hold no others.
    """
    rows = model.lookup(tokens.ids)
    before = tally(rows)
    rows["id"] = tokens.ids
    lessons = {"spam": model.summary.spam, "ham": model.summary.ham}
    if counted_as is not None:
        counts = rows[_label(counted_as)]
        counts -= counts > 0
        lessons[_label(counted_as)] -= 1
    rows[_label(is_spam)] += 1
    lessons[_label(is_spam)] += 1

    scale = scale_for(lessons["spam"], lessons["ham"])
    for exercise, rounds in ((_PRACTICE, 1), (_INSISTING, INSISTING_ROUNDS)):
        ballot = exercise.ballot(rows, [tokens], [is_spam], scale)
        for _ in range(rounds):
            if not exercise.step(ballot, rows["weight"], is_spam):
                break

    changes = zip(model.summary.tallies, before, tally(rows), strict=True)
    tallies = tuple(whole - old + new for whole, old, new in changes)
    known = sum(kind.tokens for kind in tallies)
    return rows, replace(model.summary, **lessons, tokens=known, tallies=tallies)


def _train(
    table: Table, examples: Sequence[Example], exercise: Exercise, scale: Scale
) -> Iterator[Example]:
    """One round. Yields the lessons that need another."""
    all_weights = table.rows["weight"]
    for start in range(0, len(examples), AT_ONCE):
        some = examples[start : start + AT_ONCE]
        tokens, labels = [each.tokens() for each in some], [each.is_spam for each in some]
        positions = table.find(np.concatenate([each.ids for each in tokens]))
        ballot = exercise.ballot(table.rows.take(positions), tokens, labels, scale)
        # Each lesson meets the weights as the one before has left them.
        for number, (example, own) in enumerate(zip(some, spans(tokens), strict=True)):
            weights = all_weights[positions[own]]
            if exercise.step(ballot.only(number, own), weights, example.is_spam):
                all_weights[positions[own]] = weights
                yield example


def _as_new_mail(
    rows: Rows, lessons: Sequence[Tokens], labels: Sequence[bool], scale: Scale
) -> Ballot:
    is_spam = np.repeat(labels, [len(tokens.ids) for tokens in lessons])
    spam, ham = rows["spam"] - is_spam, rows["ham"] - ~is_spam
    return Ballot.of(lessons, spam, ham, scale._replace(votes=_PRACTICE_VOTES))


def _as_next_copy(rows: Rows, lessons: Sequence[Tokens], _: Sequence[bool], scale: Scale) -> Ballot:
    return Ballot.of(lessons, rows["spam"], rows["ham"], scale)


def _practise(ballot: Ballot, weights: Floats, is_spam: bool) -> bool:
    weighing = Weighing(ballot, weights)
    goal = SPAM_GOAL if is_spam else HAM_GOAL
    if weighing.margins[0] / goal >= 1:
        return False
    weights += weighing.step_to(goal)
    return True


def _insist(ballot: Ballot, weights: Floats, is_spam: bool) -> bool:
    weighing, scale = Weighing(ballot, weights), ballot.scale
    side, bar = (1, SURELY_SPAM) if is_spam else (-1, SURELY_HAM)
    beyond = side * (scale.log_odds(weighing.margins[0]) - bar)
    if beyond < 0:
        weights += weighing.step_to(scale.even + (bar + side * LEEWAY) / scale.slope)
    return beyond < LEEWAY


_PRACTICE = Exercise(_as_new_mail, _practise)
_INSISTING = Exercise(_as_next_copy, _insist)


def _label(is_spam: bool) -> str:
    return "spam" if is_spam else "ham"
