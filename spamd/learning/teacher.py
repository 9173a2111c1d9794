"""The front door of learning: teach, forget, undo and retrain, and see what has been taught.

When a change returns, it is durable in the ledger and this host's verdicts reflect it. Lessons that
were still queued go first, so none outlives its deletion or overrides a later label. Each other
host's learner follows within moments.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection

from spamd.bayes.calibration import Estimate
from spamd.bayes.model import Model, Summary
from spamd.bayes.snapshot import SnapshotReader
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.filtering.decision import Lacking
from spamd.filtering.sent import Sent
from spamd.history import archivist
from spamd.learning.batch import NewBatch
from spamd.learning.correspondents import Correspondents
from spamd.learning.lesson import NAME_LENGTH, TRAPS, Lesson, Taught, UserNames
from spamd.learning.model import needs_rebuild, rebuild_model, standing_labels
from spamd.learning.publishing import LedgerGone, Publisher, has_learned
from spamd.learning.queue import Queued, discard_set_aside, pick_up, take_lessons
from spamd.learning.sender_lists import SenderLists
from spamd.mail.extract import DamagedError, unpack
from spamd.settings.schema import Settings
from spamd.store import ledger
from spamd.store.database import Database, DatabaseMissing, open_database
from spamd.store.ledger import SITE, Batch, Label, Selection, Totals
from spamd.store.state import changing, current_state
from spamd.text import storable

DAY = 86_400
_TRAP_LESSONS_KEPT = 1000  # the newest


class UnknownBatch(SpamdError):
    """The batch was never taught, or is undone already."""


class Undone(NamedTuple):
    lessons: int
    batches: list[Batch]


class Listed(NamedTuple):
    """A lesson, as people want to see it."""

    id: int
    batch: int
    user: str | None
    is_spam: bool
    sender: str
    subject: str
    left_out: str | None  # why the last rebuild left it out of the site's model


class Status(NamedTuple):
    spam: int
    ham: int
    tokens: int
    users: int
    user_lessons: int
    left_out: int  # of the site's model, by the last rebuild
    rebuilt_at: float | None
    lessons_since_rebuild: int
    needs_rebuild: bool
    estimate: Estimate | None  # of the errors, if enough senders were taught


def estimate_of(model: Summary, settings: Settings) -> Estimate | None:
    """Return the errors that a model expects of itself, if they hold for this site's verdicts."""
    is_trained = Lacking.of(model.spam, model.ham, settings.scorer.minimum_lessons).is_trained
    return model.estimate if is_trained and settings.scorer.method == "adaptive" else None


@contextmanager
def open_teacher(
    settings: Settings, *, create: bool = False, background: bool = False, patience: float = 60
) -> Iterator["Teacher"]:
    """Open the site's database. `create` starts a new site, but never in place of a lost one."""
    is_old_site = has_learned(SnapshotReader(settings.snapshot_dir))
    try:
        database = open_database(settings, create=create and not is_old_site, patience=patience)
    except DatabaseMissing as error:
        if is_old_site:
            raise LedgerGone.of(error.name, "missing", settings) from None
        raise
    with database:
        yield Teacher(settings, database, background=background)


