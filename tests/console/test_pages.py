"""What the pages show and do, in the cases that need no browser."""

import gzip
import html
import re
from io import BytesIO
from unittest.mock import Mock

import pytest

from spamd.console import quarantine
from spamd.console.forms import PAGE_SIZE
from spamd.delivery.quarantine import Quarantine
from spamd.demo import sample
from spamd.history.search import History
from spamd.store.database import DatabaseError, open_database
from tests.support.next_hop import NextHop
from tests.support.programs import free_port
from tests.support.traffic import hold, remember

HAM, SPAM = sample.ham(100), sample.spam(100)


def listed(visitor, path):
    """The ids on a page and on all the older ones."""
    found = []
    while path:
        page = visitor.get(path).text
        found += re.findall(r'<a href="/\w+/(\w+)" dir', page)
        older = re.search(r'rel="next" href="(.*?)"', page)
        path = older and html.unescape(older[1])
    return found


def test_new_site_has_every_page_and_is_told_to_train(site, stranger):
    open_database(site.settings, create=True).close()
    stranger.log_in()

    for path in ("/history", "/review", "/quarantine", "/training", "/check"):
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
        ("/?period=ever", 200),
    ],
)
def test_odd_addresses_get_a_proper_page(postmaster, path, status):
    assert postmaster.get(path).status_code == status


def test_marking_several_teaches_one_batch_and_names_what_it_could_not(trained_site, postmaster):
    ids = remember(trained_site.settings, SPAM, sample.spam(101), HAM)

    page = postmaster.submit("/history/mark/ham", id=ids)

    assert "Learned 2 messages as ham, in batch 2" in page
    assert f"text of {ids[2]} was not kept" in page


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
    assert "id1 is delivered but not learned" in page


def test_marking_many_waits_only_once_for_a_lost_database(postmaster, monkeypatch):
    lesson = Mock(side_effect=DatabaseError("the database is gone"))
    monkeypatch.setattr(History, "taught_text", lesson)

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

    assert re.search(f"Cannot check scan: .*{cause}", page)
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
