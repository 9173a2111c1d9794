"""Who is writing, judged through real Postfix, with a private DNS server and OpenDKIM's signatures.

The filter is trained, and each message's words point the other way than its rule.
"""

import re
import shutil
import smtplib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from spamd.demo import sample
from tests.support.daemon import Site
from tests.support.dns import DnsServer, a, txt
from tests.support.next_hop import NextHop
from tests.support.opendkim import OpenDkim
from tests.support.postfix import Postfix
from tests.support.programs import free_port, wait_until

WAYS = ["after-queue", "before-queue", "milter", "lmtp"]
USER = "user@example.net"
OUR_MAILER, PARTNERS_HOST = "198.51.100.1", "198.51.100.2"
FORWARDER, STRANGER, LISTED = "203.0.113.5", "203.0.113.66", "203.0.113.99"
BACKUP_MX, GATEWAY = "198.51.100.3", "198.51.100.4"
SETTINGS = {
    "identity": {
        "domains": ["example.net"],
        "protected_names": {"Head Office": "head@example.net"},
    },
    "trust": {"allow_senders": ["partner.example", "silent.example"], "relays": [GATEWAY]},
    "blocklists": {
        "clients": ["clients.example", "refusing.example", "closed.example"],
        "links": ["links.example"],
    },
}
ZONE = [
    txt("example.net", f"v=spf1 ip4:{OUR_MAILER} -all"),
    "example.net. IN MX 20 backup.example.",
    a("backup.example", BACKUP_MX),
    txt("partner.example", f"v=spf1 ip4:{PARTNERS_HOST} -all"),
    txt("_dmarc.partner.example", "v=DMARC1; p=reject"),
    txt("_dmarc.customer.example", "v=DMARC1; p=quarantine"),
    txt("lists.example", f"v=spf1 ip4:{FORWARDER} -all"),
    a("99.113.0.203.clients.example", "127.0.0.2"),
    a("bad.example.links.example", "127.0.1.2"),
    a("refusing.example", "127.255.255.254"),
    a("closed.example", "127.0.0.2"),
]


def written(author, words, *fields):
    header = "".join(f"{field}\r\n" for field in (f"From: {author}", *fields)).encode()
    replaced = b"|".join(re.findall(rb"(?m)^[\w-]+", header))
    head, blank, body = words.partition(b"\r\n\r\n")
    return header + re.sub(rb"(?mi)^(?:%b):.*\n" % replaced, b"", head + blank) + body


def ham_from(author, *fields):
    return written(author, sample.ham(100), *fields)


def spam_from(author, *fields):
    return written(author, sample.spam(100), *fields)


@pytest.fixture(scope="module")
def signer():
    with OpenDkim("example.net", "partner.example", "customer.example") as signer:
        yield signer


@pytest.fixture(scope="module")
def signed(signer):
    """Sends a message out through another site's Postfix and OpenDKIM."""
    with Postfix(main=f"smtpd_milters = {signer.milter}") as theirs:
        yield lambda message: theirs.deliver(message)[0].content


@pytest.fixture(scope="module")
def dns(signer):
    keys = [txt(name, key) for name, key in signer.records.items()]
    wildcards = ["refusing.example", "closed.example"]
    with DnsServer(*ZONE, *keys, silent=["silent.example"], wildcards=wildcards) as dns:
        yield dns


class Border:
    """A trained site behind Postfix, connected in one of the four ways."""

    def __init__(self, site, postfix):
        self.site, self.postfix = site, postfix

    def judge(self, message, client=STRANGER, sender="bounces@elsewhere.example", to=USER):
        """The verdict on the copy that is delivered, and the rule behind it."""
        [delivery] = self.postfix.deliver(message, [to], sender, client=client)
        summary = dict(re.findall(r"(\w+)=([\w-]+)", delivery.headers["X-Spam-Probability"]))
        assert (delivery.headers["X-Spam-Flag"] == "YES") == (summary["verdict"] == "spam")
        return summary["verdict"], summary.get("rule")


