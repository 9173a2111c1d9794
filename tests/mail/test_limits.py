"""Huge and hostile mail. Quadratic work on these inputs would run into the test timeout."""

import base64
import tracemalloc

import pytest

from spamd.mail import body
from spamd.mail.extract import pack
from spamd.mail.header import MAX_HEADER_BYTES
from spamd.mail.mime import MAX_DEPTH, MAX_PARTS
from spamd.mail.reading import MAX_TEXT_CHARS, read_mail

PITCH = "buy cheap pills"
HTML = "Content-Type: text/html\n\n"
MIXED = "Content-Type: multipart/mixed; boundary=b\n\n"
ENCODED_PITCH = f"Content-Transfer-Encoding: base64\n\n{base64.b64encode(PITCH.encode()).decode()}"


def nested(depth: int) -> bytes:
    levels = (f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(depth))
    return ("".join(levels) + f"\n{PITCH}").encode()


def test_text_behind_a_large_image_is_read_without_copying_the_image():
    image = "Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n"
    image += f"{'A' * 76}\n" * 300_000
    raw = f"{MIXED}--b\n{image}--b\n{ENCODED_PITCH}\n--b--".encode()

    tracemalloc.start()
    extract = read_mail(raw)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (extract.text, extract.truncated) == (PITCH, False)
    assert peak < len(raw) / 100


@pytest.mark.parametrize(
    ("header", "padding"),
    [
        ("\n", " \n"),
        ("\n", "\u200b\u00a0"),
        (HTML, "<!-- ham -->"),
        (HTML, "<div>"),
        (HTML, "&nbsp;<b></b>"),
    ],
)
@pytest.mark.parametrize("repeats", [2000, 100_000])
def test_padding_does_not_hide_the_text(header, padding, repeats):
    extract = read_mail(f"{header}x {padding * repeats}{PITCH}{padding * repeats} x".encode())

    assert PITCH in extract.text[:200]
    assert not extract.truncated


@pytest.mark.parametrize("extra", [0, 1])
def test_of_a_long_text_the_start_and_the_end_are_kept(extra):
    extract = read_mail(f"\nfirst {'-' * (MAX_TEXT_CHARS - 11 + extra)} last".encode())

    assert extract.truncated == bool(extra)
    assert len(extract.text) == MAX_TEXT_CHARS
    assert extract.text.split()[:: len(extract.text.split()) - 1] == ["first", "last"]


def test_a_huge_part_does_not_use_up_the_budget_of_the_next(monkeypatch):
    monkeypatch.setattr(body, "MAX_BODY_BYTES", 10_000)
    filler = "first\n" + " \n" * 50_000 + "last"

    extract = read_mail(f"{MIXED}--b\n\n{filler}\n--b\n{ENCODED_PITCH}\n--b--".encode())

    assert extract.text.split() == ["first", "last", *PITCH.split()]
    assert extract.truncated


@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 20_000])
def test_text_below_the_depth_limit_is_still_read(depth):
    extract = read_mail(nested(depth))

    assert extract.text.endswith(PITCH)
    assert extract.truncated == (depth > MAX_DEPTH)


@pytest.mark.parametrize("count", [MAX_PARTS, MAX_PARTS + 1, 20 * MAX_PARTS])
def test_text_after_the_part_limit_is_still_read(count):
    extract = read_mail((MIXED + "--b\n\n" * count + PITCH).encode())

    assert extract.text.endswith(PITCH)
    assert extract.truncated == (count > MAX_PARTS)


@pytest.mark.parametrize("extra", [-2000, 2000])
def test_text_after_the_header_limit_is_still_read(extra):
    fields = f"X-Filler: {'x' * 89}\n" * ((MAX_HEADER_BYTES + extra) // 100)

    extract = read_mail(f"Subject: hi\n{fields}\n{PITCH}".encode())

    assert (extract.subject, extract.truncated) == ("hi", extra > 0)
    assert extract.text.endswith(PITCH)
    assert len(pack(extract)) < 1000


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        *((HTML, unit) for unit in ["<", "<a ", '<a b="', "<!--", "<style>", "<script ", "&#1"]),
        *((HTML, unit) for unit in ["<p hidden>", "<b hidden>x", "<p><b a=1></p>", "<meta "]),
        (f"{HTML}<style>", "a{.b,"),
        ("\n", "\u202ea"),
        ("\n", "-----BEGIN PGP-----"),
        ("\n", "A" * 60 + "!"),
        ("\n://a/", "?u=http://a/"),
        ("Content-Type: text/calendar\n\n", 'URL;"'),
        ("Subject: ", "Re: [EXT] "),
        ("From: ", "a@b, "),
        (f"{HTML}<p style='", "color: "),
        ("\na", "\u0301\u0323"),
        ("\n", "www.:/"),
        ("\n", ">"),
        ("\n", ">From \n"),
        ("\n", "\r"),
        ("Subject: a", "\r"),
        ("Subject: ", "=?utf-8?q?a?="),
        ("Subject: ", "=?a?q?"),
        ("Subject: ", "[SPAM] "),
        ("Content-Type: a/b; name=", "a "),
        ("From: ", '("'),
        ("Authentication-Results: mx;", '"('),
        (MIXED, "--bb\n"),
        ("Content-Transfer-Encoding: base64\n\n", "AA="),
    ],
)
def test_hostile_repetition_gives_a_small_extract(start, unit):
    raw = (start + unit * (500_000 // len(unit))).encode()

    assert len(pack(read_mail(raw, "mx"))) < 5000


COSTLY_PAGES = {
    "deep": "<div>" * 50_000,
    "reopened tags": "<p>" + "".join(f"<b a={n}>" for n in range(4000)) + "<p>x" * 4000,
    "reopened attributes": f"<p><b {' '.join(f'a{n}' for n in range(4000))}>" + "<p>x" * 4000,
    "reopened behind a comment": f"<p><!--<a x='--><b y='>' {'z' * 99_999}=1>" + "<p>x" * 4000,
    "many attributes": f"<p {' '.join(f'a{n}' for n in range(120_000))}>",
    "merged attributes": "".join(f"<body a{n} b{n} c{n} d{n} e{n} f{n}>" for n in range(9000)),
    "long selector": "<style>x div div div div div div{display:none}</style>" + "<div>" * 150,
    "unclosed selector": f"<style>{'[' * 250_000}{{color:red}}</style>",
    "many rules": f"<style>{'x~p,*{color:red}' * 3000}</style>" + "<p>x" * 3000,
}


@pytest.mark.parametrize("name", COSTLY_PAGES)
def test_a_page_that_would_overwhelm_the_parser_still_gives_its_text(name):
    raw = f"{HTML}{COSTLY_PAGES[name]} {PITCH}".encode()

    tracemalloc.start()
    extract = read_mail(raw)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert extract.text.endswith(PITCH)
    assert peak < 50_000_000
