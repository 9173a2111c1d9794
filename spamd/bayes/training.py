"""Make a model from lessons: all of them at once, or one more on top.

Tokens are counted first. Their weights are then learned in two ways. In *practice*, a lesson is
weighed as new mail would be, without its own counts, and the weights make up for what the other
lessons' counts miss. That is what carries over to new mail. *Insisting* weighs it as its next copy
will be, and changes the weights only if that copy would get the wrong verdict. That is what makes
a correction stick.
"""

import os
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.bayes.adaptive import VOTES, CountEvidence, Margins, Scale, scale_for
from spamd.bayes.calibration import (
    Calibration,
    Curve,
    Estimate,
    Familiarity,
    HeldOut,
    Odds,
    calibrate,
    estimate,
)
from spamd.bayes.model import Model, Summary, tally
from spamd.bayes.table import HashedTable, Rows, Table, paged
from spamd.bayes.tokenizer import AT_ONCE
from spamd.bayes.tokens import Floats, Ids, Kind, Tokens, run_starts, spans

PRACTICE_ROUNDS = 2
SPAM_GOAL, HAM_GOAL = 1.15, -1.0  # the margins that practice aims for
OVERRATING = 1.25  # of the votes in practice, so that weights go to lessons that counts get wrong
INSISTING_ROUNDS = 8  # the same text under both labels would go on for ever
# The log odds that a lesson must get: far enough beyond 0.9 or 0.5 for its near copies to follow.
SURELY_SPAM, SURELY_HAM = 3.6, -2.0
# A near copy lacks some of a lesson's weights, so its bar rises by this share of their part.
LOST_IN_A_COPY = 0.15
LEEWAY = 1.0  # insisting aims this far beyond them, and watches the lessons that are nearer

WARM_UP = 0.1  # the share of the lessons that is practised before any is held out
WANTED_HELD_OUT, MOST_HELD_OUT = 30, 600  # of each label

COUNTED_AT_ONCE = 2000  # lessons sorted at a time: about 20 MB
MEMORY_LIMIT = 80 * 2**20  # about 7,500 lessons

_PRACTICE_VOTES = OVERRATING * VOTES
# Much other mail has the same relations as a lesson, and must not be dragged along with it.
_INSISTED_KINDS = np.array([kind != Kind.RELATION for kind in Kind], float)


class Example(NamedTuple):
    identity: bytes
    is_spam: bool
    tokens: Callable[[], Tokens]


class Exercise(NamedTuple):
    counted: Callable[[Rows, Sequence[Tokens], Sequence[bool], Scale], CountEvidence]
    """Weighs several lessons' counts, given their tokens' rows end to end, and their labels."""
    step: Callable[[CountEvidence, Floats, bool], bool]
    """Changes one lesson's weights if need be. True if the lesson needs another round."""


