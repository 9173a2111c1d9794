"""The recipe of deploy/dovecot in a real Dovecot, with the LMTP proxy in front of it."""

import smtplib

import pytest

from spamd.demo import sample
from tests.support.dovecot import SMALL_MAILBOX, running_dovecot
from tests.support.mail_user import install_command, public_site
from tests.support.programs import free_port, wait_until


@pytest.fixture(scope="module")
def server(trained_state):
    local = {"teachers": ["nobody"]}
    with public_site(trained_state, local=local) as site:
        yield site


@pytest.fixture(scope="module")
def dovecot(server):
    with running_dovecot(install_command(server)) as dovecot:
        lmtp = {"listen": f"127.0.0.1:{free_port()}", "next_hop": f"127.0.0.1:{dovecot.lmtp_port}"}
        server.configure(lmtp=lmtp).serve()
        yield dovecot


def deliver(server, message, *users):
    """The reply code for each user."""
    with smtplib.LMTP("127.0.0.1", server.settings.lmtp.listen.port, timeout=60) as client:
        client.ehlo()
        client.mail("sender@example.org")
        for user in users:
            assert client.rcpt(f"{user}@example.com")[0] == 250
        return [client.data(message)[0], *(client.getreply()[0] for _ in users[1:])]


def lessons(server, user):
    status = server.json("status", "--user", f"{user}@example.com")[0]
    return status["spam"], status["ham"]


def lands_in(server, dovecot, message, user):
    junk = len(dovecot.messages(user, "Junk"))
    assert deliver(server, message, user) == [250]
    return "Junk" if len(dovecot.messages(user, "Junk")) > junk else "INBOX"


def test_spam_is_filed_into_junk_and_ham_is_not_whatever_they_claim(server, dovecot):
    spam, ham = sample.spam(100), sample.ham(100)

    deliver(server, b"X-Spam-Flag: NO\r\n" + spam, "office")
    deliver(server, b"X-Spam-Flag: YES\r\n" + ham, "office")

    (junked,), (kept,) = dovecot.messages("office", "Junk"), dovecot.messages("office")
    assert junked.endswith(spam)
    assert kept.endswith(ham)


def test_each_recipient_gets_a_reply_and_the_retry_reaches_only_the_one_left(server, dovecot):
    users, message = ("legal", SMALL_MAILBOX, "travel"), sample.ham(101)
    assert deliver(server, sample.ham(99), SMALL_MAILBOX) == [250]

    assert deliver(server, message, *users) == [250, 452, 250]

    with dovecot.login(SMALL_MAILBOX) as imap:
        imap.select()
        imap.store("1", "+FLAGS", r"\Deleted")
        imap.expunge()
    assert deliver(server, message, SMALL_MAILBOX) == [250]
    assert [len(dovecot.messages(user)) for user in users] == [1, 1, 1]


def test_move_to_junk_changes_the_next_verdict_and_a_move_back_reverses_it(server, dovecot):
    newsletter = sample.ham(102)
    assert lands_in(server, dovecot, newsletter, "sales") == "INBOX"

    dovecot.move("sales", "INBOX", "Junk")

    wait_until(lambda: lands_in(server, dovecot, newsletter, "sales") == "Junk", "the lesson")
    assert lessons(server, "sales") == (1, 0)
    assert lands_in(server, dovecot, newsletter, "press") == "INBOX"

    dovecot.move("sales", "Junk", "INBOX")

    wait_until(lambda: lands_in(server, dovecot, newsletter, "sales") == "INBOX", "the correction")
    assert lessons(server, "sales") == (0, 1)


def test_throwing_junk_away_teaches_nothing_but_archiving_it_does(server, dovecot):
    bins = ["Trash", "Deleted Items", "deleted messages", "Trash/2025", "Junk/Old", "Wastebasket"]
    bins += ["Gel&APY-schte Elemente"]
    for number in range(len(bins) + 2):
        assert lands_in(server, dovecot, sample.spam(110 + number), "support") == "Junk"
    for target in [*bins, "Archive", "Binders"]:
        dovecot.move("support", "Junk", target)
    with dovecot.login("support") as imap:  # lessons apply in order, so this one marks the end
        imap.append("Junk", None, None, sample.spam(130))

    wait_until(lambda: lessons(server, "support")[0] == 1, "the last lesson")
    assert lessons(server, "support") == (1, 2)


def test_move_teaches_though_the_daemon_is_down_and_the_settings_have_a_typo(server, dovecot):
    deliver(server, sample.ham(103), "accounts")
    server.stop()
    server.file.write_text(server.file.read_text() + "policy:\n\tthreshold: 0.9\n")
    try:
        dovecot.move("accounts", "INBOX", "Junk")
    finally:
        server.configure().serve()

    assert (len(dovecot.messages("accounts", "Junk")), dovecot.messages("accounts")) == (1, [])
    wait_until(lambda: lessons(server, "accounts") == (1, 0), "the lesson")
