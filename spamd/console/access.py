"""Who gets in: the postmaster's login and logout, and the checks that every request must pass.

A request needs a known host name, a session or a user's link, and for a form the proof that it is
ours. Afterwards `g.logged_in` says that it is the postmaster, or `g.user` which user it is.
"""

import hashlib
import hmac
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Blueprint, Flask, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from spamd.console import users
from spamd.console.backend import backend
from spamd.console.forms import complain, go_on, go_to, here
from spamd.console.throttle import TooManyAttempts
from spamd.logs import log

COOKIE = "spamd_session"
OPEN_TO_ALL = ("static", "access.login", "access.logout", "users.ask_for_link")
SMALL_FORM_BYTES = 64 * 1024  # for all but the postmaster, who uploads messages

# Nothing runs, styles or loads unless it is a file of ours, whatever a message gets into a page.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

pages = Blueprint("access", __name__)


@pages.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if g.logged_in:
        return go_on()
    if not backend().login.password_hash():
        return render_template("no_password.html")
    if request.method != "POST":
        return render_template("login.html")

    client, password = backend().client, request.form.get("password", "")
    try:
        is_right = backend().guesses.attempt(client, lambda: backend().login.is_password(password))
    except TooManyAttempts as wait:
        return render_template("login.html", problem=str(wait)), 429, wait.headers
    if not is_right:
        log.warning("login_failed", client=client)
        return render_template("login.html", problem="That is not the password."), 403
    log.info("login", client=client)
    g.new_token = backend().login.open_session()
    if "interrupted" in request.values:
        complain(["your session had ended, so nothing was done; please try again"])
    return go_on()


@pages.post("/logout")
def logout() -> Response:
    backend().login.close_session(request.cookies.get(COOKIE, ""))
    return go_to("/login")


def add_checks(app: Flask) -> None:
    for check in (_check_host, _check_visitor, _check_form):
        app.before_request(check)
    app.after_request(_protect)
    app.add_template_global(csrf_token)


def csrf_token() -> str:
    """Derive a form's token from the user's link or the cookie, which no other site can read."""
    secret = request.script_root or g.get("new_token") or request.cookies.get(COOKIE)
    if not secret:
        secret = g.new_token = secrets.token_urlsafe()
    return hmac.new(secret.encode(errors="replace"), b"form", hashlib.sha256).hexdigest()


def _check_host() -> None:
    """A site that points its own name at us (DNS rebinding) cannot make a browser send ours."""
    g.logged_in, g.user = False, None
    http = backend().settings.http
    public = urlsplit(http.public_url or "").netloc
    known = {_host_name(name) for name in ("localhost", str(http.listen), public, *http.host_names)}
    name = _host_name(request.headers.get("Host", ""))
    if not (name and name in known) and not _is_ip_address(name):
        abort(421, f"To reach the console as “{name}”, add that name to http.host_names.")


def _host_name(host: str) -> str:
    try:
        return (urlsplit(f"//{host}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_ip_address(name: str) -> bool:
    try:
        return bool(ip_address(name).version)
    except ValueError:
        return False


def _check_visitor() -> ResponseReturnValue | None:
    if request.script_root:
        return users.admit()
    g.logged_in = backend().login.has_session(request.cookies.get(COOKIE, ""))
    if g.logged_in or request.endpoint in OPEN_TO_ALL:
        return None
    if request.method == "POST":
        return redirect(url_for("access.login", next=_page_of_form(), interrupted=1), 303)
    return redirect(url_for("access.login", next=here() if here() != "/" else None), 303)


def _check_form() -> Response | None:
    if request.method != "POST":
        return None
    if not g.logged_in:
        request.max_content_length = SMALL_FORM_BYTES
    # Cookies do not tell ports apart, so also believe a browser that says another page sent it.
    sent_from = request.headers.get("Sec-Fetch-Site")
    given = request.form.get("csrf_token", "").encode(errors="replace")
    is_current = hmac.compare_digest(given, csrf_token().encode())
    if is_current and sent_from in (None, "same-origin", "none"):
        return None

    # Browsers send Sec-Fetch-Site only over TLS or to localhost, but always an Origin.
    origin = request.headers.get("Origin", "").partition("://")[2]
    if not (sent_from == "same-origin" if sent_from else origin == request.host):
        abort(403, "This form is out of date or came from another site. Go back and reload it.")
    # The form is ours, from a tab that was opened before the last login.
    if request.endpoint == "access.logout" or (request.endpoint == "access.login" and g.logged_in):
        return None
    complain(["that page was out of date, so nothing was done; please try again"])
    return go_to(_page_of_form())


def _page_of_form() -> str:
    """Return the path of the page on which a form was sent, which the browser names."""
    page = "/" + (request.referrer or "").partition("://")[2].partition("/")[2]
    return page.removeprefix(request.script_root)


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if token := g.get("new_token"):
        # Behind a proxy only the browser knows about TLS, and says so when it sends the login form.
        secure = request.headers.get("Origin", "").startswith("https://")
        response.set_cookie(COOKIE, token, httponly=True, samesite="Lax", secure=secure)
    return response
