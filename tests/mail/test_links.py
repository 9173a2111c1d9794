from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest

from spamd.mail.links import link_hosts
from spamd.mail.reading import read_mail

TARGET = "https://login.example.org/a"
ESCAPED = quote(TARGET, safe="")


def read_page(markup: str):
    return read_mail(f"Content-Type: text/html\n\n{markup}".encode())


@pytest.mark.parametrize(
    "url",
    [
        "HTTPS://Login.Example.ORG.:443/a",
        f"https://bank.example.com{'%20' * 500}:x@login.example.org/a",
        "https:\\\\login.example.org/a",
        " https:login.exa&#10;mple.org/a",
        "https://%6cogin。ｅxam\u00adple.org/a",
        f"https://eu1.safelinks.protection.outlook.com/?url={ESCAPED}&amp;data=1",
        f"https://urldefense.com/v3/__{TARGET}__;!!abc$",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__login.example.org_a&amp;d=1",
        "https://urldefense.us/v2/url?u=https-3A__login.example.org_a&amp;d=1",
        f"https://protect.checkpoint.com/v2/___{TARGET}___.YzJ1OmE",
        f"https://clicktime.symantec.com/3x?u={ESCAPED}",
    ],
)
def test_a_link_is_kept_as_where_it_leads(url):
    assert read_page(f'<a href="{url}">Open</a>').links == ["login.example.org/a"]


@pytest.mark.parametrize(
    "url",
    [
        f"https://go.example.com/r?id=1&u={ESCAPED}&c=2",
        f"https://go.example.com/{'x' * 500}/{TARGET}",
        f"https://go.example.com/?u={quote(ESCAPED)}",
        "https://go.example.com/?u=//login.example.org&c=2",
        f"https://go.example.com/?u=%{TARGET.encode().hex('%')}",
        f"https://go.example.com/?u={quote(f'https://go.example.com/?u={ESCAPED}', safe='')}",
        f"https://go.example.com/c/{urlsafe_b64encode(TARGET.encode()).decode()}/1",
    ],
)
def test_a_redirector_gives_its_target_and_itself(url):
    for extract in read_page(f'<a href="{url}">Open</a>'), read_mail(f"\nSee {url}.".encode()):
        assert link_hosts(extract.links) == ["login.example.org", "go.example.com"]


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("http://3221225985/", ["192.0.2.1"]),
        ("http://0xc0.0.2.1?x", ["192.0.2.1"]),
        ("http://bücher.example/", ["xn--bcher-kva.example"]),
        ("http://example.org?@example.com", ["example.org"]),
        ("https://www.google.com/amp/s/example.org/a", ["example.org", "www.google.com"]),
        ("https://protect-eu.mimecast.com/s/Ab1?domain=example.org", ["example.org"]),
        ("https://google.com/url?q=amp/s/example.org", ["example.org", "google.com"]),
        ("https://a.cdn.ampproject.org/c/s/example.org", ["example.org", "a.cdn.ampproject.org"]),
        (f"https://noturldefense.com/?u={ESCAPED}", ["login.example.org", "noturldefense.com"]),
        ("mailto:desk@example.org", []),
        ("/relative", []),
    ],
)
def test_hosts_are_read_as_a_browser_reads_them(url, hosts):
    assert link_hosts(read_page(f'<a href="{url}">Open</a>').links) == hosts


@pytest.mark.parametrize(
    "markup",
    [
        f"<form action={TARGET}>",
        f"<meta http-equiv=Refresh content='0;url={TARGET}'>",
        f"<script>location='{TARGET}'</script>",
        f"<svg><a xlink:href={TARGET}>",
    ],
)
def test_forms_and_redirects_are_links_too(markup):
    assert read_page(markup).links == ["login.example.org/a"]


@pytest.mark.parametrize(
    ("label", "url", "misleads"),
    [
        ("https://bank.example.com/login", TARGET, True),
        ("<b>Example</b>.com", TARGET, True),
        ("example\u200b.com", TARGET, True),
        ("www.example.org", TARGET, False),
        ("example.org", f"https://go.example.com/?u={ESCAPED}", False),
        ("invoice.pdf", TARGET, False),
        ("Read on.", TARGET, False),
    ],
)
def test_link_text_that_names_another_host_is_noted(label, url, misleads):
    assert read_page(f'<a href="{url}">{label}</a>').disguises == ["link-text"] * misleads


def test_links_that_version_0_1_stored_still_give_their_hosts():
    stored = ["bank.example.com@Example.ORG:81/a", "example.net?x=1"]

    assert link_hosts(stored) == ["example.org", "example.net"]


def test_brackets_within_a_link_in_plain_text_do_not_end_it():
    raw = b"\n(https://bank.example.com'(x)@example.org/a) [http://[2001:db8::1]/b]"

    assert read_mail(raw).links == ["example.org/a", "[2001:db8::1]/b"]
