import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from spamd.logs import log


def test_text_from_a_message_cannot_forge_a_log_line(capfd):
    sender = 'a\r\n{"event": "forged"}\x1b[2J\u2028\udcff'

    log.info("message", sender=sender)

    (line,) = capfd.readouterr().err.splitlines()
    assert line.isprintable()
    assert json.loads(line)["sender"] == sender


def test_an_exception_is_one_line_with_its_traceback(capfd):
    try:
        int("many")
    except ValueError as error:
        log.error("crashed", exception=error)
    log.error("failed", exception=None)

    crashed, failed = map(json.loads, capfd.readouterr().err.splitlines())
    assert 'int("many")' in crashed["exception"]
    assert list(failed) == ["time", "level", "event"]
    assert datetime.fromisoformat(failed["time"]).tzinfo is UTC


LOGGING = """
import logging, sys, warnings
from spamd.logs import log, set_up_logging

set_up_logging(sys.argv[1])
for level in ("debug", "info", "warning", "error"):
    getattr(log, level)("ours")
    getattr(logging.getLogger("waitress"), level)("theirs, at\\n%s", level)
warnings.warn("old")
"""


@pytest.mark.parametrize(
    ("level", "ours", "theirs"),
    [
        ("debug", "debug info warning error", "info warning error warning"),
        ("info", "info warning error", "warning error warning"),
        ("error", "error", "error"),
    ],
)
def test_the_level_applies_to_our_events_and_to_libraries(level, ours, theirs):
    done = subprocess.run([sys.executable, "-c", LOGGING, level], capture_output=True, check=True)

    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert [line["level"] for line in lines if line["event"] == "ours"] == ours.split()
    assert [line["level"] for line in lines if line["event"] == "library"] == theirs.split()
    assert {"logger": "waitress", "text": "theirs, at\nerror"}.items() <= next(
        line for line in lines if line["level"] == "error" and line["event"] == "library"
    ).items()