def rebuild(
    examples: Sequence[Example],
    fingerprint: str,
    reported: Container[bytes] = (),
    rescued: Container[bytes] = (),
) -> Model:
    """The model of `examples`, the same in whatever order they come.

    `reported` names those that users picked out. Most are mistakes, and no fair sample of the mail,
    so none is held out. The `rescued` ones are practised first, so that the site's spam can win
    back the weights that it shares with them.
    """
    # Identities are digests, so this also shuffles: all spam and then all ham would teach badly.
    examples = sorted(examples, key=lambda e: (e.identity not in rescued, e[:2]))
    spam = [example.tokens for example in examples if example.is_spam]
    ham = [example.tokens for example in examples if not example.is_spam]
    table = count_tokens(spam, ham)
    calibration, errors = Calibration(), None
    if table and spam and ham:
        calibration, errors = _learn_weights(table, examples, len(spam), len(ham), reported)
    summary = Summary(
        spam=len(spam),
        ham=len(ham),
        tokens=len(table),
        tokenizer=fingerprint,
        tallies=tally(table.rows),
        calibration=calibration,
        estimate=errors,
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
    insisting = _insisting(Odds(model.summary.calibration, **lessons).curve)
    for exercise, rounds in ((_PRACTICE, 1), (insisting, INSISTING_ROUNDS)):
        counted = exercise.counted(rows, [tokens], [is_spam], scale)
        for _ in range(rounds):
            if not exercise.step(counted, rows["weight"], is_spam):
                break

    changes = zip(model.summary.tallies, before, tally(rows), strict=True)
    tallies = tuple(whole - old + new for whole, old, new in changes)
    known = sum(kind.tokens for kind in tallies)
    return rows, replace(model.summary, **lessons, tokens=known, tallies=tallies)


def _learn_weights(
    table: Table, examples: Sequence[Example], spam: int, ham: int, reported: Container[bytes]
) -> tuple[Calibration, Estimate | None]:
    """Fill in the weights of `table`, and return what the held-out lessons showed on the way."""
    scale = scale_for(spam, ham)
    unlearned, held_out = _first_round(table, examples, scale, reported)
    calibration = calibrate(held_out, spam, ham)
    odds = Odds(calibration, spam, ham)
    for _ in range(PRACTICE_ROUNDS - 1):
        unlearned = list(_train(table, unlearned, _PRACTICE, scale))
    for _ in range(INSISTING_ROUNDS):
        unlearned = list(_train(table, unlearned, _insisting(odds.curve), scale))
    return calibration, estimate(held_out, odds)


def _first_round(
    table: Table, examples: Sequence[Example], scale: Scale, reported: Container[bytes]
) -> tuple[list[Example], list[HeldOut]]:
    """Practise every lesson. Return those that need more, and those that were held out on the way.

    Until a sender's first lesson is practised, the weights know nothing of that sender. Weighed
    then, without any of the sender's counts, it is held out at no cost of training.
    """
    to_hold_out = _to_hold_out(examples, reported)
    unlearned, held_out = list[Example](), list[HeldOut]()
    for start in range(0, len(examples), AT_ONCE):
        some = examples[start : start + AT_ONCE]
        if senders := [to_hold_out[n] for n in range(start, start + AT_ONCE) if n in to_hold_out]:
            held_out += _hold_out(table, senders, scale)
        unlearned += _train(table, some, _PRACTICE, scale)
    return unlearned, held_out


def _to_hold_out(
    examples: Sequence[Example], reported: Container[bytes]
) -> dict[int, list[Example]]:
    """Choose lessons to hold out: by position, each followed by the rest of its sender's.

    They are the first lessons of the senders that are met last. A label with few senders makes up
    the number with later lessons, each held out alone.
    """
    firsts: dict[int | bytes, int] = {}
    senders: dict[int, list[Example]] = {}
    for position, example in enumerate(examples):
        first = firsts.setdefault(example.tokens().sender or example.identity, position)
        senders.setdefault(first, []).append(example)
    chosen: dict[int, list[Example]] = {}
    fair = [n for n, example in enumerate(examples) if example.identity not in reported]
    positions = fair[int(WARM_UP * len(fair)) :][::-1]
    for is_spam in (False, True):
        late = [position for position in positions if examples[position].is_spam == is_spam]
        new = [position for position in late if position in senders][:MOST_HELD_OUT]
        others = [position for position in late if position not in senders]
        chosen |= {position: senders[position] for position in new}
        chosen |= {n: [examples[n]] for n in others[: max(WANTED_HELD_OUT - len(new), 0)]}
    return chosen


def _hold_out(table: Table, senders: Sequence[Sequence[Example]], scale: Scale) -> list[HeldOut]:
    """Weigh each sender's first lesson without the counts of any of that sender's lessons."""
    firsts = [lessons[0].tokens() for lessons in senders]
    rows = table.lookup(np.concatenate([tokens.ids for tokens in firsts]))
    own_rows = [rows[own] for own in spans(firsts)]
    for (first, *others), own in zip(senders, own_rows, strict=True):
        own[_label(first.is_spam)] -= 1
        for other in others:
            own[_label(other.is_spam)] -= _is_among(own["id"], other.tokens().ids)
    weighed = Margins(CountEvidence.of(firsts, rows["spam"], rows["ham"], scale), rows["weight"])
    return [
        HeldOut(lessons[0].is_spam, margin, Familiarity.of(tokens, own))
        for lessons, tokens, margin, own in zip(
            senders, firsts, weighed.margins, own_rows, strict=True
        )
    ]


def _is_among(ids: Ids, sorted_ids: Ids) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = sorted_ids.take(sorted_ids.searchsorted(ids), mode="clip") == ids
    return found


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


def _insist(curve: Curve, counted: CountEvidence, weights: Floats, is_spam: bool) -> bool:
    weighed = Margins(counted, weights)
    side, bar = (1, SURELY_SPAM) if is_spam else (-1, SURELY_HAM)
    by_counts = curve.log_odds(counted.votes.item(0))
    bar += side * LOST_IN_A_COPY * max(side * (bar - by_counts), 0)
    beyond = side * (curve.log_odds(weighed.margins[0]) - bar)
    if beyond < 0:
        weights += weighed.step_to(curve.margin(bar + side * LEEWAY), _INSISTED_KINDS)
    return beyond < LEEWAY


def _insisting(curve: Curve) -> Exercise:
    return Exercise(_as_next_copy, partial(_insist, curve))


_PRACTICE = Exercise(_as_new_mail, _practise)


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
    """Keeps tokens in memory, and the overflow in a nameless file that no kill leaves behind."""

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
        return partial(_read, self._file, start, size, tokens.sender, tokens.good_faith)


def _read(file: BinaryIO, start: int, size: int, sender: int, good_faith: float) -> Tokens:
    data = os.pread(file.fileno(), size, start)
    ids = np.frombuffer(data, np.uint64, size // 9)  # each id takes 8 bytes, and its place 1
    return Tokens(ids, np.frombuffer(data, np.uint8, offset=ids.nbytes), sender, good_faith)
