import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from tests.support.daemon import GTUBE

PASS = "Authentication-Results: mx.example.com; dmarc=pass header.from=partner.example"
TRUST = {"authserv_id": "mx.example.com", "allow_senders": ["partner.example"]}


def sent_by(author, message, *fields):
    head, _, body = message.partition(b"\r\n\r\n")
    others = [line for line in head.split(b"\r\n") if not line.startswith(b"From:")]
    lines = [*map(str.encode, fields), *others, f"From: {author}".encode()]
    return b"\r\n".join([*lines, b"", body])


def decided(pipeline, message, **envelope):
    decision = pipeline.screen(message, Envelope(**envelope)).single
    return decision.verdict, decision.rule and str(decision.rule)


def test_an_authenticated_sender_on_the_allow_list_passes(pipeline_with):
    message = sent_by("offers@partner.example", sample.spam(70), PASS)

    assert decided(pipeline_with(trust=TRUST), message) == ("ham", "allow-sender partner.example")


@pytest.mark.parametrize(
    ("author", "fields"),
    [
        ("offers@partner.example", []),
        ("offers@partner.example", [PASS.replace("mx.example.com", "forger.example")]),
        ("offers@partner.example", [PASS.replace("pass", "fail")]),
        ("offers@partner.example", [PASS.replace("=partner", "=forger")]),
        ("offers@notpartner.example", [PASS.replace("=partner", "=notpartner")]),
        ('"offers@partner.example" <a@forger.example>', [PASS.replace("=partner", "=forger")]),
    ],
)
def test_a_claim_to_be_an_allowed_sender_is_not_enough(pipeline_with, author, fields):
    message = sent_by(author, sample.spam(70), *fields)

    assert decided(pipeline_with(trust=TRUST), message, sender="a@partner.example")[1] is None


def test_the_block_list_matches_the_author_or_the_envelope(pipeline_with):
    pipeline = pipeline_with(trust={"block_senders": ["Pest.example"]})
    blocked = ("spam", "block-sender pest.example")

    assert decided(pipeline, sent_by("a@mail.pest.example", sample.ham(70))) == blocked
    assert decided(pipeline, sample.ham(70), sender="a@PEST.example") == blocked
    assert decided(pipeline, sample.ham(70), sender="a@tempest.example") == ("ham", None)


@pytest.mark.parametrize(
    ("author", "rule"),
    [
        ("Pest, Inc. <a@pest.example>", "block-sender pest.example"),
        ("a@bank.example <a@pest.example>", "block-sender pest.example"),
        ("Offers :-( <a@pest.example>", "block-sender pest.example"),
        ("a@bank.example, a@pest.example", "block-sender pest.example"),
        ('"a@pest.example via List" <list@example.org>', None),
    ],
)
def test_a_malformed_from_field_does_not_escape_the_block_list(pipeline_with, author, rule):
    pipeline = pipeline_with(trust={"block_senders": ["pest.example"]})

    assert decided(pipeline, sent_by(author, sample.ham(70)))[1] == rule


def test_the_narrower_entry_wins(pipeline_with):
    pipeline = pipeline_with(trust=TRUST | {"block_senders": ["ads@partner.example"]})
    message = sent_by("ads@partner.example", sample.ham(70), PASS)

    assert decided(pipeline, message) == ("spam", "block-sender ads@partner.example")


@pytest.mark.parametrize(
    ("client", "rule"),
    [
        ("192.0.2.7", "allow-network 192.0.2.0/24"),
        ("::ffff:192.0.2.7", "allow-network 192.0.2.0/24"),
        ("IPv6:2001:db8::1", "block-network 2001:db8::/32"),
        ("198.51.100.1", None),
        ("[UNAVAILABLE]", None),
    ],
)
def test_networks_match_the_client(pipeline_with, client, rule):
    trust = {"allow_networks": ["192.0.2.0/24"], "block_networks": ["2001:db8::/32"]}

    assert decided(pipeline_with(trust=trust), sample.spam(70), client_address=client)[1] == rule


def test_a_logged_in_user_passes(pipeline_with):
    assert decided(pipeline_with(), sample.spam(70), login="sales") == ("ham", "logged-in")


def test_gtube_is_spam_even_to_an_untrained_filter(site):
    result = site.check(b"Subject: test\n\n" + GTUBE + b"\n", "--explain")

    assert (result["verdict"], result["rule"]) == ("spam", "gtube")


def test_trusted_results_are_evidence_for_the_scorer(site):
    def invoice(number, outcome):
        body = f"Subject: Invoice {number}\r\n\r\nYour invoice {number} is ready.\r\n".encode()
        return sent_by("billing@partner.example", body, PASS.replace("pass", outcome))

    forged = site.save("forged", (invoice(n, "fail") for n in range(0, 120, 2)))
    genuine = site.save("genuine", (invoice(n, "pass") for n in range(1, 120, 2)))
    site.configure(trust={"authserv_id": "mx.example.com"})
    site.run("learn", "--spam", forged, "--ham", genuine)

    failed, passed = (site.check(invoice(500, outcome)) for outcome in ("fail", "pass"))

    assert passed["probability"] < 0.5 < failed["probability"]
