import json

from spamd.logs import log


def test_text_from_a_message_cannot_forge_a_log_line(capfd):
    sender = 'a\r\n{"event": "forged"}\x1b[2J\u2028\udcff'

    log.info("message", sender=sender)

    (line,) = capfd.readouterr().err.splitlines()
    assert line.isprintable()
    assert json.loads(line)["sender"] == sender
