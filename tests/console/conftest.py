import re

import pytest
from playwright.sync_api import expect, sync_playwright

from spamd.console.app import create_app
from spamd.console.login import Login
from tests.support.browser import PASSWORD, PATIENCE
from tests.support.postgres import database_url, postgres, postgres_url  # noqa: F401
from tests.support.programs import require

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class Visitor:
    """A browser without a screen, which sends a form with the token that the page gave it."""

    def __init__(self, app, root=""):
        """`root` is the path of a user's link."""
        self.app, self.root = app, root
        self.client = app.test_client()

    def get(self, path, **options):
        return self.client.get(self.root + path, **options)

    def token(self):
        page = self.get("/lists" if self.root else "/login?next=/check", follow_redirects=True)
        return re.search(r'name="csrf_token" value="(\w+)"', page.text)[1]

    def post(self, path, headers=None, **form):
        if "csrf_token" not in form:
            form["csrf_token"] = self.token()
        return self.client.post(self.root + path, data=form, headers=headers)

    def submit(self, path, **form):
        """The text of the page that a form leads to."""
        answer = self.post(path, **form)
        return (self.client.get(answer.location) if answer.location else answer).text

    def as_user(self, link):
        return Visitor(self.app, re.search("/user/[^/]+", link)[0])

    def log_in(self, password=PASSWORD, **form):
        return self.post("/login", password=password, **form)

    def is_logged_in(self):
        return self.get("/check").status_code == 200


@pytest.fixture
def visit():
    """Makes a Visitor to a site's console, whose password is set."""

    def visit(site):
        if not (login := Login(site.settings)).password_hash():
            login.set_password(PASSWORD)
        return Visitor(create_app(site.settings))

    return visit


@pytest.fixture
def stranger(site, visit):
    return visit(site)


@pytest.fixture
def postmaster(trained_site, visit):
    visitor = visit(trained_site)
    visitor.log_in()
    return visitor


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium", "chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
