"""Search the history and explain its verdicts, for the commands and the console.

Every query is bounded, whatever the history's length.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, literal_column, or_, select

from spamd.bayes.scoring import Clue, clues
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.filtering.envelope import user_of
from spamd.history.recorder import Record, clipped
from spamd.history.tables import HOUR, JUDGED, SECOND, addresses, entries, hours, texts
from spamd.mail.extract import Extract, unpack
from spamd.settings.schema import Settings
from spamd.store.database import Database
from spamd.store.tables import lessons

END_OF_TIME = 2**63 - 1
SCANNED_AT_ONCE = 20_000

_PAGE = 500
_ADDRESS = re.compile(r"\S+@\S+\.\S+")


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


class Entry(Record, kw_only=True):
    """A record as the history gives it back. Its text is read apart, by `History.kept`."""

    disputed: bool
    corrected: bool
    has_text: bool
    taught_spam: bool | None
    """What the newest lesson on this message says, if there is one."""

    @property
    def time(self) -> float:
        return self.moment / SECOND


class Page(NamedTuple):
    entries: list[Entry]
    """Newest first."""
    resume: int | None
    """The `before` of the next page. A page may be short, even empty, and still have a next."""


class Kept(NamedTuple):
    extract: Extract
    clues: list[Clue]
    """With the weights and counts that they had at the time of the verdict."""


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


def moment_of(seconds: float) -> int:
    return min(max(round(seconds * SECOND), 0), END_OF_TIME)


class History:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database

    def narrowed(self, query: Query, term: str) -> Query:
        """Add `term` as an id, a queue id, an address or a login if it is one, else as words."""
        term = clipped(term).strip()
        if not term:
            return query
        if self.find(term):
            return query._replace(id=term)
        if self.page(Query(queue_id=term), 1).entries:
            return query._replace(queue_id=term)
        mailbox = self.mailbox_of(term)
        if _ADDRESS.fullmatch(term) or self.page(Query(mailbox=mailbox), 1).entries:
            return query._replace(mailbox=mailbox)
        return query._replace(words=term)

    def mailbox_of(self, address: str) -> str:
        return user_of(clipped(address), self._settings.users)

    def page(self, query: Query, limit: int) -> Page:
        with self._database.reading() as connection:
            return _search(connection, query, limit)

    def search(self, query: Query) -> Iterator[Entry]:
        """Yield every match, newest first."""
        while True:
            page = self.page(query, _PAGE)
            yield from page.entries
            if page.resume is None:
                return
            query = query._replace(before=page.resume)

    def find(self, entry_id: str) -> Entry | None:
        found = self.page(Query(id=clipped(entry_id)), 1).entries
        return found[0] if found else None

    def entry(self, entry_id: str) -> Entry:
        if entry := self.find(entry_id):
            return entry
        raise SpamdError(
            f"the history has no message {entry_id}; check the id, or it may have expired"
        )

    def kept(self, entry: Entry) -> Kept | None:
        with self._database.reading() as connection:
            row = connection.execute(select(texts).where(texts.c.moment == entry.moment)).first()
        if not row:
            return None
        extract = unpack(row.extract)
        return Kept(extract, clues(Tokenizer(self._settings.scorer), extract, row.strongest))

    def taught_text(self, entry_id: str) -> tuple[bytes, Extract]:
        """Return the identity and extract that a lesson on the message itself would have."""
        entry = self.entry(entry_id)
        with self._database.reading() as connection:
            packed = connection.scalar(
                select(texts.c.extract).where(texts.c.moment == entry.moment)
            )
        if not (packed and entry.identity):
            raise SpamdError(
                f"the text of {entry_id} was not kept (see history.keep_text); "
                "teach the message itself with spamd learn"
            )
        return entry.identity, unpack(packed)

    def to_review(self, limit: int) -> list[Entry]:
        """List the untaught messages that the model was least sure of, each once."""
        is_taught = exists().where(
            entries.c.moment == texts.c.moment, lessons.c.identity == entries.c.identity
        )
        doubtful = select(texts.c.moment).where(texts.c.doubt >= 0, ~is_taught)
        doubtful = doubtful.order_by(texts.c.doubt.desc(), texts.c.moment.desc()).limit(limit)
        with self._database.reading() as connection:
            found = _entries_at(connection, connection.scalars(doubtful).all())
        first = {entry.identity: entry for entry in reversed(found)}
        return [entry for entry in found if first[entry.identity] is entry]

    def sums(
        self, by: Literal["hour", "band", "other_verdict"], since: int, before: int = END_OF_TIME
    ) -> list[tuple[Any, str, int]]:
        """Count messages for each value of `by` and verdict, in the hours that the span touches."""
        keys = (hours.c[by], hours.c.verdict)
        found = select(*keys, func.sum(hours.c.messages)).group_by(*keys)
        found = found.where(hours.c.hour.between(since // HOUR, (before - 1) // HOUR))
        with self._database.reading() as connection:
            return [(key, verdict, int(n)) for key, verdict, n in connection.execute(found)]

    def corrections(self, since: int) -> Counter[str]:
        """Count, for each verdict, those that a lesson has contradicted and still does."""
        still_stands = exists().where(
            lessons.c.identity == entries.c.identity,
            lessons.c.is_spam != (entries.c.verdict == "spam"),
        )
        flagged = select(entries.c.verdict).where(
            _flag("corrected"), entries.c.moment >= since, still_stands
        )
        with self._database.reading() as connection:
            return Counter(connection.scalars(flagged))

    def comparison(self, since: int, before: int = END_OF_TIME) -> Comparison:
        """Compare with the other filter, in whole hours."""
        flagged: Counter[tuple[bool, bool]] = Counter()
        silent = 0
        for theirs, ours, messages in self.sums("other_verdict", since, before):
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


def _search(connection: Connection, query: Query, limit: int) -> Page:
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
    """List the conditions that have an index, the most telling first."""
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
    rows = select(entries, has_text.label("has_text"), newest.label("taught_spam"))
    found = {}
    for row in connection.execute(rows.where(entries.c.moment.in_(moments))):
        reasons = (row.reasons or row.rule or "").splitlines()  # older entries have only a rule
        entry = found[row.moment] = Entry(**row._mapping, recipients=recipients[row.moment])
        entry.reasons = reasons
    return [found[moment] for moment in moments]
