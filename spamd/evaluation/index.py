"""Read an index: a line of `spam FILE` or `ham FILE` for each message, in order of arrival."""

import re
from pathlib import Path
from typing import NamedTuple

import webencodings

from spamd.errors import SpamdError

# Spreadsheets save the two columns with a tab, comma or semicolon, and perhaps in quotes.
_LINE = re.compile(r'"?(?P<label>spam|ham)"?[\s,;]+"?(?P<file>[^\0]+?)"?[,;]*', re.IGNORECASE)


class Entry(NamedTuple):
    is_spam: bool
    path: Path


def read_index(index: Path) -> list[Entry]:
    """Paths start at the index's folder. Skips empty lines and `#` comments."""
    if index.is_dir() or not index.exists():
        raise SpamdError(f"{index}: no such index; for folders of mail, use --spam and --ham")
    text, _ = webencodings.decode(index.read_bytes(), "utf-8")  # honours a byte order mark
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [
        _entry(line, index.parent, f"{index}, line {number}")
        for number, line in lines
        if line.strip(",;") and not line.startswith("#")
    ]


def _entry(line: str, folder: Path, place: str) -> Entry:
    found = _LINE.fullmatch(line)
    if not found:
        raise SpamdError(
            f"{place}: expected `spam FILE` or `ham FILE`, not {line[:60]!r}; correct the line or "
            "start it with #. If this is mail and not an index, use --spam and --ham"
        )
    path = folder / found["file"]
    if not path.is_file():
        raise SpamdError(f"{place}: {path} is not a file; paths start at the index's folder")
    return Entry(found["label"].lower() == "spam", path)
