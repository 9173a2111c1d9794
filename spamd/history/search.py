"""Search the history and explain its verdicts, for the commands and the console.

Every query is bounded, whatever the history's length. A history that is opened for a user holds
only the mail that they got, and names no other recipient.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import field
from msgspec.structs import replace
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Select,
    exists,
    func,
    literal_column,
    select,
)

from spamd.bayes.scoring import Clue, clues
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.filtering.decision import Action
from spamd.filtering.envelope import user_of
from spamd.history.archivist import archive_events
from spamd.history.recorder import Event, Fate, Record, clipped
from spamd.history.tables import END_OF_TIME, SECOND, addresses, entries, events, texts, words
from spamd.history.terms import read_term
from spamd.mail.extract import Extract, unpack
from spamd.settings.schema import Settings
from spamd.store.bulk import chunks
from spamd.store.database import Database
from spamd.store.tables import lessons

# What has no index is tested on one stretch of entries after another, until a page's time is up.
ENTRIES_IN_A_STRETCH = 5_000
WORDS_IN_A_STRETCH = 40_000
PAGE_SECONDS = 0.11  # with the last stretch and the page itself, under 200 ms
MOST_REVIEWED = 20_000  # copies of one mailing that may stand before the next message

_PAGE = 500
_SITE = ""


class Query(NamedTuple):
    id: str | None = None
    queue_id: str | None = None
    message_id: str | None = None
    mailboxes: tuple[str, ...] = ()
    """Each is the sender, the author or a recipient."""
    words: tuple[str, ...] = ()
    """Each is part of the subject, or of a sender's name or address, once folded."""
    verdict: str | None = None
    disputed: bool = False
    corrected: bool = False
    deferred: bool = False
    """Attempts that were deferred or refused. A search by verdict leaves those out."""
    since: int = 0
    before: int = END_OF_TIME


class Entry(Record, kw_only=True):
    """A record as it stands today. Its text is read apart, by `History.kept`.

    Once held mail has left the quarantine, its `action` says how.
    """

    disputed: bool
    corrected: bool
    has_text: bool
    taught_spam: bool | None = None
    """The site's label on this message, if it has one."""
    user_labels: dict[str, bool] = field(default_factory=dict)
    """Whether it is spam, for each user who has taught it."""
    events: list[Event] = field(default_factory=list)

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

    def shown_to(self, user: str | None) -> "Kept":
        """Keep from a user the header and the clues, which tell of other users and their mail."""
        return self if user is None else Kept(replace(self.extract, header=""), [])


def moment_of(seconds: float) -> int:
    return min(max(round(seconds * SECOND), 0), END_OF_TIME)


