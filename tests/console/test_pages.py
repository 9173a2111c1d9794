"""What the pages show and do, in the cases that need no browser."""

import gzip
import html
import re
import time
from datetime import datetime, timedelta
from io import BytesIO
from unittest.mock import Mock

import pytest

from spamd.console import lists, quarantine
from spamd.console.forms import PAGE_SIZE
from spamd.delivery.quarantine import Quarantine
from spamd.demo import sample
from spamd.history.archivist import append
from spamd.history.recorder import Record
from spamd.history.search import History
from spamd.mail.extract import Extract, pack
from spamd.store.database import DatabaseError, open_database
from tests.support.next_hop import NextHop
from tests.support.programs import free_port, wait_until
from tests.support.traffic import archive, hold, record, remember

HAM, SPAM = sample.ham(100), sample.spam(100)


def listed(visitor, path):
    """The ids on a page and on all the older ones."""
    found = []
    while path:
        page = visitor.get(path).text
        found += re.findall(r'<a href="/\w+/(\w+)[^"]*" dir', page)
        older = re.search(r'rel="next" href="(.*?)"', page)
        path = older and html.unescape(older[1])
    return found


def test_new_site_has_every_page_and_is_told_to_train(site, stranger):
    open_database(site.settings, create=True).close()
    stranger.log_in()

    for path in ("/history", "/review", "/quarantine", "/lists", "/training", "/check"):
        assert stranger.get(path).status_code == 200, path
    assert "untrained" in stranger.get("/").text


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_overview_charts_the_traffic(trained_site, postmaster, period):
    remember(trained_site.settings, HAM, HAM, SPAM)

    page = postmaster.get(f"/?period={period}").text

    assert ": 2 ham, 1 spam</title>" in page
    assert "33.3% of all mail" in page
    assert "spam 0.9</text>" in page


def test_paging_keeps_the_search(trained_site, postmaster):
    wanted = remember(trained_site.settings, *[SPAM, HAM] * (PAGE_SIZE + 2))[::2]

    assert listed(postmaster, "/history?show=spam&q=office@example.com") == wanted[::-1]


def test_quarantine_is_searched_and_paged(trained_site, postmaster, monkeypatch):
    monkeypatch.setattr(quarantine, "PAGE_SIZE", 2)
    for n in range(5):
        recipient = "Sales+x@example.com" if n % 2 else "\udcff@example.com"
        hold(trained_site.settings, SPAM, f"id{n}", f"Offer {n}", recipients=[recipient])

    assert listed(postmaster, "/quarantine") == ["id4", "id3", "id2", "id1", "id0"]
    assert listed(postmaster, "/quarantine?q=sales@example.com") == ["id3", "id1"]
    assert listed(postmaster, "/quarantine?q=id0") == ["id0"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/history?q=%00%ff&show=%00&before=99999999999999999999999", 200),
        ("/history?before=-99999999999999999999999&from=1900-01-01&to=9999-01-01", 200),
        ("/history?to=9999-12-31", 400),
        ("/history?from=soon", 400),
        ("/history/%00", 404),
        ("/quarantine/..", 404),
        ("/quarantine?q=%00&before=%ff", 200),
        ("/training?before=nan&teacher=%00&user=%00x", 200),
        ("/lists?q=%00%ff&after=%00%20%ff", 200),
        ("/training/1?before=99999999999999999999999", 200),
        ("/training/7", 404),
        ("/?period=ever", 200),
    ],
)
def test_odd_addresses_get_a_proper_page(postmaster, path, status):
    assert postmaster.get(path).status_code == status


def test_marking_several_teaches_one_batch_and_names_what_it_could_not(trained_site, postmaster):
    ids = remember(trained_site.settings, SPAM, sample.spam(101), HAM)

    page = postmaster.submit("/history/mark/ham", id=ids)

    assert "Learned 2 messages as ham, in batch 2" in page
    assert re.search("The text of “.+” was not kept; open it to upload a copy", page)


def test_failed_release_keeps_the_message_and_says_why(trained_site, postmaster):
    hold(trained_site.settings, SPAM, "kept")

    page = postmaster.submit("/quarantine/release", id="kept")

    assert "stays in quarantine" in page
    assert "kept" in Quarantine(trained_site.settings)


def test_release_that_cannot_be_learned_says_that_it_was_delivered(trained_site, postmaster):
    hold(trained_site.settings, SPAM, "id1")
    trained_site.settings.lesson_spool.parent.mkdir(exist_ok=True)
    trained_site.settings.lesson_spool.touch()

    with NextHop(trained_site.next_hop_port):
        page = postmaster.submit("/quarantine/release", id=["gone1", "id1"])

    assert "gone1 is not in quarantine" in page
    assert "Released 1 message" in page
    assert "“Held” is delivered but not learned" in page


