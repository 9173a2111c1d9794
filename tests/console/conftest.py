import re

import pytest

from spamd.console.app import create_app
from spamd.console.login import Login

PASSWORD = "a password for tests"


class Visitor:
    """A browser without a screen, which sends a form with the token that the page gave it."""

    def __init__(self, app):
        self.app = app
        self.client = app.test_client()
        self.get = self.client.get

    def token(self):
        page = self.get("/login", follow_redirects=True)
        return re.search(r'name="csrf_token" value="(\w+)"', page.text)[1]

    def post(self, path, headers=None, **form):
        return self.client.post(path, data={"csrf_token": self.token(), **form}, headers=headers)

    def submit(self, path, **form):
        """The text of the page that a form leads to."""
        answer = self.post(path, **form)
        return (self.get(answer.location) if answer.location else answer).text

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