@contextmanager
def border_of(site, way, main="", master=""):
    port, mailboxes = free_port(), NextHop(lmtp=way == "lmtp")
    main += "\nsmtpd_authorized_xclient_hosts = 127.0.0.1\n"
    main += f"{'virtual_mailbox' if way == 'lmtp' else 'relay'}_domains = example.net"
    if way == "milter":
        site.configure(milter={"listen": f"127.0.0.1:{port}"})
    elif way == "lmtp":
        site.configure(
            lmtp={"listen": f"127.0.0.1:{port}", "next_hop": f"127.0.0.1:{mailboxes.port}"}
        )
    else:
        site.configure(smtp={"stage": way})
    ports = {10024: port, 10025: site.smtp_port, 10026: site.next_hop_port, 10027: port}
    lines = f"{way}.{'master' if 'queue' in way else 'main'}.cf"
    with Postfix(lines, ports, main=main, master=master, mailboxes=mailboxes) as postfix:
        yield Border(site.serve(), postfix)
        assert not re.search("status=(deferred|bounced)", postfix.log)


@pytest.fixture(scope="module")
def borders(tmp_path_factory, trained_state, dns):
    running = {}

    def border(way):
        if way not in running:
            site = Site(tmp_path_factory.mktemp(way), dns=dns.settings, **SETTINGS)
            shutil.copytree(trained_state, stack.enter_context(site).state_dir)
            running[way] = stack.enter_context(border_of(site, way))
        return running[way]

    with ExitStack() as stack:
        yield border


@pytest.fixture
def judge(borders):
    return borders("after-queue").judge


@pytest.mark.parametrize("way", WAYS)
def test_allowed_sender_is_proven_by_spf_or_dkim_with_no_further_set_up(borders, signed, way):
    judge, message = borders(way).judge, spam_from("offers@partner.example")

    assert judge(message, PARTNERS_HOST, "bounces@partner.example") == ("ham", "allow-sender")
    assert judge(signed(message), FORWARDER) == ("ham", "allow-sender")
    assert judge(message, STRANGER, "bounces@partner.example")[0] == "spam"
    assert judge(signed(message) + b"Pay here.\r\n", FORWARDER)[0] == "spam"


@pytest.mark.parametrize("way", WAYS)
def test_our_domain_from_outside_must_prove_itself(borders, signed, way):
    judge, message = borders(way).judge, ham_from("head@example.net")

    assert judge(message, STRANGER, "head@example.net") == ("spam", "forged-domain")
    assert judge(message, OUR_MAILER, "head@example.net") == ("ham", None)
    assert judge(signed(message), FORWARDER) == ("ham", None)
    assert judge(message, "127.0.0.1") == ("ham", None)


def relayed(message, client, protocol="ESMTP"):
    hop = f"from mail.example (unknown [{client}])\r\n\tby relay.example (Postfix) with {protocol}"
    return f"Received: {hop}; Mon, 4 Jan 2027 10:00:00 +0000\r\n".encode() + message


@pytest.mark.parametrize("author", ["offers@partner.example", "head@example.net"])
def test_a_backup_mx_gets_no_sender_blamed_with_no_further_set_up(judge, author):
    assert judge(relayed(ham_from(author), PARTNERS_HOST), BACKUP_MX, author) == ("ham", None)


@pytest.mark.parametrize("way", ["after-queue", "milter"])
def test_behind_a_named_relay_the_client_is_the_one_that_it_saw(borders, way):
    judge, offer = borders(way).judge, relayed(spam_from("offers@partner.example"), PARTNERS_HOST)
    sender, own = "bounces@partner.example", ham_from("head@example.net")

    assert judge(relayed(offer, "127.0.0.1"), GATEWAY, sender) == ("ham", "allow-sender")
    assert judge(relayed(offer, STRANGER), GATEWAY, sender) == ("spam", None)
    assert judge(offer, STRANGER, sender) == ("spam", None)
    assert judge(relayed(own, STRANGER), GATEWAY) == ("spam", "forged-domain")
    assert judge(relayed(own, STRANGER, "ESMTPSA"), GATEWAY) == ("ham", None)
    assert judge(relayed(ham_from("a@free.example"), LISTED), GATEWAY) == ("spam", "listed-client")
    assert borders(way).site.events("message")[-1]["client"] == LISTED


@pytest.mark.parametrize("way", WAYS)
def test_a_user_who_logs_in_from_anywhere_is_no_forger(borders, way):
    border, message = borders(way), ham_from("head@example.net")
    before = len(border.postfix.mailboxes.accepted)

    with smtplib.SMTP("127.0.0.1", border.postfix.port, "laptop.example", 60) as client:
        assert client.docmd("XCLIENT", f"ADDR={LISTED} LOGIN=head")[0] == 220
        client.sendmail("head@example.net", [USER], message)

    delivery = border.postfix.mailboxes.wait_for(before + 1)[before]
    assert "verdict=ham" in delivery.headers["X-Spam-Probability"]
    assert border.judge(relayed(message, STRANGER, "ESMTPSA")) == ("spam", "forged-domain")


