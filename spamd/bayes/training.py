"""Make a model from lessons: all of them at once, or one more on top.

Tokens are counted first. Their weights are then learned in two ways. In *practice*, a lesson is
weighed as new mail would be, without its own counts, and the weights make up for what the other
lessons' counts miss. That is what carries over to new mail. *Insisting* weighs it as its next copy
will be, and changes the weights only if that copy would get the wrong verdict. That is what makes
a correction stick.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.bayes.adaptive import VOTES, CountEvidence, Floats, Margins, Scale, scale_for
from spamd.bayes.model import Model, Summary, tally
from spamd.bayes.table import HashedTable, Rows, Table, paged
from spamd.bayes.tokenizer import AT_ONCE
from spamd.bayes.tokens import Ids, Tokens, run_starts, spans

PRACTICE_ROUNDS = 2
SPAM_GOAL, HAM_GOAL = 1.15, -1.0  # the margins that practice aims for
OVERRATING = 1.25  # of the votes in practice, so that weights go to lessons that counts get wrong
INSISTING_ROUNDS = 8  # the same text under both labels would go on for ever
# The log odds that a lesson must get: far enough beyond 0.9 or 0.5 for its near copies to follow.
SURELY_SPAM, SURELY_HAM = 4.0, -2.0
LEEWAY = 1.0  # insisting aims this far beyond them, and watches the lessons that are nearer

COUNTED_AT_ONCE = 2000  # lessons sorted at a time: about 20 MB

MEMORY_LIMIT = 80 * 2**20  # about 7,500 lessons


_PRACTICE_VOTES = OVERRATING * VOTES


class Example(NamedTuple):
    identity: bytes
    is_spam: bool
    tokens: Callable[[], Tokens]


class Exercise(NamedTuple):
    counted: Callable[[Rows, Sequence[Tokens], Sequence[bool], Scale], CountEvidence]
    """Weighs several lessons' counts, given their tokens' rows end to end, and their labels."""
    step: Callable[[CountEvidence, Floats, bool], bool]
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
        counted = exercise.counted(rows, [tokens], [is_spam], scale)
        for _ in range(rounds):
            if not exercise.step(counted, rows["weight"], is_spam):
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
        counted = exercise.counted(table.rows.take(positions), tokens, labels, scale)
        # Each lesson meets the weights as the one before has left them.
        for number, (example, own) in enumerate(zip(some, spans(tokens), strict=True)):
            weights = all_weights[positions[own]]
            if exercise.step(counted.only(number, own), weights, example.is_spam):
                all_weights[positions[own]] = weights
                yield example


def _as_new_mail(
    rows: Rows, lessons: Sequence[Tokens], labels: Sequence[bool], scale: Scale
) -> CountEvidence:
    is_spam = np.repeat(labels, [len(tokens.ids) for tokens in lessons])
    spam, ham = rows["spam"] - is_spam, rows["ham"] - ~is_spam
    return CountEvidence.of(lessons, spam, ham, scale._replace(votes=_PRACTICE_VOTES))


def _as_next_copy(
    rows: Rows, lessons: Sequence[Tokens], _: Sequence[bool], scale: Scale
) -> CountEvidence:
    return CountEvidence.of(lessons, rows["spam"], rows["ham"], scale)


def _practise(counted: CountEvidence, weights: Floats, is_spam: bool) -> bool:
    weighed = Margins(counted, weights)
    goal = SPAM_GOAL if is_spam else HAM_GOAL
    if weighed.margins[0] / goal >= 1:
        return False
    weights += weighed.step_to(goal)
    return True


def _insist(counted: CountEvidence, weights: Floats, is_spam: bool) -> bool:
    weighed, scale = Margins(counted, weights), counted.scale
    side, bar = (1, SURELY_SPAM) if is_spam else (-1, SURELY_HAM)
    beyond = side * (scale.log_odds(weighed.margins[0]) - bar)
    if beyond < 0:
        weights += weighed.step_to(scale.even + (bar + side * LEEWAY) / scale.slope)
    return beyond < LEEWAY


_PRACTICE = Exercise(_as_new_mail, _practise)
_INSISTING = Exercise(_as_next_copy, _insist)


def _label(is_spam: bool) -> str:
    return "spam" if is_spam else "ham"


Sources = Sequence[Callable[[], Tokens]]


class _Run(NamedTuple):
    ids: Ids  # distinct and sorted
    counts: NDArray[np.uint32]


def count_tokens(spam: Sources, ham: Sources) -> HashedTable:
    """A row for each token, with no weight yet."""
    runs = {"spam": _count(spam), "ham": _count(ham)}
    table = HashedTable.blank(_union(*runs.values()))
    for label, run in runs.items():
        for ids, counts in zip(paged(run.ids), paged(run.counts), strict=True):
            positions = table.find(ids)
            table.rows["id"][positions], table.rows[label][positions] = ids, counts
    return table


def _union(*runs: _Run) -> Ids:
    ids = np.concatenate([run.ids for run in runs])
    ids.sort(kind="stable")  # which merges runs
    return ids.take(run_starts(ids))


def _count(sources: Sources) -> _Run:
    runs = [_Run(np.zeros(0, np.uint64), np.zeros(0, np.uint32))]
    for start in range(0, len(sources), COUNTED_AT_ONCE):
        whole, *recent = (len(run.ids) for run in runs)
        if sum(recent) > whole / 2:  # merging sooner would be quadratic
            runs = [_merged(runs)]
        ids = np.concatenate([tokens().ids for tokens in sources[start : start + COUNTED_AT_ONCE]])
        ids.sort()
        starts = run_starts(ids)
        runs.append(_Run(ids.take(starts), np.diff(starts, append=len(ids)).astype(np.uint32)))
    return _merged(runs)


def _merged(runs: list[_Run]) -> _Run:
    ids, counts = map(np.concatenate, zip(*runs, strict=True))
    order = ids.argsort(kind="stable")
    ids = ids.take(order)
    starts = run_starts(ids)
    return _Run(ids.take(starts), np.add.reduceat(counts.take(order), starts, dtype=np.uint32))


class TokenSpool:
    """Its file in `folder` has no name, so not even a kill leaves it behind."""

    def __init__(self, folder: Path, memory_limit: int = MEMORY_LIMIT) -> None:
        self._folder = folder
        self._memory_left = memory_limit
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def keep(self, tokens: Tokens) -> Callable[[], Tokens]:
        """A function that gives `tokens` back for as long as the spool is open."""
        size = tokens.ids.nbytes + tokens.places.nbytes
        if size <= self._memory_left:
            self._memory_left -= size
            return lambda: tokens
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        start = self._file.tell()
        self._file.write(tokens.ids.tobytes() + tokens.places.tobytes())
        self._file.flush()
        return partial(_read, self._file, start, size, len(tokens.ids))


def _read(file: BinaryIO, start: int, size: int, count: int) -> Tokens:
    data = os.pread(file.fileno(), size, start)
    ids = np.frombuffer(data, np.uint64, count)
    return Tokens(ids, np.frombuffer(data, np.uint8, offset=ids.nbytes))
