"""`spamd evaluate`: measure the filter on labelled mail, without touching the live model."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click
import msgspec

from spamd.cli.evaluation_report import say_report
from spamd.cli.options import PATH, command, json_option, several, user_option, with_settings
from spamd.cli.output import say_json, warn
from spamd.cli.reading import Reading, Walk, spam_and_ham, with_progress
from spamd.errors import SpamdError, how_to_install
from spamd.evaluation.corpus import Labelled, Sample, by_arrival, read_index, sampled
from spamd.evaluation.measures import Outcomes
from spamd.evaluation.replay import Feedback, Report, find_suspects, report_on, run_trial
from spamd.mailboxes.walk import read_whole
from spamd.settings.schema import Settings
from spamd.text import printable

NEW_FILE = click.Path(readable=False, path_type=Path)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def _share(least: float, most: float, example: str) -> Callable[[str], float]:
    def share(text: str) -> float:
        with suppress(ValueError):
            value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
            if least <= value <= most:
                return value
        raise click.BadParameter(
            f"write a share from {100 * least:g}% to {most:.0%}, like {example}"
        )

    return share


@command()
@click.argument("index", required=False, type=click.Path(readable=False, path_type=Path))
@several("--spam", metavar="PATH...", type=PATH, help="spam, in place of an index")
@several("--ham", metavar="PATH...", type=PATH, help="ham, in place of an index")
@click.option(
    "--feedback",
    type=click.Choice(["all", "errors", "none"]),
    help="which messages are learned once scored (default: all; with --split, none). "
    "errors and none start from the first half, taught in bulk",
)
@click.option(
    "--split",
    metavar="SHARE",
    type=_share(0.01, 0.99, "80%"),
    help="teach this share of the mail in bulk, like 80%, and test on the rest",
)
@user_option(help="judge the mail as this user's, by their threshold and lists")
@click.option("--shuffle", metavar="SEED", type=int, help="take the mail in a random order")
@click.option(
    "--budget",
    metavar="SHARE",
    type=_share(1e-6, 0.05, "0.1%"),
    default="0.3%",
    help="recommend thresholds that lose at most this share of ham (default: 0.3%)",
)
@click.option(
    "--suspects",
    "most_suspects",
    metavar="N",
    default=10,
    help="list up to N messages whose label looks wrong (default: 10)",
)
@click.option(
    "--scores", metavar="FILE", type=NEW_FILE, help="write each message's label and score"
)
@click.option(
    "--plot",
    metavar="FILE",
    type=NEW_FILE,
    help=f"draw the ROC curve and the scores' distribution ({', '.join(PLOT_SUFFIXES)})",
)
@json_option
@with_settings
def evaluate(
    settings: Settings,
    index: Path | None,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    feedback: Feedback | None,
    split: float | None,
    user: str | None,
    shuffle: int | None,
    budget: float,
    most_suspects: int,
    scores: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """INDEX is a file with a line of `spam FILE` or `ham FILE` for each message, oldest first."""
    if (spam or ham) if index else not (spam and ham):
        raise click.UsageError("give either an INDEX, or both --spam and --ham")
    if index and (index / "index").is_file():  # a corpus folder stands for the index in it
        index /= "index"
    _check_outputs(index, scores, plot)
    feedback = feedback or ("none" if split else "all")
    reading = Reading()
    with sampled(
        _mail(index, spam_and_ham(spam, ham, settings), reading), settings, reading.skip
    ) as found:
        reading.finish()
        samples = _in_order(found, shuffle, is_ordered=bool(index))
        trial = run_trial(
            samples, settings, feedback, split, user, partial(with_progress, label="scoring")
        )
        suspects = find_suspects(samples, settings, most_suspects)
    report = report_on(trial, settings, budget)
    _warn_of_doubts(samples[: trial.taught], report, settings.scorer.minimum_lessons)
    if as_json:
        say_json(msgspec.to_builtins(report) | {"suspects": msgspec.to_builtins(suspects)})
    else:
        say_report(report, suspects)
    if scores:
        _write_scores(samples[trial.taught :], trial.scored, scores)
    if plot:
        from spamd.evaluation.plots import save_plot  # matplotlib is optional, and slow to import

        title = f"spamd: method {report.method}, feedback {report.feedback}"
        save_plot(trial.measured, report.threshold, title, plot)


def _check_outputs(index: Path | None, scores: Path | None, plot: Path | None) -> None:
    """Checked now, and not after minutes of work."""
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise click.UsageError(f"{plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    for path in (scores, plot):
        if path and (path.is_dir() or not path.parent.is_dir()):
            raise click.UsageError(f"cannot write {path}; name a file in a folder that exists")
    if index and scores and index.resolve() == scores.resolve():
        raise click.UsageError("--scores would overwrite the index; name another file")
    if plot and not find_spec("matplotlib"):
        raise SpamdError(f"--plot needs matplotlib; {how_to_install('plot')}")


def _mail(index: Path | None, folders: tuple[Walk, Walk], reading: Reading) -> Iterator[Labelled]:
    if index:
        for is_spam, path in with_progress(read_index(index), "reading"):
            for source, raw in reading.messages([read_whole(path)]):
                yield Labelled(source, is_spam, raw)
        return
    for label, walk in zip(("spam", "ham"), folders, strict=True):
        for source, raw in reading.messages(walk, label):
            yield Labelled(source, label == "spam", raw)


def _in_order(samples: list[Sample], shuffle: int | None, is_ordered: bool) -> list[Sample]:
    if missing := {"spam", "ham"} - {sample.label for sample in samples}:
        raise SpamdError(f"found no {' and no '.join(sorted(missing))}; an evaluation needs both")
    if shuffle is not None:
        return random.Random(shuffle).sample(samples, len(samples))
    return samples if is_ordered else by_arrival(samples)


def _warn_of_doubts(taught: Sequence[Sample], report: Report, enough: int) -> None:
    """Too little of a class, which is common when Junk is emptied sooner than the inbox."""
    for label, measured in (("spam", report.spam), ("ham", report.ham)):
        counts = {"measured": measured}
        if taught:
            counts["taught"] = sum(sample.label == label for sample in taught)
        for use, count in counts.items():
            if count < enough:
                warn(
                    f"only {count} {label} {use}, so the figures are rough; give more, or use "
                    "--shuffle if the spam and the ham are from different times"
                )


def _write_scores(samples: Sequence[Sample], scored: Outcomes, path: Path) -> None:
    rows = zip(samples, scored.probability.tolist(), scored.log_odds.tolist(), strict=True)
    with path.open("w", encoding="utf-8") as file:
        for sample, probability, log_odds in rows:
            print(sample.label, probability, log_odds, printable(sample.source), file=file)
