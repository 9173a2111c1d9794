"""SPF, DKIM and DMARC against a real DNS server, and the rules that rest on them."""

import base64
import subprocess

import dkim
import nacl.signing
import psutil
import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.resolver import resolver_for
from tests.filtering.test_rules import sent_by
from tests.support.dns import DnsServer, a, txt
from tests.support.programs import require

HOME, AWAY = "192.0.2.10", "203.0.113.66"
OURS = {"domains": ["example.com"], "protected_names": {"Head Office": ["head@example.com"]}}
PARTNERS = ["partner.example", "lax.example", "strict.example", "bare.example", "broken.example"]
PARTNERS += ["silent.example", "refusing.example", "xn--bcher-kva.example"]
ED25519 = nacl.signing.SigningKey(bytes(32))


@pytest.fixture(scope="module")
def rsa_key():
    openssl = require("openssl", "openssl")
    private = subprocess.check_output([openssl, "genrsa", "-traditional", "2048"])
    public = subprocess.check_output([openssl, "rsa", "-pubout", "-outform", "der"], input=private)
    return private, base64.b64encode(public).decode()


@pytest.fixture(scope="module")
def dns(rsa_key):
    signers = ["example.com", "forger.example", "mail.strict.example", *PARTNERS[:4]]
    with DnsServer(
        *(txt(f"rsa._domainkey.{domain}", f"v=DKIM1; p={rsa_key[1]}") for domain in signers),
        txt(
            "ed._domainkey.partner.example",
            f"v=DKIM1; k=ed25519; p={base64.b64encode(bytes(ED25519.verify_key)).decode()}",
        ),
        txt("example.com", "v=spf1 mx -all"),
        "example.com. IN MX 10 mx.example.com.",
        a("mx.example.com", HOME),
        txt("partner.example", "v=spf1 include:_spf.mailer.example -all exp=why.partner.example"),
        txt("_spf.mailer.example", f"v=spf1 ip4:{HOME} ip6:2001:db8::/64 -all"),
        *(
            txt(domain, f"v=spf1 ip4:{HOME} -all")
            for domain in ("bounce.partner.example", "bounce.bare.example", "bounce.strict.example")
        ),
        txt("xn--bcher-kva.example", f"v=spf1 ip4:{HOME} -all"),
        txt("broken.example", "v=spf1 include:nowhere.example -all"),
        txt("forger.example", "v=spf1 +all"),
        txt("lists.example", f"v=spf1 ip4:{AWAY} -all"),
        txt("_dmarc.partner.example", "v=DMARC1; p=reject"),
        txt("_dmarc.broken.example", "v=DMARC1; p=reject"),
        txt("_dmarc.lax.example", "v=DMARC1; p=none"),
        txt("_dmarc.strict.example", "v=DMARC1; p=Quarantine; sp=none; adkim=s; aspf=s"),
        silent=["silent.example"],
        refusing=["refusing.example"],
    ) as server:
        yield server


@pytest.fixture
def sign(rsa_key):
    def sign(message, domain, **options):
        key = rsa_key[0]
        return dkim.sign(message, b"rsa", domain.encode(), key, **options) + message

    return sign


@pytest.fixture
def judge(pipeline_with, dns):
    resolver_for.cache_clear()

    def judge(message, sender="", client=AWAY, **settings):
        defaults = {"dns": dns.settings, "identity": OURS, "trust": {"allow_senders": PARTNERS}}
        pipeline = pipeline_with(**defaults | settings)
        decision = pipeline.screen(message, Envelope(sender, ["sales@example.com"], client)).single
        return decision.verdict, decision.rule and decision.rule.name

    return judge


def pitch(author, *fields):
    return sent_by(author, sample.spam(70), *fields)


def note(author, *fields):
    return sent_by(author, sample.ham(70), *fields)


ALLOWED, BY_ITS_WORDS = ("ham", "allow-sender"), ("spam", None)


@pytest.mark.parametrize(
    ("author", "sender", "client", "expected"),
    [
        ("a@partner.example", "a@partner.example", HOME, ALLOWED),
        ("a@partner.example", "a@partner.example", "IPv6:2001:db8::5", ALLOWED),
        ("a@partner.example", "", HOME, ALLOWED),
        ("a@partner.example", "b@bounce.partner.example", HOME, ALLOWED),
        ("a@bücher.example", "a@xn--bcher-kva.example", HOME, ALLOWED),
        ("a@partner.example", "a@partner.example", AWAY, BY_ITS_WORDS),
        ("a@partner.example", "a@partner.example", None, BY_ITS_WORDS),
        ("a@partner.example", "a@forger.example", AWAY, BY_ITS_WORDS),
        ("a@partner.example, a@forger.example", "a@partner.example", HOME, BY_ITS_WORDS),
        ("a@strict.example", "b@bounce.strict.example", HOME, BY_ITS_WORDS),
        ("a@bare.example", "b@bounce.bare.example", HOME, BY_ITS_WORDS),
    ],
)
def test_spf_proves_an_allowed_sender_if_it_is_aligned(judge, author, sender, client, expected):
    assert judge(pitch(author), sender, client) == expected


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
def test_dkim_proves_an_allowed_sender_without_any_envelope(judge, sign, line_end):
    message = sign(sign(pitch("a@partner.example"), "partner.example"), "forger.example")

    assert judge(message.replace(b"\r\n", line_end), client=None) == ALLOWED


