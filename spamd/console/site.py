"""What the pages share: the site's settings and operations, and the ways to answer a form."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlencode

from flask import current_app, flash, redirect, request
from werkzeug import Response

from spamd import metrics
from spamd.bayes.scoring import Clue, clues
from spamd.bayes.snapshot import SnapshotError
from spamd.console.login import Login
from spamd.console.throttle import Throttle
from spamd.errors import SpamdError, describe
from spamd.filtering.decision import Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.published import Published
from spamd.history.recorder import CLUES
from spamd.learning.lesson import Lesson
from spamd.learning.teacher import Teacher
from spamd.operations.history import History
from spamd.settings.schema import Settings
from spamd.store.database import Database, DatabaseError, open_database
from spamd.text import counted

PAGE_SIZE = 50
TEACHER = "console"

T = TypeVar("T")

# Browsers read `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\\]*")


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.login = Login(settings)
        self.throttle = Throttle()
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
        return Teacher(self.settings, self.database)


def site() -> Site:
    found: Site = current_app.extensions["site"]
    return found


def go_on(default: str = "/") -> Response:
    """To the page that the form or the address names as `next`."""
    wanted = request.values.get("next", "")
    return redirect(wanted if _OWN_PATH.fullmatch(wanted) else default, 303)


def same_page(**changes: object) -> str:
    """The address of this page with other arguments; None drops one."""
    arguments = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return f"{request.path}?{urlencode(arguments)}"


def for_chosen(act: Callable[[str], T]) -> list[T]:
    """Act on the row whose button was pressed, or on all ticked rows, going on past a failure."""
    ids = request.args.getlist("id") or request.form.getlist("id")
    if not ids:
        raise SpamdError("nothing was selected; tick one or more messages")
    results, problems = [], []
    for id in dict.fromkeys(ids):
        try:
            results.append(act(id))
        except DatabaseError:  # each of the others would wait for it in vain
            raise
        except (SpamdError, OSError) as problem:
            problems.append(describe(problem))
    complain(problems)
    return results


def explained(raw: bytes, recipients: Sequence[str] = ()) -> tuple[Screening, list[Clue]]:
    """What today's model makes of a message. Without a readable model, it is shown unscored."""
    pipeline = Pipeline(site().settings, Published(site().settings))
    with suppress(SnapshotError):  # the overview names the fault
        pipeline.published.refresh()
    screening = pipeline.screen(raw, Envelope(recipients=recipients))
    if not (screening.extract and screening.score):
        return screening, []
    return screening, clues(pipeline.tokenizer, screening.extract, screening.score.strongest(CLUES))


def teach(lessons: Sequence[Lesson]) -> None:
    """One batch, all with one label. The learner publishes it."""
    if not lessons:
        return
    label = "spam" if lessons[0].is_spam else "ham"
    taught = site().teacher.teach(lessons, teacher=TEACHER, at_once=True)
    for result in ("learned", "relabelled", "known"):
        metrics.LESSONS[label, result].inc(getattr(taught, result))
    if taught.batch:
        new = counted(taught.learned + taught.relabelled, "message")
        flash(f"Learned {new} as {label}, in batch {taught.batch}.", "done")
    if taught.known:
        flash(f"Already known as {label}: {counted(taught.known, 'message')}.", "done")


def complain(problems: Sequence[str]) -> None:
    """Notices travel in a cookie, which has room for little."""
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        flash(f"{problems[0][:400]}{more}", "problem")