def test_marking_many_waits_only_once_for_a_lost_database(postmaster, monkeypatch):
    lesson = Mock(side_effect=DatabaseError("the database is gone"))
    monkeypatch.setattr(History, "entry", lesson)

    page = postmaster.submit("/history/mark/ham", id=["a", "b", "c"])

    assert ("The database is gone" in page, lesson.call_count) == (True, 1)


def test_mail_can_be_read_while_the_model_cannot(trained_site, postmaster):
    hold(trained_site.settings, b"Subject: Held\r\n\r\nThe text", "held")
    for file in trained_site.settings.snapshot_dir.iterdir():
        file.write_bytes(b"damaged")

    assert "The text" in postmaster.get("/quarantine/held").text
    assert "could not be scored" in postmaster.submit("/check", text=SPAM.decode())
    assert "“spamd retrain”" in postmaster.get("/").text


def test_mistaken_forms_get_a_notice(postmaster):
    assert "Nothing was selected" in postmaster.submit("/quarantine/delete")
    assert "no batch 99" in postmaster.submit("/training/99/undo")
    assert "paste one" in postmaster.submit("/check", text=" ")


def test_pasted_and_uploaded_mail_get_the_verdict_of_the_command(trained_site, postmaster):
    probability = trained_site.check(SPAM)["probability"]

    mbox = b"".join(b"From a@example.net\n%b\n" % raw for raw in (SPAM, HAM))
    files = (SPAM, gzip.compress(SPAM), SPAM.decode().encode("utf-16"), mbox)

    for form in ({"text": SPAM.decode()}, *({"file": (BytesIO(f), "mail")} for f in files)):
        page = postmaster.submit("/check", **form)
        assert f'Probability of spam: {probability}"' in page
    assert "first of several" in page


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x89PNG\r\n\x1a\n", "a picture"), (gzip.compress(SPAM)[:-20], "cut short"), (b"", "empty")],
)
def test_upload_that_is_not_mail_gets_its_cause_and_no_verdict(postmaster, content, cause):
    page = postmaster.submit("/check", file=(BytesIO(content), "scan"), next="/check")

    assert re.search(f"Cannot read scan: .*{cause}", page)
    assert "Probability" not in page


def test_check_and_history_give_the_reason_in_the_words_of_the_pipeline(trained_site, visit):
    trained_site.configure(trust={"block_senders": ["example.org"]})
    visitor, raw = visit(trained_site), b"From: a@example.org\n\nHello"
    visitor.log_in()
    [id] = remember(trained_site.settings, raw)

    for page in (visitor.submit("/check", text=raw.decode()), visitor.get(f"/history/{id}").text):
        assert "Because its sender is blocked. <small>block-sender example.org" in page


def test_pasted_parts_are_read_as_their_charsets_showed_them(trained_site, postmaster):
    texts = {"ISO-8859-1": "Grüße aus Köln", "koi8-r": "Привет", "utf-8": "καλημέρα"}
    head = "Content-Type: multipart/mixed; boundary=b\n\n"
    parts = {
        c: f'--b\nContent-Type: text/plain;\n charset="{c}"\n\n{t}\n' for c, t in texts.items()
    }
    sent = head.encode() + b"".join(part.encode(charset) for charset, part in parts.items())

    page = postmaster.submit("/check", text=head + "".join(parts.values()))

    assert f'Probability of spam: {trained_site.check(sent)["probability"]}"' in page
    assert all(text in re.sub("<.*?>", "", page) for text in texts.values())


def test_without_the_database_the_quarantine_works_and_the_rest_says_why(trained_site, visit):
    hold(trained_site.settings, SPAM, "held")
    url = f"postgresql://spamd:secret-word@127.0.0.1:{free_port()}/none"
    visitor = visit(trained_site.configure(database=url))
    visitor.log_in()

    down = visitor.get("/history")

    assert (down.status_code, "secret-word" in down.text) == (503, False)
    assert "Database postgresql://" in down.text
    assert visitor.get("/quarantine/held").status_code == 200


