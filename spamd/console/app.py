"""The console as a WSGI application. The daemon's web process serves it."""

import secrets

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from spamd.console import (
    access,
    check,
    history,
    lists,
    overview,
    quarantine,
    training,
    users,
    wording,
)
from spamd.console.backend import Backend
from spamd.console.forms import cause_of, complain, form_id, go_on, here, same_page
from spamd.errors import SpamdError
from spamd.logs import log
from spamd.operations.links import LINK_DAYS
from spamd.settings.schema import Settings
from spamd.text import counted

UPLOAD_BYTES = 32 * 1024 * 1024


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__)
    app.extensions["backend"] = Backend(settings)
    app.config.update(
        MAX_CONTENT_LENGTH=UPLOAD_BYTES,
        MAX_FORM_MEMORY_SIZE=UPLOAD_BYTES,
        # Flask's own cookie only carries a notice to the next page; `login` keeps the sessions.
        SECRET_KEY=secrets.token_bytes(),
        SESSION_COOKIE_NAME="spamd_notice",
        SESSION_COOKIE_SAMESITE="Lax",
    )
    app.jinja_options = {
        "finalize": wording.harmless,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    for helper in (counted, *wording.FILTERS):
        app.add_template_filter(helper)
    app.jinja_env.globals.update(
        settings=settings, here=here, same_page=same_page, form_id=form_id, link_days=LINK_DAYS
    )
    access.add_checks(app)
    for module in (access, users, overview, history, quarantine, lists, training, check):
        app.register_blueprint(module.pages)
    app.register_error_handler(Exception, _explain)
    app.wsgi_app = users.below_links(app.wsgi_app)  # type: ignore[method-assign,assignment]
    return app


def _explain(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        status, title, detail = error.code or 500, error.name, error.description
    elif isinstance(error, SpamdError | OSError):
        if request.method == "POST":
            complain([cause_of(error)])
            return go_on()
        status, title, detail = 503, "This page cannot be shown", cause_of(error)
    else:
        log.error("console_failed", path=request.path, exception=error)
        status, title, detail = 500, "Something went wrong", "The daemon's log has the details."
    return render_template("error.html", title=title, detail=detail), status
