"""Search the history, explain a verdict and correct it, for the commands and the console."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.bayes.scoring import Clue, clues
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.filtering.envelope import user_of
from spamd.history.record import JUDGED, storable
from spamd.learning.lesson import Lesson
from spamd.mail.extract import Extract, unpack
from spamd.settings.schema import Settings
from spamd.store import history_search as store
from spamd.store.database import Database
from spamd.store.history_search import END_OF_TIME, Entry, Page, Query
from spamd.store.history_tables import SECOND

_PAGE = 500
_ADDRESS = re.compile(r"\S+@\S+\.\S+")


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
        """`term` is an id, a queue id, an address or a login if it matches one; else words."""
        term = storable(term).strip()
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
        return user_of(storable(address), self._settings.users)

    def page(self, query: Query, limit: int) -> Page:
        with self._database.reading() as connection:
            return store.search(connection, query, limit)

    def search(self, query: Query) -> Iterator[Entry]:
        """Newest first."""
        while True:
            page = self.page(query, _PAGE)
            yield from page.entries
            if page.resume is None:
                return
            query = query._replace(before=page.resume)

    def find(self, entry_id: str) -> Entry | None:
        found = self.page(Query(id=storable(entry_id)), 1).entries
        return found[0] if found else None

    def entry(self, entry_id: str) -> Entry:
        if entry := self.find(entry_id):
            return entry
        raise SpamdError(
            f"the history has no message {entry_id}; check the id, or it may have expired"
        )

    def kept(self, entry: Entry) -> Kept | None:
        with self._database.reading() as connection:
            found = store.kept_text(connection, entry.moment)
        if not found:
            return None
        extract = unpack(found[0])
        return Kept(extract, clues(Tokenizer(self._settings.scorer), extract, found[1]))

    def lesson(self, entry_id: str, is_spam: bool) -> Lesson:
        """The same lesson as the message itself would give."""
        entry = self.entry(entry_id)
        with self._database.reading() as connection:
            found = store.kept_text(connection, entry.moment)
        if not (found and entry.identity):
            raise SpamdError(
                f"the text of {entry_id} was not kept (see history.keep_text); "
                "teach the message itself with spamd learn"
            )
        return Lesson(entry.identity, is_spam, unpack(found[0]))

    def to_review(self, limit: int) -> list[Entry]:
        """The untaught messages that the model was least sure of, each once."""
        with self._database.reading() as connection:
            found = store.most_doubtful(connection, limit)
        first = {entry.identity: entry for entry in reversed(found)}
        return [entry for entry in found if first[entry.identity] is entry]

    def sums(self, by: store.SumKey, since: int) -> Sequence[tuple[int, str, int]]:
        with self._database.reading() as connection:
            return store.sums(connection, by, since)

    def corrections(self, since: int) -> Counter[str]:
        """How many of each verdict have been corrected."""
        with self._database.reading() as connection:
            return store.corrections(connection, since)

    def comparison(self, since: int, before: int = END_OF_TIME) -> Comparison:
        """In whole hours."""
        with self._database.reading() as connection:
            sums = store.sums(connection, "other_verdict", since, before)
        flagged: Counter[tuple[bool, bool]] = Counter()
        silent = 0
        for theirs, ours, messages in sums:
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
