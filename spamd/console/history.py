"""Search the history, open a message, and mark messages as spam or ham."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from flask import Blueprint, abort, render_template, request

from spamd import metrics
from spamd.console.backend import backend
from spamd.console.check import message_in_form
from spamd.console.forms import PAGE_SIZE, action, for_chosen, tell
from spamd.console.overview import PERIODS
from spamd.console.quarantine import offer_release
from spamd.console.wording import quoted
from spamd.errors import SpamdError
from spamd.filtering.decision import Action, Verdict
from spamd.filtering.precedence import parse_reason
from spamd.history.search import Entry, Query, moment_of
from spamd.history.tables import END_OF_TIME
from spamd.learning.lesson import Lesson
from spamd.mail.editing import field_values
from spamd.mail.identity import original
from spamd.text import counted

TEACHER = "console"

pages = Blueprint("history", __name__)


@pages.get("/history")
def search() -> str:
    history, show = backend().history, request.args.get("show", "")
    resume = request.args.get("before", END_OF_TIME, int)
    period = PERIODS.get(request.args.get("period", ""))
    query = Query(
        verdict=show if show in tuple(Verdict) else None,
        disputed=show == "disputed",
        corrected=show == "corrected",
        deferred=show == "deferred",
        since=max(_day("from", 0) or 0, moment_of(time.time() - period.seconds) if period else 0),
        before=min(_day("to", 1) or END_OF_TIME, max(resume, 0)),
    )
    page = history.page(history.narrowed(query, request.args.get("q", "")), PAGE_SIZE)
    return render_template("history.html", page=page, period=period)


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
    sole_recipient = entry.recipients[0] if len(entry.recipients) == 1 else None
    listed = backend().lists(sole_recipient).matching(entry.author or entry.sender)
    return render_template("message.html", entry=entry, kept=history.kept(entry), listed=listed)


@pages.get("/review")
def review() -> str:
    return render_template("review.html", entries=backend().history.to_review(PAGE_SIZE))


@pages.post("/history/mark/<any(spam, ham):label>")
@action(then="/history")
def mark(label: str) -> None:
    if marked := for_chosen(lambda id: _lesson_on(id, label == "spam")):
        _teach(label, *zip(*marked, strict=True))


def _lesson_on(entry_id: str, is_spam: bool) -> tuple[Entry, Lesson]:
    """Make a lesson of the entry's kept text, or of the copy that came with the form."""
    history = backend().history
    entry = history.entry(entry_id)
    if request.files:
        return entry, Lesson.on(_copy_of(entry), is_spam)
    if not entry.has_text:
        raise SpamdError(
            f"the text of {quoted([entry.subject])} was not kept; open it to upload a copy, "
            "or block or allow its sender"
        )
    identity, extract = history.taught_text(entry_id)
    return entry, Lesson(identity, is_spam, extract)


def _copy_of(entry: Entry) -> bytes:
    """Refuse another message, such as the user's own in which they forwarded this one."""
    raw, has_more = message_in_form()
    message_id = b"".join(field_values(original(raw), "message-id")).decode(errors="replace")
    if has_more or (entry.message_id or "") not in message_id:
        raise SpamdError(
            "that file is not this message alone, with its Message-ID; "
            "if it was forwarded, save the attached original and upload that"
        )
    return raw


def _teach(label: str, entries: Sequence[Entry], lessons: Sequence[Lesson]) -> None:
    """Teach one batch, which the learner publishes, and say what a lesson does not change."""
    taught = backend().teacher.teach(lessons, teacher=TEACHER)
    if taught.skipped:
        raise SpamdError(taught.skipped[0].reason)
    for result in ("learned", "relabelled", "known"):
        metrics.LESSONS[label, result].inc(getattr(taught, result))
    subjects = quoted([entry.subject for entry in entries])
    if taught.batch:
        new = counted(taught.learned + taught.relabelled, "message")
        known = f" ({taught.known} known already)" if taught.known else ""
        tell(f"Learned {new} as {label}, in batch {taught.batch}{known}: {subjects}")
    else:
        tell(f"Already known as {label}: {subjects}")

    is_ham = label == "ham"
    if is_ham:
        offer_release([entry.id for entry in entries if entry.action == Action.QUARANTINED])
    reasons = [parse_reason(entry.rule) for entry in entries if entry.rule]
    deciding = [reason for reason in reasons if reason.rule.verdict]
    if against := [one for one in deciding if (one.rule.verdict is Verdict.HAM) != is_ham]:
        tell(
            f"The rule `{against[0]}` decided, and no lesson outweighs it: such mail stays "
            f"{against[0].rule.verdict} for as long as {against[0].rule.meaning}",
            kind="warning",
        )
