"""Whose a link is, for how long, and where it may be mailed."""

import pytest

from spamd.operations import links
from spamd.operations.links import BadLink, address_in_link, link_for, own_address


@pytest.fixture
def settings(site):
    site.configure(users={"local_domains": ["example.org"]})
    return site.configure(http={"public_url": "https://spam.example.com/"}).settings


def token_for(settings, address):
    link = link_for(settings, address)
    return link.removeprefix("https://spam.example.com/user/").removesuffix("/quarantine")


def test_link_names_its_user_until_any_character_is_changed(settings):
    token = token_for(settings, "büro@example.com")
    altered = [token[:n] + other + token[n + 1 :] for n in range(len(token)) for other in "0A.é"]

    assert address_in_link(settings, token) == "büro@example.com"
    for each in {*altered, token[:-1], token + "0", token.upper(), "", ".."} - {token}:
        with pytest.raises(BadLink, match="does not work"):
            address_in_link(settings, each)


def test_link_ends_with_its_time_or_with_the_key(settings, monkeypatch):
    token = token_for(settings, "office@example.com")
    monkeypatch.setattr(links, "LINK_DAYS", -0.001)
    with pytest.raises(BadLink, match="expired"):
        address_in_link(settings, token_for(settings, "office@example.com"))

    key = settings.state_dir / "console" / "link_key"
    assert key.stat().st_mode & 0o077 == 0
    key.write_bytes(b"")
    with pytest.raises(BadLink, match="does not work"):
        address_in_link(settings, token)
    assert key.stat().st_size == 32


@pytest.mark.parametrize(
    ("given", "own"),
    [
        (" <Office+News@Example.COM.> ", "office@example.com"),
        ("office+x@example.org", "office@example.org"),
        ("office+x%example.net@example.com", "office@example.com"),
        ('"office+@example.net"@example.com', "office@example.com"),
        ("@example.net:office@example.com", "office@example.com"),
        ("office%example.net@example.com", None),
        ("example.net!office@example.com", None),
        ("office@example.net@example.org", None),
        ("office@example.com\r\nRCPT TO:<a@example.net>", None),
        ("office", None),
    ],
)
def test_link_is_mailed_only_to_the_plain_address_of_its_mailbox(settings, given, own):
    assert own_address(given, settings) == own
