"""Who gets in: the login and logout pages, and the checks that every request must pass.

A request needs a known host name, a session, and for a form the proof that it is ours.
"""

import hashlib
import hmac
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Blueprint, Flask, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from spamd.console.backend import backend
from spamd.console.forms import go_on
from spamd.console.login import TooManyAttempts
from spamd.logs import log
from spamd.text import counted

COOKIE = "spamd_session"
OPEN_TO_ALL = ("static", "access.login")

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

    client, password = request.remote_addr or "", request.form.get("password", "")
    try:
        is_right = backend().throttle.attempt(client, lambda: backend().login.is_password(password))
    except TooManyAttempts as wait:
        problem = f"Too many attempts. Try again in {counted(wait.seconds, 'second')}."
        headers = {"Retry-After": str(wait.seconds)}
        return render_template("login.html", problem=problem), 429, headers
    if not is_right:
        log.warning("login_failed", client=client)
        return render_template("login.html", problem="That is not the password."), 403
    log.info("login", client=client)
    g.new_token = backend().login.open_session()
    return go_on()


@pages.post("/logout")
def logout() -> ResponseReturnValue:
    backend().login.close_session(request.cookies[COOKIE])
    return go_on("/login")


def add_checks(app: Flask) -> None:
    for check in (_check_host, _check_session, _check_form):
        app.before_request(check)
    app.after_request(_protect)
    app.add_template_global(csrf_token)


def csrf_token() -> str:
    """Derive a form's token from the cookie, which another site cannot read."""
    token = g.get("new_token") or request.cookies.get(COOKIE)
    if not token:
        token = g.new_token = secrets.token_urlsafe()
    return hmac.new(token.encode(errors="replace"), b"form", hashlib.sha256).hexdigest()


def _check_host() -> None:
    """A site that points its own name at us (DNS rebinding) cannot make a browser send ours."""
    http = backend().settings.http
    known = {_host_name(name) for name in ("localhost", str(http.listen), *http.host_names)}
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


def _check_session() -> Response | None:
    g.logged_in = backend().login.has_session(request.cookies.get(COOKIE, ""))
    if g.logged_in or request.endpoint in OPEN_TO_ALL:
        return None
    wanted = request.full_path.rstrip("?") if request.method == "GET" else "/"
    return redirect(url_for("access.login", next=wanted if wanted != "/" else None), 303)


def _check_form() -> None:
    if request.method != "POST":
        return
    if not g.logged_in:
        request.max_content_length = 64 * 1024
    # Cookies do not tell ports apart, so also believe a browser that says another page sent it.
    is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    given = request.form.get("csrf_token", "").encode(errors="replace")
    if not (is_ours and hmac.compare_digest(given, csrf_token().encode())):
        abort(403, "This form is out of date or came from another site. Go back and reload it.")


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if token := g.get("new_token"):
        # Behind a proxy only the browser knows about TLS, and says so when it sends the login form.
        secure = request.headers.get("Origin", "").startswith("https://")
        response.set_cookie(COOKIE, token, httponly=True, samesite="Lax", secure=secure)
    return response
