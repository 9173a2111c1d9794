"""The daemon's log: one JSON object a line on standard error.

Everything but printable ASCII is escaped, so text from a message cannot forge a line. A log that
cannot be written is dropped: it must never fail a message.
"""

import json
import os
from contextlib import suppress

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, WrappedLogger

_encode = json.JSONEncoder(default=str, check_circular=False).encode


class _StandardError:
    def write(self, line: str) -> None:
        # One system call a line keeps the lines of several processes apart.
        with suppress(OSError):
            os.write(2, line.encode() + b"\n")

    debug = info = warning = error = critical = write


def _render(_: WrappedLogger, level: str, event: EventDict) -> str:
    return _encode(
        {"time": event.pop("time"), "level": level, "event": event.pop("event"), **event}
    )


log: FilteringBoundLogger = structlog.wrap_logger(
    _StandardError(),
    processors=[
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
        _render,
    ],
    wrapper_class=structlog.make_filtering_bound_logger("info"),
).bind()
