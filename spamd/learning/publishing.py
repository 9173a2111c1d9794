"""Copy the site's model from the database to this host's snapshot, from which workers score.

Publishers take turns, and each reads the database during its turn, so a snapshot never goes back.
One that is lost, damaged or from another database is simply published again.
"""

from contextlib import suppress
from pathlib import Path

from spamd.bayes.model import Model, Summary, merge_rows
from spamd.bayes.snapshot import BASE, SnapshotError, SnapshotReader, write_base, write_overlay
from spamd.files import locked, replacing
from spamd.settings.schema import Settings
from spamd.store import counts
from spamd.store.database import Database
from spamd.store.state import State, current_state, read_state


class Note:
    """A line in the state folder that says what the files beside it were made from."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def read(self) -> str:
        try:
            return self._file.read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def write(self, text: str) -> None:
        with replacing(self._file) as file:
            file.write(text.encode())


class Publisher:
    def __init__(self, settings: Settings, database: Database, fingerprint: str) -> None:
        self._database = database
        self._fingerprint = fingerprint
        self._folder = settings.snapshot_dir
        self._token_limit = settings.learning.token_limit
        self._reader = SnapshotReader(self._folder)
        self._origin = Note(self._folder / "origin")

    def published(self, state: State) -> Model | None:
        """The snapshot, if its base is that of `state`; its overlay may lag behind."""
        if self._origin.read() != self._origin_of(state):
            return None
        with suppress(SnapshotError):
            self._reader.refresh()
            model = self._reader.model
            if model and (self._folder / BASE).exists() and self._precedes(model.summary, state):
                return model
        return None

    def is_current(self, state: State) -> bool:
        model = self.published(state)
        return model is not None and model.summary == self._summary(state)

    def publish_overlay(self, *, wait: bool = True) -> bool:
        """Publish the single lessons, which is quick. False if the base must be published first."""
        with locked(self._folder / "lock", wait=wait):
            return self._write_overlay()

    def publish(self, rebuilt: Model | None = None) -> None:
        """Publish whatever is missing. Having the `rebuilt` model at hand saves reading it."""
        with locked(self._folder / "lock"):
            while not self._write_overlay():
                self._write_base(rebuilt)

    def _write_overlay(self) -> bool:
        with self._database.reading() as connection:
            state = read_state(connection)
            if not state.suits(self._fingerprint):
                return True  # our workers could not use it, so they keep the one that they have
            if (model := self.published(state)) is None:
                return False
            if model.summary == self._summary(state):
                return True
            rows = counts.recent_rows(connection, model.summary.generation)
        changes = merge_rows(model.overlay.in_order(), rows) if model.overlay else rows
        write_overlay(self._folder, changes, self._summary(state))
        return True

    def _write_base(self, model: Model | None) -> None:
        state = current_state(self._database)
        if model is None or model.summary != state.base_summary:
            summary = state.base_summary or Summary(tokenizer=self._fingerprint)
            model = Model.from_rows(counts.base_rows(self._database), summary)
        if current_state(self._database).rebuild_id == state.rebuild_id:
            write_base(self._folder, model, self._token_limit)
            self._origin.write(self._origin_of(state))

    def _origin_of(self, state: State) -> str:
        return f"{state.rebuild_id} {self._token_limit} {self._fingerprint}"

    def _summary(self, state: State) -> Summary:
        return state.summary or Summary(tokenizer=self._fingerprint)

    def _precedes(self, published: Summary, state: State) -> bool:
        """False if the database has gone back, as to a dump of itself."""
        stored = self._summary(state)
        return published == stored or (
            published.base_generation == stored.base_generation
            and published.generation < stored.generation
        )
