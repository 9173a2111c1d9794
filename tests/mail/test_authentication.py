import pytest

from spamd.mail.reading import read_mail

OURS = "Authentication-Results: mx.example.org;"
PASS = "dmarc=pass header.from=example.com"
RECEIVED = "Received: from a.example.com by mx.example.org"


def results(*fields: str, authserv_id: str | None = "mx.example.org"):
    raw = "\r\n".join([*fields, "From: a@example.com", "", "text"]).encode()
    return read_mail(raw, authserv_id).authentication


def test_results_are_read_through_comments_quotes_and_versions():
    found = results(
        'Authentication-Results: (ours) "MX.example.org" 1;\r\n'
        '\tspf = softfail (not; (nested) \\) dkim=pass) smtp.mailfrom="a;b"@example.net;\r\n'
        '\tdkim/1=fail reason="bad; dmarc=pass" header.d=example.net;\r\n'
        "\tDKIM=Pass header.i=@Example.com; iprev=pass",
        RECEIVED,
    )

    assert (found.spf, found.dkim, found.dmarc) == ("softfail", "pass", "none")
    assert found.vouches_for("example.com")
    assert not found.vouches_for("example.net")


def test_nothing_is_believed_until_a_server_is_named():
    assert results(f"{OURS} {PASS}", authserv_id=None) is None


@pytest.mark.parametrize(
    "fields",
    [
        [f"Authentication-Results: mx.example.org.example.net; {PASS}"],
        [f"Authentication-Results: other (mx.example.org); {PASS}"],
        [f'Authentication-Results: mx.exam""ple.org; {PASS}'],
        [f"ARC-{OURS} {PASS}"],
        [RECEIVED, f"{OURS} {PASS}"],
        ["Subject: hi", f"{OURS} {PASS}"],
        [f"{OURS} spf=fail (unclosed; {PASS}"],
        [f"{OURS} spf=fail (sender wrote) ; {PASS} )"],
        ["X-Note: a", f"\ufeff{OURS} {PASS}"],
        [f"X-Note: a\r{OURS} {PASS}"],
    ],
)
def test_only_what_our_server_added_is_believed(fields):
    assert results(*fields) is None


def test_each_checker_may_write_a_field_but_a_lower_one_never_overrules():
    found = results(f"{OURS} dmarc=none", f"{OURS} spf=pass", f"{OURS} {PASS}", RECEIVED)

    assert (found.spf, found.dmarc) == ("pass", "none")
    assert not found.vouches_for("example.com")


@pytest.mark.parametrize(
    ("clauses", "domain", "vouches"),
    [
        (PASS, "Example.COM", True),
        (PASS, "example.net", False),
        (PASS, "mail.example.com", False),
        ("dmarc=pass", "", False),
        ("dkim=pass header.d=example.com", "mail.example.com", True),
        ("dkim=pass header.d=example.com", "badexample.com", False),
        ("dkim=pass header.d=customer.example.com", "example.com", False),
        ("dkim=pass header.d=com", "example.com", False),
        ("dkim=pass header.d=example.net header.i=@example.com", "example.com", False),
        ("dkim=fail header.d=example.com; dkim=pass header.d=example.net", "example.com", False),
        ("spf=pass smtp.mailfrom=bounce@example.com", "example.com", True),
        ('spf=pass smtp.mailfrom="a@example.com "@example.net', "example.com", False),
        ("spf=pass smtp.helo=example.com", "example.com", False),
        (
            "spf=pass smtp.mailfrom=example.com; dmarc=fail header.from=example.com",
            "example.com",
            False,
        ),
    ],
)
def test_vouching_needs_a_pass_for_an_aligned_domain(clauses, domain, vouches):
    assert results(f"{OURS} {clauses}").vouches_for(domain) is vouches


@pytest.mark.parametrize(
    ("value", "address"),
    [
        ("A@Example.com", "a@example.com"),
        ("Sales (team, north) <a@example.com> (desk)", "a@example.com"),
        ('"boss@example.org, <boss@example.org>" <a@example.com>', "a@example.com"),
        ("=?utf-8?q?=3Cboss=40example=2Eorg=3E?= <a@example.com>", "a@example.com"),
        ("<a@exаmple.com>", "a@exаmple.com"),
        ("=?utf-8?q?boss=40example=2Eorg?=", None),
        ("boss@example.org <a@example.com>", None),
        ("<boss@example.org> <a@example.com>", None),
        ("boss@example.org, a@example.com", None),
        ("boss@example.org\nFrom: a@example.com", None),
        ("boss@example.org" + " " * 2000 + ".example.com", None),
        ("", None),
    ],
)
def test_from_address_is_the_one_unambiguous_address(value, address):
    author = read_mail(f"From: {value}\n\n".encode()).authors.only

    assert (author and author.address) == address


def test_a_delivered_copy_has_the_results_of_the_one_that_arrived():
    later_hops = [
        "Return-Path: <news@example.com>",
        "Received: from mx.example.org ([127.0.0.1])\n\tby imap.example.org with LMTP\n\tid 1",
        "Received: from spamd-filter.mx (localhost [127.0.0.1])\n\tby mx.example.org (Postfix)",
        "X-Spam-Status: No",
    ]
    arrived = [f"{OURS} {PASS}", RECEIVED]

    assert results(*later_hops, *arrived) == results(*arrived) is not None


@pytest.mark.parametrize("helo", ["spamd-filter.mx", "x?by?y?with?LMTP"])
def test_a_client_cannot_pose_as_a_later_hop(helo):
    border = f"Received: from {helo} (localhost [192.0.2.1])\n\tby mx.example.org with ESMTP id 1"

    assert results(border, f"{OURS} {PASS}") is None