class Teacher:
    """Changes and lists a site's lessons.

    With `background`, as inside the daemon, the queue and publishing are left to the learner.
    """

    def __init__(self, settings: Settings, database: Database, *, background: bool = False) -> None:
        self.settings = settings
        self.database = database
        self.names = UserNames(settings.users)
        self.tokenizer = Tokenizer(settings.scorer)
        self.publisher = Publisher(settings, database, self.tokenizer)
        self.correspondents = Correspondents(settings, database)
        self._background = background

    def teach(self, lessons: Iterable[Lesson], *, teacher: str, user: str | None = None) -> Taught:
        """Add one batch. A repeat changes nothing, and the other label corrects."""
        self.take_queued()
        taught = self._teach(lessons, teacher, user)
        # Lessons that are known may be from a run that was killed before it published.
        self._finish(wait=taught.bulk or taught.known > 0)
        return taught

    def note_sent(self, messages: Iterable[Sent]) -> int:
        """Note whom our users wrote these messages to, and count them."""
        self.take_queued()
        noted = self.correspondents.note(messages)
        if not self._background:
            self.correspondents.publish()
        return noted

    def forget(self, identities: Iterable[bytes], *, user: str | None = None) -> int:
        """Drop one user's lessons on these messages, or everyone's. Returns how many had any."""
        self.take_queued()
        forgotten = self._forget(set(identities), user)
        self._finish()
        return forgotten

    def undo(self, selection: Selection, *, dry_run: bool = False) -> Undone:
        """Drop the chosen lessons; a label that one of them replaced stands again."""
        self.take_queued()
        conditions = self._conditions(selection)
        with self.database.reading() as connection:
            for batch in selection.batches:
                if not ledger.has_batch(connection, batch):
                    raise UnknownBatch(f"there is no batch {batch}; `spamd batches` lists them")
            chosen = ledger.selected(connection, conditions)
        batches = self.batches(selection)
        if not dry_run:
            chosen = self._remove(lambda connection: ledger.selected(connection, conditions))
        self._finish(wait=not dry_run)
        return Undone(len(chosen), batches)

    def delete_user(self, user: str) -> tuple[int, int]:
        """Drop all that is kept of a user. Returns how many lessons and verdicts."""
        scopes, name = self.names.scopes_to_search(user), self.names.of_address(user)
        self.take_queued()
        archivist.archive_events(self.settings, self.database)  # or one could bring the user back
        with self.database.writing() as connection:
            verdicts = sum(archivist.delete_user(connection, scope) for scope in scopes)
        SenderLists(self.settings, self.database, user).clear()
        self.correspondents.delete_user(scopes)
        discard_set_aside(self.settings, lambda queued: self._name(queued.user) == name)
        lessons = self.undo(Selection(user=user)).lessons
        self.database.purge()
        return lessons, verdicts

    def retrain(self, *, now: float | None = None, always: bool = True) -> int:
        """Drop the lessons that are too old `now`, and rebuild. Returns how many were dropped.

        Without `always`, a rebuild that would change nothing is left out.
        """
        self.take_queued()
        limits, expired = self.settings.learning, []
        if limits.expire_after_days:
            before = (now or time.time()) - limits.expire_after_days * DAY
            floors = limits.keep_at_least, limits.keep_at_least_per_user
            expired = self._remove(lambda connection: ledger.expired(connection, before, *floors))
        self.correspondents.expire(now or time.time())
        from_traps = self._conditions(Selection(teacher=TRAPS))
        expired += self._remove(lambda c: ledger.selected(c, from_traps)[:-_TRAP_LESSONS_KEPT])
        with changing(self.database) as (_, state):
            state.rebuild_requests += always or state.new_lessons > 0
        self._finish()
        return len(expired)

    def forget_damaged(self) -> int:
        """Drop everyone's lessons on the messages that cannot be read. Returns on how many."""
        damaged = []
        with self.database.reading() as connection:
            for identity, packed in ledger.all_extracts(connection):
                try:
                    unpack(packed)
                except DamagedError:
                    damaged.append(identity)
        return self.forget(damaged)

    def carry_out(self, queued: Queued) -> Taught | int:
        """Change the ledger as an entry of the queue asks. Returns what `teach` or `forget` do."""
        if queued.label is None:
            identities = {key for lesson in queued.lessons() for key in lesson.identities}
            return self._forget(identities, queued.user)
        taught = self._teach(queued.lessons(), queued.teacher, queued.user)
        if taught.skipped:
            raise SpamdError(taught.skipped[0].reason)
        return taught

    def update_model(self, *, wait: bool = True) -> Model | None:
        """Rebuild if that is due, and publish. Returns the model if this call rebuilt it.

        Without `wait`, the long jobs that another process is at are left to it.
        """
        state, rebuilt = self.publisher.checked_state(), None
        if not wait and not self.publisher.publish_single_lessons(state):
            self.publisher.publish()
        if self._needs_rebuild():
            with suppress(BlockingIOError), self.database.lock("rebuild", wait=wait):
                if self._needs_rebuild():
                    rebuilt = rebuild_model(self.settings, self.database, self.tokenizer)
        if wait or rebuilt:
            self.publisher.publish(rebuilt)
        self.correspondents.publish()
        return rebuilt

    def batches(self, selection: Selection, limit: int | None = None) -> list[Batch]:
        with self.database.reading() as connection:
            found = ledger.list_batches(connection, self._conditions(selection), limit)
        return [b._replace(user=b.user and self.names.of_scope(b.user)) for b in found]

    def lessons(
        self, selection: Selection, limit: int, before: int | None = None, *, left_out: bool = False
    ) -> list[Listed]:
        """List the chosen lessons that came `before` a given one, newest first."""
        with self.database.reading() as connection:
            conditions = self._conditions(selection)
            rows = ledger.list_lessons(connection, conditions, limit, before, left_out)
        listed = []
        for row in rows:
            mail, user = unpack(row.extract), self.names.of_scope(row.scope) or None
            listed.append(
                Listed(row.id, row.batch, user, row.is_spam, mail.sender, mail.subject, row.reason)
            )
        return listed

    def users(self) -> dict[str, Totals]:
        """Count the lessons that stand for each user, in the order of their names."""
        with self.database.reading() as connection:
            by_scope = ledger.totals_by_scope(connection)
        users: dict[str, Totals] = {}
        for scope, totals in by_scope.items():
            name = self.names.of_scope(scope)
            users[name] = self._totals(name) if name in users else totals
        return dict(sorted(users.items()))

    def status(self, user: str | None = None) -> Status:
        """Count what the site's model holds, or with a `user`, what they have taught."""
        state = self.publisher.checked_state()
        model, name = state.summary, self._name(user)
        users = {name: self._totals(name)} if name else self.users()
        spam, ham = users[name] if name else (model.spam, model.ham)
        with self.database.reading() as connection:
            left_out = ledger.count_left_out(connection, self.names.scopes(name) if name else None)
        return Status(
            spam=spam,
            ham=ham,
            tokens=model.tokens,
            users=sum(map(any, users.values())),
            user_lessons=sum(map(sum, users.values())),
            left_out=left_out,
            estimate=estimate_of(model, self.settings),
            rebuilt_at=state.rebuild.summary.updated_at or None,
            lessons_since_rebuild=state.new_lessons,
            needs_rebuild=state.rebuild_requests > 0 or not state.suits(self.tokenizer.fingerprint),
        )

    def take_queued(self) -> None:
        """Move the lessons that wait on this host into the ledger, unless the learner does."""
        self.publisher.checked_state()
        if not self._background:
            pick_up(self.settings)
            take_lessons(self.settings, self.carry_out)
            self.correspondents.take_spooled()

    def _finish(self, *, wait: bool = True) -> None:
        if not self._background:
            self.update_model(wait=wait)

    def _needs_rebuild(self) -> bool:
        state = current_state(self.database)
        return needs_rebuild(state) or not state.suits(self.tokenizer.fingerprint)

    def _teach(self, lessons: Iterable[Lesson], teacher: str, user: str | None) -> Taught:
        name, teacher = self._name(user), storable(teacher, NAME_LENGTH)
        named = (each._replace(user=self._name(each.user) or name) for each in lessons)
        batch = NewBatch(self.settings, self.database, self.tokenizer, teacher)
        return batch.add(named, background=self._background)

    def _forget(self, identities: set[bytes], user: str | None) -> int:
        scopes = None if user is None else self.names.scopes_to_search(user)

        def choose(connection: Connection) -> list[Label]:
            found = ledger.on_messages(connection, identities)
            return [lesson for lesson in found if scopes is None or lesson.scope in scopes]

        def is_unwanted(queued: Queued) -> bool:
            is_theirs = scopes is None or self._name(queued.user) in scopes
            return is_theirs and any(each.identity in identities for each in queued.lessons())

        discard_set_aside(self.settings, is_unwanted)
        return len({lesson.identity for lesson in self._remove(choose)})

    def _remove(self, choose: Callable[[Connection], list[Label]]) -> list[Label]:
        with changing(self.database) as (connection, state):
            chosen = choose(connection)
            ledger.remove(connection, state, chosen)
        if chosen:
            self.database.purge()
        return chosen

    def _name(self, user: str | None) -> str:
        return SITE if user is None else self.names.of_address(user)

    def _conditions(self, selection: Selection) -> list[ColumnElement[bool]]:
        scopes = () if selection.user is None else self.names.scopes_to_search(selection.user)
        teacher = selection.teacher and storable(selection.teacher, NAME_LENGTH)
        return selection._replace(teacher=teacher).conditions(scopes)

    def _totals(self, name: str) -> Totals:
        conditions = Selection(user=name).conditions(self.names.scopes(name))
        with self.database.reading() as connection:
            labels = standing_labels(ledger.selected(connection, conditions), self.names)
        numbers = Counter(label.is_spam for label in labels.get(name, {}).values())
        return Totals(spam=numbers[True], ham=numbers[False])
