"""Let users in to their own mail by a signed link, and mail them one when they ask.

Below `/user/TOKEN/` a user gets some of the postmaster's pages. The operations behind those are
then opened for that user, and neither show nor change anything of anyone else's.
"""

import re
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Blueprint, abort, g, render_template, request
from flask.typing import ResponseReturnValue

from spamd.console.backend import Backend, backend
from spamd.console.forms import PAGE_SIZE, go_to
from spamd.console.throttle import TooManyAttempts
from spamd.errors import SpamdError, describe
from spamd.filtering.evidence.lists import LOGGED_IN
from spamd.history.search import History, Query
from spamd.logs import log
from spamd.operations.digest import send_mail
from spamd.operations.links import (
    LINK_DAYS,
    BadLink,
    address_in_link,
    is_ours,
    link_for,
    own_address,
)
from spamd.operations.quarantine import HeldMail

OPEN_TO_USERS = (
    "quarantine.search",
    "quarantine.message",
    "quarantine.release",
    "quarantine.progress",
    "quarantine.delete",
    "history.search",
    "history.message",
    "lists.show",
    "lists.add",
    "lists.add_senders",
    "lists.remove",
)

_LINK = re.compile(r"(/user/[^/]+)(.*)", re.DOTALL)
_MAIL = """\
This link opens your page in the mail filter, for the next {days} days:

{link}

There you can release mail that was held for you, and allow or block senders.
Do not pass it on: whoever has it can read your held mail.

If you did not ask for it, you need do nothing.
"""

pages = Blueprint("users", __name__)


def below_links(app: WSGIApplication) -> WSGIApplication:
    """Take a link for the root of the pages, so that every address on them carries it too."""

    def mounted(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if link := _LINK.fullmatch(environ["PATH_INFO"]):
            environ["SCRIPT_NAME"], environ["PATH_INFO"] = link[1], link[2] or "/"
        return app(environ, respond)

    return mounted


def admit() -> ResponseReturnValue | None:
    """Set `g.user` from the link that a request came by, or answer in place of the page."""
    if request.endpoint == "static":
        return None
    _require_public_url()
    try:
        g.user = address_in_link(backend().settings, request.script_root.removeprefix("/user/"))
    except BadLink as problem:
        undone = ", so nothing was done" if request.method == "POST" else ""
        return render_template("bad_link.html", problem=f"{problem}{undone}"), 403
    if request.path == "/":
        return go_to("/quarantine")
    if request.endpoint not in OPEN_TO_USERS:
        abort(404)
    return None


@pages.route("/user/", methods=["GET", "POST"], strict_slashes=False)
def ask_for_link() -> ResponseReturnValue:
    _require_public_url()
    if request.method != "POST":
        return render_template("ask_for_link.html")
    typed = request.form.get("address", "")
    if not (address := own_address(typed, backend().settings)):
        return render_template("ask_for_link.html", problem="That is not a mail address."), 400
    try:
        backend().links_by_client.use(backend().client)
    except TooManyAttempts as wait:
        return render_template("ask_for_link.html", problem=str(wait)), 429, wait.headers
    # Neither the answer nor the time that it takes may tell whether the mailbox exists.
    arguments = backend(), address, backend().client
    threading.Thread(target=_mail_link, args=arguments, daemon=True).start()
    return render_template("ask_for_link.html", sent_to=address)


def _mail_link(backend: Backend, address: str, client: str) -> None:
    try:
        if not (is_ours(address, backend.settings) and _gets_mail(backend, address)):
            log.info("link_refused", user=address, client=client, cause="it gets no mail here")
            return
        backend.links_by_user.use(address)
        text = _MAIL.format(days=LINK_DAYS, link=link_for(backend.settings, address))
        send_mail(backend.settings, address, "Your link to the mail filter", text)
        log.info("link_sent", user=address, client=client)
    except TooManyAttempts:
        log.info("link_refused", user=address, client=client, cause="it was asked for too often")
    except (SpamdError, OSError) as error:
        log.error("link_not_sent", user=address, client=client, cause=describe(error))


def _gets_mail(backend: Backend, address: str) -> bool:
    """Say whether mail for this address has come, so that the form cannot mail just anyone."""
    if HeldMail(backend.settings, address).page(backend.held_index, "", None, 1).total:
        return True
    latest = History(backend.settings, backend.database, address).page(Query(), PAGE_SIZE)
    # What our own users send may be filtered too, and makes its recipient no user of ours.
    return any(LOGGED_IN.name not in entry.reasons for entry in latest.entries)


def _require_public_url() -> None:
    if not backend().settings.http.public_url:
        abort(404, "Users have no pages here until the postmaster sets http.public_url.")
