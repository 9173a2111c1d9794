"""Look through the quarantine, and release or delete messages. Works without the database."""

from flask import Blueprint, abort, flash, render_template, request

from spamd.console.backend import backend, explained
from spamd.console.forms import PAGE_SIZE, action, complain, for_chosen
from spamd.delivery.quarantine import NotHeld
from spamd.operations.quarantine import HeldMail
from spamd.text import counted

pages = Blueprint("quarantine", __name__)


@pages.get("/quarantine")
def search() -> str:
    index, held_mail = backend().held_index, HeldMail(backend().settings)
    page = held_mail.page(index, request.args.get("q", ""), request.args.get("before"), PAGE_SIZE)
    complain([held.damage for held in page.found if held.damage])
    total = page.total or len(index.refresh())
    return render_template("quarantine.html", found=page.found, resume=page.resume, total=total)


@pages.get("/quarantine/<held_id>")
def message(held_id: str) -> str:
    try:
        held, raw = HeldMail(backend().settings).read(held_id)
    except NotHeld:
        abort(404, "This message is no longer held: it was released or deleted, or has expired.")
    screening, clues = explained(raw)
    return render_template("held.html", held=held, extract=screening.extract, clues=clues)


@pages.post("/quarantine/release")
@action(then="/quarantine")
def release() -> None:
    releases = HeldMail(backend().settings).release(for_chosen(str), "console")
    if released := [done for done in releases if done.served]:
        flash(f"Released {counted(len(released), 'message')}, to be learned as ham.", "done")
    complain([problem for done in releases if not done.served for problem in done.problems])
    complain([problem for done in released for problem in done.problems])


@pages.post("/quarantine/delete")
@action(then="/quarantine")
def delete() -> None:
    if deleted := for_chosen(lambda id: HeldMail(backend().settings).delete(id, "console")):
        flash(f"Deleted {counted(len(deleted), 'message')}.", "done")
