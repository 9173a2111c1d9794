"""Make a model from lessons: all of them at once, or one more on top."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from spamd.bayes import adaptive
from spamd.bayes.model import ROW, Model, Rows, Summary, Tally, tally
from spamd.bayes.tokens import Tokens


class Example(NamedTuple):
    identity: bytes
    is_spam: bool
    tokens: Callable[[], Tokens]


def rebuild(examples: Sequence[Example], fingerprint: str) -> Model:
    """The model of `examples`, the same in whatever order they come."""
    examples = sorted(examples, key=lambda example: example[:2])
    found = [example.tokens().ids for example in examples]
    ids, places = np.unique(np.concatenate([np.zeros(0, np.uint64), *found]), return_inverse=True)
    rows = np.zeros(len(ids), ROW)
    rows["id"], rows["variance"] = ids, 1
    summary = Summary(tokenizer=fingerprint)
    start = 0
    for example, own in zip(examples, found, strict=True):
        at = places[start : start + len(own)]
        start += len(own)
        part = rows.take(at)
        summary = _teach(part, summary, example.is_spam)
        rows.put(at, part)
    return Model.from_rows(
        rows, msgspec.structs.replace(summary, tokens=len(rows), tallies=tally(rows))
    )


def learn_one(
    model: Model, tokens: Tokens, is_spam: bool, counted_as: bool | None = None
) -> tuple[Rows, Summary]:
    """The rows that one more lesson changes, and the new summary.

    `counted_as` is the label under which the model already counts this message, if it does. Only
    the rows of `tokens` are read, so `model` need hold no others.
    """
    rows, summary = model.lookup(tokens.ids), model.summary
    is_new = rows["id"] != tokens.ids
    before = tally(rows[~is_new])
    rows["id"] = tokens.ids
    rows["variance"][is_new] = 1
    if counted_as is not None:
        label = "spam" if counted_as else "ham"
        rows[label] -= rows[label] > 0
        summary = msgspec.structs.replace(summary, **{label: getattr(summary, label) - 1})
    summary = _teach(rows, summary, is_spam)
    tallies = tuple(
        whole + new + Tally(-old.tokens, -old.spam, -old.ham)
        for whole, new, old in zip(summary.tallies, tally(rows), before, strict=True)
    )
    return rows, msgspec.structs.replace(
        summary, tokens=summary.tokens + int(is_new.sum()), tallies=tallies
    )


def _teach(rows: Rows, summary: Summary, is_spam: bool) -> Summary:
    spam, ham = rows["spam"].astype(np.float32), rows["ham"].astype(np.float32)
    counted, inputs = adaptive.features(
        rows["id"], adaptive.evidence(spam, ham, summary.spam, summary.ham)
    )
    margin, sign = float(counted.sum() + rows["weight"] @ inputs), 1 if is_spam else -1
    if sign * margin < 1:
        adaptive.update(rows["weight"], rows["variance"], inputs, sign - margin)
    rows["spam" if is_spam else "ham"] += 1
    return msgspec.structs.replace(
        summary, spam=summary.spam + is_spam, ham=summary.ham + (not is_spam)
    )
