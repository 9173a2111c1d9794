"""Checks of the model that the daemon scores with, and of the lessons that wait for it."""

import time
from contextlib import suppress

from spamd.bayes.model import Summary
from spamd.bayes.snapshot import SnapshotReader
from spamd.bayes.tokenizer import Tokenizer
from spamd.operations.doctor.findings import Findings, error, warning
from spamd.settings.schema import Settings
from spamd.spool import Spool
from spamd.text import counted

LOPSIDED = 5  # lessons of one kind for each of the other
LONG_WAIT_MINUTES = 30


def check_training(settings: Settings) -> Findings:
    yield from _check_queue(settings)
    fingerprint = Tokenizer(settings.scorer).fingerprint
    snapshot = SnapshotReader(settings.snapshot_dir)
    snapshot.refresh()
    summary = snapshot.model.summary if snapshot.model else Summary(tokenizer=fingerprint)
    if summary.tokenizer != fingerprint:
        yield warning(
            "the model was built by another version of spamd, or with other scorer settings",
            "run spamd retrain",
        )
    yield from _check_balance({"spam": summary.spam, "ham": summary.ham}, settings)


def _check_balance(lessons: dict[str, int], settings: Settings) -> Findings:
    least = settings.scorer.minimum_lessons
    lacking = {label: least - count for label, count in lessons.items() if count < least}
    rare, common = sorted(lessons, key=lessons.__getitem__)
    if lacking:
        amounts = " and ".join(f"{count:,} more {label}" for label, count in lacking.items())
        options = " ".join(f"--{label} PATH" for label in lacking)
        yield warning(
            f"the filter is untrained and flags nothing: it needs {amounts}",
            f"run spamd learn {options}",
        )
    elif lessons[common] > LOPSIDED * lessons[rare]:
        yield warning(
            f"training is lopsided: {lessons[common]:,} {common} but only {lessons[rare]:,} {rare}",
            f"teach it more {rare}: spamd learn --{rare} PATH",
        )


def _check_queue(settings: Settings) -> Findings:
    waiting = Spool(settings.lesson_spool).entries()
    with suppress(FileNotFoundError):  # learned as we looked
        if waiting and time.time() - waiting[0].stat().st_mtime > LONG_WAIT_MINUTES * 60:
            yield error(
                f"the learner is {counted(len(waiting), 'lesson')} behind, "
                f"and the oldest has waited for over {LONG_WAIT_MINUTES} minutes",
                "start the daemon; if it runs, its log says what stops the learner",
            )
