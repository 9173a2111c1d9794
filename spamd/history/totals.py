"""Count the history's entries for charts, exactly as a search of the same span would list them.

Whole hours come from sums that are kept as entries are added, and the rest of a span from the
entries themselves. An attempt that was deferred or refused is no message, and is not counted.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, func, select, text

from spamd.history.recorder import Record
from spamd.history.tables import (
    BANDS,
    END_OF_TIME,
    HOUR,
    JUDGED,
    entries,
    hours,
    position_among_bands,
)
from spamd.store.database import Database

_ADD_TO_HOUR = text(
    "INSERT INTO history_hours VALUES (:hour, :verdict, :band, :other_verdict, :messages) "
    "ON CONFLICT (hour, verdict, band, other_verdict) "
    "DO UPDATE SET messages = history_hours.messages + excluded.messages"
)
_IN_SPAN = entries.c.moment >= bindparam("since"), entries.c.moment < bindparam("before")
_IN_HOURS = hours.c.hour >= bindparam("first"), hours.c.hour < bindparam("end")
_COUNT_ENTRIES = (
    select(entries.c.verdict + "", func.count())  # or SQLite would walk the index of verdicts
    .where(*_IN_SPAN, entries.c.cause.is_(None))
    .group_by(text("1"))
)
_COUNT_HOURS = (
    select(hours.c.verdict, func.sum(hours.c.messages)).where(*_IN_HOURS).group_by(hours.c.verdict)
)

SUMMED = [
    entries.c[n] for n in ("moment", "verdict", "probability", "rule", "other_verdict", "cause")
]
"""The columns on which an entry's place among the sums depends."""


class Kind(NamedTuple):
    verdict: str
    band: int
    other_verdict: str


class Comparison(NamedTuple):
    """Shadow mode's verdicts beside the other filter's."""

    both_spam: int
    only_ours: int
    only_theirs: int
    neither: int
    silent: int
    """Of the above, those without a field of another filter, taken as passed by it."""

    @property
    def compared(self) -> int:
        return self.both_spam + self.disputed + self.neither

    @property
    def disputed(self) -> int:
        return self.only_ours + self.only_theirs


def by_verdict(database: Database, edges: Sequence[int]) -> list[Counter[str]]:
    """Count the messages of each verdict between each moment and the next."""
    found = []
    with database.reading() as connection:
        for since, before in pairwise(edges):
            whole, rest = _split(since, before)
            counts: Counter[str] = Counter()
            for query, span in ((_COUNT_HOURS, whole), *((_COUNT_ENTRIES, part) for part in rest)):
                counts.update({verdict: int(n) for verdict, n in connection.execute(query, span)})
            found.append(+counts)
    return found


def by_band(database: Database, since: int) -> list[tuple[int, str, int]]:
    """Count the messages for each band of scores and verdict. Band -1 is where no score decided."""
    return [(k.band, k.verdict, n) for k, n in _by_kind(database, since, END_OF_TIME).items()]


def comparison(database: Database, since: int, before: int = END_OF_TIME) -> Comparison:
    flagged: Counter[tuple[bool, bool]] = Counter()
    silent = 0
    for (ours, _, theirs), messages in _by_kind(database, since, before).items():
        if theirs and ours in JUDGED:
            flagged[ours == "spam", theirs == "spam"] += messages
            silent += messages * (theirs == "silent")
    return Comparison(
        both_spam=flagged[True, True],
        only_ours=flagged[True, False],
        only_theirs=flagged[False, True],
        neither=flagged[False, False],
        silent=silent,
    )


def add_to_sums(connection: Connection, added: Iterable[Record | Row[Any]], each: int = 1) -> None:
    """Add entries to the hourly sums or, if `each` is -1, take them out."""
    sums = Counter((entry.moment // HOUR, _kind(entry)) for entry in added if not entry.cause)
    rows = [
        {"hour": hour, **kind._asdict(), "messages": n * each} for (hour, kind), n in sums.items()
    ]
    if rows:
        connection.execute(_ADD_TO_HOUR, rows)


def is_by_score(entry: Record | Row[Any]) -> bool:
    return entry.verdict != "unscored" and entry.rule in (None, "personal")


def _kind(entry: Record | Row[Any]) -> Kind:
    band = -1
    if is_by_score(entry) and entry.verdict in JUDGED:
        band = min(int(position_among_bands(entry.probability)), BANDS - 1)
    return Kind(entry.verdict, band, entry.other_verdict or "")


def _by_kind(database: Database, since: int, before: int) -> Counter[Kind]:
    keys = [hours.c[name] for name in Kind._fields]
    summed = select(*keys, func.sum(hours.c.messages)).where(*_IN_HOURS).group_by(*keys)
    single = select(*SUMMED).where(*_IN_SPAN, entries.c.cause.is_(None))
    whole, rest = _split(since, before)
    with database.reading() as connection:
        counts = Counter({Kind(*key): int(n) for *key, n in connection.execute(summed, whole)})
        for part in rest:
            counts.update(map(_kind, connection.execute(single, part)))
    return +counts


def _split(since: int, before: int) -> tuple[dict[str, int], list[dict[str, int]]]:
    """Divide a span into its whole hours, and the parts before and after them."""
    first, end = -(-since // HOUR), before // HOUR
    parts = [(since, first * HOUR), (end * HOUR, before)] if first <= end else [(since, before)]
    rest = [{"since": start, "before": stop} for start, stop in parts if start < stop]
    return {"first": first, "end": end}, rest