def test_an_ed25519_signature_proves_one_too(judge):
    message, key = pitch("a@partner.example"), base64.b64encode(bytes(ED25519))
    field = dkim.sign(
        message, b"ed", b"partner.example", key, signature_algorithm=b"ed25519-sha256"
    )

    assert judge(field + message) == ALLOWED


def test_a_signature_that_is_foreign_broken_or_weak_proves_nothing(judge, sign):
    message = pitch("a@partner.example")

    for unproven in (
        sign(message, "forger.example"),
        sign(message, "partner.example") + b"and more\r\n",
        sign(message, "partner.example", length=True) + b"and more\r\n",
        sign(message, "partner.example", signature_algorithm=b"rsa-sha1"),
        sign(pitch("a@strict.example"), "mail.strict.example"),
        b"DKIM-Signature: d=partner.example; s=rsa; h=from; b=\xff\r\n" + message,
        b"DKIM-Signature: d=partner.example; s=..; h=from\r\n" + message,
    ):
        assert judge(unproven) == BY_ITS_WORDS


def test_a_signature_that_takes_for_ever_to_verify_ends_at_the_deadline(judge, sign):
    relaxed = b"relaxed", b"relaxed"
    message = sign(pitch("a@partner.example"), "partner.example", canonicalize=relaxed)
    before = psutil.Process().children()

    found = judge(message + b" " * 2_000_000 + b".\r\n", limits={"lookup_seconds": 0.5})

    assert found == BY_ITS_WORDS
    assert psutil.Process().children() == before


def test_mail_that_claims_nothing_or_changes_nothing_asks_nothing(judge, dns):
    before = dns.asked()

    assert judge(note("a@stranger.example"), "a@stranger.example") == ("ham", None)
    assert judge(pitch("a@stranger.example"), "a@stranger.example") == BY_ITS_WORDS
    assert judge(pitch("clerk@example.com"), "a@stranger.example") == BY_ITS_WORDS

    assert dns.asked() == before


def test_answers_are_kept_and_only_the_claimed_domain_is_asked(judge, dns):
    before = len(dns.asked())

    for _ in range(2):
        judge(note("a@partner.example"), "a@forger.example")

    assert dns.asked()[before:] == ["_dmarc.partner.example"]


@pytest.mark.parametrize(
    "author", ["clerk@example.com", "a@sub.Example.com", "a@x.example, a@example.com"]
)
@pytest.mark.parametrize("sender", ["clerk@example.com", "a@forger.example", ""])
def test_a_stranger_in_our_name_is_spam_although_we_publish_no_policy(judge, author, sender):
    assert judge(note(author), sender) == ("spam", "forged-domain")


@pytest.mark.parametrize("client", [HOME, "127.0.0.1", "::1", "10.1.2.3", "198.51.100.7", None])
def test_our_own_servers_may_use_our_name(judge, client):
    trust = {"allow_networks": ["198.51.100.0/24"]}

    assert judge(note("clerk@example.com"), "clerk@example.com", client, trust=trust)[0] == "ham"


def test_our_backup_mx_does_not_vouch_for_what_it_hands_on_in_our_name(judge):
    trust = {"allow_senders": ["example.com"]}

    assert judge(pitch("a@example.com"), "a@example.com", HOME, trust=trust) == BY_ITS_WORDS


def test_our_mail_survives_a_forwarder_by_its_signature(judge, sign):
    message = sign(note("Head Office <head@example.com>"), "example.com")

    assert judge(message, "SRS0=x=example.com=head@forger.example") == ("ham", None)


def test_a_list_must_prove_itself_to_excuse_a_posting(judge):
    posting = note("clerk@example.com", "List-Id: <talk.lists.example>")

    assert judge(posting, "talk-bounces@lists.example") == ("unsure", "unproven-sender")
    assert judge(posting, "talk-bounces@lists.example", "203.0.113.1") == ("spam", "forged-domain")


def test_our_own_servers_results_save_the_lookups(judge, dns):
    results = "Authentication-Results: mx.example.com; dmarc={} header.from=example.com"
    trust, before = {"authserv_id": "mx.example.com"}, dns.asked()
    failed, passed = (note("head@example.com", results.format(r)) for r in ("fail", "pass"))

    assert judge(failed, client=None, trust=trust) == ("spam", "forged-domain")
    assert judge(passed, trust=trust) == ("ham", None)
    assert dns.asked() == before


@pytest.mark.parametrize(
    ("author", "expected"),
    [
        ("a@partner.example", ("spam", "forged-sender")),
        ("a@strict.example", ("spam", "forged-sender")),
        ("a@sub.partner.example", ("spam", "forged-sender")),
        ("a@sub.strict.example", ("ham", None)),
        ("a@lax.example", ("ham", None)),
        ("a@bare.example", ("ham", None)),
    ],
)
def test_a_false_claim_to_be_allowed_is_spam_if_that_domain_asks_for_it(judge, author, expected):
    assert judge(note(author), "a@forger.example") == expected


@pytest.mark.parametrize("domain", ["silent.example", "refusing.example", "broken.example"])
def test_a_lookup_that_fails_gives_neither_trust_nor_blame(judge, domain):
    author, settings = f"a@{domain}", {"limits": {"lookup_seconds": 0.3}}

    assert judge(pitch(author), author, **settings) == BY_ITS_WORDS
    assert judge(note(author), author, **settings) == ("ham", None)
    assert judge(note(author), author, identity={"domains": [domain]}, **settings) == ("ham", None)


def test_with_no_servers_nobody_is_blamed(judge):
    assert judge(note("clerk@example.com"), "a@forger.example", dns={"servers": []})[0] == "ham"
