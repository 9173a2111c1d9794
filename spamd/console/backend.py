"""What the pages share: the settings, the database, and the operations that commands call too.

The operations on mail and lists are opened for the visitor, so a user's reach only their own.
"""

import threading
from contextlib import suppress

from flask import current_app, g, request

from spamd.bayes.snapshot import SnapshotError
from spamd.console.login import Login
from spamd.console.throttle import HourlyLimit, Throttle, client_of
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.published import Published
from spamd.history.search import History
from spamd.learning.sender_lists import SenderLists
from spamd.learning.teacher import Teacher
from spamd.operations.quarantine import HeldIndex, HeldMail
from spamd.settings.schema import Settings
from spamd.store.database import Database, open_database

POSTMASTER = "postmaster"
LINKS_FOR_A_USER = 3  # an hour, so that nobody's mailbox can be flooded with them
LINKS_FOR_A_CLIENT = 30  # an hour; a whole office may be one client


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.login = Login(settings)
        self.guesses = Throttle()
        self.links_by_user = HourlyLimit(LINKS_FOR_A_USER)
        self.links_by_client = HourlyLimit(LINKS_FOR_A_CLIENT)
        self.held_index = HeldIndex(settings)
        threading.Thread(target=self.held_index.refresh, daemon=True).start()
        self._database: Database | None = None
        self._opening = threading.Lock()

    @property
    def database(self) -> Database:
        """Open it at first need, so that the login and the quarantine work while it is down."""
        with self._opening:
            self._database = self._database or open_database(self.settings, patience=10)
            return self._database

    @property
    def client(self) -> str:
        forwarded_for = request.headers.get("X-Forwarded-For", "")
        proxies = self.settings.http.trusted_proxies
        return client_of(request.remote_addr or "", forwarded_for, proxies)

    @property
    def visitor(self) -> str:
        """Name the visitor as the history and the lists record who did something."""
        return g.user or POSTMASTER

    @property
    def history(self) -> History:
        return History(self.settings, self.database, g.user)

    @property
    def teacher(self) -> Teacher:
        return Teacher(self.settings, self.database, background=True)

    def held_mail(self, user: str | None = None) -> HeldMail:
        """Return the visitor's own held mail. Only the postmaster can name another `user`."""
        return HeldMail(self.settings, g.user or user or None)

    def lists(self, user: str | None = None) -> SenderLists:
        """Return the visitor's own lists. Only the postmaster can name another `user`."""
        return SenderLists(self.settings, self.database, g.user or user or None)

    def pipeline(self) -> Pipeline:
        """Open today's model. If it cannot be read, messages come out unscored."""
        pipeline = Pipeline(self.settings, Published(self.settings))
        with suppress(SnapshotError):  # the overview names the fault
            pipeline.published.refresh()
        return pipeline


def backend() -> Backend:
    found: Backend = current_app.extensions["backend"]
    return found
