import pytest

from spamd.mail.html import read_html
from spamd.mail.reading import read_mail
from tests.support.recent_mail import layout


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("che<b>a</b>p pi<x-y>l<!-- ham -->ls", "cheap pills"),
        ("<p>one\n  two</p><DIV>three<br/>four</DIV>", "one two\nthree\nfour"),
        ("<table><td>one</td><td>two</td>", "one\ntwo"),
        ("che<div style=display:inline>ap</div><b style=display:block>pills</b>", "cheap\npills"),
        ("pi<b style=font-size:0> </b>l<br hidden>l<div hidden>x</div>s", "pills"),
        ("<svg><text><tspan x=0>one</tspan><tspan x=0>t<tspan>wo", "one\ntwo"),
        ("buy<b style=color:white>x</b>pills", "buy pills"),
        ("&pound;5&nbsp;&amp; &#x66;r&#101e &bogus; 1 < 2", "£5 & free &bogus; 1 < 2"),
        (f"&#{'0' * 5000}65; &#{'9' * 5000};", "A \ufffd"),
        ("<title>t</title><STYLE>p{}</STYLE><script>a<b</script>text", "text"),
        ("<a title='><!--'>text<a title = \"-->\">", "text"),
        ("<p title=it's>text<p title=it's>", "text"),
        ("<?xml version='1.0'?><title/><script src='a.js' />text", "text"),
        ("<!-->text<!--->", "text"),
        ("<!DOCTYPE html><?xml?>text<!-- never closed", "text"),
    ],
)
def test_text_is_what_a_browser_shows(markup, text):
    assert read_html(markup).text == text


@pytest.mark.parametrize(
    "markup",
    [
        '<div style="display:none">secret</div>',
        '<DIV STYLE="color:red; DISPLAY : NONE !important"><div></div>secret</DIV>',
        "<p hidden><b>secret</b></p>",
        '<span style="visibility:hidden">secret</span>',
        '<span style="opacity:0.0">secret</span>',
        '<span style="font-size:0">secret</span>',
        '<span style="font-size: 1px"><i>secret</i></span>',
        '<span style="color:transparent">secret</span>',
        '<div style="max-height:0;overflow:hidden">secret</div>',
        '<div style="position:absolute;left:-9999px">secret</div>',
        '<font color="#FFFFFF">secret</font>',
        '<style>.a, .b { display: none }</style><p class="x b">secret</p>',
        "<style>#x{font-size:0}</style><p id=x>secret</p>",
        "<div><span hidden>secret</div>",
        "<p hidden>secret<p>",
    ],
)
def test_hidden_text_is_kept_apart(markup):
    page = read_html(f"before {markup} after")

    assert (page.text.split(), page.hidden) == (["before", "after"], "secret")


@pytest.mark.parametrize(
    "markup",
    [
        '<td style="font-size:0"><div style="font-size:14px">shown</div></td>',
        '<p style="visibility:hidden"><b style="visibility:visible">shown</b></p>',
        '<table><td bgcolor="navy"><font color="white">shown</font></td>',
        '<p style="opacity:0.9; font-size:1em; overflow:hidden">shown</p>',
        '<p style="font-size:0.8rem">shown</p>',
        '<p style="display:none; display:block">shown</p>',
        '<p title="display:none; hidden " aria-hidden="true">shown</p>',
        '<img style="display:none"><input type=hidden>shown',
        "<style>@media print{.a{display:none}}</style><p class=a>shown</p>",
        "<style>.a{display:none}</style><p class=ab>shown</p>",
    ],
)
def test_text_that_only_seems_hidden_is_shown(markup):
    assert read_html(markup)[:2] == ("shown", "")


def test_a_newsletter_layout_gives_its_text_and_links():
    page = read_html(layout("The news", "https://example.com/read", preview="Preview"))

    assert page.text == "The news\nOpen"
    assert page.hidden.startswith("Preview")
    assert page.urls == ["https://example.com/read"]


def test_links_are_found_in_any_attribute_and_spelling():
    markup = "<A HREF=http://a.example/x><img src='//b.example/i'><a href='http:&#47;/c.example'>"

    assert read_html(markup).urls == ["http://a.example/x", "//b.example/i", "http://c.example"]


@pytest.mark.parametrize("pieces", [1, 100])
def test_filler_is_found_in_a_page_that_is_too_elaborate_to_be_judged_whole(pieces):
    filler = f"<p class=a>{'salt ' * (200 // pieces)}</p>" * pieces
    rows = "<table><tr><td>news</td></tr></table>" * 50

    page = read_html(f"<style>.a{{color:#fff}}</style><p hidden>Preview</p>{rows}{filler}{rows}")

    assert page.text.split() == ["news"] * 100
    assert set(page.hidden.split()) == {"Preview", "salt"}


@pytest.mark.parametrize(
    "word", ["pi<b style=font-size:0>x</b>lls", "<bdo dir=rtl>sllip</bdo>", "p<i hidden>zz</i>ills"]
)
def test_a_trick_within_each_word_is_undone_however_many_tags_it_takes(word):
    raw = f"Content-Type: text/html\n\n{f'{word} ' * 300}".encode()

    assert read_mail(raw).text.split() == ["pills"] * 300


@pytest.mark.parametrize("tag", ["bdo dir=rtl", "p style=direction:rtl;unicode-bidi:bidi-override"])
def test_every_line_of_a_reversed_element_is_turned_round(tag):
    page = f"<div><{tag}>yub<br>paehc<b><br>sllip</b></div>right<br>now"

    text = read_mail(f"Content-Type: text/html\n\n{page}".encode()).text

    assert text.split() == ["buy", "cheap", "pills", "right", "now"]
