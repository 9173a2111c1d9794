"""The console in Chromium, from the real daemon: plain on SQLite, and behind TLS on Postgres."""

import re
import shutil
import smtplib
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from spamd.delivery.quarantine import Quarantine
from spamd.demo import sample
from tests.support.browser import PASSWORD, log_in, new_page, notices, press
from tests.support.daemon import GTUBE, Site
from tests.support.next_hop import NextHop
from tests.support.nginx import running_nginx
from tests.support.programs import wait_until
from tests.support.traffic import hold

SURELY = GTUBE + b"\r\n"
MARKUP = "<img src=/x onerror=alert(1)><a href=/y>z</a>"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def site(request, tmp_path_factory):
    """Holds spam for one recipient, and keeps every text, whatever the tests teach it."""
    folder = tmp_path_factory.mktemp("console")
    policy = {"recipients": {"strict@example.com": {"reject_threshold": 0.9}}}
    with Site(folder, policy=policy, history={"keep_text": "all"}) as site, ExitStack() as stack:
        site.url = f"http://127.0.0.1:{site.http_port}"
        if request.param == "postgres":
            site.configure(database=request.getfixturevalue("postgres").new_database())
            site.url = stack.enter_context(running_nginx(folder, site.http_port))
        site.train().run("password", stdin=PASSWORD.encode())
        yield site.serve()


@pytest.fixture(scope="module")
def next_hop(site):
    with NextHop(site.next_hop_port) as next_hop:
        yield next_hop


@pytest.fixture
def send(site, next_hop):
    """Returns the history's entry."""

    def send(raw, recipient, sender="offers@example.net"):
        known = len(site.events("message"))
        with smtplib.SMTP("127.0.0.1", site.smtp_port) as smtp:
            smtp.ehlo("client.example.net")
            smtp.docmd(f"MAIL FROM:<{sender}>")
            smtp.rcpt(recipient)
            assert smtp.data(raw)[0] == 250
        [logged] = wait_until(lambda: site.events("message")[known:])
        return wait_until(lambda: site.json("history", logged["id"]))[0]

    return send


@pytest.fixture
def page(browser, site):
    with new_page(browser, site.url) as page:
        page.goto("/check")
        log_in(page)
        yield page


def tab_to(page, target):
    for _ in range(100):
        page.keyboard.press("Tab")
        if target.evaluate("element => element == document.activeElement"):
            return
    pytest.fail(f"the keyboard cannot reach {target}")


def test_message_is_found_explained_corrected_and_the_correction_undone(site, page, send):
    entry = send(sample.spam(100), "sales@example.com")
    send(sample.spam(101), "other@example.com")
    [before] = site.json("status")

    page.get_by_role("link", name="History").click()
    page.get_by_role("searchbox").fill("Sales@example.com")
    press(page, "Search")
    expect(page.locator(".messages li")).to_have_count(1)
    page.get_by_role("link", name=entry["subject"]).click()
    expect(page.locator(".mail mark.spam").first).to_have_attribute("title", re.compile(r"In \d+"))

    press(page, "Mark as ham")
    expect(page.get_by_text("taught ham")).to_be_visible()
    wait_until(lambda: site.json("status")[0]["ham"] == before["ham"] + 1)

    page.goto("/training?teacher=console")
    page.get_by_role("button", name="Undo").first.click()
    page.get_by_role("alertdialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undid batch")
    assert site.json("history", entry["id"])[0]["taught_spam"] is None


def test_one_held_message_is_released_and_the_others_deleted(site, page, send, next_hop):
    wanted, *_ = [send(sample.spam(n) + SURELY, "strict@example.com") for n in (111, 112, 114)]
    delivered = len(next_hop.accepted)

    page.goto("/quarantine")
    page.locator(f"[value='{wanted['id']}']").check()
    press(page, "Release")
    expect(page.get_by_text("Released 1 message")).to_be_visible()
    [released] = next_hop.accepted[delivered:]
    assert released.recipients == ["strict@example.com"]
    assert released.headers["Subject"] == wanted["subject"]
    wait_until(lambda: site.json("history", wanted["id"])[0]["taught_spam"] is False)

    page.get_by_label("Select all").check()
    press(page, "Delete")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Nothing is held")).to_be_visible()
    assert site.json("quarantine", "list") == []


def tick(page, *ids):
    for id in ids:
        page.locator(f"[type=checkbox][value='{id}']").check()


def ticked(page):
    return set(page.locator("[name=id]:checked").evaluate_all("all => all.map(box => box.value)"))


