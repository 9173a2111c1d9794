"""Who gets into the console, and what a page of another site can make a browser do there."""

import os
import select
import socket
from contextlib import ExitStack

import pytest

from spamd.console import login
from spamd.console.access import COOKIE
from spamd.console.app import create_app
from spamd.console.throttle import (
    FIRST_WAIT,
    FREE_ATTEMPTS,
    HourlyLimit,
    Throttle,
    TooManyAttempts,
    client_of,
)
from spamd.daemon.web import THREADS
from spamd.settings.schema import Network
from tests.support.browser import routes


def paths(app, method):
    found = [path for each, path, _ in routes(app) if each == method]
    assert len(found) > 5
    return found


def test_no_page_but_the_login_works_without_a_session(stranger):
    closed = [(m, path) for m, path, _ in routes(stranger.app) if path not in ("/login", "/user/")]

    answers = [
        (stranger.get if method == "GET" else stranger.post)(path) for method, path in closed
    ]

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


def test_wait_doubles_and_holds_for_one_client_only():
    now = 0
    throttle = Throttle(lambda: now)
    for _ in range(FREE_ATTEMPTS):
        throttle.attempt("192.0.2.1", lambda: False)
    now += FIRST_WAIT
    throttle.attempt("192.0.2.1", lambda: False)

    with pytest.raises(TooManyAttempts) as wait:
        throttle.attempt("192.0.2.1", lambda: True)

    assert wait.value.seconds == 2 * FIRST_WAIT
    assert throttle.attempt("192.0.2.2", lambda: True)


def test_hourly_limit_is_lifted_after_its_hour():
    now = 0
    limit = HourlyLimit(1, lambda: now)
    limit.use("office")
    with pytest.raises(TooManyAttempts, match="60 minutes"):
        limit.use("office")

    now += 3600
    limit.use("office")


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "client"),
    [
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        ("127.0.0.1", "198.51.100.1, 192.0.2.1", "192.0.2.1"),
        ("localhost", "192.0.2.1,10.0.0.7", "192.0.2.1"),
        ("127.0.0.1", "192.0.2.1, unknown", "127.0.0.1"),
        ("127.0.0.1", "", "127.0.0.1"),
        ("::ffff:127.0.0.1", "2001:db8::1:2", "2001:db8::/64"),
        ("::ffff:192.0.2.1", "", "192.0.2.1"),
    ],
)
def test_only_a_named_proxy_can_say_who_the_client_is(peer, forwarded_for, client):
    assert client_of(peer, forwarded_for, [Network("127.0.0.1"), Network("10.0.0.0/8")]) == client


def test_forms_of_another_site_are_refused(site, visit, stranger):
    stranger.log_in()
    foreign_token = visit(site).token()

    for path in paths(stranger.app, "POST"):
        assert stranger.client.post(path).status_code == 403
        assert stranger.post(path, csrf_token=foreign_token).status_code == 403
        assert (
            stranger.post(path, {"Origin": "http://localhost:1"}, csrf_token="").status_code == 403
        )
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


def test_pages_that_hang_hold_up_no_health_check(site):
    site.serve()
    (site.state_dir / "console").mkdir(exist_ok=True)
    os.mkfifo(site.state_dir / "console" / "password")  # every page reads it, and so waits
    with ExitStack() as stack:
        address = "127.0.0.1", site.http_port
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(THREADS)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")
        [turned_away, *_] = select.select(clients, [], [], 60)[0]

        assert b"the console is busy" in turned_away.makefile("rb").read()
        assert [site.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
