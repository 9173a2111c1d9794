"""The rules that need no lookup: borrowed names, imitated domains and programs."""

import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.precedence import RULES
from spamd.settings.schema import TUNABLE_RULES
from tests.filtering.test_rules import sent_by

IDENTITY = {
    "domains": ["example.com", "acme.example"],
    "protected_names": {
        "Head Office": ["head@example.com", "tickets.example"],
        "Payroll": "pay@example.com",
    },
}


@pytest.fixture
def decide(pipeline_with):
    def decide(message, client="203.0.113.66", **settings):
        pipeline = pipeline_with(identity=IDENTITY, **settings)
        return pipeline.screen(message, Envelope(client_address=client)).single

    return decide


def rule_for(decide, author, **options):
    decision = decide(sent_by(author, sample.ham(70)), **options)
    return decision.verdict, decision.rule and decision.rule.name


@pytest.mark.parametrize(
    "author",
    [
        "Head Office <head@free.example>",
        "HEAD  office <other@example.com>",
        '"Office, Head" <a@free.example>',
        "Dr. Head J. Office <a@free.example>",
        '"Head Office (urgent)" <a@free.example>',
        "Head Office - Accounts <a@free.example>",
        "Hеad 0ffice <a@free.example>",
        "=?utf-8?q?Head_Office?= <a@free.example>",
        '"head@example.com" <a@free.example>',
        '"Head Office <head@example.com>" <a@free.example>',
        "a@free.example (Head Office)",
        "Head Office",
        "payroll <a@free.example>",
    ],
)
def test_a_protected_name_on_another_address_is_spam(decide, author):
    assert rule_for(decide, author) == ("spam", "forged-name")


@pytest.mark.parametrize(
    "author",
    [
        "Head Office <Head+news@example.com>",
        "Head Office <no-reply@mail.tickets.example>",
        "Head Office via Talk <talk@lists.example>",
        '"Head Office (via Documents)" <share@docs.example>',
        "Head Office Supplies Ltd <a@supplies.example>",
        "Payroll | Vendor <a@vendor.example>",
        "a@free.example",
    ],
)
def test_honest_uses_of_such_a_name_pass(decide, author):
    assert rule_for(decide, author) == ("ham", None)


def test_our_own_programs_may_write_in_a_protected_name(decide):
    assert rule_for(decide, "Head Office <wiki@example.com>", client="10.0.0.5") == ("ham", None)


@pytest.mark.parametrize(
    "domain",
    [
        *("examp1e.com", "exarnple.com", "exаmple.com", "xn--exmple-4nf.com", "mail.exampIe.com"),
        *("ex-ample.com", "exmaple.com", "exammple.com", "example.corn", "acrne.example"),
    ],
)
def test_a_look_alike_of_our_domain_is_spam(decide, domain):
    assert rule_for(decide, f"a@{domain}") == ("spam", "look-alike")


@pytest.mark.parametrize("domain", ["examples.com", "exemple.com", "example.com.mailer.example"])
def test_a_domain_that_may_be_a_neighbour_is_only_unsure(decide, domain):
    assert rule_for(decide, f"a@{domain}") == ("unsure", "similar-domain")


@pytest.mark.parametrize("domain", ["example.org", "example.com.au", "sample.com", "came.example"])
def test_other_domains_pass(decide, domain):
    assert rule_for(decide, f"a@{domain}") == ("ham", None)


def with_attachment(name, content=b"text"):
    return (
        b'From: a@free.example\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n'
        b"--b\r\n\r\nThe notes are attached.\r\n--b\r\nContent-Type: application/octet-stream\r\n"
        b'Content-Disposition: attachment; filename="%b"\r\n\r\n%b\r\n--b--\r\n'
    ) % (name.encode(), content)


@pytest.mark.parametrize("name", ["notes.pdf.exe", "Setup.SCR", "notes\u202efdp.exe", "a.js."])
def test_a_program_is_spam_even_to_an_untrained_filter(site, name):
    found = site.check(with_attachment(name))

    assert (found["verdict"], found["rule"].split()[0]) == ("spam", "program")


@pytest.mark.parametrize("name", ["notes.pdf", "backup.tar.gz", "example.com.pdf", "exe"])
def test_other_attachments_are_left_to_the_words(decide, name):
    assert decide(with_attachment(name)).rule is None


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ("spam", False)),
        ({"look-alike": "reject"}, ("spam", True)),
        ({"look-alike": "ignore"}, ("ham", False)),
    ],
)
def test_these_rules_only_tag_unless_the_postmaster_says_otherwise(decide, rules, expected):
    message = sent_by("a@examp1e.com", sample.ham(70))

    decision = decide(message, policy={"reject_threshold": 0.99, "rules": rules})

    assert (decision.verdict, decision.reject) == expected
    assert (decision.points >= 15) == decision.reject


def test_a_rule_that_only_tags_saves_nothing_that_its_words_would_reject(decide):
    message = sent_by("a@examp1e.com", sample.spam(70))

    assert decide(message, policy={"reject_threshold": 0.9}).reject


def test_every_rule_that_honest_mail_can_trip_can_be_turned_off():
    fallible = {name for name, rule in RULES.items() if rule.tags_only or rule.verdict == "unsure"}

    assert fallible == set(TUNABLE_RULES)
