"""Keep this host's personal layers in step with the users' lessons in the ledger.

A layer rests on the site's model as of the last rebuild, so every host computes the same one, and
all are made again after a rebuild.
"""

from functools import partial

from spamd.bayes.model import Model, Summary
from spamd.bayes.personal import Layers, train_layer
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example
from spamd.files import locked
from spamd.learning.publishing import Note, Publisher
from spamd.mail.extract import unpack
from spamd.settings.schema import Settings
from spamd.store import ledger
from spamd.store.database import Database
from spamd.store.state import State, read_state

LESSONS_IN_A_LAYER = 300  # the user's latest
_USERS_AT_ONCE = 10


class PersonalLayers:
    def __init__(
        self, settings: Settings, database: Database, tokenizer: Tokenizer, publisher: Publisher
    ) -> None:
        self._database = database
        self._tokenizer = tokenizer
        self._publisher = publisher
        self._layers = Layers(settings.layers_dir)
        self._lock = settings.layers_dir / "lock"
        self._redo_lock = settings.layers_dir / "redo-lock"
        self._rebuild = Note(settings.layers_dir / "rebuild")  # the id that all rest on
        self._lesson = Note(settings.layers_dir / "lesson")  # the last that they include

    def need_redoing(self, state: State) -> bool:
        return self._rebuild.read() != state.rebuild_id

    def lag_behind(self, state: State) -> bool:
        return self._last_included(state) < state.last_lesson

    def redo_all(self, state: State) -> None:
        """After a rebuild. Slow with many users, but their single lessons get through meanwhile."""
        with locked(self._redo_lock):
            if not self.need_redoing(state):
                return
            with self._database.reading() as connection:
                users = ledger.user_totals(connection)
            for user in users:
                with locked(self._lock):
                    if not self._train(user):
                        return
            with locked(self._lock), self._database.reading() as connection:
                self._layers.keep_only(ledger.user_totals(connection).keys())
            self._rebuild.write(state.rebuild_id)

    def take_in_lessons(self) -> bool:
        """Bring in the single lessons of the next few users. Returns whether more are waiting."""
        with locked(self._lock):
            with self._database.reading() as connection:
                state = read_state(connection)
                after = self._last_included(state)
                first_lessons = ledger.users_with_single_lessons(connection, after)
            users = list(first_lessons)
            now, later = users[:_USERS_AT_ONCE], users[_USERS_AT_ONCE:]
            if not all(map(self._train, now)):
                return False
            through = first_lessons[later[0]] - 1 if later else state.last_lesson
            self._lesson.write(f"{state.rebuild_id} {through}")
        return bool(later)

    def _last_included(self, state: State) -> int:
        """Lessons up to the last rebuild are left to `redo_all`."""
        rebuild_id, _, lesson = self._lesson.read().partition(" ")
        is_ours = rebuild_id == state.rebuild_id and lesson.isdecimal()
        return (
            int(lesson) if is_ours and int(lesson) <= state.last_lesson else state.rebuilt_through
        )

    def _train(self, user: str) -> bool:
        """False if the site's model must be published first."""
        with self._database.reading() as connection:
            state = read_state(connection)
            entries = ledger.latest_of_user(connection, user, LESSONS_IN_A_LAYER)
        if (published := self._publisher.published(state)) is None:
            return False
        if not entries:
            self._layers.remove(user)
            return True
        site = Model(state.base_summary or Summary(), published.base)
        examples = [
            Example(identity, is_spam, partial(self._tokenizer.tokenize, unpack(extract)))
            for identity, is_spam, extract in entries
        ]
        self._layers.write(user, train_layer(site, examples))
        return True
