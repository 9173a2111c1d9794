"""A user's link opens their own mail and lists, and nothing of anyone else's."""

import re
import threading

import pytest

from spamd.console.backend import LINKS_FOR_A_CLIENT, LINKS_FOR_A_USER
from spamd.delivery.quarantine import Quarantine
from spamd.demo import sample
from spamd.filtering.decision import Action
from spamd.operations.links import link_for
from tests.support.browser import routes
from tests.support.next_hop import NextHop
from tests.support.traffic import hold, remember

OWN, OTHER = "office@example.com", "legal@example.com"


def mail(subject, to=OWN):
    head = f"From: Shop <shop@example.net>\r\nTo: {to}\r\nSubject: {subject}\r\n\r\n"
    return head.encode() + sample.spam(100).partition(b"\r\n\r\n")[2]


def arrive(site, subject, *recipients):
    """Leave a message in the history and the quarantine, and return its id."""
    raw = mail(subject, ", ".join(recipients))
    [id] = remember(site.settings, raw, recipients=recipients, action=Action.QUARANTINED)
    hold(site.settings, raw, id, subject, recipients=recipients)
    return id


@pytest.fixture
def trained_site(trained_site):
    return trained_site.configure(http={"public_url": "http://localhost"})


@pytest.fixture
def user(trained_site, postmaster):
    return postmaster.as_user(link_for(trained_site.settings, OWN))


def ask_for_link(visitor, address, headers=None):
    before = set(threading.enumerate())
    answer = visitor.post("/user/", headers, address=address)
    for thread in set(threading.enumerate()) - before:
        if "_mail_link" in thread.name:
            thread.join()
    return answer


def test_no_route_shows_or_changes_what_is_another_users(trained_site, postmaster, user):
    theirs = arrive(trained_site, "Confidential", OTHER)
    postmaster.submit("/lists/block", entry="private.example", user=OTHER)
    form = {"id": theirs, "user": OTHER, "entry": "private.example"}
    before = trained_site.json("lists", "--user", OTHER)

    with NextHop(trained_site.next_hop_port) as next_hop:
        for method, path, is_open in routes(user.app, theirs):
            if not is_open and path != "/":
                assert user.client.open(user.root + path, method=method).status_code == 404, path
            elif method == "POST":
                assert "Confidential" not in user.submit(path, **form), path
            else:
                for query in ("", f"?q={theirs}", "?q=shop"):
                    page = user.get(path + query, follow_redirects=True).text
                    assert not re.search(f"Confidential|{OTHER}", page), path

    assert next_hop.accepted == []
    assert Quarantine(trained_site.settings).label(theirs).recipients == [OTHER]
    assert trained_site.json("lists", "--user", OTHER) == before
    assert {row["user"] for row in trained_site.json("lists")} <= {OWN, OTHER}


def test_shared_message_never_names_its_other_recipient(trained_site, postmaster, user):
    id = arrive(trained_site, "Shared", OTHER, OWN)
    trained_site.run(
        "learn", "--user", OTHER, "--ham", "-", stdin=mail("Shared", f"{OTHER}, {OWN}")
    )
    assert OTHER in postmaster.get(f"/quarantine/{id}").text

    for path in ("/quarantine", "/history", f"/quarantine/{id}", f"/history/{id}"):
        page = user.get(path).text
        assert ("Shared" in page, "legal" in page) == (True, False), path
    for path in ("/quarantine", "/history"):
        for term in (OTHER, "legal"):
            assert "Shared" not in user.get(f"{path}?q={term}").text


def test_what_a_user_releases_or_deletes_stays_held_for_the_others(trained_site, user):
    wanted, unwanted = (arrive(trained_site, name, OTHER, OWN) for name in ("Wanted", "Unwanted"))

    with NextHop(trained_site.next_hop_port) as next_hop:
        assert f"to {OWN}: “Wanted”" in user.submit("/quarantine/release", id=wanted)
    assert "Nothing is held for you" in user.submit("/quarantine/delete", id=unwanted)

    assert next_hop.served() == [OWN]
    for id in (wanted, unwanted):
        assert Quarantine(trained_site.settings).label(id).recipients == [OTHER]