class History:
    def __init__(self, settings: Settings, database: Database, user: str | None = None) -> None:
        self._settings = settings
        self._database = database
        self._user = None if user is None else self.mailbox_of(user)

    def mailbox_of(self, address: str) -> str:
        return user_of(clipped(address), self._settings.users)

    def narrowed(self, query: Query, text: str) -> Query:
        """Add a term to a query: as an id or a login if it is one, else as addresses and words."""
        term = read_term(text)
        if not (whole := clipped(term.whole)):
            return query
        if self.find(whole):
            return query._replace(id=whole)
        if self._has(Query(queue_id=whole)):
            return query._replace(queue_id=whole)
        if self._has(Query(message_id=whole)):
            return query._replace(message_id=whole)
        named = term.addresses
        if not named and self._has(Query(mailboxes=(self.mailbox_of(whole),))):
            named, term = (whole,), term._replace(words=())
        mailboxes = (*query.mailboxes, *map(self.mailbox_of, named))
        return query._replace(mailboxes=mailboxes, words=term.words)

    def page(self, query: Query, limit: int) -> Page:
        archive_events(self._settings, self._database)  # so that a release shows at once
        with self._database.reading() as connection:
            moments, resume = self._moments(connection, query, limit)
            return Page(self._entries_at(connection, moments), resume)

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
        found = clues(Tokenizer(self._settings.scorer), extract, row.strongest)
        return Kept(extract, found).shown_to(self._user)

    def taught_text(self, entry_id: str) -> tuple[bytes, Extract]:
        """Return the identity and extract that a lesson on the message itself would have."""
        entry = self.entry(entry_id)
        with self._database.reading() as connection:
            found = select(texts.c.extract).where(texts.c.moment == entry.moment)
            packed = connection.scalar(found)
        if not (packed and entry.identity):
            raise SpamdError(
                f"the text of {entry_id} was not kept (see history.keep_text); "
                "teach the message itself with spamd learn"
            )
        return entry.identity, unpack(packed)

    def to_review(self, limit: int) -> list[Entry]:
        """List different messages that the site has not been taught, the least sure first."""
        is_taught = exists().where(
            lessons.c.identity == entries.c.identity, lessons.c.scope == _SITE
        )
        identity = select(entries.c.identity).where(entries.c.moment == texts.c.moment, ~is_taught)
        doubtful = (
            select(texts.c.moment, identity.scalar_subquery())
            .where(texts.c.doubt >= 0, *self._is_own(texts.c.moment))
            .order_by(texts.c.doubt.desc(), texts.c.moment.desc())
            .limit(MOST_REVIEWED)
        )
        first: dict[bytes, int] = {}
        with self._database.reading() as connection:
            with connection.execute(doubtful.execution_options(yield_per=4 * limit)) as rows:
                for moment, message in rows:
                    if message:
                        first.setdefault(message, moment)
                    if len(first) == limit:
                        break
            return self._entries_at(connection, list(first.values()))

    def corrections(self, since: int) -> Counter[str]:
        """Count, for each verdict, those that a lesson has contradicted and still does."""
        found = select(entries.c.verdict).where(_flag("corrected"), entries.c.moment >= since)
        found = found.where(self._is_contradicted(), *self._is_own(entries.c.moment))
        with self._database.reading() as connection:
            return Counter(connection.scalars(found))

    def _has(self, query: Query) -> bool:
        with self._database.reading() as connection:
            return bool(self._moments(connection, query, 1)[0])

    def _moments(
        self, connection: Connection, query: Query, limit: int
    ) -> tuple[list[int], int | None]:
        """Return the moments of a page's entries, and where the next page begins."""
        moment, index, tests = self._plan(connection, query)
        size = WORDS_IN_A_STRETCH if moment is words.c.moment else ENTRIES_IN_A_STRETCH
        index = index.order_by(moment.desc())
        found: list[int] = []
        before, deadline = query.before, time.monotonic() + PAGE_SECONDS
        while True:
            # One lower bound at a time: of two, SQLite might use the wrong one.
            rest = index.where(moment < before, moment >= query.since)
            end = connection.scalar(rest.offset(size - 1).limit(1)) if tests else None
            stretch = index.where(moment < before, moment >= (end or query.since), *tests)
            found += connection.scalars(stretch.limit(limit + 1 - len(found)))
            if len(found) > limit:
                return found[:limit], found[limit - 1]
            if end is None or time.monotonic() > deadline:
                return found, end
            before = end

    def _plan(
        self, connection: Connection, query: Query
    ) -> tuple[ColumnElement[int], Select[Any], list[ColumnElement[bool]]]:
        """Choose the most telling index. Returns its moments, its walk, and the other tests."""
        keys = {name: getattr(query, name) for name in ("id", "queue_id", "message_id")}
        by_key = [entries.c[name] == key for name, key in keys.items() if key is not None]
        indexed = [
            *by_key,
            *[_flag("corrected")] * query.corrected,
            *[entries.c.cause.is_not(None)] * query.deferred,
            *[_flag("disputed")] * query.disputed,
            *[entries.c.verdict == query.verdict] * bool(query.verdict),
        ]
        unindexed = [
            *[self._is_contradicted()] * query.corrected,
            *[entries.c.cause.is_(None)] * bool(query.verdict and not query.deferred),
        ]
        named = [] if self._user is None else [_naming(self._user, is_recipient=True)]
        named += map(_naming, query.mailboxes)
        # A user may ask who sent a message, but not who else got it.
        others = [one for one in query.mailboxes if self._user not in (None, one)]
        senders = [_naming(one, is_recipient=False) for one in others]
        worded = [words.c.text.contains(word, autoescape=True) for word in query.words]

        moment: ColumnElement[int]
        if by_key:
            moment = entries.c.moment + 0  # or the planner might walk the history to save a sort
            index, driver = select(moment).where(indexed.pop(0)), entries
        elif named:
            if len(named) > 1:
                named.sort(key=lambda naming: _rough_count(connection, naming))
            index = named.pop(0)
            moment, driver = index.selected_columns[0], None
            index = index.distinct()
        elif worded and not (indexed and _is_rare(connection, indexed[0])):
            moment, index, driver = words.c.moment, select(words.c.moment), words
        else:
            moment, index, driver = entries.c.moment, select(entries.c.moment), entries
            index = index.where(*indexed[:1])
            del indexed[:1]

        tests: list[ColumnElement[bool]] = []
        for table, conditions in ((words, worded), (entries, indexed + unindexed)):
            if table is driver:
                tests += conditions
            elif conditions:
                tests.append(_at(select(table.c.moment).where(*conditions), moment))
        return moment, index, tests + [_at(naming, moment) for naming in named + senders]

    def _is_own(self, moment: Column[int]) -> list[ColumnElement[bool]]:
        if self._user is None:
            return []
        return [_at(_naming(self._user, is_recipient=True), moment)]

    def _shown(self, mailbox: Column[str], *also: str) -> list[ColumnElement[bool]]:
        return [] if self._user is None else [mailbox.in_([self._user, *also])]

    def _is_contradicted(self) -> ColumnElement[bool]:
        """Whether a lesson against the verdict still stands: not undone, and not replaced."""
        later = lessons.alias()
        is_replaced = exists().where(
            later.c.identity == lessons.c.identity,
            later.c.scope == lessons.c.scope,
            later.c.id > lessons.c.id,
        )
        return exists().where(
            lessons.c.identity == entries.c.identity,
            lessons.c.is_spam != (entries.c.verdict == "spam"),
            ~is_replaced,
            *self._shown(lessons.c.scope, _SITE),
        )

    def _entries_at(self, connection: Connection, moments: Sequence[int]) -> list[Entry]:
        has_text = exists().where(texts.c.moment == entries.c.moment).label("has_text")
        rows = connection.execute(select(entries, has_text).where(entries.c.moment.in_(moments)))
        found = {row.moment: Entry(**row._mapping, recipients=[]) for row in rows}

        mailboxes: dict[int, dict[str, str]] = defaultdict(dict)  # by their spellings
        got = select(addresses).where(addresses.c.moment.in_(moments), addresses.c.position >= 0)
        got = got.where(*self._shown(addresses.c.mailbox)).order_by("moment", "position")
        for moment, _, mailbox, spelled in connection.execute(got):
            mailboxes[moment][spelled or mailbox] = mailbox

        labels = self._labels(connection, {e.identity for e in found.values() if e.identity})
        held = [entry.id for entry in found.values() if entry.action == Action.QUARANTINED]
        stories = self._events(connection, held)
        for moment, entry in found.items():
            entry.recipients = list(mailboxes[moment])
            # They are stored one a line, and older entries have only their rule.
            entry.reasons = str(entry.reasons or entry.rule or "").splitlines()
            entry.user_labels = dict(labels.get(entry.identity, {}))
            entry.taught_spam = entry.user_labels.pop(_SITE, None)
            against = entry.verdict != "spam"
            entry.corrected &= against in (entry.taught_spam, *entry.user_labels.values())
            entry.events = stories.get(entry.id, [])
            entry.action = _action_today(entry, set(mailboxes[moment].values()))
            if self._user is not None:
                entry.cause = None  # it names the site's servers, and perhaps another recipient
        return [found[moment] for moment in moments]

    def _labels(
        self, connection: Connection, identities: set[bytes]
    ) -> dict[bytes | None, dict[str, bool]]:
        """Return the label that stands on each message in each scope."""
        labels: dict[bytes | None, dict[str, bool]] = defaultdict(dict)
        taught = select(lessons).where(*self._shown(lessons.c.scope, _SITE))
        for chunk in chunks(identities):
            rows = connection.execute(taught.where(lessons.c.identity.in_(chunk)))
            for lesson in sorted(rows, key=lambda lesson: lesson.id):
                labels[lesson.identity][lesson.scope] = lesson.is_spam
        return labels

    def _events(self, connection: Connection, ids: list[str]) -> dict[str, list[Event]]:
        stories = defaultdict(list)
        found = select(events).where(events.c.id.in_(ids), *self._shown(events.c.recipient, ""))
        for row in connection.execute(found.order_by(events.c.moment, events.c.recipient)):
            stories[row.id].append(Event(**row._mapping))
        return stories


