import json
from datetime import UTC, datetime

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
