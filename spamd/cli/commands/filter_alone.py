"""What `spamd filter` does without a daemon: score from the state folder by itself."""

import os
import signal
from typing import BinaryIO, NoReturn

from spamd.cli.output import warn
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
        if not (child := os.fork()):
            _analyse(pipeline, raw, envelope, tagged)
        if os.waitpid(child, 0)[1] == 0:
            tagged.seek(0)
            return tagged.read()
    warn("this message could not be analysed, and passes unscored")
    return b"".join(_tagged(raw, pipeline.unscored(envelope), settings))


def _analyse(pipeline: Pipeline, raw: bytes, envelope: Envelope, tagged: BinaryIO) -> NoReturn:
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which ends native code too
        signal.setitimer(signal.ITIMER_REAL, pipeline.settings.limits.analysis_seconds)
        tagged.writelines(_tagged(raw, pipeline.screen(raw, envelope), pipeline.settings))
        tagged.flush()
        os._exit(0)
    except Exception as error:
        warn(describe(error))
    finally:
        os._exit(1)


def _tagged(raw: bytes, screening: Screening, settings: Settings) -> tuple[bytes, memoryview]:
    return edit(raw, edits_for(screening, screening.single, settings))
