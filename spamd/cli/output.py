"""Results go to standard output and warnings to standard error, always as harmless text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence

from spamd.text import printable


def say(line: str = "") -> None:
    print(printable(line))


def say_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record, default=str))


def say_table(heading: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    lines = [list(heading), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print((indent + "  ".join(map(str.ljust, line, widths))).rstrip())


def warn(line: str) -> None:
    print(f"spamd: {printable(line)}", file=sys.stderr)
