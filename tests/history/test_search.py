"""Finding entries, shadow mode's comparison, and erasing a user."""

import pytest
from msgspec.structs import replace

from spamd.demo import sample
from spamd.errors import SpamdError
from spamd.history import search
from spamd.history.archivist import delete_user
from spamd.history.recorder import other_opinion
from spamd.history.search import History, Query
from spamd.history.totals import Comparison, comparison
from spamd.operations.quarantine import HeldIndex, HeldMail
from spamd.settings.schema import PolicySettings
from tests.support.traffic import hold, remember

HAM, SPAM = sample.ham(100), sample.spam(100)


def ids(history, term="", **query):
    return [entry.id for entry in history.search(history.narrowed(Query(**query), term))]


def test_one_term_finds_an_id_a_queue_id_an_address_a_login_or_words(settings, history):
    raw = b"From: Shop <news@shop.example.org>\r\nSubject: Save 50% on Boots\r\n\r\nHello"
    envelope = {"sender": "b-1@example.org", "recipients": ["Sales+a@example.com", "clerk"]}
    [id] = remember(settings, raw, queue_id="4XyZ", **envelope)
    remember(settings, HAM)

    for term in (id, "4XyZ", "b-1@example.org", "<SALES+b@Example.com>", "news@shop.example.org"):
        assert ids(history, term) == [id], term
    for term in ("clerk", "boots save", "@shop.example.org", "%"):
        assert ids(history, term) == [id], term
    for term in ("_", "sales@example.org", "boots hats", "<>", "'--"):
        assert ids(history, term) == [], term


TRANSFER = (
    b"From: =?utf-8?q?M=C3=BCller=2C_J=C3=B6rg?= <jm@bank.example>\r\n"
    b"Subject: Ihre =?iso-8859-1?q?=DCberweisung?=\r\nMessage-ID: <A1+b@mx.bank.example>\r\n\r\n."
)


@pytest.fixture(params=["history", "quarantine"])
def finds(request, settings, database):
    """Whether a term finds the transfer, and nothing else, in the history or the quarantine."""
    recipients = ["sales@example.com", "office@example.com"]
    [id] = remember(settings, TRANSFER, recipients=recipients)
    hold(settings, TRANSFER, id, "Ihre Überweisung", recipients=recipients)
    hold(settings, HAM, remember(settings, HAM)[0])

    def finds(term, user=None):
        if request.param == "history":
            return ids(History(settings, database, user), term) == [id]
        page = HeldMail(settings, user).page(HeldIndex(settings), term, None, 9)
        return [held.id for held in page.found] == [id]

    return finds


def test_search_finds_what_a_user_would_tell(finds):
    for term in (
        "A1+b@mx.bank.example",
        "<A1+b@mx.bank.example>",
        "Message-ID: <A1+b@mx.bank.example>",
        "jörg müller",
        "MULLER",
        "überweisung",
        "u\N{COMBINING DIAERESIS}berweisung",
        "jm@bank.example",
        'From: "Müller, Jörg" <jm@bank.example>',
        "From: =?utf-8?q?M=C3=BCller=2C_J=C3=B6rg?= <jm@bank.example>",
        '"Bank (info@bank.example)"\r\n <jm@bank.example>',
        "Herr Müller [mailto:jm@bank.example]",
        "jm@bank.example office@example.com",
        "from jm@bank.example to <Sales+x@example.com>",
        "office@example.com müller",
        'Subject: "Ihre Überweisung"',
        "Subject: Fwd: Re: Ihre Überweisung",
        "mailto:jm@bank.example",
        "'jm@bank.example'",
    ):
        assert finds(term), term
    for term in (
        "jm@bank.example other@example.com",
        "müller rechnung",
        "\0",
        "\udcff",
        "<" * 9999,
    ):
        assert not finds(term), term


def test_user_cannot_find_out_who_else_got_a_message(finds):
    for term in ("", "müller", "jm@bank.example sales@example.com"):
        assert finds(term, "Sales+x@example.com"), term
        assert not finds(term, "jm@bank.example"), term
    for term in ("office@example.com", "müller office@example.com", "office"):
        assert not finds(term, "sales@example.com"), term


def test_users_history_holds_only_their_mail_and_their_address(settings, database):
    [shared] = remember(settings, SPAM, recipients=["A+x@example.com", "b@example.com"])
    [other] = remember(
        settings, sample.spam(101), recipients=["b@example.com"], sender="a@example.com"
    )
    own = History(settings, database, "a@example.com")

    assert own.entry(shared).recipients == ["A+x@example.com"]
    kept = own.kept(own.entry(shared))
    assert (bool(kept.extract.text), kept.extract.header, kept.clues) == (True, "", [])
    assert [entry.id for entry in own.to_review(9)] == ids(own, verdict="spam") == [shared]
    with pytest.raises(SpamdError, match="has no message"):
        own.taught_text(other)


