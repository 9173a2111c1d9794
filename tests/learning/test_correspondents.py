"""Who counts as a user's correspondent, for how long, and what their mail then gets."""

import shutil
import time

import pytest

from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.sent import read_sent
from spamd.learning import correspondents
from spamd.learning.lesson import WATCHED_FOLDERS
from spamd.learning.teacher import DAY
from spamd.settings.schema import CorrespondentSettings, DnsSettings, TrustSettings, UserSettings
from tests.support.letters import (
    CUSTOMER,
    OUR_ID,
    SERVER,
    USER,
    bounce,
    incoming,
    letter,
    outgoing,
    reply,
)

OFFLINE = {"trust": TrustSettings(authserv_id=SERVER), "dns": DnsSettings(servers=())}
AUTHENTIC = incoming(dmarc="pass")


@pytest.fixture
def office(new_host):
    return new_host(**OFFLINE)


@pytest.fixture
def either(new_host, database_url):
    """An office, once on each kind of database."""
    return new_host(database_url, **OFFLINE)


def send(host, *messages):
    return host.teacher.note_sent(filter(None, map(read_sent, messages or [outgoing()])))


def rules(host, raw, recipients, sender=CUSTOMER):
    envelope = Envelope(sender, recipients, "203.0.113.7")
    decisions = Pipeline.open(host.settings).screen(raw, envelope).decisions
    return {to: each.rule and each.rule.name for each in decisions for to in each.recipients}


def rule(host, raw, to=USER, **options):
    """The rule that decides, but for the likeness to a user's own lessons."""
    found = rules(host, raw, [to], **options)[to]
    return None if found == "personal" else found


def test_a_customers_answer_is_ham_whatever_its_words(either):
    assert either.train().decision(reply(), USER).verdict == "spam"

    send(either)

    assert either.decision(reply(), USER).verdict == "ham"
    assert (rule(either, reply()), rule(either, AUTHENTIC)) == ("reply", "correspondent")


@pytest.mark.parametrize(
    "answer",
    [
        reply(author="Buyer+Ticket-7@Customer.Example"),
        incoming(f"References: <a@b.example>\r\n {OUR_ID} <later@customer.example>"),
        incoming(f"In-Reply-To: {OUR_ID} (your message of Monday)"),
    ],
)
def test_replies_count_as_mail_programs_write_them(office, answer):
    send(office)

    assert rule(office, answer) == "reply"


@pytest.mark.parametrize(
    "claim",
    [
        reply(author="stranger@elsewhere.example", dmarc="pass"),
        reply(author="colleague@customer.example", dmarc="pass"),
        incoming(),
        incoming("In-Reply-To: <guessed@mail.example.net>"),
        incoming(f"In-Reply-To: {OUR_ID}", "From: stranger@elsewhere.example"),
        letter(f'From: "{CUSTOMER}" <stranger@elsewhere.example>', f"In-Reply-To: {OUR_ID}"),
        reply(author=USER),
    ],
)
def test_strangers_and_unproven_claims_earn_nothing(office, claim):
    send(office, outgoing(f"Bcc: {USER}"))

    assert rule(office, claim) is None


def test_a_reply_must_answer_what_was_sent_to_its_own_sender(office):
    send(office, outgoing(to="other@elsewhere.example"), outgoing(message_id="<2@example.net>"))

    assert rule(office, reply()) is None


def test_only_the_user_who_wrote_knows_the_sender(office):
    send(office)

    found = rules(office, AUTHENTIC, ["Sales+news@example.net", "support@example.net"])

    assert found == {"Sales+news@example.net": "correspondent", "support@example.net": None}


def test_every_recipient_of_a_message_is_noted(office):
    send(
        office,
        outgoing("Cc: Team: b@two.example;", "Bcc: c@three.example", to='"A, B" <a@1.example>'),
    )

    for author in ("a@1.example", "b@two.example", "c@three.example"):
        assert rule(office, reply(author=author)) == "reply"


@pytest.mark.parametrize(
    ("field", "is_noted"),
    [
        ("Auto-Submitted: auto-replied (vacation)", False),
        ("Precedence: bulk", False),
        ("X-Autoreply: yes", False),
        ("X-Sieve-Redirected-From: sales@example.net", False),
        ("Content-Type: multipart/report; report-type=disposition-notification", False),
        ("Auto-Submitted: no", True),
        ("X-Auto-Response-Suppress: OOF", True),
    ],
)
def test_automatic_mail_makes_no_correspondents(office, field, is_noted):
    assert send(office, outgoing(field)) == is_noted
    assert bool(rule(office, reply(dmarc="pass"))) == is_noted


def test_a_report_on_the_users_own_message_is_ham(office):
    plain = letter("From: MAILER-DAEMON@relay.example", body=b"It failed.\r\n\r\n" + outgoing())
    send(office)

    assert rule(office, bounce(outgoing()), sender="") == "delivery-report"
    assert rule(office, plain, sender="") == "delivery-report"


@pytest.mark.parametrize(
    ("report", "sender"),
    [
        (bounce(outgoing(message_id="<forged@example.net>")), ""),
        (bounce(outgoing(to="nobody@elsewhere.example")), ""),
        (bounce(outgoing()), "stranger@elsewhere.example"),
        (letter("From: stranger@elsewhere.example", body=outgoing()), ""),
    ],
)
def test_backscatter_and_would_be_reports_earn_nothing(office, report, sender):
    send(office)

    assert rule(office, report, sender=sender) is None


