"""The project's own targets for accuracy, and whether each is met. Corpora are known by name."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.accuracy_peers import THRESHOLD
from benchmarks.accuracy_runs import LOPSIDED, US, Runs, ranking_errors, rates
from benchmarks.accuracy_tables import Rows
from benchmarks.accuracy_users import on_other_users

MET, MISSED = "met", "**missed**"

RECENT_RANKING = {"all": (2.1, 0.6), "errors": (1.0, 0.2), "none": (1.5, 0.4)}
# (1-ROCA)% before the scorer doubted unfamiliar mail, which may cost a quarter more.
UNDOUBTING_RANKING = {
    "spamassassin": {"all": 0.0244, "errors": 0.0933, "none": 0.2916},
    "enron1": {"all": 0.0327, "errors": 0.0635, "none": 0.0753},
    "enron2": {"all": 0.0092, "errors": 0.0215, "none": 0.0270},
}


class Target(NamedTuple):
    """A figure that should be at most `must`, and ideally at most `aim`."""

    measure: str
    value: float
    must: float
    aim: float | None


def targets(corpora: Sequence[Runs]) -> Rows:
    yield ["Corpus", "Measure", "Value", "At most", "Aim"]
    for runs in corpora:
        own = _on_old_mail if runs.name in UNDOUBTING_RANKING else _on_recent_mail
        for measure, value, must, aim in [*_on_foreign_ham(runs), *own(runs), *_on_users(runs)]:
            judged = "" if aim is None else f"{aim:.3g}: {'met' if value <= aim else 'not yet'}"
            verdict = MET if value <= must else MISSED
            yield [runs.name, measure, f"{value:.3g}", f"{must:.3g}: {verdict}", judged]


def _on_foreign_ham(runs: Runs) -> Iterator[Target]:
    for name, tagged in runs.foreign_ham.items():
        limits = (5, 0) if name == "everyday" else (3, 1)
        yield Target(f"ham of {name} tagged, %", 100 * tagged, *limits)


def _on_users(runs: Runs) -> Iterator[Target]:
    if not runs.name.startswith("enron"):  # which names no senders
        yield from map(Target._make, on_other_users(runs.corpus))


def _on_recent_mail(runs: Runs) -> Iterator[Target]:
    if runs.name != "recent":
        return
    for feedback, limits in RECENT_RANKING.items():
        yield Target(f"(1-ROCA)%, {feedback}", ranking_errors(runs.replays(feedback)[US]), *limits)
    errors, none = runs.replays("errors")[US], runs.replays("none")[US]
    yield Target("ham tagged, errors", errors.ham_lost(THRESHOLD), 1, 0)
    yield Target("spam missed, errors", errors.spam_missed(THRESHOLD), 10, 5)
    yield Target("ham tagged, none", none.ham_lost(THRESHOLD), 1, None)
    yield Target("spam missed, none, %", 100 * rates(none)[1], 45, 15)


def _on_old_mail(runs: Runs) -> Iterator[Target]:
    for feedback, before in UNDOUBTING_RANKING[runs.name].items():
        errors = {name: ranking_errors(found) for name, found in runs.replays(feedback).items()}
        ours = errors.pop(US)
        aim = min(errors.values()) / 10 if errors else None
        yield Target(f"(1-ROCA)%, {feedback}", ours, 1.25 * before, aim)
    tagged, missed = rates(runs.replays("all")[US])
    yield Target("ham tagged, all, %", 100 * tagged, 0.2, 0.1)
    yield Target("spam missed, all, %", 100 * missed, 7, 3)
    for spam, ham in LOPSIDED:
        tagged, missed = runs.lopsided(spam, ham)
        yield Target(f"ham tagged after {spam} spam and {ham} ham, %", 100 * tagged, 0.5, 0.2)
        yield Target(f"spam missed after {spam} spam and {ham} ham, %", 100 * missed, 40, 20)