def click_twice(page, button):
    """The second click comes once the first has been sent, and before its answer arrives."""
    session = page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 400, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", slow)
    button.evaluate("button => { button.click(); setTimeout(() => button.click(), 150) }")
    expect(page.locator(".notice[role]").first).to_be_visible()
    session.detach()


def test_back_keeps_the_ticks_on_their_messages_and_the_dialog_counts_them(site, page):
    for n in range(4):
        hold(site.settings, sample.spam(n), f"back{n}", f"Offer {n}")
    page.goto("/quarantine?q=Offer")
    tick(page, "back1", "back2")
    page.get_by_role("link", name="Offer 0").click()
    expect(page.get_by_role("heading", name="Offer 0")).to_be_visible()
    hold(site.settings, sample.spam(4), "back4", "Offer 4")
    page.context.add_cookies([{"name": "any", "value": "1", "url": page.url}])  # forces a new fetch

    page.go_back()
    expect(page.locator(".messages li")).to_have_count(5)
    assert ticked(page) == {"back1", "back2"}
    press(page, "Delete")
    dialog = page.get_by_role("alertdialog", name="Delete 2 messages?")
    dialog.get_by_role("button", name="Delete").click()

    expect(page.get_by_text("Deleted 2 messages")).to_be_visible()
    left = {id for id in Quarantine(site.settings).ids() if id.startswith("back")}
    assert left == {"back0", "back3", "back4"}


@pytest.mark.parametrize("path", ["/history", "/review"])
def test_back_keeps_the_ticks_on_their_verdicts(page, send, path):
    def arrive(n):
        head = f"Subject: Number {n} for {path}\r\n\r\n".encode()
        return send(head + sample.spam(130), "office@example.com")["id"]

    ids = [arrive(n) for n in range(2)]
    page.goto(path)
    tick(page, *ids)
    page.locator(".messages a").first.click()
    expect(page.locator(".facts")).to_be_visible()
    newest = arrive(2)
    page.context.add_cookies([{"name": "any", "value": "1", "url": page.url}])

    page.go_back()

    expect(page.locator(f"[value='{newest}']")).to_be_visible()
    assert ticked(page) == set(ids)


def test_double_click_on_a_row_teaches_that_row_alone(site, page, send):
    for n in (140, 141, 142):
        send(sample.spam(n), "office@example.com")
    page.goto("/review")
    first = page.locator(".messages li").first.get_by_role("button", name="Mark as spam")
    first.click()  # from now on a notice stands above the rows
    expect(page.get_by_text("Learned 1 message")).to_be_visible()
    forms = []
    page.on("request", lambda request: request.method == "POST" and forms.append(request.url))

    with page.expect_navigation(wait_until="domcontentloaded"):
        first.click()
    page.mouse.down()  # the second click, on the next page
    page.mouse.up()

    first.hover()
    assert len(forms) == 1


def test_double_click_releases_deletes_and_undoes_once_and_says_so(site, page, send, next_hop):
    for id in ("twice1", "twice2"):
        hold(site.settings, sample.spam(150), id)
    delivered = len(next_hop.accepted)
    site.run("learn", "--teacher", "twice", "--spam", "-", stdin=sample.spam(151))

    for path, name, notice in (
        ("/quarantine/twice1", "Release", "Released"),
        ("/quarantine/twice2", "Delete", "Deleted"),
        ("/training?teacher=twice", "Undo", "Undid"),
    ):
        page.goto(path)
        if name != "Release":
            press(page, name)
        click_twice(page, page.get_by_role("button", name=name).last)
        expect(page.locator(".notice[role]")).to_have_text([re.compile(notice)])
    assert len(next_hop.accepted) == delivered + 1


def test_check_forgets_the_upload_when_one_goes_back(page, tmp_path):
    file = tmp_path / "old.eml"
    file.write_bytes(b"Subject: Old\n\ntext")
    page.goto("/check")
    page.get_by_label("Or upload it").set_input_files(file)
    press(page, "Check")
    expect(page.get_by_role("heading", name="Old")).to_be_visible()

    page.go_back()
    page.get_by_label("Paste its source").fill("Subject: New\n\ntext")
    press(page, "Check")

    expect(page.get_by_role("heading", level=1)).to_have_text("New")


