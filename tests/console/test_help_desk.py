"""A postmaster's tickets, from end to end: Postfix, spamd on Postgres, Dovecot, nginx, Chromium."""

import re
import shutil
import ssl
from contextlib import ExitStack, closing
from email import message_from_bytes, policy
from http.client import HTTPSConnection
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from spamd.console.app import create_app
from spamd.console.throttle import FREE_ATTEMPTS
from spamd.operations import links
from tests.support.browser import PASSWORD, log_in, new_page, notices, press, routes
from tests.support.daemon import GTUBE, Site
from tests.support.dovecot import running_dovecot
from tests.support.nginx import running_nginx
from tests.support.postfix import Postfix
from tests.support.programs import wait_until


@pytest.fixture(scope="module")
def office(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("office")
    with ExitStack() as stack:
        site = stack.enter_context(Site(folder, database=postgres.new_database()))
        url = stack.enter_context(running_nginx(folder, site.http_port))
        site.configure(
            http={"public_url": url, "trusted_proxies": ["127.0.0.1"]},
            policy={"reject_threshold": 0.99999},
            quarantine={"digest_hours": []},
        )
        site.train().run("password", stdin=PASSWORD.encode())
        dovecot = stack.enter_context(running_dovecot(shutil.which("true")))
        to_dovecot = f"default_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\n"
        postfix = stack.enter_context(Postfix.filtering(site.serve(), main=to_dovecot))
        yield SimpleNamespace(site=site, url=url, dovecot=dovecot, postfix=postfix)


@pytest.fixture
def page(browser, office):
    with new_page(browser, office.url) as page:
        yield page


def send(office, subject, *users, sender="shop@example.net", text=GTUBE):
    """Return the message's entry in the history. With the usual text, it is held."""
    to = [f"{user}@example.com" for user in users]
    head = f"From: The Shop <{sender}>\r\nTo: {', '.join(to)}\r\nSubject: {subject}\r\n\r\n"
    known = len(office.site.events("message"))
    office.postfix.deliver(head.encode() + text + b"\r\n", to, sender)
    logged = wait_until(lambda: office.site.events("message")[known:])[0]
    return wait_until(lambda: office.site.json("history", logged["id"]))[0]


def inbox(office, user):
    office.postfix.wait_until_empty()
    found = [
        message_from_bytes(raw, policy=policy.default) for raw in office.dovecot.messages(user)
    ]
    return {message["Subject"]: message.get_content() for message in found}


def link_in(text):
    return re.search(r"https://\S+", text)[0]


def test_digest_leads_a_user_to_their_held_mail_and_only_the_button_releases_it(office, page):
    id = send(office, "<b>Invoice</b> 17", "office", "legal")["id"]

    office.site.run("quarantine", "digest")
    [digest] = inbox(office, "office").values()
    page.goto(link_in(digest))
    for link in page.locator("a[href^='/user/']").evaluate_all("all => all.map(a => a.href)"):
        assert "legal@" not in page.request.get(link).text()  # as a scanner would
    assert len(inbox(office, "office")) == 1
    page.get_by_role("button", name="Release: <b>Invoice</b> 17").click()

    expect(page.get_by_text("Nothing is held for you")).to_be_visible()
    assert "<b>Invoice</b> 17" in inbox(office, "office")
    assert "<b>Invoice</b> 17" not in inbox(office, "legal")
    page.goto("/history?q=the+shop+invoice")
    log_in(page)
    page.get_by_role("link", name="Invoice").click()
    expect(page.locator("ol.story")).to_contain_text("Released for office@example.com, by office@")
    page.get_by_role("link", name="Open in quarantine").click()
    press(page, "Release")
    expect(notices(page)).to_contain_text("to legal@example.com")
    assert "<b>Invoice</b> 17" in inbox(office, "legal")
    assert office.site.json("history", id)[0]["action"] == "released"


def test_user_asks_for_a_link_and_stops_a_sender_for_themselves(office, page):
    def news(number, user):
        return send(
            office, f"News {number}", user, sender="news@example.org", text=b"Lunch at noon"
        )

    news(1, "sales")
    page.goto("/user")
    page.get_by_label("Your mail address").fill("Sales@example.com")
    press(page, "Mail me a link")
    page.goto(
        link_in(wait_until(lambda: inbox(office, "sales").get("Your link to the mail filter")))
    )
    page.get_by_role("link", name="Recent mail").first.click()
    page.get_by_role("link", name="News 1").click()
    press(page, "Block sender")

    expect(notices(page)).to_contain_text("Blocked news@example.org")
    wait_until(lambda: news(2, "sales")["rule"] == "block-sender news@example.org")
    assert news(3, "press")["rule"] is None
    assert "/user/" not in (office.site.folder / "access.log").read_text()


def test_every_route_refuses_another_users_ids_and_an_expired_or_altered_link(
    office, page, monkeypatch
):
    settings = office.site.settings
    own, theirs = (send(office, f"For {user}", user)["id"] for user in ("travel", "accounts"))
    good = links.link_for(settings, "travel@example.com").removesuffix("/quarantine")
    name = links.link_for(settings, "accounts@example.com").split("/user/")[1].partition(".")[0]
    altered = re.sub(r"(?<=/user/)[^.]+", name, good)
    monkeypatch.setattr(links, "LINK_DAYS", -1)
    expired = links.link_for(settings, "travel@example.com").removesuffix("/quarantine")
    page.goto(good)
    token = page.locator("[name=csrf_token]").first.input_value()
    lists = office.site.json("lists")

    def fetch(root, method, path, id):
        form = {"csrf_token": token, "id": id, "user": "accounts@example.com"}
        script = """async ([url, method, form]) => {
            const answer = await fetch(url, {method, body: form && new URLSearchParams(form)});
            return [answer.status, await answer.text()];
        }"""
        return page.evaluate(script, [root + path, method, form if method == "POST" else None])

    page.route("/blank", lambda route: route.fulfill(body="", content_type="text/html"))
    page.goto("/blank")  # our own pages let no script fetch anything
    app = create_app(settings)
    for method, path, is_open in routes(app, theirs):
        status, text = fetch(good, method, path, theirs)
        assert "accounts" not in text, path
        assert status == (200 if path == "/" or (is_open and theirs not in path) else 404), path
    for root, id, why in ((expired, own, "has expired"), (altered, theirs, "does not work")):
        for method, path, _ in routes(app, id):
            status, text = fetch(root, method, path, id)
            assert (status, why in text) == (403, True), path

    assert {own, theirs} <= {held["id"] for held in office.site.json("quarantine", "list")}
    assert office.site.json("lists") == lists
    assert not {"For travel", "For accounts"} & {
        *inbox(office, "travel"),
        *inbox(office, "accounts"),
    }


def test_behind_the_proxy_one_clients_guesses_lock_out_nobody_else(office):
    tls = ssl.create_default_context(cafile=office.site.folder / "fullchain.pem")

    def request(client, method, path, body=None, headers=()):
        address = urlsplit(office.url).netloc
        with closing(HTTPSConnection(address, context=tls, source_address=(client, 0))) as https:
            https.request(method, path, body, dict(headers))
            answer = https.getresponse()
            return answer.status, answer.getheader("Set-Cookie"), answer.read().decode()

    def log_in_from(client, password, claiming="192.0.2.1"):
        _, cookie, text = request(client, "GET", "/login")
        form = {"csrf_token": re.search(r'token" value="(\w+)', text)[1], "password": password}
        headers = {
            "Cookie": cookie.partition(";")[0],
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Forwarded-For": claiming,
        }
        return request(client, "POST", "/login", urlencode(form), headers)[0]

    for n in range(FREE_ATTEMPTS):
        assert log_in_from("127.0.0.2", "wrong", claiming=f"192.0.2.{n}") == 403

    assert (log_in_from("127.0.0.2", PASSWORD), log_in_from("127.0.0.3", PASSWORD)) == (429, 303)
    outside = {
        path: request("127.0.0.9", "GET", path)[0] for path in ("/login", "/metrics", "/user")
    }
    assert outside == {"/login": 403, "/metrics": 403, "/user": 200}