def test_allowed_sender_whom_their_domain_disowns_is_spam(judge, signed):
    message = ham_from("offers@partner.example")

    assert judge(message) == ("spam", "forged-sender")
    assert judge(signed(message))[0] == "ham"


def test_a_correspondents_signature_is_trusted_until_the_user_junks_them(borders, signed):
    border, user, customer = borders("after-queue"), "sales@example.net", "buyer@customer.example"
    message = signed(spam_from(customer))
    assert border.judge(message, FORWARDER, to=user) == ("spam", None)

    border.site.run("learn", "--sent", "-", stdin=ham_from(user, f"To: {customer}"))
    assert border.judge(message, FORWARDER, to=user) == ("ham", "correspondent")
    assert border.judge(message, FORWARDER) == ("spam", None)  # another user never wrote to them
    assert border.judge(ham_from(customer), to=user) == ("spam", "forged-sender")

    border.site.run("learn", "--user", user, "--spam", "-", stdin=message)
    assert border.judge(message, FORWARDER, to=user)[0] == "spam"


def test_posting_through_a_list_is_only_unsure_if_the_list_proves_itself(judge):
    posting = ham_from("offers@partner.example", "List-Id: <talk.lists.example>")

    assert judge(posting, FORWARDER, "talk@lists.example") == ("unsure", "unproven-sender")
    assert judge(posting, STRANGER, "talk@lists.example") == ("spam", "forged-sender")


@pytest.mark.parametrize(
    ("author", "expected"),
    [
        ("Head Office <head@free.example>", ("spam", "forged-name")),
        ("Head Office via Talk <talk@lists.example>", ("ham", None)),
        ("head@examp1e.net", ("spam", "look-alike")),
        ("head@exemple.net", ("unsure", "similar-domain")),
        ("head@example.org", ("ham", None)),
    ],
)
def test_borrowed_names_and_imitated_domains(judge, author, expected):
    assert judge(ham_from(author)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("notes.pdf.exe", ("spam", "program")),
        ("=?utf-8?q?notes=E2=80=AEfdp.zip?=", ("spam", "program")),
        ("notes.pdf", ("ham", None)),
        ("mx.example!example.net!1798761600.xml.gz", ("ham", None)),
    ],
)
def test_attached_programs(judge, name, expected):
    head, _, text = ham_from(
        "a@free.example", "Content-Type: multipart/mixed; boundary=b"
    ).partition(b"\r\n\r\n")
    attachment = f'Content-Disposition: attachment; filename="{name}"\r\n\r\nNotes\r\n'.encode()

    assert (
        judge(head + b"\r\n\r\n--b\r\n\r\n" + text + b"--b\r\n" + attachment + b"--b--\r\n")
        == expected
    )


def test_blocklists_count_but_for_those_that_refuse_or_list_everyone(judge):
    message = ham_from("a@free.example")

    assert judge(message, LISTED) == ("spam", "listed-client")
    assert judge(message + b"https://www.bad.example/\r\n") == ("spam", "listed-link")
    assert judge(message + b"https://www.good.example/\r\n") == ("ham", None)


def test_dead_dns_gives_neither_trust_nor_blame(trained_site, signed):
    trained_site.configure(dns={"servers": [f"127.0.0.2:{free_port()}"]}, **SETTINGS)
    trained_site.configure(limits={"lookup_seconds": 0.3})

    with border_of(trained_site, "after-queue") as border:
        assert border.judge(ham_from("head@example.net"), LISTED) == ("ham", None)
        assert border.judge(ham_from("offers@partner.example")) == ("ham", None)
        assert border.judge(signed(spam_from("offers@partner.example")))[1] is None


@pytest.mark.parametrize("way", WAYS)
def test_mail_that_waits_for_slow_dns_holds_up_no_other(borders, dns, way):
    postfix, author = borders(way).postfix, f"{way}@{way}.silent.example"
    before = len(postfix.mailboxes.accepted)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(postfix.send, ham_from(author), client=STRANGER)
        wait_until(lambda: any(f"{way}.silent" in name for name in dns.asked()), "the lookup")
        postfix.send(ham_from("a@free.example"), client=STRANGER)
        waiting.result()

    first, second = postfix.mailboxes.wait_for(before + 2)[before:]
    assert (first.headers["From"], second.headers["From"]) == ("a@free.example", author)
    assert "verdict=ham" in second.headers["X-Spam-Probability"]
