"""The daemon's log: one JSON object a line on standard error.

Everything but printable ASCII is escaped, so text from a message cannot forge a line. A log that
cannot be written is dropped: it must never fail a message.
"""

import json
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime

_encode = json.JSONEncoder(default=str, check_circular=False).encode


class _Level:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, event: str, /, **fields: object) -> None:
        """An exception in the field `exception` is shown with its traceback."""
        if isinstance(error := fields.pop("exception", None), BaseException):
            fields["exception"] = "".join(traceback.format_exception(error)).rstrip()
        now = datetime.now(UTC).isoformat("T", "microseconds").replace("+00:00", "Z")
        line = _encode({"time": now, "level": self._name, "event": event, **fields})
        # One system call a line keeps the lines of several processes apart.
        with suppress(OSError):
            os.write(2, line.encode() + b"\n")


class _Log:
    info, warning, error = _Level("info"), _Level("warning"), _Level("error")


log = _Log()
