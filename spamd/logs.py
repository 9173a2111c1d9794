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

_as_json = json.JSONEncoder(default=str).encode


class EventLog:
    """`log.info("started", pid=12)`. The field `exception` is shown with its traceback."""

    least_level = logging.INFO

    def write(
        self, level: int, event: str, /, exception: BaseException | None = None, **fields: object
    ) -> None:
        if level < self.least_level:
            return
        now = datetime.now(UTC).isoformat("T", "microseconds").replace("+00:00", "Z")
        line = {"time": now, "level": logging.getLevelName(level).lower(), "event": event, **fields}
        with suppress(Exception):
            if exception:
                line["exception"] = "".join(traceback.format_exception(exception)).rstrip()
            # One system call a line keeps the lines of several processes apart.
            os.write(2, _as_json(line).encode() + b"\n")

    debug = partialmethod(write, logging.DEBUG)
    info = partialmethod(write, logging.INFO)
    warning = partialmethod(write, logging.WARNING)
    error = partialmethod(write, logging.ERROR)


log = EventLog()


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):
            error = record.exc_info[1] if record.exc_info else None
            log.write(
                record.levelno, "library", error, logger=record.name, text=record.getMessage()
            )


def set_up_logging(level: str) -> None:
    """Apply `log_level`, and take in the libraries' messages and Python's warnings.

    A library's `info` counts as our `debug`. Its own `debug` may quote mail, and is never shown.
    """
    log.least_level = logging.getLevelNamesMapping()[level.upper()]
    libraries = logging.INFO if level == "debug" else logging.WARNING
    logging.basicConfig(level=libraries, handlers=[_FromLibraries()], force=True)
    logging.captureWarnings(True)