@pytest.mark.parametrize(
    "domain",
    ["cust0mer.example", "custorner.example", "cusotmer.example", "mail.kustomer.example"],
)
def test_a_look_alike_of_a_correspondents_domain_is_unsure(office, domain):
    send(office)

    decision = office.decision(incoming(author=f"buyer@{domain}"), USER)

    assert (decision.verdict, decision.rule.detail) == ("unsure", f"{domain} for customer.example")


@pytest.mark.parametrize(
    "domain", ["customer.example", "billing.customer.example", "customer.test", "costumer.example"]
)
def test_their_own_domain_and_its_neighbours_pass(office, domain):
    send(office)

    assert rule(office, incoming(author=f"other@{domain}")) is None


def test_two_known_domains_may_look_alike(office):
    send(office, outgoing("Cc: a@customers.example"))

    assert rule(office, incoming(author="other@customers.example")) is None


def test_a_colleague_does_not_imitate_a_partner_with_a_name_like_ours(office):
    send(office, outgoing(to="partner@examples.net"))

    assert rule(office, incoming(author="colleague@example.net")) is None


def test_junking_ends_the_trust_until_it_is_undone_or_the_user_writes_again(either):
    send(either, outgoing(when=time.time() - 60))
    batch = either.learn(spam=[incoming(subject="Pestering")], user=USER).batch
    send(either, outgoing(when=time.time() - 60))  # the Sent folder is read again
    assert (rule(either, AUTHENTIC), rule(either, reply())) == (None, None)

    either.undo(batches=[batch])
    assert rule(either, AUTHENTIC) == "correspondent"

    either.learn(spam=[incoming(subject="Pestering")], user=USER)
    send(either, outgoing(when=time.time() + 5))
    assert rule(either, AUTHENTIC) == "correspondent"


def test_a_rescued_sender_is_known_until_junked(office):
    office.learn(ham=[incoming(subject="Rescued")], user=USER)
    assert (rule(office, AUTHENTIC), rule(office, incoming())) == ("correspondent", None)

    office.learn(spam=[incoming(subject="Junked")], user=USER)
    assert rule(office, AUTHENTIC) is None


def test_lessons_of_the_site_or_of_a_watched_folder_are_no_rescue(office):
    office.learn(ham=[incoming(subject="One")])
    office.learn(ham=[incoming(subject="Two")], user=USER, teacher=WATCHED_FOLDERS)

    assert rule(office, AUTHENTIC) is None


def test_messages_expire_and_later_addresses(either):
    send(either)

    either.teacher.retrain(now=time.time() + 100 * DAY)
    assert (rule(either, reply()), rule(either, AUTHENTIC)) == (None, "correspondent")

    either.teacher.retrain(now=time.time() + 800 * DAY)
    assert rule(either, AUTHENTIC) is None
    assert not list(either.settings.address_books_dir.glob("*.book"))


def test_with_zero_days_nothing_is_noted(new_host):
    host = new_host(correspondents=CorrespondentSettings(keep_days=0), **OFFLINE)

    assert (send(host), rule(host, reply())) == (0, None)


def test_hosts_that_share_postgres_share_correspondents_and_their_deletion(new_host, postgres_url):
    first, second = (new_host(postgres_url, **OFFLINE) for _ in range(2))
    send(first, outgoing(), outgoing(author="support@example.net"))
    second.teacher.correspondents.publish()
    assert rule(second, reply()) == "reply"

    first.teacher.delete_user(USER)
    second.teacher.correspondents.publish()

    assert (rule(first, reply()), rule(second, reply())) == (None, None)
    assert rule(second, reply(), to="support@example.net") == "reply"


def test_entries_follow_a_user_whose_domain_becomes_local(office, new_host):
    send(office)
    local = UserSettings(local_domains=("example.net",))
    later = new_host(folder=office.settings.state_dir, users=local, **OFFLINE)

    later.teacher.correspondents.publish()
    assert rule(later, reply(), to="sales") == "reply"

    later.teacher.delete_user("sales")
    assert rule(later, reply(), to="sales") is None


def test_a_full_book_keeps_the_newest(office, monkeypatch):
    monkeypatch.setattr(correspondents, "MOST_IN_A_BOOK", 1)

    send(office, outgoing(when=2000), outgoing(to="old@elsewhere.example", when=1000))

    assert rule(office, AUTHENTIC) == "correspondent"
    assert rule(office, incoming(author="old@elsewhere.example", dmarc="pass")) is None


@pytest.mark.parametrize("left", [0, 20, -3])
def test_a_torn_book_harms_no_mail_and_is_written_again(office, left):
    send(office)
    (book,) = office.settings.address_books_dir.glob("*.book")
    book.write_bytes(book.read_bytes()[:left])
    assert rule(office, reply()) is None

    office.retrain()
    assert rule(office, reply()) == "reply"


def test_lost_books_are_written_again(office):
    send(office)
    shutil.rmtree(office.settings.address_books_dir)

    office.teacher.correspondents.publish()

    assert rule(office, reply()) == "reply"


def test_learn_sent_counts_at_once_and_survives_a_backup(site, database_url):
    sent = site.save("Sent", [outgoing(), outgoing("Auto-Submitted: auto-replied"), outgoing()])
    (learned,) = site.json("learn", "--sent", sent)
    site.run("learn", "--user", "support@example.net", "--sent", stdin=outgoing())
    assert (learned["sent"], learned["learned"]) == (2, 0)

    backup = site.run("backup", "-").stdout
    assert b"--force" in site.run("restore", "-", stdin=backup, check=False).stderr
    shutil.rmtree(site.state_dir)
    site.configure(database=database_url).run("restore", "-", stdin=backup)

    for user in (USER, "support@example.net"):
        assert site.check(reply(), "--user", user)["rule"] == f"reply {CUSTOMER}"
