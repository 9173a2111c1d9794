"""Real Postfix, with the commands that `spamd init` prints for the submission port."""

import os
import re
import shlex
import smtplib
import subprocess
from contextlib import contextmanager

import pytest

from spamd.files import shipped
from tests.support.daemon import SPAMD
from tests.support.dns import DnsServer, txt
from tests.support.letters import (
    CUSTOMER,
    HAM_WORDS,
    SPAM_WORDS,
    USER,
    bounce,
    incoming,
    outgoing,
    reply,
)
from tests.support.milter import MilterClient, packet
from tests.support.postfix import Postfix
from tests.support.programs import free_port, require, wait_until

CUSTOMERS_SERVER, ELSEWHERE = "203.0.113.7", "198.51.100.66"
COLLEAGUE = "support@example.net"
OFFER = outgoing()
IDENTITY = {"domains": ["example.net"], "protected_names": {"Head Office": "head@example.net"}}
ZONE = (
    txt("customer.example", f"v=spf1 ip4:{CUSTOMERS_SERVER} -all"),
    txt("_dmarc.customer.example", "v=DMARC1; p=reject"),
    txt("_dmarc.example.net", "v=DMARC1; p=reject"),
    txt("ex-ample.net", f"v=spf1 ip4:{CUSTOMERS_SERVER} -all"),
    txt("lists.example", f"v=spf1 ip4:{CUSTOMERS_SERVER} -all"),
    txt("lax.example", f"v=spf1 ip4:{CUSTOMERS_SERVER} -all"),
)


@contextmanager
def watched(site):
    """A filtering Postfix whose submission port is watched, in front of a running site."""
    port = free_port()
    site.configure(submission={"listen": f"127.0.0.1:{port}"}).serve()
    postfix = Postfix.filtering(site, main="smtpd_authorized_xclient_hosts = 127.0.0.1\n")
    lines = (shipped("deploy") / "postfix" / "submission.txt").read_text()
    lines = lines.replace("10028", str(port))
    lines = lines.replace("submission/", f"127.0.0.1:{postfix.submission_port}/")
    for command in re.findall(r"# +postconf (.*)", lines):
        postfix.edit(*shlex.split(command))
    with postfix:
        yield postfix


def transfer(postfix, port, xclient, message, sender, to):
    before = len(postfix.mailboxes.accepted)
    with smtplib.SMTP("127.0.0.1", port, "client.example.org", 60) as client:
        assert client.docmd("XCLIENT", xclient)[0] == 220
        client.sendmail(sender, to, message)
    postfix.wait_until_empty()
    (delivered,) = postfix.mailboxes.accepted[before:]
    return delivered.content


def submit(postfix, message, to=(CUSTOMER,), sender=USER, login=USER):
    xclient = f"ADDR={ELSEWHERE} LOGIN={login or '[UNAVAILABLE]'}"
    return transfer(postfix, postfix.submission_port, xclient, message, sender, to)


def receive(site, postfix, message, sender=CUSTOMER, client=ELSEWHERE):
    """The verdict and the rule that a message for our user gets."""
    content = transfer(postfix, postfix.port, f"ADDR={client}", message, sender, [USER])
    logged = site.events("message")[-1]
    assert (b"X-Spam-Flag: YES" in content) == (logged["verdict"] == "spam")
    return logged["verdict"], logged["rule"] and logged["rule"].split()[0]


def wait_until_known(site, author, user=USER):
    wait_until(lambda: site.check(reply(author=author), "--user", user).get("rule"), "the note")


@pytest.fixture
def office(trained_site):
    with DnsServer(*ZONE) as dns:
        trained_site.configure(dns=dns.settings, identity=IDENTITY)
        with watched(trained_site.configure(local={"listen": "unix:spamd.sock"})) as postfix:
            postfix.edit("-e", f"mynetworks = 127.0.0.0/8 {ELSEWHERE} {CUSTOMERS_SERVER}")
            postfix.run("postfix", "reload")
            yield trained_site, postfix


def test_submitted_mail_makes_correspondents(office):
    site, postfix = office
    assert receive(site, postfix, reply(), client=CUSTOMERS_SERVER) == ("spam", None)

    submit(postfix, OFFER, to=["holiday@lax.example"], sender="")
    submit(postfix, outgoing("Auto-Submitted: auto-replied"), to=["holiday@lax.example"])
    submit(postfix, OFFER, to=["planted@lax.example"], login=None)
    question = outgoing(author=COLLEAGUE, message_id="<question@example.net>")
    submit(postfix, question, to=["talk@lax.example"], login=COLLEAGUE)
    submit(postfix, outgoing(message_id="<answer@example.net>"), to=[COLLEAGUE])
    delivered = submit(postfix, OFFER, to=[CUSTOMER, "hidden@lax.example"])
    wait_until_known(site, CUSTOMER)

    def of(author, make=incoming, **options):
        return receive(site, postfix, make(author=author), author, **options)

    assert delivered.endswith(OFFER)
    assert of(CUSTOMER, reply, client=CUSTOMERS_SERVER) == ("ham", "reply")
    assert of(CUSTOMER, client=CUSTOMERS_SERVER) == ("ham", "correspondent")
    assert of(CUSTOMER, reply) == ("spam", "forged-sender")
    assert of("hidden@lax.example", reply) == ("ham", "reply")
    assert of("hidden@lax.example") == ("spam", None)
    assert of("holiday@lax.example", reply, client=CUSTOMERS_SERVER) == ("spam", None)
    assert of("planted@lax.example", reply, client=CUSTOMERS_SERVER) == ("spam", None)
    assert receive(site, postfix, bounce(OFFER), sender="") == ("ham", "delivery-report")
    assert site.metric("spamd_sent_messages_total") == 3

    # The list proves its own domain, which would make a posting only unsure if we had no watcher.
    posting = outgoing(
        "List-Id: <talk.lax.example>", author=COLLEAGUE, message_id="<question@example.net>"
    )
    unseen = posting.replace(b"<question@", b"<never-sent@")

    def rule_through(list_address, message):
        return receive(site, postfix, message, list_address, CUSTOMERS_SERVER)[1]

    assert rule_through("talk@lax.example", posting) is None
    assert rule_through("talk@lists.example", unseen) == "forged-domain"
    assert rule_through("talk@lax.example", unseen) == "unproven-sender"  # one that they write to
    assert rule_through("forwarder@lax.example", question) == "unproven-sender"


