"""Copy what has been learned from the database to the files from which this host's workers score.

Those are the snapshot of the site's model, and a personal layer for each user with lessons.
Publishers take turns, and each reads the database during its turn, so the files never go back.
Any that are lost, damaged or from another database are published again, with one exception: an
empty database never replaces a model, since that may be all that is left of a lost ledger.
"""

from contextlib import suppress
from functools import partial
from typing import Self

import msgspec
from msgspec.structs import replace

from spamd.bayes.model import Model, Summary, merge_rows
from spamd.bayes.personal import Layers, train_layer
from spamd.bayes.snapshot import BASE, SnapshotError, SnapshotReader, write_base, write_overlay
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example
from spamd.files import locked, replacing
from spamd.learning.lesson import UserNames
from spamd.learning.model import tokenize_stored
from spamd.learning.sender_lists import SenderLists
from spamd.settings.schema import Settings
from spamd.store import counts, ledger
from spamd.store.database import Database, DatabaseError
from spamd.store.state import State, current_state, read_state

LESSONS_IN_A_LAYER = 300  # the user's latest
_USERS_AT_ONCE = 10


class LedgerGone(DatabaseError):
    """This host's model came from lessons that the database no longer has."""

    @classmethod
    def of(cls, database: str, fault: str, settings: Settings) -> Self:
        return cls(
            f"database {database} is {fault}, so nothing is learned and the last model stays in "
            f"use; bring it back, run `spamd restore`, or delete {settings.snapshot_dir} and "
            "restart to begin untrained"
        )


def has_learned(snapshot: SnapshotReader) -> bool:
    """Say whether a snapshot came from a ledger that had any lesson."""
    with suppress(SnapshotError):
        snapshot.refresh()
    return bool(snapshot.model and snapshot.model.summary.generation)


class _LayersMadeFrom(msgspec.Struct):
    """The note beside the personal layers that says how far they have come."""

    basis: str = ""  # the rebuild and the settings that all of them rest on
    last_lesson: int = 0