def test_conditions_combine(settings, history):
    ham, spam, later = remember(settings, HAM, SPAM, SPAM, recipients=["a@example.com"])
    [other] = remember(settings, SPAM, queue_id="Q")
    moment = history.entry(later).moment

    assert ids(history, verdict="spam") == [other, later, spam]
    assert ids(history, "a@example.com", verdict="ham") == [ham]
    assert ids(history, verdict="spam", since=moment) == [other, later]
    assert ids(history, "a@example.com", before=moment) == [spam, ham]
    assert ids(history, "Q", mailboxes=("a@example.com",)) == []
    assert ids(history, "Q", mailboxes=("office@example.com",)) == [other]


def test_pages_miss_and_repeat_nothing(settings, history):
    found = remember(settings, *[HAM] * 6, sender="office@example.com")  # named twice in each
    query = Query(mailboxes=("office@example.com",))

    first = history.page(query, 3)
    remember(settings, HAM)
    second = history.page(query._replace(before=first.resume), 3)

    assert [entry.id for entry in first.entries + second.entries] == found[::-1]
    assert second.resume is None


def test_long_scan_stops_and_says_where_to_go_on(settings, history, monkeypatch):
    monkeypatch.setattr(search, "WORDS_IN_A_STRETCH", 3)
    monkeypatch.setattr(search, "PAGE_SECONDS", 0)
    wanted = b"Subject: needle\r\n\r\n."
    found = remember(settings, wanted, HAM, wanted, wanted, *[HAM] * 5)

    first = history.page(Query(words=("needle",)), 50)

    assert (first.entries, first.resume) == ([], history.entry(found[-3]).moment)
    assert ids(history, "needle") == [found[3], found[2], found[0]]


@pytest.mark.parametrize(
    ("fields", "opinion"),
    [
        (b"X-Spam-Flag: YES", ("spam", "X-Spam-Flag: YES")),
        (b"x-spam-status: No,\r\n\tscore=1.0", ("ham", "X-Spam-Status: No, score=1.0")),
        (b"X-Spam: yes", ("spam", "X-Spam: yes")),
        (b"X-Bogosity: Spam, tests=x", ("spam", "X-Bogosity: Spam, tests=x")),
        (b"X-Bogosity: Unsure", ("ham", "X-Bogosity: Unsure")),
        (b"X-Spam-Status: No, score=0\r\nX-Spam: Yes", ("spam", "X-Spam: Yes")),
        (b"X-Spam-Level: ***", ("silent", None)),
    ],
)
def test_other_filters_fields_are_understood(fields, opinion):
    assert other_opinion(fields + b"\r\nSubject: x\r\n\r\nX-Spam-Flag: YES\r\n") == opinion


def test_shadow_mode_reports_where_the_filters_disagree(settings, database, history):
    yes, no = b"X-Spam-Flag: YES\r\n", b"X-Spam-Status: No\r\n"
    remember(settings, yes + HAM)  # outside shadow mode, it may be the sender's own
    shadow = replace(settings, policy=PolicySettings(shadow=True))

    found = remember(shadow, yes + SPAM, no + HAM, HAM, no + SPAM, SPAM, yes + HAM)

    assert comparison(database, 0) == Comparison(1, only_ours=2, only_theirs=1, neither=2, silent=2)
    assert ids(history, disputed=True) == found[:2:-1]


def test_deleting_a_user_leaves_no_trace_of_them_and_keeps_the_others(settings, database, history):
    remember(settings, SPAM, recipients=["Gone+x@example.com", "gone@example.com"])
    remember(settings, SPAM, sender="gone@example.com")
    [shared] = remember(settings, SPAM, recipients=["gone@example.com", "stays@example.com"])
    [other] = remember(settings, SPAM)

    with database.writing() as connection:
        assert delete_user(connection, "gone@example.com") == 3

    assert ids(history) == [other, shared]
    assert history.entry(shared).recipients == ["stays@example.com"]
    with database.reading() as connection:
        named = connection.exec_driver_sql("SELECT DISTINCT moment FROM history_addresses").all()
        kept = connection.exec_driver_sql("SELECT moment FROM history_texts").all()
    assert len(named) == len(kept) == 2
