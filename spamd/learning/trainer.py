"""Bring what the ledger holds into this host's verdicts: rebuild if need be, and publish.

A command does this before it returns, and the daemon in a child process; the code is the same.
"""

import time
from contextlib import suppress

from spamd.bayes.model import Model
from spamd.bayes.tokenizer import Tokenizer
from spamd.learning.personal import PersonalLayers
from spamd.learning.publishing import Publisher
from spamd.learning.rebuilding import is_due, rebuild_model
from spamd.learning.teacher import Teacher
from spamd.settings.schema import Settings
from spamd.store.database import Database, open_database
from spamd.store.state import State, changing, current_state


def bring_up_to_date(settings: Settings, *, rebuild: bool = False, create: bool = True) -> None:
    """Publish whatever this host's snapshot lacks. With `rebuild`, even for a new tokenizer."""
    with open_database(settings, create=create) as database:
        trainer = Trainer(settings, database)
        is_unusable = not trainer.suits(current_state(database))
        trainer.publish(trainer.rebuild() if rebuild and is_unusable else None)


class Trainer:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._tokenizer = Tokenizer(settings.scorer)
        self._publisher = Publisher(settings, database, self._tokenizer.fingerprint)
        self._layers = PersonalLayers(settings, database, self._tokenizer, self._publisher)

    def suits(self, state: State) -> bool:
        return state.suits(self._tokenizer.fingerprint)

    def needs_long_publishing(self, state: State) -> bool:
        is_missing = self._publisher.published(state) is None or self._layers.need_redoing(state)
        return is_missing and self.suits(state)

    def publish_singles(self, state: State, *, wait: bool = True) -> bool:
        """Publish single lessons, which is quick. False if that is not enough.

        Without `wait`, raises BlockingIOError while another process publishes.
        """
        if not self._publisher.is_current(state) and not self._publisher.publish_overlay(wait=wait):
            return False
        return not (self._layers.lag_behind(state) and self._layers.take_in_lessons())

    def publish(self, rebuilt: Model | None = None) -> None:
        while True:
            self._publisher.publish(rebuilt)
            state = current_state(self._database)
            if not self.suits(state):
                return
            while self._layers.lag_behind(state) and self._layers.take_in_lessons():
                pass
            if not self._layers.need_redoing(state):
                return
            self._layers.redo_all(state)

    def rebuild(self, *, always: bool = False, wait: bool = True) -> Model | None:
        """Rebuild if that is due, and return the model. Without `wait`, leave it to whoever is."""
        if not (always or self._is_due()):
            return None
        with suppress(BlockingIOError), self._database.lock("rebuild", wait=wait):
            if always or self._is_due():
                return rebuild_model(self._settings, self._database, self._tokenizer)
        return None

    def catch_up(self) -> None:
        """Return once `check` on this host sees every change made so far."""
        self.publish(self.rebuild())

    def catch_up_with_singles(self) -> None:
        """The same after single lessons, without waiting for the long jobs of other processes."""
        if not self.publish_singles(current_state(self._database)):
            self.publish()
        if model := self.rebuild(wait=False):
            self.publish(model)

    def expire(self) -> int:
        """The start of a regular retrain. Asks for a rebuild unless that would change nothing."""
        expired = Teacher(self._settings, self._database).expire()
        with changing(self._database) as (_, state):
            state.retrained_at = time.time()
            state.rebuild_requests += state.new_lessons > 0
        return expired

    def _is_due(self) -> bool:
        state = current_state(self._database)
        return is_due(state) or not self.suits(state)
