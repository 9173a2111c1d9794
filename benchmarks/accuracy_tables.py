"""The tables of docs/accuracy.md: each function gives the rows of one."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.accuracy_peers import THRESHOLD
from benchmarks.accuracy_runs import (
    FEEDBACKS,
    LOPSIDED,
    US,
    Runs,
    has_opinion,
    ranking_errors,
    rates,
)
from spamd.evaluation.measures import Outcomes
from spamd.evaluation.replay import PATIENCE
from spamd.settings.schema import ScorerSettings, Settings

Rows = Iterator[list[str]]  # the heading comes first


def mistakes(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Feedback", "Ham tagged / spam missed")
    for feedback in FEEDBACKS:
        replays = [runs.replays(feedback) for runs in corpora]
        yield [f"`{feedback}`", "out of", *(f"{r[US].ham} / {r[US].spam}" for r in replays)]
        for name in replays[0]:
            yield ["", name, *(_cell(found[name], _mistakes) for found in replays)]


def ranking(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Feedback", "(1-ROCA)%")
    for feedback in FEEDBACKS:
        replays = [runs.replays(feedback) for runs in corpora]
        for name in replays[0]:
            cells = (_cell(found[name], _ranking) for found in replays)
            yield [f"`{feedback}`" if name == US else "", name, *cells]


def unfamiliar(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Ham scored")
    found = [runs.foreign_ham for runs in corpora]
    for name in dict.fromkeys(name for tagged in found for name in tagged):
        yield [name, *(f"{tagged[name]:.1%}" if name in tagged else "" for tagged in found)]


def calibration(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Probability")
    found = [
        {(band.low, band.high): band for band in runs.replays("all")[US].calibration()}
        for runs in corpora
    ]
    for edges in sorted(set().union(*found)):
        bands = (bands.get(edges) for bands in found)
        cells = (f"{b.observed:.1%} of {b.messages}" if b else "" for b in bands)
        yield ["{:g} to {:g}".format(*edges), *cells]


def estimates(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Ham tagged / spam missed")
    held_out = [runs.estimate() for runs in corpora]
    yield [
        "estimated",
        *(
            _percents(e.ham_lost(THRESHOLD), e.spam_missed(THRESHOLD)) if e else ""
            for e in held_out
        ),
    ]
    yield ["found", *(_percents(*rates(runs.replays("none")[US])) for runs in corpora)]


def lopsided(corpora: Sequence[Runs]) -> Rows:
    corpora = [runs for runs in corpora if runs.is_large]
    yield _heading(corpora, "Spam / ham taught")
    for spam, ham in LOPSIDED:
        yield [f"{spam} / {ham}", *(_percents(*runs.lopsided(spam, ham)) for runs in corpora)]


def padding(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "(1-ROCA)% (spam missed)")
    replays = [runs.padded for runs in corpora]
    for name in replays[0]:
        yield [name, *(_cell(found[name], _padded) for found in replays)]


def methods(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Setting")
    with tempfile.TemporaryDirectory() as folder:
        stop_words = Path(folder, "stop-words")
        stop_words.write_text("\n".join(ENGLISH_STOP_WORDS))
        options = {
            "defaults": {},
            "`lemmatise`": {"lemmatise": "en"},
            "`stop_words`": {"stop_words": stop_words},
            "`textbook`": {"method": "textbook"},
            "`multinomial`": {"method": "multinomial"},
        }
        for title, keys in options.items():
            settings = Settings(scorer=ScorerSettings(**keys))
            yield [title, *(_summary(runs.with_settings(settings)) for runs in corpora)]


def rebuilds(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Rebuilds")
    yield ["as the live learner", *(_summary(runs.with_patience(0)) for runs in corpora)]
    title = f"as `spamd evaluate`, every {PATIENCE:.0%}"
    yield [title, *(_summary(runs.replays("all")[US]) for runs in corpora)]


TABLES = {
    table.__name__: table
    for table in (
        *(mistakes, ranking, unfamiliar, calibration, estimates),
        *(lopsided, padding, methods, rebuilds),
    )
}


def _heading(corpora: Sequence[Runs], *titles: str) -> list[str]:
    return [*titles, *(runs.name for runs in corpora)]


def _cell(outcomes: Outcomes, figure: Callable[[Outcomes], str]) -> str:
    return figure(outcomes) if has_opinion(outcomes) else ""


def _ranking(outcomes: Outcomes) -> str:
    return f"{ranking_errors(outcomes):.3f}"


def _padded(outcomes: Outcomes) -> str:
    return f"{ranking_errors(outcomes):.1f} ({rates(outcomes)[1]:.0%})"


def _percents(ham_tagged: float, spam_missed: float) -> str:
    return f"{ham_tagged:.2%} / {spam_missed:.0%}"


def _mistakes(outcomes: Outcomes) -> str:
    return f"{outcomes.ham_lost(THRESHOLD)} / {outcomes.spam_missed(THRESHOLD)}"


def _summary(outcomes: Outcomes) -> str:
    return f"{_ranking(outcomes)} ({_mistakes(outcomes)})"
