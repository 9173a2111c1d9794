"""Read the history of verdicts. Every query is bounded, whatever the history's length."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, literal_column, or_, select

from spamd.store.history_tables import HOUR, SECOND, addresses, entries, hours, texts
from spamd.store.tables import lessons

END_OF_TIME = 2**63 - 1
SCANNED_AT_ONCE = 20_000

SumKey = Literal["hour", "band", "other_verdict"]


class Query(NamedTuple):
    id: str | None = None
    queue_id: str | None = None
    mailbox: str | None = None
    words: str | None = None
    """Part of the subject or of a sender's address."""
    verdict: str | None = None
    disputed: bool = False
    corrected: bool = False
    since: int = 0
    before: int = END_OF_TIME


class Entry(NamedTuple):
    moment: int
    id: str
    verdict: str
    probability: float
    action: str
    rule: str | None
    protocol: str
    queue_id: str | None
    client: str | None
    subject: str
    size: int
    sender: str
    author: str
    likeness: int | None
    identity: bytes | None
    other_verdict: str | None
    other_field: str | None
    disputed: bool
    corrected: bool
    has_text: bool
    taught_spam: bool | None
    """What the newest lesson on this message says, if there is one."""
    recipients: Sequence[str]

    @property
    def time(self) -> float:
        return self.moment / SECOND


class Page(NamedTuple):
    entries: list[Entry]
    """Newest first."""
    resume: int | None
    """The `before` of the next page. A page may be short, even empty, and still have a next."""


def search(connection: Connection, query: Query, limit: int) -> Page:
    """Walk the most telling index, and test the other conditions on a stretch of it."""
    indexed = _indexed_conditions(query)
    moment: ColumnElement[int] = entries.c.moment
    if query.id is not None or query.queue_id is not None:
        moment += 0  # or the planner might walk the whole history to save a sort
    elif query.mailbox is not None:
        moment, indexed[0] = addresses.c.moment, addresses.c.mailbox == query.mailbox
    index = select(moment.label("moment")).where(*indexed[:1], moment < query.before)
    index = index.where(moment >= query.since).distinct().order_by(moment.desc())

    horizon = None
    if others := [*indexed[1:], *_word_conditions(query)]:
        horizon = connection.scalar(index.offset(SCANNED_AT_ONCE - 1).limit(1))
        others.append(entries.c.moment.between(horizon or query.since, query.before))
        stretch = index.limit(SCANNED_AT_ONCE).subquery()
        matches = exists().where(entries.c.moment == stretch.c.moment, *others)
        index = select(stretch.c.moment).where(matches).order_by(stretch.c.moment.desc())
    moments = connection.scalars(index.limit(limit + 1)).all()
    resume = moments[limit - 1] if len(moments) > limit else horizon
    return Page(_entries_at(connection, moments[:limit]), resume)


def _indexed_conditions(query: Query) -> list[ColumnElement[bool]]:
    """The most telling first."""
    named = addresses.alias()
    is_named = exists().where(named.c.moment == entries.c.moment, named.c.mailbox == query.mailbox)
    conditions = [
        (query.id, entries.c.id == query.id),
        (query.queue_id, entries.c.queue_id == query.queue_id),
        (query.mailbox, is_named),
        (query.corrected, _flag("corrected")),
        (query.disputed, _flag("disputed")),
        (query.verdict, entries.c.verdict == query.verdict),
    ]
    return [condition for asked, condition in conditions if asked not in (None, False)]


def _flag(name: str) -> ColumnElement[bool]:
    # Spelled as in its partial index: SQLite does not see that `flag = 1` means the same.
    return literal_column(f"history.{name}")


def _word_conditions(query: Query) -> list[ColumnElement[bool]]:
    columns = (entries.c.subject, entries.c.author, entries.c.sender)
    return [
        or_(*(column.icontains(word, autoescape=True) for column in columns))
        for word in (query.words or "").split()
    ]


def most_doubtful(connection: Connection, limit: int) -> list[Entry]:
    """Kept messages that no lesson covers, those with a probability nearest one half first."""
    is_taught = exists().where(
        entries.c.moment == texts.c.moment, lessons.c.identity == entries.c.identity
    )
    found = select(texts.c.moment).where(texts.c.doubt >= 0, ~is_taught)
    found = found.order_by(texts.c.doubt.desc(), texts.c.moment.desc()).limit(limit)
    return _entries_at(connection, connection.scalars(found).all())


def _entries_at(connection: Connection, moments: Sequence[int]) -> list[Entry]:
    recipients = defaultdict(list)
    for moment, address in connection.execute(
        select(addresses.c.moment, func.coalesce(addresses.c.spelled, addresses.c.mailbox))
        .where(addresses.c.moment.in_(moments), addresses.c.position >= 0)
        .order_by(addresses.c.moment, addresses.c.position)
    ):
        recipients[moment].append(address)
    has_text = exists().where(texts.c.moment == entries.c.moment)
    taught = select(lessons.c.is_spam).where(lessons.c.identity == entries.c.identity)
    newest = taught.order_by((lessons.c.id + 0).desc()).limit(1).scalar_subquery()
    rows = connection.execute(
        select(entries, has_text, newest).where(entries.c.moment.in_(moments))
    )
    found = {row.moment: Entry._make((*row, recipients[row.moment])) for row in rows}
    return [found[moment] for moment in moments]


def kept_text(connection: Connection, moment: int) -> tuple[bytes, bytes] | None:
    """The packed extract, and the tokens that decided."""
    found = select(texts.c.extract, texts.c.strongest).where(texts.c.moment == moment)
    row = connection.execute(found).first()
    return (row.extract, row.strongest) if row else None


def sums(
    connection: Connection, by: SumKey, since: int, before: int = END_OF_TIME
) -> list[tuple[Any, str, int]]:
    """Messages for each verdict and value of `by`, in the hours that the span touches."""
    keys = (hours.c[by], hours.c.verdict)
    found = select(*keys, func.sum(hours.c.messages))
    found = found.where(hours.c.hour.between(since // HOUR, (before - 1) // HOUR))
    return [(key, verdict, int(n)) for key, verdict, n in connection.execute(found.group_by(*keys))]


def corrections(connection: Connection, since: int) -> Counter[str]:
    """For each verdict, how many a lesson has contradicted and still does."""
    still_stands = exists().where(
        lessons.c.identity == entries.c.identity, lessons.c.is_spam != (entries.c.verdict == "spam")
    )
    flagged = select(entries.c.verdict).where(
        _flag("corrected"), entries.c.moment >= since, still_stands
    )
    return Counter(connection.scalars(flagged))
