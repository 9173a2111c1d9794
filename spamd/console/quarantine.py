"""Look through the quarantine, and release or delete messages. Works without the database."""

from flask import Blueprint, abort, flash, render_template, request

from spamd.console.backend import backend, explained
from spamd.console.forms import PAGE_SIZE, action, complain, for_chosen
from spamd.delivery.quarantine import Held, NotHeld, Quarantine
from spamd.filtering.envelope import user_of
from spamd.operations.quarantine import read_label
from spamd.operations.quarantine import release as release_held
from spamd.text import counted

SCANNED_AT_ONCE = 1_000  # files

pages = Blueprint("quarantine", __name__)


@pages.get("/quarantine")
def search() -> str:
    quarantine, term = Quarantine(backend().settings), request.args.get("q", "").strip()
    ids = sorted(quarantine.ids(), reverse=True)  # ids sort by time
    older = [id for id in ids if id < (request.args.get("before") or "~")]
    problems: list[str] = []
    found, resume = [], None
    for scanned, id in enumerate([term] if term in older else older, 1):
        if (held := read_label(quarantine, id, problems.append)) and _matches(held, term):
            found.append(held)
        if len(found) == PAGE_SIZE or scanned == SCANNED_AT_ONCE:
            resume = id if id != older[-1] else None
            break
    complain(problems)
    return render_template("quarantine.html", found=found, resume=resume, total=len(ids))


def _matches(held: Held, term: str) -> bool:
    if not term:
        return True
    users, named = backend().settings.users, [held.sender, *held.recipients]
    text = " ".join([held.id, held.xforward.get("IDENT", ""), held.subject, *named]).casefold()
    return all(word in text for word in term.casefold().split()) or (
        "@" in term and user_of(term, users) in (user_of(address, users) for address in named)
    )


@pages.get("/quarantine/<held_id>")
def message(held_id: str) -> str:
    try:
        held, raw = Quarantine(backend().settings).read(held_id)
    except NotHeld:
        abort(404, "This message is no longer held: it was released or deleted, or has expired.")
    screening, clues = explained(raw)
    return render_template("held.html", held=held, extract=screening.extract, clues=clues)


@pages.post("/quarantine/release")
@action(then="/quarantine")
def release() -> None:
    if released := for_chosen(lambda id: release_held(backend().settings, id)):
        flash(f"Released {counted(len(released), 'message')}, to be learned as ham.", "done")
    complain([problem for done in released for problem in done.problems])


@pages.post("/quarantine/delete")
@action(then="/quarantine")
def delete() -> None:
    if deleted := for_chosen(Quarantine(backend().settings).delete):
        flash(f"Deleted {counted(len(deleted), 'message')}.", "done")