def _action_today(entry: Entry, mailboxes: set[str]) -> str:
    """A message counts as held while it is for anyone, and else as released if anyone got it."""
    ended = [event for event in entry.events if event.what != Fate.UNCONFIRMED]
    gone_for = {event.recipient for event in ended}
    if not ended or not (mailboxes <= gone_for or "" in gone_for):
        return entry.action
    return Fate.RELEASED if any(event.what == Fate.RELEASED for event in ended) else ended[-1].what


def _naming(mailbox: str, *, is_recipient: bool | None = None) -> Select[Any]:
    """Select the moments of the entries that name a mailbox, in any role unless one is given."""
    named = addresses.alias()
    found = select(named.c.moment).where(named.c.mailbox == mailbox)
    if is_recipient is None:
        return found
    return found.where(named.c.position >= 0 if is_recipient else named.c.position < 0)


def _at(moments: Select[Any], moment: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether `moments` holds this one. With a limit, Postgres looks it up rather than joins."""
    found = moments.where(moments.selected_columns[0] == moment).limit(1)
    return found.scalar_subquery().is_not(None)


def _rough_count(connection: Connection, moments: Select[Any]) -> int:
    some = moments.limit(ENTRIES_IN_A_STRETCH).subquery()
    return connection.execute(select(func.count()).select_from(some)).scalar_one()


def _is_rare(connection: Connection, condition: ColumnElement[bool]) -> bool:
    return (
        _rough_count(connection, select(entries.c.moment).where(condition)) < ENTRIES_IN_A_STRETCH
    )


def _flag(name: str) -> ColumnElement[bool]:
    # Spelled as in its partial index: SQLite does not see that `flag = 1` means the same.
    return literal_column(f"history.{name}")
