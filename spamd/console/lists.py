"""Show and change the allow and block lists, by hand or from a message."""

from collections.abc import Sequence
from typing import NamedTuple

from flask import Blueprint, g, render_template, request

from spamd.console.backend import backend
from spamd.console.forms import PAGE_SIZE, action, for_chosen, tell
from spamd.console.quarantine import offer_release
from spamd.console.wording import quoted, some
from spamd.delivery.commands import xforward_value
from spamd.delivery.quarantine import NotHeld
from spamd.errors import SpamdError
from spamd.filtering.decision import Action, Rule
from spamd.filtering.envelope import split_address, user_of
from spamd.filtering.evidence.forgery import FORGED_DOMAIN, FORGED_SENDER, UNPROVEN
from spamd.filtering.precedence import parse_reason
from spamd.learning.sender_lists import Kind, Listed

# Under these rules, the address in From is that of someone whom the real sender poses as.
_POSING = (FORGED_DOMAIN, FORGED_SENDER, UNPROVEN)

pages = Blueprint("lists", __name__)


class _Origin(NamedTuple):
    """Whom a message says it is from, and where it came from."""

    id: str
    subject: str
    address: str
    client: str | None
    recipients: Sequence[str]
    is_held: bool
    rules: Sequence[Rule] = ()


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
        origin, networks = _origin(id), []
        # A sender writes the From field, and must not make one click list a whole domain.
        if "@" not in origin.address[1:]:
            raise SpamdError(f"{quoted([origin.subject])} names no sender")
        if kind == "block":
            _refuse_if_posing(origin)
        else:  # the new entry replaces or outranks those that say where this sender is trusted from
            networks = [one for known in lists.matching(origin.address) for one in known.networks]
            if is_tied and origin.client:
                networks.append(origin.client)
        return origin, lists.add(kind, [origin.address], backend().visitor, networks)[0]

    if not (added := for_chosen(add_sender)):
        return
    _confirm([listed for _, listed in added])
    if kind == "allow":
        held = [origin.id for origin, _ in added if origin.is_held]
        offer_release(held, None if g.user else added[0][1].user)


@pages.post("/lists/<any(allow, block):kind>/remove")
@action(then="/lists")
def remove(kind: Kind) -> None:
    entry = request.values.get("entry", "")
    backend().lists(request.values.get("user")).remove(kind, [entry])
    tell(f"Took {entry} off the {kind} list")


def _origin(id: str) -> _Origin:
    """Look in the history, and then in the quarantine: held mail may outlast its entry."""
    if entry := backend().history.find(id):
        sender, is_held = entry.author or entry.sender, entry.action == Action.QUARANTINED
        rules = [parse_reason(reason).rule for reason in entry.reasons]
        return _Origin(id, entry.subject, sender, entry.client, entry.recipients, is_held, rules)
    try:
        held = backend().held_mail().label(id)
    except NotHeld:
        raise SpamdError(f"there is no message {id}; it may have expired") from None
    client = xforward_value(held.xforward, "ADDR")
    return _Origin(id, held.subject, held.author or held.sender, client, held.recipients, True)


def _refuse_if_posing(origin: _Origin) -> None:
    """Spam often claims to be from its recipient, a colleague or a partner."""
    settings = backend().settings
    recipients = {user_of(address, settings.users) for address in origin.recipients}
    if (
        user_of(origin.address, settings.users) in recipients
        or split_address(origin.address)[1] in settings.our_domains
        or any(rule in _POSING for rule in origin.rules)
    ):
        raise SpamdError(
            f"nothing was blocked for {quoted([origin.subject])}: it may only pose as "
            f"{origin.address}, whose real mail would be junked. If you mean that, type it in "
            "on the lists"
        )


def _confirm(added: list[Listed]) -> None:
    first, entries = added[0], some([*dict.fromkeys(listed.entry for listed in added)], 2)
    whom = "" if g.user else f" for {first.user or 'everyone'}"
    if first.list == "block":
        tell(f"Blocked {entries}{whom}: their next mail counts as spam")
    else:
        networks = f", or comes from {some(first.networks, 2)}" if first.networks else ""
        tell(f"Allowed {entries}{whom}: mail passes if it proves to be theirs{networks}")
