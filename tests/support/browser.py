"""Drive the console in Chromium, and walk every route that a user's link opens."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from spamd.console.users import OPEN_TO_USERS

PASSWORD = "a password for tests"
PATIENCE = 60_000  # milliseconds


@contextmanager
def new_page(browser, base_url):
    """A script that fails, or anything that the content security policy blocks, fails the test."""
    with browser.new_context(base_url=base_url, ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE)
        page, errors = context.new_page(), []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert [error for error in errors if "responded with a status of 40" not in error] == []


def log_in(page):
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def notices(page):
    return page.locator(".notices")


def routes(app, id="1"):
    """Each method and path but the style sheets', with whether users may have it."""
    return [
        (
            method,
            re.sub("<.*?>", id, re.sub(r"<int.*?>", "1", path)),
            rule.endpoint in OPEN_TO_USERS,
        )
        for rule in app.url_map.iter_rules()
        if rule.endpoint != "static"
        for path in _each_choice(rule.rule)
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
    ]


def _each_choice(rule):
    choices = re.search(r"<any\((.*?)\).*?>", rule)
    return [rule.replace(choices[0], c) for c in choices[1].split(", ")] if choices else [rule]
