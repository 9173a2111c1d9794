"""What a check reports: a problem, how grave it is, and its remedy."""

from collections.abc import Iterator
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    severity: Literal["error", "warning"]
    problem: str
    remedy: str


Findings = Iterator[Finding]


def error(problem: str, remedy: str) -> Finding:
    """Mail is held up, lost or bounced, or a part of spamd cannot work."""
    return Finding("error", problem, remedy)


def warning(problem: str, remedy: str) -> Finding:
    """Mail flows, but not as well or as safely as it could."""
    return Finding("warning", problem, remedy)
