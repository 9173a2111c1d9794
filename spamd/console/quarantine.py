"""Look through the quarantine, and release or delete messages. Works without the database.

A release may wait long for the mail server, so it runs in a thread while a page shows its progress.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from flask import Blueprint, abort, g, render_template, request, url_for
from flask.typing import ResponseReturnValue

from spamd.console.access import csrf_token
from spamd.console.backend import backend
from spamd.console.forms import (
    PAGE_SIZE,
    Offer,
    action,
    chosen,
    complain,
    for_chosen,
    go_on,
    go_to,
    tell,
)
from spamd.console.wording import quoted, some
from spamd.delivery.quarantine import Held, NotHeld
from spamd.errors import SpamdError
from spamd.filtering.envelope import user_of
from spamd.history.terms import read_term
from spamd.logs import log
from spamd.operations.quarantine import HeldMail, Release
from spamd.store.database import DatabaseError
from spamd.text import counted

WAIT_SECONDS = 2  # for a release to end, before its progress is shown

pages = Blueprint("quarantine", __name__)


class _Releasing(threading.Thread):
    def __init__(self, mail: HeldMail, ids: Sequence[str], by: str) -> None:
        super().__init__(daemon=True)
        self._mail, self.ids, self._by = mail, ids, by
        self.started = time.monotonic()
        self.done: list[Release] = []

    def run(self) -> None:
        self.done = self._mail.release(self.ids, self._by, progress=self.done.append)


# Each visitor's release, until they have been told its outcome. This outlasts a reload.
_releases: dict[str, _Releasing] = {}
_starting = threading.Lock()


@pages.get("/quarantine")
def search() -> str:
    term, before = request.args.get("q", "").strip(), request.args.get("before") or None
    releasing = _under_way(wait=0)
    page = backend().held_mail().page(backend().held_index, term, before, PAGE_SIZE)
    recipient = None if g.user else _recipient_in(term, page.found)
    return render_template("quarantine.html", page=page, releasing=releasing, recipient=recipient)


def _recipient_in(term: str, found: Sequence[Held]) -> str | None:
    """Return the recipient whom a search names, if some of their mail is held for others too."""
    users, parts = backend().settings.users, read_term(term)
    sharing = {
        user_of(to, users) for held in found if len(held.recipients) > 1 for to in held.recipients
    }
    named = {user_of(one, users) for one in parts.addresses or (parts.whole, *parts.words) if one}
    return both.pop() if len(both := named & sharing) == 1 else None


@pages.get("/quarantine/<held_id>")
def message(held_id: str) -> ResponseReturnValue:
    entry = None
    with suppress(DatabaseError):
        entry = backend().history.find(held_id)
    try:
        held, kept = backend().held_mail().explain(held_id, backend().pipeline())
    except NotHeld:
        if entry:
            tell("this message is not in the quarantine here", kind="warning")
            return go_to(f"/history/{held_id}")
        abort(404, "This message is no longer held: it was released or deleted, or has expired.")
    except SpamdError as damage:
        return render_template("damaged.html", id=held_id, damage=str(damage))
    return render_template("held.html", held=held, entry=entry, kept=kept)


@pages.post("/quarantine/release")
@action(then="/quarantine")
def release() -> str | None:
    mail = backend().held_mail(request.values.get("user"))
    wanted = _Releasing(mail, chosen(), backend().visitor)
    _under_way(wait=0)
    with _starting:
        if (releasing := _releases.setdefault(_owner(), wanted)) is wanted:
            wanted.start()
    if not set(wanted.ids) <= set(releasing.ids):
        raise SpamdError("nothing was done: your last release is still under way")
    if not _under_way(WAIT_SECONDS):
        return None
    return url_for(".progress", next=request.values.get("next")).removeprefix(request.script_root)


@pages.get("/quarantine/release")
def progress() -> ResponseReturnValue:
    if not (releasing := _under_way(wait=0)):
        return go_on("/quarantine")
    seconds = round(time.monotonic() - releasing.started)
    return render_template("releasing.html", releasing=releasing, seconds=seconds), {"Refresh": "1"}


@pages.post("/quarantine/delete")
@action(then="/quarantine")
def delete() -> None:
    mail = backend().held_mail(request.values.get("user"))
    if deleted := for_chosen(lambda id: mail.delete(id, backend().visitor)):
        subjects = [held.subject for held in deleted]
        tell(f"Deleted {counted(len(deleted), 'message')}: {quoted(subjects)}")


def offer_release(ids: Sequence[str], user: str | None = None) -> None:
    """After something that calls held mail good, say that it is still held."""
    if ids:
        label = f"Release to {user}" if user else "Release"
        offer = Offer(label, url_for("quarantine.release", user=user), ids[:PAGE_SIZE])
        tell(f"Still in the quarantine: {counted(len(ids), 'message')}", offer, "warning")


def _owner() -> str:
    """Name the user, or the postmaster's session: several people may know the password."""
    return g.user or csrf_token()


def _under_way(wait: float) -> _Releasing | None:
    """Return the visitor's release if it is still running. If it has ended, tell how."""
    with _starting:
        releasing = _releases.get(_owner())
    if not releasing:
        return None
    releasing.join(wait)
    if releasing.is_alive():
        return releasing
    if _releases.pop(_owner(), None):
        _report(releasing.done)
    return None


def _report(outcomes: Sequence[Release]) -> None:
    if released := [outcome for outcome in outcomes if outcome.served]:
        subjects = quoted([outcome.subject for outcome in released])
        recipients = some([*dict.fromkeys(to for each in released for to in each.served)], 2)
        tell(f"Released {counted(len(released), 'message')} to {recipients}: {subjects}")
    # Only the first problem of a kind is spelled out, so one kind must not hide another.
    kinds: dict[tuple[bool, bool], list[str]] = defaultdict(list)
    for outcome in outcomes:
        kind = outcome.may_have_arrived, bool(outcome.served)
        if not g.user:
            kinds[kind] += [_by_subject(problem, outcome) for problem in outcome.problems]
        elif outcome.problems:
            log.warning("release_failed", user=g.user, id=outcome.id, cause=outcome.problems[0])
            kinds[kind].append(_for_a_user(outcome))
    for problems in kinds.values():
        complain(problems)


def _by_subject(problem: str, outcome: Release) -> str:
    """A problem names its message by the id, which suits a command but not a page."""
    if outcome.subject and problem.startswith(outcome.id):
        return quoted([outcome.subject]) + problem.removeprefix(outcome.id)
    return problem


def _for_a_user(outcome: Release) -> str:
    """Word a problem without its cause, which names the site's servers and perhaps other users."""
    subject = quoted([outcome.subject])
    if outcome.is_gone:
        return "that message is no longer held: it was released or deleted, or has expired"
    if outcome.may_have_arrived:
        return f"{subject} may have been delivered; look in your inbox before you release it again"
    if outcome.served:
        return f"{subject} was sent to you, but there was a fault too; tell your postmaster"
    return f"{subject} could not be delivered and stays held; try later, or tell your postmaster"