def test_users_button_blocks_a_sender_for_them_alone(trained_site, user):
    id = arrive(trained_site, "Offer", OWN)

    assert "Blocked shop@example.net:" in user.submit("/lists/block/senders", id=id)

    [listed] = trained_site.json("lists")
    assert (listed["entry"], listed["list"], listed["user"]) == ("shop@example.net", "block", OWN)
    assert "Nobody is listed" in user.submit("/lists/block/remove", entry="shop@example.net")


def test_postmasters_session_adds_nothing_to_a_link(trained_site, postmaster, user):
    theirs = arrive(trained_site, "Confidential", OTHER)

    assert postmaster.get(f"{user.root}/quarantine/{theirs}").status_code == 404
    assert postmaster.post(f"{user.root}/lists/block", entry="example.net").status_code == 403


def test_user_is_not_shown_the_servers_faults(trained_site, visit):
    trained_site.configure(database="postgresql://spamd@/none?host=/nowhere")
    user = visit(trained_site).as_user(link_for(trained_site.settings, OWN))

    page = user.get("/history").text

    assert ("tell your postmaster" in page, "postgres" in page) == (True, False)


@pytest.mark.parametrize("step", ["RCPT", "DOT"])
def test_failed_release_tells_a_user_what_to_do_and_not_what_the_server_said(
    trained_site, user, step
):
    id = arrive(trained_site, "Invoice", OWN)

    with NextHop(trained_site.next_hop_port) as next_hop:
        if step == "RCPT":
            next_hop.refuse_at(step, f"552 5.2.2 <{OTHER}> is over quota")
        else:
            next_hop.hang_up_at(step)
        page = user.submit("/quarantine/release", id=id)

    assert ("stays held" if step == "RCPT" else "look in your inbox") in page
    assert not re.search(f"next_hop|{OTHER}", page)
    assert ("may have been delivered" in user.get(f"/quarantine/{id}").text) == (step == "DOT")
    assert "no longer held" in user.submit("/quarantine/release", id="gone")


def test_without_a_public_address_there_are_no_users_pages(trained_site, visit):
    link = link_for(trained_site.settings, OWN)
    stranger = visit(trained_site.configure(http={"public_url": None}))

    assert stranger.get("/user").status_code == 404
    assert stranger.as_user(link).get("/quarantine").status_code == 404


def test_link_goes_only_to_known_mailboxes_and_the_answer_does_not_tell(trained_site, visit):
    remember(trained_site.settings, mail("Hello"))
    remember(trained_site.settings, mail("Sent"), recipients=["out@example.org"], login="office")
    stranger = visit(trained_site)
    typed = [
        "Office+x%example.net@example.com",
        "no@example.com",
        "shop@example.net",
        "out@example.org",
    ]

    with NextHop(trained_site.next_hop_port) as next_hop:
        pages = [ask_for_link(stranger, address).text for address in typed]

    assert len({re.sub("<strong>.*</strong>", "", page) for page in pages}) == 1
    [sent] = next_hop.accepted
    assert sent.recipients == [OWN]
    assert "Hello" in stranger.as_user(sent.headers.get_content()).get("/history").text


def test_asking_cannot_flood_a_mailbox_and_one_client_cannot_stop_another(trained_site, visit):
    hold(trained_site.settings, mail("Hello"), "held")
    stranger = visit(trained_site.configure(http={"trusted_proxies": ["127.0.0.1"]}))

    def status(client):
        return ask_for_link(stranger, OWN, {"X-Forwarded-For": client}).status_code

    with NextHop(trained_site.next_hop_port) as next_hop:
        statuses = [status("192.0.2.1") for _ in range(LINKS_FOR_A_CLIENT + 1)]
        assert (statuses[-2:], status("192.0.2.2")) == ([200, 429], 200)
    assert len(next_hop.accepted) == LINKS_FOR_A_USER
