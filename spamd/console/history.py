"""Search the history, open a message, and mark messages as spam or ham."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from flask import Blueprint, abort, flash, render_template, request

from spamd import metrics
from spamd.console.backend import backend
from spamd.console.forms import PAGE_SIZE, action, for_chosen
from spamd.filtering.decision import Verdict
from spamd.history.search import Query, moment_of
from spamd.history.tables import END_OF_TIME
from spamd.learning.lesson import Lesson
from spamd.text import counted

TEACHER = "console"

pages = Blueprint("history", __name__)


@pages.get("/history")
def search() -> str:
    history, show = backend().history, request.args.get("show", "")
    resume = request.args.get("before", END_OF_TIME, int)
    query = Query(
        verdict=show if show in tuple(Verdict) else None,
        disputed=show == "disputed",
        corrected=show == "corrected",
        since=_day("from", 0) or 0,
        before=min(_day("to", 1) or END_OF_TIME, max(resume, 0)),
    )
    page = history.page(history.narrowed(query, request.args.get("q", "")), PAGE_SIZE)
    return render_template("history.html", page=page)


def _day(field: str, days_later: int) -> int | None:
    if not (given := request.args.get(field)):
        return None
    try:
        start = datetime.strptime(given, "%Y-%m-%d") + timedelta(days=days_later)
        return moment_of(start.timestamp()) or 1
    except (ValueError, OverflowError):
        abort(400, f"“{given[:40]}” is not a date. Write it like 2026-03-01.")


@pages.get("/history/<entry_id>")
def message(entry_id: str) -> str:
    history = backend().history
    if not (entry := history.find(entry_id)):
        abort(404, "The history has no such message. It may have expired.")
    return render_template("message.html", entry=entry, kept=history.kept(entry))


@pages.get("/review")
def review() -> str:
    return render_template("review.html", entries=backend().history.to_review(PAGE_SIZE))


@pages.post("/history/mark/<any(spam, ham):label>")
@action(then="/history")
def mark(label: str) -> None:
    texts = for_chosen(backend().history.taught_text)
    _teach([Lesson(identity, label == "spam", extract) for identity, extract in texts])


def _teach(lessons: Sequence[Lesson]) -> None:
    """Teach lessons of one label as one batch. The learner publishes it."""
    if not lessons:
        return
    label = "spam" if lessons[0].is_spam else "ham"
    taught = backend().teacher.teach(lessons, teacher=TEACHER)
    for result in ("learned", "relabelled", "known"):
        metrics.LESSONS[label, result].inc(getattr(taught, result))
    if taught.batch:
        new = counted(taught.learned + taught.relabelled, "message")
        flash(f"Learned {new} as {label}, in batch {taught.batch}.", "done")
    if taught.known:
        flash(f"Already known as {label}: {counted(taught.known, 'message')}.", "done")
