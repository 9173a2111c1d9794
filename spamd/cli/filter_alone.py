"""What `spamd filter` does without a daemon: score from the state folder by itself."""

import os
from functools import partial
from typing import BinaryIO

from spamd.cli.output import warn
from spamd.daemon.child import finishes_in_fork
from spamd.errors import describe
from spamd.filtering.decision import Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.marks import edits_for
from spamd.filtering.pipeline import Pipeline
from spamd.mail.editing import edit
from spamd.settings.schema import Settings


def tag_alone(settings: Settings, raw: bytes, user: str | None) -> bytes:
    """A child does the analysis, so that even a crash or a hang only costs the score.

    Deferring such a message would not help: it would fail in the same way until it bounced.
    """
    pipeline, envelope = Pipeline.open(settings), Envelope(recipients=[user] if user else [])
    with os.fdopen(os.memfd_create("tagged"), "w+b") as tagged:
        analyse = partial(_analyse, pipeline, raw, envelope, tagged)
        if finishes_in_fork(analyse, settings.limits.analysis_seconds):
            tagged.seek(0)
            return tagged.read()
    warn("this message could not be analysed, and passes unscored")
    return b"".join(_tagged(raw, pipeline.conclude(pipeline.unscored(envelope)), settings))


def _analyse(pipeline: Pipeline, raw: bytes, envelope: Envelope, tagged: BinaryIO) -> None:
    try:
        tagged.writelines(_tagged(raw, pipeline.screen(raw, envelope), pipeline.settings))
        tagged.flush()
    except Exception as error:
        warn(describe(error))
        raise


def _tagged(raw: bytes, screening: Screening, settings: Settings) -> tuple[bytes, memoryview]:
    return edit(raw, edits_for(screening, screening.single, settings))