class Publisher:
    def __init__(self, settings: Settings, database: Database, tokenizer: Tokenizer) -> None:
        self.lists = SenderLists(settings, database)
        self._settings = settings
        self._database = database
        self._tokenizer = tokenizer
        self._names = UserNames(settings.users)
        self._snapshot = SnapshotReader(settings.snapshot_dir)
        self._layers = Layers(settings.layers_dir)
        self._note = settings.layers_dir / "made-from"

    def checked_state(self) -> State:
        """Return the database's state, unless it is an empty stand-in for a lost one."""
        # In this order, or a first lesson that is published meanwhile would look like a loss.
        is_trained = has_learned(self._snapshot)
        has_tokens = bool(self._snapshot.model and self._snapshot.model.summary.tokens)
        state = current_state(self._database)
        # A site that was never taught may still have been rebuilt, but its model is then empty.
        if is_trained and not state.last_lesson and (has_tokens or not state.summary.generation):
            raise LedgerGone.of(self._database.name, "empty", self._settings)
        return state

    def publish(self, rebuilt: Model | None = None) -> None:
        """Publish whatever is missing. Having the `rebuilt` model at hand saves reading it."""
        self.checked_state()
        self.lists.publish()
        while self.checked_state().suits(self._tokenizer.fingerprint):
            with locked(self._settings.snapshot_dir / "lock"):
                while not self._write_overlay():
                    self._write_base(rebuilt)
            # Making all layers again is slow with many users, so single lessons go first.
            while self._update_some_layers():
                pass
            if self._remake_all_layers():
                return

    def publish_single_lessons(self, state: State, *, wait: bool = True) -> bool:
        """Do the part of `publish` that is quick. Returns whether all single lessons are live.

        Without `wait`, raises BlockingIOError while another process writes the snapshot.
        """
        model = self._published(state)
        if model is None or model.summary != self._ours(state.summary):
            with locked(self._settings.snapshot_dir / "lock", wait=wait):
                if not self._write_overlay():
                    return False
        return self._read_note().last_lesson == state.last_lesson or not self._update_some_layers()

    def lacks_rebuild(self, state: State) -> bool:
        """Say whether the slow part of `publish` has anything to do."""
        is_missing = self._published(state) is None or self._read_note().basis != self._basis(state)
        return is_missing and state.suits(self._tokenizer.fingerprint)

    def _published(self, state: State) -> Model | None:
        """Return the snapshot if its base is that of `state`; its overlay may lag behind."""
        try:
            self._snapshot.refresh()
        except SnapshotError:
            return None
        base, model = self._snapshot.base, self._snapshot.model
        if not (base and model and (self._settings.snapshot_dir / BASE).exists()):
            return None
        rebuilt, now = self._ours(state.rebuild.summary), self._ours(state.summary)
        is_current_base = base.summary == rebuilt and len(base.base) == min(
            rebuilt.tokens, self._settings.learning.token_limit
        )
        # A database can go back, as when it is replaced by a dump of itself.
        is_not_ahead = model.summary == now or model.summary.generation < now.generation
        return model if is_current_base and is_not_ahead else None

    def _ours(self, summary: Summary) -> Summary:
        """Give a summary from before the first lesson the tokenizer that workers look for."""
        return replace(summary, tokenizer=summary.tokenizer or self._tokenizer.fingerprint)

    def _write_overlay(self) -> bool:
        """Publish the site's single lessons. Returns False if the base must be written first."""
        with self._database.reading() as connection:
            state = read_state(connection)
            if not state.suits(self._tokenizer.fingerprint):
                return True  # our workers could not use it, so they keep the one that they have
            if (model := self._published(state)) is None:
                return False
            if model.summary == self._ours(state.summary):
                return True
            rows = counts.recent_rows(connection, model.summary.generation)
        changes = merge_rows(model.overlay.in_order(), rows) if model.overlay else rows
        write_overlay(self._settings.snapshot_dir, changes, state.summary)
        return True

    def _write_base(self, model: Model | None) -> None:
        rebuild = self.checked_state().rebuild
        if model is None or model.summary != rebuild.summary:
            rows = counts.base_rows(self._database)
            model = Model.from_rows(rows, self._ours(rebuild.summary))
        if current_state(self._database).rebuild != rebuild:
            return
        if len(model.base) != model.summary.tokens:
            raise DatabaseError(
                f"database {self._database.name}: token counts are missing; run spamd retrain"
            )
        write_base(self._settings.snapshot_dir, model, self._settings.learning.token_limit)

    def _update_some_layers(self) -> bool:
        """Bring in the single lessons of the next few users. Returns whether more are waiting."""
        with locked(self._settings.layers_dir / "lock"):
            note = self._read_note()
            with self._database.reading() as connection:
                state = read_state(connection)
                if note.last_lesson > state.last_lesson:  # the database has gone back
                    note = _LayersMadeFrom()
                # Lessons up to the last rebuild are left to `_remake_all_layers`.
                after = max(note.last_lesson, state.rebuild.last_lesson)
                first_lessons = ledger.scopes_with_single_lessons(connection, after)
            scopes = list(first_lessons)
            now, later = scopes[:_USERS_AT_ONCE], scopes[_USERS_AT_ONCE:]
            if all(self._write_layer(self._names.of_scope(scope)) for scope in now):
                last_lesson = first_lessons[later[0]] - 1 if later else state.last_lesson
                self._write_note(replace(note, last_lesson=last_lesson))
                return bool(later)
        return False

    def _remake_all_layers(self) -> bool:
        """Put all layers on the last rebuild, so that every host has the same ones.

        Returns False if another rebuild has ended meanwhile.
        """
        turn = partial(locked, self._settings.layers_dir / "lock")
        with locked(self._settings.layers_dir / "redo-lock"):
            state = current_state(self._database)
            if self._read_note().basis == self._basis(state):
                return True
            for user in self._users():
                with turn():
                    if not self._write_layer(user):
                        return False
            with turn():
                self._layers.keep_only(self._users())
                self._write_note(replace(self._read_note(), basis=self._basis(state)))
        return True

    def _write_layer(self, user: str) -> bool:
        """Make one user's layer. Returns False if the site's model must be published first."""
        with self._database.reading() as connection:
            state = read_state(connection)
            scopes = self._names.scopes(user)
            entries = ledger.latest_of_user(connection, scopes, LESSONS_IN_A_LAYER)
        if (published := self._published(state)) is None:
            return False
        if not entries:
            self._layers.remove(user)
            return True
        all_tokens = tokenize_stored(self._tokenizer, [entry.extract for entry in entries])
        examples = [
            Example(entry.identity, entry.is_spam, partial(all_tokens.__getitem__, number))
            for number, entry in enumerate(entries)
        ]
        site = Model(state.rebuild.summary, published.base)
        self._layers.write(user, train_layer(site, examples))
        return True

    def _users(self) -> set[str]:
        with self._database.reading() as connection:
            return set(map(self._names.of_scope, ledger.totals_by_scope(connection)))

    def _basis(self, state: State) -> str:
        rebuilt = state.rebuild.summary
        return f"{rebuilt.generation} {rebuilt.updated_at} {self._names.local_domains}"

    def _read_note(self) -> _LayersMadeFrom:
        try:
            return msgspec.json.decode(self._note.read_bytes(), type=_LayersMadeFrom)
        except (FileNotFoundError, msgspec.DecodeError):
            return _LayersMadeFrom()

    def _write_note(self, note: _LayersMadeFrom) -> None:
        if note != self._read_note():
            with replacing(self._note) as file:
                file.write(msgspec.json.encode(note))
