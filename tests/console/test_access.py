"""Who gets into the console, and what a page of another site can make a browser do there."""

import re

import pytest

from spamd.console import login
from spamd.console.access import COOKIE
from spamd.console.app import create_app
from spamd.console.login import FIRST_WAIT, FREE_ATTEMPTS, Throttle, TooManyAttempts


def routes(app, method):
    """Every address but the login's and the style sheets', so that no new page is forgotten."""
    rules = [r for r in app.url_map.iter_rules() if r.endpoint not in ("static", "access.login")]
    paths = [re.sub(r"<any.*?>", "ham", rule.rule) for rule in rules if method in rule.methods]
    assert len(paths) > 5
    return [re.sub(r"<.*?>", "1", path) for path in paths]


def test_no_page_but_the_login_works_without_a_session(stranger):
    answers = [stranger.get(path) for path in routes(stranger.app, "GET")]
    answers += [stranger.post(path) for path in routes(stranger.app, "POST")]

    assert {(a.status_code, a.location.partition("?")[0]) for a in answers} == {(303, "/login")}


def test_until_a_password_is_set_the_page_says_how_and_nothing_opens_it(site, stranger):
    token = stranger.token()
    site.run("password", "--remove")

    answer = stranger.client.post("/login", data={"csrf_token": token, "password": ""})

    assert "spamd password" in answer.text
    assert not stranger.is_logged_in()


def test_new_password_is_stored_hashed_and_ends_sessions(site, stranger):
    stranger.log_in()
    assert stranger.is_logged_in()

    site.run("password", stdin="cafe\u0301 au lait\n".encode())

    assert not stranger.is_logged_in()
    assert stranger.log_in().status_code == 403
    assert stranger.log_in("caf\u00e9 au lait").status_code == 303
    stored = site.state_dir / "console" / "password"
    assert stored.read_text().startswith("scrypt:")
    assert stored.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("password", [b"", b"short", b"not text \xff"])
def test_unfit_password_is_refused(trained_site, password):
    done = trained_site.run("password", stdin=password, check=False)

    assert done.returncode == 1
    assert b"a password must" in done.stderr


@pytest.mark.parametrize(("listen", "reached"), [("0.0.0.0", "localhost"), ("[::1]", "[::1]")])
def test_password_command_names_an_address_that_a_browser_can_open(site, listen, reached):
    site.state_dir.mkdir()
    done = site.configure(http={"listen": f"{listen}:9783"}).run("password", stdin=b"long enough")

    assert f"http://{reached}:9783/" in done.stdout.decode()


@pytest.mark.parametrize("stored", [b"unknown$salt$hash", b"scrypt$salt$\xff"])
def test_damaged_password_lets_nobody_in_and_says_how_to_mend_it(site, stranger, stored):
    (site.state_dir / "console" / "password").write_bytes(stored)

    assert "is damaged" in stranger.submit("/login", password="any", next="/login")
    assert not stranger.is_logged_in()


def test_cookie_is_worthless_before_the_login_and_after_the_logout(stranger):
    stranger.token()
    before = stranger.client.get_cookie(COOKIE).value
    stranger.log_in()
    during = stranger.client.get_cookie(COOKIE).value
    stranger.client.set_cookie(COOKIE, before)
    assert not stranger.is_logged_in()

    stranger.client.set_cookie(COOKIE, during)
    stranger.post("/logout")
    stranger.client.set_cookie(COOKIE, during)
    assert not stranger.is_logged_in()


def test_session_outlasts_a_reload_but_not_its_time(site, stranger, monkeypatch):
    stranger.log_in()
    reloaded = create_app(site.settings).test_client()
    reloaded.set_cookie(COOKIE, stranger.client.get_cookie(COOKIE).value)
    assert reloaded.get("/check").status_code == 200

    monkeypatch.setattr(login, "SESSION_SECONDS", 0)
    assert not stranger.is_logged_in()


def test_cookie_is_kept_from_scripts_and_behind_tls_from_plain_http(stranger):
    answer = stranger.log_in(headers={"Origin": "https://localhost"})

    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))


def test_guessing_locks_out_even_the_right_password(stranger):
    statuses = [stranger.log_in("wrong").status_code for _ in range(FREE_ATTEMPTS)]
    locked = stranger.log_in()

    assert (set(statuses), locked.status_code) == ({403}, 429)
    assert not stranger.is_logged_in()


def test_wait_doubles_and_holds_for_one_network_only():
    now = 0
    throttle = Throttle(lambda: now)
    for host in range(FREE_ATTEMPTS):
        throttle.attempt(f"2001:db8::{host}", lambda: False)
    now += FIRST_WAIT
    throttle.attempt("2001:db8::a", lambda: False)

    with pytest.raises(TooManyAttempts) as wait:
        throttle.attempt("2001:db8::b", lambda: True)

    assert wait.value.seconds == 2 * FIRST_WAIT
    assert throttle.attempt("2001:db8:1::1", lambda: True)


def test_forms_of_another_site_are_refused(site, visit, stranger):
    stranger.log_in()
    foreign_token = visit(site).token()

    for path in [*routes(stranger.app, "POST"), "/login"]:
        assert stranger.client.post(path).status_code == 403
        assert stranger.post(path, csrf_token=foreign_token).status_code == 403
        assert stranger.post(path, {"Sec-Fetch-Site": "same-site"}).status_code == 403


def test_only_known_host_names_are_served(site, visit):
    visitor = visit(site.configure(http={"host_names": ["Spam.example.com"]}))

    def status(host):
        return visitor.get("/login", headers={"Host": host}).status_code

    for host in ("localhost:9783", "127.0.0.1", "[::1]:9783", "spam.example.com.:443"):
        assert status(host) == 200, host
    for host in ("example.net", "localhost.example.net", "127.0.0.1.example.net"):
        assert status(host) == 421, host


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/history?q=a", "/history?q=a"),
        ("//example.net", "/"),
        ("/\\example.net", "/"),
        ("/\t/example.net", "/"),
        ("https://example.net", "/"),
    ],
)
def test_login_leads_on_only_to_our_own_pages(stranger, wanted, reached):
    assert stranger.log_in(next=wanted).location == reached


def test_every_answer_has_the_strict_policy_and_is_not_cached(stranger):
    for path in ("/login", "/nowhere", "/static/nothing.css"):
        policy = stranger.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';")
        assert "unsafe" not in policy
    assert stranger.get("/login").headers["Cache-Control"] == "no-store"