def test_a_correspondent_may_have_a_name_or_a_domain_like_ours(office):
    site, postfix = office
    namesake, neighbour = f"Head Office <{CUSTOMER}>", "jo@ex-ample.net"

    def rules(client=CUSTOMERS_SERVER):
        named = incoming().replace(f"<{CUSTOMER}>".encode(), namesake.encode())
        letters = {CUSTOMER: named, neighbour: incoming(author=neighbour)}
        return [receive(site, postfix, letters[each], each, client)[1] for each in letters]

    assert rules() == ["forged-name", "look-alike"]
    submit(postfix, OFFER, to=[CUSTOMER, neighbour])
    wait_until_known(site, CUSTOMER)

    assert rules() == ["correspondent", "correspondent"]
    assert rules(ELSEWHERE) == ["forged-name", "look-alike"]
    imitation = outgoing(author="buyer@custorner.example")
    assert receive(site, postfix, imitation) == ("unsure", "similar-domain")


def test_a_rescue_ends_the_junking_of_a_correspondents_forwarded_mail(office):
    site, postfix = office
    submit(postfix, OFFER)
    wait_until_known(site, CUSTOMER)
    forwarded = incoming(subject="Our order").replace(SPAM_WORDS, HAM_WORDS)
    assert receive(site, postfix, forwarded) == ("spam", "forged-sender")

    site.run("learn", "--user", USER, "--ham", "-", stdin=forwarded)

    assert receive(site, postfix, forwarded) == ("unsure", "unproven-sender")


def test_a_user_learns_that_a_program_which_they_sent_was_refused(office):
    site, postfix = office
    program = outgoing('Content-Type: application/octet-stream; name="report.ps1"')
    submit(postfix, program)
    wait_until_known(site, CUSTOMER)
    returned = bounce(program).replace(b"text/rfc822-headers", b"message/rfc822")
    returned = returned.replace(b"mailer@relay.example", b"MAILER-DAEMON@example.net")
    added = returned.replace(b"message/delivery-status", b'text/plain; name="details.exe"')

    def rule_on(report):
        return receive(site, postfix, report, sender="")[1]

    assert rule_on(returned) == "delivery-report"
    assert rule_on(added) == "program"
    assert rule_on(returned.replace(b"offer-17", b"never-sent")) == "program"


def test_mail_goes_out_whatever_state_spamd_is_in(office):
    site, postfix = office

    with site.paused("worker"):
        assert submit(postfix, OFFER).endswith(OFFER)
    site.reload(limits={"message_bytes": 50, "recipients": 1})
    assert submit(postfix, OFFER, to=[CUSTOMER, "b@lax.example"]).endswith(OFFER)
    site.stop()
    assert submit(postfix, OFFER).endswith(OFFER)


def test_the_watcher_asks_for_no_body_and_never_defers(site):
    port = free_port()
    site.configure(submission={"listen": f"127.0.0.1:{port}"}).serve()

    with MilterClient(port) as server:
        assert int.from_bytes(server.agreed[1][8:12]) & 0x10
        assert server.filter(OFFER) == [(b"c", b"")]
        server.send(packet(b"?"))
        assert server.read() is None


def test_the_filtering_milter_notes_mail_from_a_login_too(site):
    port = free_port()
    site.configure(milter={"listen": f"127.0.0.1:{port}"}).serve()

    with MilterClient(port) as server:
        server.send(packet(b"D", b"M{auth_authen}\0jo@example.net\0"))
        server.filter(OFFER, recipients=[CUSTOMER])

    wait_until_known(site, CUSTOMER)
    wait_until_known(site, CUSTOMER, user="jo@example.net")


def test_the_printed_commands_keep_the_milter_that_signs(tmp_path):
    require("postconf", "postfix")
    files = {
        "main.cf": "smtpd_milters = local:/opendkim/socket inet:127.0.0.1:10027\n",
        "master.cf": "submission inet n - y - - smtpd\n465 inet n - y - - smtpd\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (1, 1))  # or postconf waits for the file to settle
    environment = os.environ | {"MAIL_CONFIG": str(tmp_path)}

    lines = subprocess.check_output([SPAMD, "init"], cwd=tmp_path, env=environment, text=True)

    assert "submission_milters = local:/opendkim/socket, { inet:127.0.0.1:10028," in lines
    assert re.findall(r"postconf -P '(\w+)/inet/", lines) == ["submission", "465"]
