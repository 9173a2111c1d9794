"""The daemon's log: one JSON object a line on standard error, for our events and libraries'.

Everything but printable ASCII is escaped, so text from a message cannot forge a line. A log that
cannot be written is dropped: it must never fail a message.
"""

import json
import logging
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from functools import partialmethod


class JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat("T", "microseconds")
        line = {"time": moment.replace("+00:00", "Z"), "level": record.levelname.lower()}
        with suppress(Exception):
            line |= getattr(record, "fields", None) or _from_library(record)
            if record.exc_info and (error := record.exc_info[1]):
                line["exception"] = "".join(traceback.format_exception(error)).rstrip()
            # One system call a line keeps the lines of several processes apart.
            os.write(2, json.dumps(line, default=str).encode() + b"\n")


def _from_library(record: logging.LogRecord) -> dict[str, str]:
    return {"event": "library", "logger": record.name, "text": record.getMessage()}


class EventLog:
    """`log.info("started", pid=12)`. The field `exception` is shown with its traceback."""

    def _log(
        self, level: int, event: str, /, exception: BaseException | None = None, **fields: object
    ) -> None:
        _ours.log(level, event, exc_info=exception, extra={"fields": {"event": event, **fields}})

    debug = partialmethod(_log, logging.DEBUG)
    info = partialmethod(_log, logging.INFO)
    warning = partialmethod(_log, logging.WARNING)
    error = partialmethod(_log, logging.ERROR)


def set_up_logging(level: str) -> None:
    """Apply `log_level`, and take in the libraries' messages and Python's warnings.

    A library's `info` counts as our `debug`. Its own `debug` may quote mail, and is never shown.
    """
    _ours.setLevel(level.upper())
    libraries = logging.INFO if level == "debug" else max(_ours.level, logging.WARNING)
    logging.basicConfig(level=libraries, handlers=[JsonLines()], force=True)
    logging.captureWarnings(True)


_ours = logging.getLogger("spamd")
_ours.setLevel(logging.INFO)
_ours.addHandler(JsonLines())
_ours.propagate = False
log = EventLog()
