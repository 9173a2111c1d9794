"""Show and change the allow and block lists, by hand or from a message."""

from contextlib import suppress
from typing import NamedTuple

from flask import Blueprint, g, render_template, request, url_for

from spamd.console.backend import backend
from spamd.console.forms import PAGE_SIZE, Offer, action, for_chosen, tell
from spamd.console.wording import quoted, some
from spamd.delivery.commands import xforward_value
from spamd.delivery.quarantine import NotHeld
from spamd.errors import SpamdError
from spamd.learning.sender_lists import Kind, Listed
from spamd.text import counted

pages = Blueprint("lists", __name__)


class _Origin(NamedTuple):
    """Whom a message says it is from, and where it came from."""

    id: str
    address: str
    client: str | None
    is_held: bool


@pages.get("/lists")
def show() -> str:
    user, _, entry = request.args.get("after", "").rpartition(" ")
    after = (user, entry) if entry else None
    found = backend().lists().page(request.args.get("q", "").strip(), after, PAGE_SIZE + 1)
    last = found[PAGE_SIZE - 1] if len(found) > PAGE_SIZE else None
    resume = last and f"{last.user or ''} {last.entry}"
    return render_template("lists.html", found=found[:PAGE_SIZE], resume=resume)


@pages.post("/lists/<any(allow, block):kind>")
@action(then="/lists")
def add(kind: Kind) -> None:
    networks = request.form.get("networks", "").replace(",", " ").split()
    if not (entry := request.form.get("entry", "").strip()):
        raise SpamdError("nothing was listed; give an address or a domain")
    lists = backend().lists(request.values.get("user", "").strip())
    _confirm(lists.add(kind, [entry], backend().visitor, networks))


@pages.post("/lists/<any(allow, block):kind>/senders")
@action(then="/lists")
def add_senders(kind: Kind) -> None:
    """List the senders of the chosen messages. With `tied`, trust them from where those came."""
    lists, is_tied = backend().lists(request.values.get("user")), "tied" in request.args

    def add_sender(id: str) -> tuple[_Origin, Listed]:
        origin = _origin(id)
        networks = [origin.client] if is_tied and origin.client else []
        return origin, lists.add(kind, [origin.address], backend().visitor, networks)[0]

    if not (added := for_chosen(add_sender)):
        return
    _confirm([listed for _, listed in added])
    held = [origin.id for origin, _ in added if origin.is_held]
    if held and kind == "allow":
        offer = Offer("Release", url_for("quarantine.release"), held[:PAGE_SIZE])
        tell(f"Still in the quarantine: {counted(len(held), 'message')}", offer, "warning")


@pages.post("/lists/<any(allow, block):kind>/remove")
@action(then="/lists")
def remove(kind: Kind) -> None:
    entry = request.values.get("entry", "")
    backend().lists(request.values.get("user")).remove(kind, [entry])
    tell(f"Took {entry} off the {kind} list")


def _origin(id: str) -> _Origin:
    """Held mail may outlast its entry in the history, or have none."""
    found = None
    with suppress(NotHeld):
        held = backend().held_mail().label(id)
        found = _Origin(id, held.author or held.sender, xforward_value(held.xforward, "ADDR"), True)
        subject = held.subject
    if not found:
        entry = backend().history.entry(id)
        found, subject = (
            _Origin(id, entry.author or entry.sender, entry.client, False),
            entry.subject,
        )
    # A sender writes the From field, and must not make one click list a whole domain.
    if "@" not in found.address[1:]:
        raise SpamdError(f"{quoted([subject])} names no sender")
    return found


def _confirm(added: list[Listed]) -> None:
    first, entries = added[0], some([*dict.fromkeys(listed.entry for listed in added)], 2)
    whom = "" if g.user else f" for {first.user or 'everyone'}"
    if first.list == "block":
        tell(f"Blocked {entries}{whom}: their next mail counts as spam")
    else:
        networks = f", or comes from {some(first.networks, 2)}" if first.networks else ""
        tell(f"Allowed {entries}{whom}: mail passes if it proves to be theirs{networks}")
