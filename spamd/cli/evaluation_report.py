"""What `spamd evaluate` found, in words and tables."""

from collections.abc import Sequence

import numpy as np

from spamd.cli.output import say, say_table
from spamd.evaluation.measures import CONFIDENCE, Advice, smallest_budget
from spamd.evaluation.replay import Report, Suspect
from spamd.text import counted

INDENT = "  "
SUBJECT_WIDTH = 50
LEARNED = {
    "all": "each was learned once it was scored",
    "errors": "only the mistakes were learned",
    "none": "none was learned",
}


def say_report(report: Report, suspects: Sequence[Suspect]) -> None:
    _say_errors(report)
    say()
    _say_calibration(report)
    say()
    say(f"Lowest thresholds that keep within a budget of lost ham ({CONFIDENCE:.0%} sure)")
    for advice in report.recommendations:
        say(f"{INDENT}for {_percent(advice.budget)}: {_advice(advice, report)}")
    if suspects:
        say()
        say("Labels to check: the rest of the mail contradicts them")
        rows = [
            (s.label, f"{s.probability:.6f}", s.source, s.subject[:SUBJECT_WIDTH]) for s in suspects
        ]
        say_table(["label", "probability", "source", "subject"], rows, INDENT)


def _say_errors(report: Report) -> None:
    say(f"Measured on {report.ham:,} ham and {report.spam:,} spam; {LEARNED[report.feedback]}.")
    if report.taught:
        say(f"Before them: {counted(report.taught, 'message')} taught in bulk.")
    if report.warm_up:
        say(f"Before them: {counted(report.warm_up, 'message')} of warm-up.")
    say()
    say(f"Method {report.method}, threshold {report.threshold}")
    say(f"{INDENT}ham lost     {_part(report.ham_lost, report.ham)}")
    say(f"{INDENT}spam missed  {_part(report.spam_missed, report.spam)}")
    if report.auc is not None:
        errors = _percent(1 - report.auc)
        say(f"{INDENT}AUC          {report.auc:.6f} (a ham outranks a spam in {errors} of pairs)")


def _say_calibration(report: Report) -> None:
    say(f"Calibration (Brier score {report.brier_score:.4f})")
    rows = [
        (f"{b.low:g} to {b.high:g}", f"{b.messages:,}", f"{b.predicted:.2%}", f"{b.observed:.2%}")
        for b in report.calibration
    ]
    say_table(["probability", "messages", "spam expected", "spam found"], rows, INDENT)


def _advice(advice: Advice, report: Report) -> str:
    if report.ham < advice.ham_needed:
        return (
            f"too little ham to know {advice.setting}; that takes {advice.ham_needed:,}, "
            f"and {report.ham:,} can vouch for {_percent(smallest_budget(report.ham))} at best"
        )
    if advice.threshold is None:
        return f"no {advice.setting} will do, as too much ham scores a full 1; check its labels"
    return (
        f"{advice.setting}: {advice.threshold} "
        f"(here {advice.ham_lost:,} ham lost, {advice.spam_missed:,} spam missed)"
    )


def _part(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({_percent(part / whole)})" if whole else "")


def _percent(share: float) -> str:
    """Write a share as a percentage with three significant digits."""
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"