def test_markup_stays_text_and_every_page_fits_a_phone(page, send):
    head = f'From: "{MARKUP}" <a@example.net>\r\nSubject: {MARKUP} {"w" * 300}\r\n\r\n'
    raw = f"{head}{MARKUP} http://example.net/{'w' * 300}\r\n".encode() + SURELY
    id = send(raw, "strict@example.com", sender=f'"{MARKUP}"@example.net')["id"]
    page.set_viewport_size({"width": 360, "height": 700})

    for path in ("/history", f"/history/{id}", "/quarantine", f"/quarantine/{id}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, a[href='/y'], a[href^=http]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    expect(page.locator(".facts")).to_contain_text(f'"{MARKUP}"@example.net')
    expect(page.locator("div.mail").first).to_contain_text(MARKUP)
    for path in ("/", "/review", "/lists", "/training", "/training/1", "/check"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_keyboard_alone_reviews_a_message_and_logs_out(site, page, send):
    id = send(sample.spam(123), "office@example.com")["id"]

    tab_to(page, page.get_by_role("link", name="Review"))
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, page.locator(f"[value='{id}']"))
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Mark as ham", exact=True)).to_be_focused()
    tab_to(page, page.get_by_role("button", name="Mark as spam", exact=True))
    page.keyboard.press("Enter")

    expect(page.get_by_text("Learned 1 message as spam")).to_be_visible()
    expect(page.locator(f"[value='{id}']")).to_have_count(0)
    tab_to(page, page.get_by_role("button", name="Log out"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Password")).to_be_visible()
    assert site.get("/history")[0] == 303


def test_release_from_a_filtered_list_keeps_the_search_the_ticks_and_the_place(
    site, page, next_hop
):
    for n in range(30):
        hold(site.settings, sample.spam(n), f"place{n:02}", f"Parcel {n:02}")
    page.goto("/quarantine?q=parcel")
    tick(page, "place03")
    page.get_by_role("link", name="Parcel 05").scroll_into_view_if_needed()
    place = page.evaluate("scrollY")

    page.get_by_role("link", name="Parcel 05").click()
    press(page, "Release")

    expect(notices(page)).to_contain_text("“Parcel 05”")
    expect(notices(page)).to_be_in_viewport()
    expect(page.get_by_role("searchbox")).to_have_value("parcel")
    expect(page.locator("[value=place03]")).to_be_checked()
    assert page.evaluate("scrollY") == place
    assert place > 500


def test_marking_held_mail_as_ham_offers_its_release_and_the_history_tells(page, send, next_hop):
    entry = send(sample.spam(160) + SURELY, "strict@example.com")
    delivered = len(next_hop.accepted)
    page.goto(f"/history/{entry['id']}")

    press(page, "Mark as ham")
    notices(page).get_by_role("button", name="Release").click()

    expect(page.locator("ol.story")).to_contain_text(
        "Released for strict@example.com, by postmaster"
    )
    expect(page.get_by_role("link", name="Open in quarantine")).to_have_count(0)
    assert len(next_hop.accepted) == delivered + 1


def test_hanging_release_shows_progress_stops_early_and_holds_up_nothing(site, page, next_hop):
    ids = [f"hang{n}" for n in range(4)]
    for id in ids:
        hold(site.settings, sample.spam(170), id, "Hanging")
    next_hop.drop_connections()
    next_hop.stall_at("CONNECT")
    connections = next_hop.connections
    try:
        page.goto("/quarantine?q=hanging")
        page.get_by_label("Select all").check()
        page.get_by_role("button", name="Release", exact=True).evaluate(
            "button => [0, 200, 400, 600].map(ms => setTimeout(() => button.click(), ms))"
        )
        assert next_hop.stalled.wait(60)
        assert [site.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        expect(page.get_by_role("heading", name="Releasing 4 messages")).to_be_visible()
        next_hop.drop_connections()

        expect(notices(page)).to_contain_text(re.compile("“Hanging” stays in quarantine.*3 more"))
    finally:
        next_hop.recover()
    assert next_hop.connections == connections + 1
    expect(page.locator("[name=id]:checked")).to_have_count(4)


def test_action_after_the_session_ended_leads_back_and_says_nothing_was_done(site, page):
    hold(site.settings, sample.spam(180), "late", "Late")
    page.goto("/quarantine?q=late")
    tick(page, "late")
    older, oldest = page.context.new_page(), page.context.new_page()
    older.goto("/quarantine/late")
    oldest.goto("/check")
    shutil.rmtree(site.state_dir / "console" / "sessions")

    press(page, "Release")
    log_in(page)
    expect(notices(page)).to_contain_text("nothing was done")
    expect(page.get_by_role("searchbox")).to_have_value("late")
    expect(page.locator("[name=id][value=late]")).to_be_checked()

    press(older, "Release")
    expect(notices(older)).to_contain_text("nothing was done")
    assert "late" in Quarantine(site.settings)
    press(oldest, "Log out")
    expect(oldest.get_by_label("Password")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Password")).to_be_visible()
