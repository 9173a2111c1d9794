"""The tables of docs/accuracy.md: each function gives the rows of one, and judges its targets."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.accuracy_padding import PLACES
from benchmarks.accuracy_peers import THRESHOLD
from benchmarks.accuracy_runs import US, Runs
from spamd.evaluation.measures import Outcomes
from spamd.evaluation.replay import PATIENCE
from spamd.settings.schema import ScorerSettings, Settings

Rows = Iterator[list[str]]  # the heading comes first

MET, MISSED = "met", "**missed**"
MOST_RANKING_ERRORS = {  # in percent
    "all": {"spamassassin": 0.023, "enron1": 0.040, "enron2": 0.018},
    "errors": {"spamassassin": 0.15, "enron1": 0.10, "enron2": 0.035},
    "none": {"spamassassin": 0.50, "enron1": 0.13, "enron2": 0.045},
}
SURE = 0.9999
SEEDS = 10


def ranking(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Feedback", "(1-ROCA)%")
    for feedback, targets in MOST_RANKING_ERRORS.items():
        errors = [
            {name: _errors(outcomes) for name, outcomes in runs.replays(feedback).items()}
            for runs in corpora
        ]
        yield [f"`{feedback}`", f"**{US}**", *(f"**{found[US]:.4f}**" for found in errors)]
        peers = [name for name in errors[0] if name != US]
        for name in peers:
            yield ["", name, *(f"{found[name]:.3f}" for found in errors)]
        if peers:
            shares = (found[US] / min(found[name] for name in peers) for found in errors)
            yield ["", "spamd over the best peer", *(f"{share:.2f}" for share in shares)]
        verdicts = (
            f"{most:.3f}: {_verdict(found[US] <= most)}" if (most := targets.get(runs.name)) else ""
            for runs, found in zip(corpora, errors, strict=True)
        )
        yield ["", "target, at most", *verdicts]


def threshold(corpora: Sequence[Runs]) -> Rows:
    replays = [runs.replays("all") for runs in corpora]
    ours = [found[US] for found in replays]
    yield _heading(corpora, "Ham tagged / spam missed")
    yield ["out of", *(f"{o.ham} / {o.spam}" for o in ours)]
    for name in replays[0]:
        yield [name, *(_mistakes(found[name]) for found in replays)]
    yield [
        "target for spamd, at most 0.3% / 5%",
        *(
            f"{lost:.2%}: {_verdict(lost <= 0.003)} / {missed:.1%}: {_verdict(missed <= 0.05)}"
            for lost, missed in map(_rates, ours)
        ),
    ]
    sure = [outcomes.ham_lost(SURE) for outcomes in ours]
    yield [f"target for spamd, no ham above {SURE}", *(f"{n}: {_verdict(not n)}" for n in sure)]


def calibration(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Probability")
    found = [
        {(band.low, band.high): band for band in runs.replays("all")[US].calibration()}
        for runs in corpora
    ]
    for edges in sorted(set().union(*found)):
        bands = (bands.get(edges) for bands in found)
        cells = (
            f"{b.predicted:.1%} / {b.observed:.1%} of {b.messages}" if b else "" for b in bands
        )
        yield ["{:g} to {:g}".format(*edges), *cells]


def lopsided(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Spam / ham taught")
    for spam, ham in ((50, 50), (500, 50), (1000, 200)):
        cells = []
        for runs in corpora:
            rates = [_rates(runs.lopsided(spam, ham, seed)) for seed in range(SEEDS)]
            lost, missed = map(fmean, zip(*rates, strict=True))
            cells.append(
                f"{lost:.2%} / {1 - missed:.1%}: {_verdict(lost <= 0.01 and missed <= 0.3)}"
            )
        yield [f"{spam} / {ham}", *cells]


def padding(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Padding", "(1-ROCA)% (spam missed)")
    for place in PLACES:
        replays = [runs.padded(place) for runs in corpora]
        for name in replays[0]:
            cells = (f"{_errors(f[name]):.3f} ({_rates(f[name])[1]:.0%})" for f in replays)
            yield [place if name == US else "", name, *cells]
        if (rivals := {"bogofilter", "CRM114"}) <= replays[0].keys():
            beaten = (all(_errors(f[US]) < _errors(f[name]) for name in rivals) for f in replays)
            yield ["", "target, below bogofilter and CRM114", *map(_verdict, beaten)]


def methods(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Method", "Options")
    with tempfile.TemporaryDirectory() as folder:
        stop_words = Path(folder, "stop-words")
        stop_words.write_text("\n".join(ENGLISH_STOP_WORDS))
        options = {
            "": {},
            "lemmas": {"lemmatise": "en"},
            "stop words": {"stop_words": stop_words},
            "lemmas, stop words": {"lemmatise": "en", "stop_words": stop_words},
        }
        classic = {"pairs": {"pairs": True}, "alpha 0.1": {"alpha": 0.1}}
        for method in ("adaptive", "textbook", "multinomial"):
            for title, keys in (options if method == "adaptive" else options | classic).items():
                settings = Settings(scorer=ScorerSettings(method=method, **keys))
                cells = (_summary(runs.with_settings(settings)) for runs in corpora)
                yield ["" if title else f"`{method}`", title or "defaults", *cells]


def rebuilds(corpora: Sequence[Runs]) -> Rows:
    yield _heading(corpora, "Rebuilds")
    yield ["as the live learner", *(_summary(runs.with_patience(0)) for runs in corpora)]
    title = f"as `spamd evaluate`, every {PATIENCE:.0%}"
    yield [title, *(_summary(runs.replays("all")[US]) for runs in corpora)]
    yield ["never", *(_summary(runs.with_patience(math.inf)) for runs in corpora)]


TABLES = {
    table.__name__: table
    for table in (ranking, threshold, calibration, lopsided, padding, methods, rebuilds)
}


def _heading(corpora: Sequence[Runs], *titles: str) -> list[str]:
    return [*titles, *(runs.name for runs in corpora)]


def _verdict(is_met: bool) -> str:
    return MET if is_met else MISSED


def _errors(outcomes: Outcomes) -> float:
    return 100 * outcomes.ranking_errors()


def _rates(outcomes: Outcomes) -> tuple[float, float]:
    """The shares of ham tagged and of spam missed."""
    lost, missed = outcomes.ham_lost(THRESHOLD), outcomes.spam_missed(THRESHOLD)
    return lost / outcomes.ham, missed / outcomes.spam


def _mistakes(outcomes: Outcomes) -> str:
    return f"{outcomes.ham_lost(THRESHOLD)} / {outcomes.spam_missed(THRESHOLD)}"


def _summary(outcomes: Outcomes) -> str:
    return f"{_errors(outcomes):.3f} ({_mistakes(outcomes)})"
