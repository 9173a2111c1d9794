"""Log in and out."""

from flask import Blueprint, g, render_template, request
from flask.typing import ResponseReturnValue

from spamd.console.guards import COOKIE
from spamd.console.site import go_on, site
from spamd.console.throttle import TooManyAttempts
from spamd.logs import log
from spamd.text import counted

pages = Blueprint("door", __name__)


@pages.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if g.logged_in:
        return go_on()
    if not site().login.password_hash():
        return render_template("no_password.html")
    if request.method != "POST":
        return render_template("login.html")

    client, password = request.remote_addr or "", request.form.get("password", "")
    try:
        is_right = site().throttle.attempt(client, lambda: site().login.is_password(password))
    except TooManyAttempts as wait:
        problem = f"Too many attempts. Try again in {counted(wait.seconds, 'second')}."
        headers = {"Retry-After": str(wait.seconds)}
        return render_template("login.html", problem=problem), 429, headers
    if not is_right:
        log.warning("login_failed", client=client)
        return render_template("login.html", problem="That is not the password."), 403
    log.info("login", client=client)
    g.new_token = site().login.open_session()
    return go_on()


@pages.post("/logout")
def logout() -> ResponseReturnValue:
    site().login.close_session(request.cookies[COOKIE])
    return go_on("/login")
