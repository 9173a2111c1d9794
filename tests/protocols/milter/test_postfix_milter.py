"""The milter behind a real Postfix, set up as deploy/postfix says."""

import smtplib

import pytest

from spamd.demo import sample
from tests.support.daemon import GTUBE
from tests.support.mail_user import public_site
from tests.support.postfix import Postfix
from tests.support.programs import free_port

SPAM, HAM = sample.spam(100), sample.ham(100)
POLICY = {"subject_tag": "[SPAM]", "recipients": {"example.com": {"reject_threshold": 0.9}}}


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state, policy=POLICY) as site:
        yield site.serve()


def milter_postfix(port, main=""):
    return Postfix("milter.main.cf", {10027: port}, main=main)


@pytest.fixture(scope="module")
def postfix(server):
    # XCLIENT stands in for a login, which Postfix's own macro list would not pass on here.
    main = "smtpd_authorized_xclient_hosts = 127.0.0.1\nmilter_mail_macros = {mail_addr}\n"
    with milter_postfix(server.settings.milter.listen.port, main) as postfix:
        yield postfix


def with_subject(message, field):
    start = message.index(b"Subject: ")
    return message[:start] + field + message[message.index(b"\r\n", start) + 2 :]


def test_ham_gains_our_fields_and_is_otherwise_unchanged(server, postfix):
    (delivery,) = postfix.deliver(HAM)

    assert delivery.content.startswith(b"X-Spam-Status: No, ")
    assert delivery.content.endswith(HAM)
    event = server.events("message")[-1]
    assert (event["client"], event["sender"]) == ("127.0.0.1", "sender@example.org")
    assert event["recipients"] == ["user@example.net"]
    assert f"{event['queue_id']}: client=" in postfix.log


@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (b"Subject: Your prize\r\n", "[SPAM] Your prize"),
        (b"subject:Your prize\r\n", "[SPAM] Your prize"),
        (b"Subject: =?UTF-8?B?R3LDvMOfZQ==?=\r\n =?UTF-8?B?IDEwMCU=?=\r\n", "[SPAM] Grüße 100%"),
        (b"", "[SPAM]"),
    ],
    ids=["plain", "cramped", "encoded", "absent"],
)
def test_spam_is_flagged_and_its_subject_tagged(postfix, field, subject):
    (delivery,) = postfix.deliver(with_subject(SPAM, field))

    assert delivery.headers["X-Spam-Flag"] == "YES"
    assert delivery.headers.get_all("Subject") == [subject]


def test_every_forged_field_goes_wherever_it_stands(postfix):
    forged = b"X-Spam-Flag: YES\r\nx-spam-flag : YES\r\nX-Spam-Status: Yes,\r\n\tscore=9\r\n"
    message = forged + HAM.replace(b"To: ", forged + b"X-Spam: Yes\r\nTo: ", 1)

    (delivery,) = postfix.deliver(message)

    names = [name for name in delivery.headers if name.lower().startswith("x-spam")]
    assert names == ["X-Spam-Status", "X-Spam-Level", "X-Spam-Probability"]
    assert delivery.content.endswith(HAM)


def test_reject_band_is_refused_in_the_session_which_then_goes_on(postfix):
    with smtplib.SMTP("127.0.0.1", postfix.port, "client.example.org") as client:
        with pytest.raises(smtplib.SMTPDataError) as refusal:
            client.sendmail("sender@example.org", ["sales@example.com"], HAM + GTUBE)
        assert refusal.value.args == (550, b"5.7.1 Message refused as spam")

        assert client.sendmail("sender@example.org", ["sales@example.com"], HAM) == {}
    postfix.wait_until_empty()


def test_logged_in_user_passes_with_every_message_of_the_session(postfix):
    with smtplib.SMTP("127.0.0.1", postfix.port, "client.example.org") as client:
        client.ehlo()
        assert client.docmd("XCLIENT LOGIN=office")[0] == 220
        client.ehlo()
        for _ in range(2):
            client.sendmail("office@example.com", ["sales@example.com"], SPAM + GTUBE)
    postfix.wait_until_empty()

    for delivery in postfix.mailboxes.accepted[-2:]:
        assert "X-Spam-Flag" not in delivery.headers
        assert "rule=logged-in" in delivery.headers["X-Spam-Probability"]


def test_spam_padded_to_many_packets_is_still_spam(postfix):
    message = SPAM + (b" " * 76 + b"\r\n") * 50_000

    (delivery,) = postfix.deliver(message)

    assert delivery.headers["X-Spam-Flag"] == "YES"
    assert delivery.content.endswith(message.partition(b"\r\n\r\n")[2])


def test_message_without_a_body_is_tagged_in_its_header(postfix):
    (delivery,) = postfix.deliver(b"Subject: Nothing more\r\n")

    assert "X-Spam-Status" in delivery.headers
    assert not delivery.headers.get_payload()


def test_senders_are_told_to_retry_while_the_daemon_is_down():
    with milter_postfix(free_port()) as postfix, pytest.raises(smtplib.SMTPSenderRefused) as error:
        postfix.send(HAM)

    assert error.value.smtp_code == 451


def test_unix_socket_is_opened_to_postfix_by_its_group(trained_state):
    milter = {"listen": "unix:milter.sock", "mode": "0660", "group": "postfix"}
    with (
        public_site(trained_state, milter=milter) as site,
        Postfix(main=f"smtpd_milters = {site.settings.milter.listen}") as postfix,
    ):
        site.serve()
        (delivery,) = postfix.deliver(SPAM)

    assert delivery.headers["X-Spam-Flag"] == "YES"
