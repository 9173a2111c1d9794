"""Search the history, open a message, and mark messages as spam or ham."""

from datetime import datetime, timedelta

from flask import Blueprint, abort, render_template, request
from werkzeug import Response

from spamd.console.site import PAGE_SIZE, for_chosen, go_on, site, teach
from spamd.filtering.decision import Verdict
from spamd.operations.history import moment_of
from spamd.store.history_search import END_OF_TIME, Query

pages = Blueprint("history", __name__)


@pages.get("/history")
def search() -> str:
    history, show = site().history, request.args.get("show", "")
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
    history = site().history
    if not (entry := history.find(entry_id)):
        abort(404, "The history has no such message. It may have expired.")
    return render_template("message.html", entry=entry, kept=history.kept(entry))


@pages.get("/review")
def review() -> str:
    return render_template("review.html", entries=site().history.to_review(PAGE_SIZE))


@pages.post("/history/mark/<any(spam, ham):label>")
def mark(label: str) -> Response:
    teach(for_chosen(lambda id: site().history.lesson(id, label == "spam")))
    return go_on("/history")
