"""`spamd evaluate`: measure the filter on labelled mail, without touching the live model."""

import random
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec
from tqdm import tqdm

from spamd.cli.evaluation_report import say_report
from spamd.cli.output import say_json, warn
from spamd.cli.reading import Reading, spam_and_ham
from spamd.errors import SpamdError, how_to_install
from spamd.evaluation.corpus import Labelled, Sample, by_arrival, read_index, sampled
from spamd.evaluation.measures import Outcomes
from spamd.evaluation.replay import Feedback, Report, Trial, find_suspects, report_on, run_trial
from spamd.settings.schema import Settings
from spamd.text import printable

T = TypeVar("T")


def run(arguments: Namespace, settings: Settings) -> None:
    _check(arguments)
    feedback: Feedback = arguments.feedback or ("none" if arguments.split else "all")
    with sampled(_mail(arguments), settings) as found:
        samples = _in_order(found, arguments)
        examples = [sample.example for sample in samples]
        trial = run_trial(
            examples, settings, feedback, arguments.split, partial(_progress, "scoring")
        )
        suspects = find_suspects(samples, settings.scorer, arguments.suspects)
    report = report_on(trial, settings, arguments.budget)
    _warn_of_doubts(samples[: trial.taught], report, settings.scorer.minimum_lessons)
    if arguments.json:
        say_json(msgspec.to_builtins(report) | {"suspects": msgspec.to_builtins(suspects)})
    else:
        say_report(report, suspects)
    if arguments.scores:
        _write_scores(samples[trial.taught :], trial.scored, arguments.scores)
    if arguments.plot:
        _plot(trial, report, arguments.plot)


def _check(arguments: Namespace) -> None:
    folders = [arguments.spam, arguments.ham]
    if any(folders) if arguments.index else not all(folders):
        arguments.parser.error("give either an INDEX, or both --spam and --ham")
    if (
        arguments.index
        and arguments.scores
        and arguments.index.resolve() == arguments.scores.resolve()
    ):
        arguments.parser.error("--scores would overwrite the index; name another file")
    if arguments.plot and not find_spec("matplotlib"):
        raise SpamdError(f"--plot needs matplotlib; {how_to_install('plot')}")


def _mail(arguments: Namespace) -> Iterator[Labelled]:
    if arguments.index:
        for is_spam, path in _progress("reading", read_index(arguments.index)):
            yield Labelled(str(path), is_spam, path.read_bytes())
        return
    reading = Reading()
    spam, ham = spam_and_ham(arguments.spam, arguments.ham)
    for label, walk in (("spam", spam), ("ham", ham)):
        for source, raw in reading.messages(walk, label):
            yield Labelled(source, label == "spam", raw)
    reading.finish()


def _in_order(samples: list[Sample], arguments: Namespace) -> list[Sample]:
    if missing := {"spam", "ham"} - {sample.label for sample in samples}:
        raise SpamdError(f"found no {' and no '.join(sorted(missing))}; an evaluation needs both")
    if arguments.shuffle is not None:
        return random.Random(arguments.shuffle).sample(samples, len(samples))
    return samples if arguments.index else by_arrival(samples)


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


def _plot(trial: Trial, report: Report, path: Path) -> None:
    from spamd.evaluation.plots import save_plot  # matplotlib is optional, and slow to import

    title = f"spamd: method {report.method}, feedback {report.feedback}"
    save_plot(trial.measured, report.threshold, title, path)


def _progress(step: str, items: Iterable[T]) -> Iterable[T]:
    """A bar on standard error, if that is a terminal."""
    return tqdm(items, desc=step, unit=" messages", leave=False, disable=None)