@pytest.fixture
def kolkata(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Kolkata")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("kolkata")
def test_tiles_bars_and_their_links_agree_to_the_edge_of_the_period(
    trained_site, postmaster, monkeypatch
):
    now = time.time_ns()
    for minutes in (24 * 60 + 5, 24 * 60 - 5, 23 * 60 + 30, 23 * 60 + 5, 1):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", Mock(return_value=now - minutes * 60 * 10**9))
            record(trained_site.settings, HAM)
    archive(trained_site.settings)

    page = postmaster.get("/").text

    link, figure = re.search(r'href="(.*?)">\s*<span>Ham</span><strong>(\d+)', page).groups()
    in_bars = sum(map(int, re.findall(r"\d\d:\d\d: (\d+) ham</title>", page)))
    by_command = trained_site.json(
        "history", "--since", f"{datetime.now() - timedelta(days=1):%FT%R}"
    )
    assert (figure, in_bars, len(by_command)) == ("4", 4, 4)
    assert len(listed(postmaster, html.unescape(link))) == 4


def test_missed_spam_is_taught_from_its_own_copy_and_no_other(trained_site, postmaster):
    raw = b"Message-ID: <1@example.net>\r\n" + re.sub(rb"(?im)^Message-ID.*\n", b"", HAM)
    [id] = remember(trained_site.settings, raw)
    assert "upload a copy" in postmaster.get(f"/history/{id}").text

    other = postmaster.submit("/history/mark/spam", id=id, file=(BytesIO(SPAM), "a.eml"))
    own = postmaster.submit("/history/mark/spam", id=id, file=(BytesIO(raw), "a.eml"))

    assert "is not this message" in other
    assert "Learned 1 message as spam, in batch 2" in own


def test_marking_blocked_mail_as_ham_says_that_the_rule_still_decides(trained_site, visit):
    visitor = visit(trained_site.configure(trust={"block_senders": ["example.net"]}))
    visitor.log_in()

    page = visitor.submit("/history/mark/ham", id=remember(trained_site.settings, HAM))

    assert "The rule “block-sender example.net” decided, and no lesson outweighs it" in page
    assert "example.net" in visitor.get("/lists").text


def test_review_has_different_messages_and_keeps_what_only_a_user_taught(trained_site, postmaster):
    others = remember(trained_site.settings, *map(sample.spam, range(101, 104)))
    for n in range(PAGE_SIZE + 5):
        record(trained_site.settings, SPAM, recipients=[f"user{n}@example.com"])
    trained_site.run("learn", "--user", "user7@example.com", "--ham", "-", stdin=SPAM)
    archive(trained_site.settings)

    assert len(listed(postmaster, "/review")) == len(others) + 1
    for path in ("/review", "/history?q=user7@example.com"):
        page = postmaster.get(path).text
        assert ("ham for user7@example.com" in page, "taught ham" in page) == (True, False)


def test_undone_correction_is_no_longer_listed(trained_site, postmaster):
    ids = remember(trained_site.settings, SPAM)
    postmaster.submit("/history/mark/ham", id=ids)
    archive(trained_site.settings)
    assert listed(postmaster, "/history?show=corrected") == ids

    postmaster.submit("/training/2/undo")

    assert listed(postmaster, "/history?show=corrected") == []


def test_release_of_many_is_one_batch_whose_messages_can_be_seen(trained_site, postmaster):
    for n in range(PAGE_SIZE):
        hold(trained_site.settings, b"Subject: Offer %d\r\n\r\nText" % n, f"id{n}")

    with NextHop(trained_site.next_hop_port):
        postmaster.post("/quarantine/release", id=[f"id{n}" for n in range(PAGE_SIZE)])
        wait_until(lambda: postmaster.get("/quarantine/release").location)
    trained_site.run("retrain")

    found = re.findall(
        r'href="(/training/\d+)"', postmaster.get("/training?teacher=quarantine").text
    )
    assert len(found) == 1
    assert len(set(re.findall(r"Offer \d+", postmaster.get(found[0]).text))) == PAGE_SIZE


def test_hop_that_drops_after_the_message_may_have_delivered_it(trained_site, postmaster):
    hold(trained_site.settings, SPAM, "id1", "Invoice")

    with NextHop(trained_site.next_hop_port) as next_hop:
        next_hop.hang_up_at("DOT")
        page = postmaster.submit("/quarantine/release", id="id1")

    assert "“Invoice” may have been delivered" in page


@pytest.mark.parametrize("term", ["B@example.com", "Legal <b@example.com> invoice"])
def test_shared_message_is_released_to_the_recipient_that_was_searched(
    trained_site, postmaster, term
):
    hold(
        trained_site.settings, SPAM, "id1", "Invoice", recipients=["a@example.com", "b@example.com"]
    )
    page = postmaster.get("/quarantine", query_string={"q": term}).text
    button = re.search(r'formaction="([^"]*)">Release to b@example.com', page)[1]

    with NextHop(trained_site.next_hop_port) as next_hop:
        postmaster.submit(button, id="id1")

    assert next_hop.served() == ["b@example.com"]


def test_sender_allowed_for_one_user_is_offered_for_release_to_them_alone(trained_site, postmaster):
    hold(trained_site.settings, SPAM, "id1", recipients=["a@example.com", "b@example.com"])
    page = postmaster.submit("/lists/allow/senders", id="id1", user="b@example.com")
    offer = re.search(r'action="(/quarantine/release[^"]*)"', page)[1]

    with NextHop(trained_site.next_hop_port) as next_hop:
        postmaster.submit(offer, id="id1")

    assert next_hop.served() == ["b@example.com"]


@pytest.mark.parametrize("kept_bytes", [20, -20])
def test_damaged_held_file_has_a_row_and_a_page_to_delete_it_by(
    trained_site, postmaster, kept_bytes
):
    hold(trained_site.settings, SPAM, "id1")
    file = trained_site.settings.quarantine_dir / "id1"
    file.write_bytes(file.read_bytes()[:kept_bytes])

    assert listed(postmaster, "/quarantine") == ["id1"]
    assert "/quarantine/delete" in postmaster.get("/quarantine/id1").text
    assert "Nothing is held" in postmaster.submit("/quarantine/delete", id="id1")


def test_lists_are_changed_searched_and_paged(postmaster, monkeypatch):
    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    postmaster.submit("/lists/block", entry=" Shop <Sales@Example.net> ")
    postmaster.submit("/lists/allow", entry="example.org", networks="192.0.2.7, 198.51.100.0/24")
    postmaster.submit("/lists/block", entry="example.org", user="Office@example.com")

    def entries(path):
        page = postmaster.get(path).text
        more = re.search(r'rel="next" href="(.*?)"', page)
        found = re.findall(r'formaction="/lists/(\w+)/remove\?(.*?)"', page)
        return found + (entries(html.unescape(more[1])) if more else [])

    own = ("block", "entry=example.org&amp;user=office@example.com")
    assert entries("/lists") == [
        ("allow", "entry=example.org"),
        ("block", "entry=sales@example.net"),
        own,
    ]
    assert entries("/lists?q=office@example.com") == [own]
    assert "198.51.100.0/24" in postmaster.get("/lists").text
    assert "is not one address or domain" in postmaster.submit("/lists/block", entry="a b")


def test_button_never_lists_a_whole_domain_whatever_the_sender_wrote(trained_site, postmaster):
    ids = remember(trained_site.settings, b"From: <example.com>\n\nHello", sender="")

    assert "names no sender" in postmaster.submit("/lists/block/senders", id=ids)
    assert trained_site.json("lists") == []


def test_partner_without_proof_is_tied_to_the_client_by_one_button(trained_site, postmaster):
    raw = b"From: orders@example.org\r\n" + re.sub(rb"(?m)^From:.*\n", b"", SPAM)
    [id] = remember(trained_site.settings, raw, client_address="192.0.2.7")
    page = postmaster.submit("/lists/allow/senders", id=id, next=f"/history/{id}")
    button = re.search(r'formaction="([^"]*)">Trust them from 192.0.2.7', page)[1]

    postmaster.submit(html.unescape(button), id=id)
    postmaster.submit("/lists/allow/senders", id=id)

    assert "Also from 192.0.2.7/32" in postmaster.get("/lists").text


def test_button_does_not_block_someone_whom_the_message_only_poses_as(trained_site, visit):
    postmaster = visit(trained_site.configure(identity={"domains": ["example.org"]}))
    postmaster.log_in()
    posing = [b"From: %b\n\nHello" % name for name in (b"office@example.com", b"it@example.org")]
    ids = remember(trained_site.settings, *posing, client_address="192.0.2.7")

    for id in ids:
        assert "it may only pose as" in postmaster.submit("/lists/block/senders", id=id)
    assert trained_site.json("lists") == []


def test_review_starts_with_unfamiliar_mail_and_says_so(trained_site, postmaster):
    def unsure(id, probability, *reasons):
        envelope = "delivered", None, "smtp", None, None, "Hello", 1, "", "", []
        kept = {"identity": id.encode(), "extract": pack(Extract()), "reasons": reasons}
        return Record(time.time_ns(), id, "unsure", probability, *envelope, **kept)

    with open_database(trained_site.settings) as database, database.writing() as connection:
        records = [unsure("new", 0.85, "unfamiliar"), unsure("near", 0.51), unsure("far", 0.8)]
        append(connection, records, trained_site.settings)

    assert listed(postmaster, "/review") == ["new", "near", "far"]
    assert ">unfamiliar</span>" in postmaster.get("/review").text


def test_lessons_that_were_left_out_are_listed_with_the_reason(trained_site, postmaster):
    assert "Nothing was left out" in postmaster.get("/training/left-out").text
    junked = trained_site.save("junked", map(sample.ham, range(100, 103)))
    trained_site.run("learn", "--user", "sales", "--spam", junked)

    assert "3 left out" in postmaster.get("/training").text
    assert postmaster.get("/training/left-out").text.count("also taught as ham") == 3
