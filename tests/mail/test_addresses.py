import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from spamd.mail.addresses import parse_addresses, registered_domain
from spamd.mail.disguises import skeleton
from spamd.mail.reading import read_mail

DESK = "desk@example.net"


@pytest.mark.parametrize(
    ("value", "name", "is_unambiguous"),
    [
        ("Desk@Example.NET", "", True),
        (f'"Doe, \\"Jo\\"" <{DESK}>', 'Doe, "Jo"', True),
        (f"=?utf-8?q?J=C3=B6?= <{DESK}>", "Jö", True),
        (f"{DESK} (Jo Doe)", "Jo Doe", True),
        (f"{DESK} <{DESK}>", DESK, True),
        (f"<{DESK}> (Payroll <boss@example.com>)", "Payroll <boss@example.com>", True),
        (f"Jo (a (nested) <boss@example.com>) <{DESK}>", "Jo", True),
        (f'"<boss@example.com>" <{DESK}>', "<boss@example.com>", True),
        (f"boss@example.com <{DESK}>", "boss@example.com", False),
        (f"Doe, Jo <{DESK}>", "Doe, Jo", False),
        (f'"Jo <{DESK}>', "Jo", False),
        (f"Jo <{DESK}", "Jo", False),
        (f"Jo <{DESK}> boss@example.com", "Jo", False),
        (f"Jo <{DESK}>, boss@example.com", "Jo", False),
        (f"Jo <{DESK}>\nFrom: boss@example.com", "Jo", False),
        (f"Jo{' ' * 5000}<{DESK}>", "Jo", False),
    ],
)
def test_the_author_is_who_a_mail_program_shows(value, name, is_unambiguous):
    authors = read_mail(f"From: {value}\n\n".encode()).authors

    assert authors.first == (name, DESK)
    assert authors.only == (authors.first if is_unambiguous else None)


def test_a_missing_field_is_told_from_a_malformed_one():
    assert parse_addresses("") == ((), False)
    assert parse_addresses("<>") == ((), True)
    assert parse_addresses("Head Office") == ((("Head Office", ""),), True)


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("A.B.Example.co.uk.", "example.co.uk"),
        ("shop.github.io", "shop.github.io"),
        ("a.b.unlisted", "b.unlisted"),
        ("a.b.xn--55qx5d.cn", "b.xn--55qx5d.cn"),
        ("co.uk", "co.uk"),
        ("192.0.2.1", "192.0.2.1"),
    ],
)
def test_registered_domain(host, domain):
    assert registered_domain(host) == domain


def test_registered_domains_agree_with_the_library_on_every_rule():
    library = PublicSuffixList()
    with open(PSLFILE, encoding="utf-8") as lines:  # noqa: PTH123
        rules = [line.strip() for line in lines if line.strip() and not line.startswith("//")]
    hosts = [f"a.b.{rule.lstrip('!').replace('*', 'any')}" for rule in rules]

    assert [*map(registered_domain, hosts)] == [*map(library.privatesuffix, hosts)]


@pytest.mark.parametrize(
    "twin",
    ["EXAMPLE.com", "exarnple.com", "examp1e.c0m", "exampIe.com", "ехаmple.com", "éxample.com"],
)
def test_look_alikes_share_a_skeleton(twin):
    encoded = twin.encode("idna").decode()

    assert skeleton(twin) == skeleton(encoded) == skeleton("example.com") != skeleton("sample.com")


def test_the_messages_that_one_answers_are_listed_nearest_first():
    earlier = " ".join(f"<{n}@example.com>" for n in range(100))
    raw = f"References: {earlier}\nIn-Reply-To: Jo's note <last@example.com>\n\n".encode()

    assert read_mail(raw).references[:3] == ["last@example.com", "99@example.com", "98@example.com"]


@pytest.mark.parametrize("value", ["Jo <desk(x)@example.net>", "desk (x) @ (y) example.net"])
def test_comments_and_spaces_within_an_address_do_not_hide_it(value):
    assert read_mail(f"From: {value}\n\n".encode()).authors.first.address == DESK
