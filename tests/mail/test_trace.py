import pytest

from spamd.mail.trace import read_hops

CLIENT = "203.0.113.7"


def hop(value):
    return next(read_hops(f"Received: {value}; Mon, 4 Jan 2027 10:00 +0000\r\n\r\n".encode()))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"mail.example (mail.example [{CLIENT}])", CLIENT),
        (f"[10.0.0.1] (unknown [{CLIENT}])\r\n\t(using TLSv1.3 (256/256 bits))", CLIENT),
        (f"by (unknown [{CLIENT}])", CLIENT),
        ("mail.example (unknown [IPv6:2001:db8::7])", "IPv6:2001:db8::7"),
        (f"[{CLIENT}] (port=4711 helo=[10.0.0.1])", CLIENT),
        (f"mail.example ([{CLIENT}]:4711 helo=[10.0.0.1])", CLIENT),
        (f"unknown (HELO [10.0.0.1]) ({CLIENT})", CLIENT),
        (f"mail.example ({CLIENT})", CLIENT),
        ("mail.example", None),
    ],
)
def test_the_client_is_the_address_that_the_server_saw_and_never_the_greeting(source, expected):
    assert hop(f"from {source} by mx.example (10.0.0.9) with ESMTP").client_address == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("(Authenticated sender: jo) by mx.example (Postfix) with ESMTPSA id 4F2A", True),
        ("by mx.example with esmtpa (Exim 4.96)", True),
        ("by mx.example (Postfix) with ESMTPS id 4F2A", False),
        ('(Client CN "by a with ESMTPSA") by mx.example with ESMTPS', False),
        ('by mx.example with ESMTP for <"by a with ESMTPSA"@example.net>', False),
    ],
)
def test_only_the_servers_own_words_show_a_login(rest, expected):
    assert hop(f"from laptop (unknown [{CLIENT}]) {rest}").has_logged_in is expected


def test_the_body_has_no_hops():
    assert not list(read_hops(b"Subject: Hi\n\nReceived: from a (b [10.0.0.1]) by c\n"))
