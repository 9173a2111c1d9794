"""Whichever way a message comes in, it gets the same verdict and the same care."""

import re
import smtplib
from email import message_from_bytes

import pytest

from spamd.demo import sample
from tests.support.mail_user import public_site
from tests.support.next_hop import NextHop
from tests.support.postfix import Postfix
from tests.support.programs import free_port, wait_until
from tests.support.spamc import spamc

SPAM, HAM = sample.spam(100), sample.ham(100)
MULTIPART = (
    b"Subject: Minutes\r\nMIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    b"--b\r\nContent-Type: message/rfc822\r\n\r\nX-Spam-Flag: YES\r\n\r\nForwarded.\r\n"
    b"--b\r\n\r\nX-Spam-Status: quoted in the text\r\n--b--\r\n"
)
ENVELOPE_LINE = b"From sender@example.org  Mon Mar  3 08:00:00 2025\n"
OUR_FIELDS = rb"(?:X-Spam(?:-\w+)?: [^\r\n]*%b|X-Bogosity: [^\r\n]*%b)+"


class Entrances:
    """Each method takes a message through one entry point, and returns it as delivered."""

    def __init__(self, site, smtp_hop, lmtp_hop):
        self.site, self._smtp_hop, self._lmtp_hop = site, smtp_hop, lmtp_hop
        self.postfix = None

    def smtp(self, message):
        return self._relay(smtplib.SMTP, self.site.smtp_port, self._smtp_hop, message)

    def lmtp(self, message):
        port = self.site.settings.lmtp.listen.port
        return self._relay(smtplib.LMTP, port, self._lmtp_hop, message)

    def milter(self, message):
        (delivery,) = self.postfix.deliver(message)
        return re.sub(rb"Received: from client.*\n(?:\t.*\n)*", b"", delivery.content)

    def spamc(self, message):
        return spamc(self.site, "-x", stdin=message).stdout

    def pipe(self, message):
        return self.site.run("filter", stdin=message).stdout

    def probability(self, entrance, message):
        """With all its digits, which only the log has."""
        delivered = message_from_bytes(getattr(self, entrance)(message))
        name = re.search(r"id=(\w+)", delivered["X-Spam-Probability"])[1]
        return wait_until(lambda: self.site.events("message", id=name))[0]["probability"]

    def _relay(self, protocol, port, next_hop, message):
        with protocol("127.0.0.1", port, "client.example.org") as client:
            client.sendmail("sender@example.org", ["user@example.net"], message)
        return next_hop.accepted[-1].content


@pytest.fixture(scope="module")
def daemon(trained_state):
    with public_site(trained_state) as site, NextHop(lmtp=True) as lmtp_hop:
        site.configure(
            lmtp={"listen": f"127.0.0.1:{free_port()}", "next_hop": f"127.0.0.1:{lmtp_hop.port}"},
            policy={"extra_fields": ["X-Spam", "X-Bogosity"]},
        )
        with NextHop(site.next_hop_port) as smtp_hop:
            yield Entrances(site.serve(), smtp_hop, lmtp_hop)


@pytest.fixture(scope="module")
def postfix(daemon):
    with Postfix("milter.main.cf", {10027: daemon.site.settings.milter.listen.port}) as postfix:
        daemon.postfix = postfix
        yield


@pytest.fixture(params=["smtp", "lmtp", "milter", "spamc", "pipe"])
def entrance(request):
    if request.param == "milter":
        request.getfixturevalue("postfix")
    return request.param


def verdict_fields(message):
    fields = message_from_bytes(message).items()
    return [(name, value) for name, value in fields if re.match("(?i)x-spam|x-bogosity", name)]


def without_our_fields(message, line_end=b"\r\n"):
    return message[re.match(OUR_FIELDS % (line_end, line_end), message).end() :]


def test_one_message_has_one_probability(daemon, entrance):
    doubtful = HAM + SPAM.partition(b"\r\n\r\n")[2]
    expected = daemon.site.check(doubtful)["probability"]

    assert 0 < expected < 1
    assert daemon.probability(entrance, doubtful) == expected


def test_forged_flags_do_not_junk_ham(daemon, entrance):
    forged = b"X-Spam: Yes\r\nx-spam-flag: YES\r\n" + HAM.replace(
        b"To:", b"x-spam-flag: YES\r\nTo:"
    )

    delivered = getattr(daemon, entrance)(forged)

    assert without_our_fields(delivered) == HAM
    assert "yes" not in str(verdict_fields(delivered)).lower()
    assert daemon.probability(entrance, forged) == daemon.probability(entrance, HAM)


def test_forged_status_does_not_save_spam(daemon, entrance):
    forged = b"X-Spam-Status: No,\r\n\tscore=0.0\r\nX-Bogosity: Ham\r\n" + SPAM

    delivered = getattr(daemon, entrance)(forged)

    assert without_our_fields(delivered) == SPAM
    starts = [(name, value[:3]) for name, value in verdict_fields(delivered) if value[0].isalpha()]
    assert starts == [
        ("X-Spam-Flag", "YES"),
        ("X-Spam-Status", "Yes"),
        ("X-Spam", "Yes"),
        ("X-Bogosity", "Spa"),
    ]
    assert daemon.probability(entrance, forged) == daemon.probability(entrance, SPAM)


@pytest.mark.parametrize("message", [MULTIPART, b"Subject: No body\r\n"], ids=["parts", "no-body"])
def test_fields_go_in_the_top_header_and_parts_are_untouched(daemon, entrance, message):
    delivered = without_our_fields(getattr(daemon, entrance)(message))

    assert delivered in (message, message + b"\r\n")  # Postfix ends a bare header


@pytest.mark.parametrize("first_line", [b"", ENVELOPE_LINE], ids=["bare", "mbox"])
@pytest.mark.parametrize("entrance", ["spamc", "pipe"])
def test_local_mail_keeps_its_line_feeds_and_its_envelope_line(daemon, entrance, first_line):
    message = MULTIPART.replace(b"\r\n", b"\n")

    delivered = getattr(daemon, entrance)(first_line + message)

    assert delivered.startswith(first_line)
    assert without_our_fields(delivered.removeprefix(first_line), b"\n") == message
    assert daemon.probability(entrance, first_line + message) == daemon.probability(
        "smtp", MULTIPART
    )


def test_what_exim_puts_on_top_does_not_move_the_score(daemon):
    top = (
        ENVELOPE_LINE + b"X-Envelope-From: <sender@example.org>\nX-Envelope-To: user@example.net\n"
    )

    assert daemon.probability("spamc", top + HAM.replace(b"\r\n", b"\n")) == daemon.probability(
        "spamc", HAM
    )


def test_filter_alone_agrees_with_the_daemon(daemon, trained_site):
    def summary(site):
        tagged = site.run("filter", stdin=HAM + SPAM.partition(b"\r\n\r\n")[2]).stdout
        return message_from_bytes(tagged)["X-Spam-Probability"].partition("id=")[0]

    assert summary(trained_site) == summary(daemon.site)
