"""What the pages share: the settings, the database, and the operations that commands call too."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from flask import current_app

from spamd.bayes.scoring import Clue
from spamd.bayes.snapshot import SnapshotError
from spamd.console.login import Login, Throttle
from spamd.filtering.decision import Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.published import Published
from spamd.history.recorder import CLUES
from spamd.history.search import History
from spamd.learning.teacher import Teacher
from spamd.operations.quarantine import HeldIndex
from spamd.settings.schema import Settings
from spamd.store.database import Database, open_database


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.login = Login(settings)
        self.throttle = Throttle()
        self.held_index = HeldIndex(settings)
        self._database: Database | None = None
        self._opening = threading.Lock()

    @property
    def database(self) -> Database:
        """Opened when first needed, so the login and the quarantine work while it is down."""
        with self._opening:
            self._database = self._database or open_database(self.settings, patience=10)
            return self._database

    @property
    def history(self) -> History:
        return History(self.settings, self.database)

    @property
    def teacher(self) -> Teacher:
        return Teacher(self.settings, self.database, background=True)


def backend() -> Backend:
    found: Backend = current_app.extensions["backend"]
    return found


def explained(raw: bytes, recipients: Sequence[str] = ()) -> tuple[Screening, list[Clue]]:
    """Judge a message by today's model. Without a readable model, it is shown unscored."""
    pipeline = Pipeline(backend().settings, Published(backend().settings))
    with suppress(SnapshotError):  # the overview names the fault
        pipeline.published.refresh()
    screening = pipeline.screen(raw, Envelope(recipients=recipients))
    return screening, pipeline.explain(screening, CLUES).clues
