"""The words that count as visible are the ones that Chromium draws.

Many pages are laid out side by side in one load. A word is drawn if blanking it changes the pixels.
"""

import io
import random
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from spamd.mail.reading import read_mail
from tests.support.programs import require

WORDS = ["WA", "WB", "WC", "WD"]
WIDTH, HEIGHT, COLUMNS = 330, 130, 8
START = "<!doctype html><style>html{font:14px monospace}p,h1{margin:0}</style>"
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]

HIDING = [
    *("display:none", "DISPLAY : NONE !important;display:block", "display:/**/none"),
    *(r"d\69splay:n\one", "visibility:hidden", "visibility:collapse", "content-visibility:hidden"),
    *("opacity:0", "opacity:.01", "opacity:0%", "filter:opacity(0)", "transform:scale(0)"),
    *("scale:0", "font-size:0", "font-size:1px", "font-size:.5pt", "font:0/0 a", "font-size:0em"),
    *("color:transparent", "color:rgba(0,0,0,0)", "color:#0000", "color:white", "color:#fefefe"),
    *("color:hsl(0,0%,100%)", "color:rgb(100% 100% 100%)", "-webkit-text-fill-color:transparent"),
    *("color:navy;background:#000080", "color:#eef2f7;background-color:rgb(238,242,246)"),
    *("background:black", "height:0;overflow:hidden", "max-height:0px;overflow-y:hidden"),
    *("width:0;overflow:hidden", "position:absolute;left:-9999px", "position:fixed;top:-100em"),
    *("position:absolute;right:9999px", "position:relative;left:-999px", "margin-left:-9999px"),
    *("text-indent:-9999px", "transform:translateX(-9999px)", "clip-path:inset(100%)"),
    *("position:absolute;clip:rect(0,0,0,0)", "transform:translate(0,-9999px)", "translate:-999px"),
    *("transform:scale(1,0)", "clip-path:polygon(0 0,0 0,0 0)", "clip-path:circle(0 at 0 0)"),
]
SEEMINGLY_HIDING = [
    *("display:none;display:block", "display:nothing", "font-family:'a;display:none;b'"),
    *("x:(;display:none;)", "/*display:none*/", "opacity:.5", "height:0", "left:-9999px"),
    *("overflow:hidden", "height:0;min-height:20px;overflow:hidden", "mso-hide:all"),
    *("height:0;padding-bottom:30px;overflow:hidden", "color:white;background:navy"),
    *("color:white;background:linear-gradient(red,blue)", "color:white;text-shadow:0 0 1px red"),
    *("color:transparent;background:red;background-clip:text", "font-size:1px;zoom:14"),
    *("color:white;-webkit-text-fill-color:red", "color:var(--x,red)", "color:#999"),
    *("text-indent:-9999px;padding-left:9999px", "height:0;background:black", "font-size:.8rem"),
    *("color:white;box-shadow:inset 0 0 0 99px red", "clip:rect(0,0,0,0)", "font-size:-1px"),
]
PAGES = [
    *(f'<div style="{style}">WA</div><p>&nbsp;</p>WB' for style in HIDING + SEEMINGLY_HIDING),
    "<p hidden>WA</p><p hidden style=display:block>WB</p><p aria-hidden=true>WC",
    "<font color=FFFFFF>WA</font><table bgcolor=navy><td><font color=white>WB</font></table>",
    "<body bgcolor=#336699 text=#336699>WA<font color=red>WB</font>",
    "<div style=font-size:0>WA<p style=font-size:14px>WB</p><p style=font-size:2em>WC",
    "<p style=visibility:hidden>WA <b style=visibility:visible>WB</b>",
    "<div style=color:white>WA <a href=#>WB</a> <button>WC</button>",
    "<span style=background:black><div>WA</div></span>",
    "<p style=visibility:hidden;background:black><b style=visibility:visible>WA",
    "<span style=height:0;overflow:hidden>WA</span>",
    "<table><td style=height:0;overflow:hidden>WA</table>",
    "<div style=height:0;overflow:hidden>WA<p style=position:absolute>WB",
    "<p style=text-indent:-9999px>WA<br>WB",
    "<div style=color:white;background:red><p style=background:white>WA</p>WB",
    "<p><font color=white>WA<p>WB</font><p>WC",
    "<table hidden>WA<td>WB</table>",
    "<title>WA</title><template>WB</template><noscript>WC</noscript><script>WD</script>",
    "<style>p{font-size:14px}</style><div style=font-size:0>WA<p>WB",
    "<style>.c p{font-size:14px}</style><div class=c style=font-size:0><p>WA</div><p>WB",
    "<style>td.x{display:none}</style><div class=x>WA</div><table><td class=x>WB</table>",
    "<style>.m{display:none}@media screen{.m{display:block}}</style><p class=m>WA",
    "<style>.m{display:none}@media(max-width:600px){.m{display:block}}</style><p class=m>WA",
    "<style>@media print{p{display:none}}@media all{b{display:none}}</style><p>WA <b>WB",
    "<style media=print>p{display:none}</style><style type=x>p{display:none}</style><p>WA",
    "<style>#i{display:block}.a{display:none}</style><p id=i class=a>WA<p class=a>WB",
    "<style>p{display:block!important}</style><p style=display:none>WA",
    "<style>p+p,[title^=x]{opacity:0}</style><p>WA<p>WB</p><b title=xy>WC</b>",
    "<style>p:nth-child(2),b:not(.k){color:#fff}</style><p>WA<p>WB</p><b>WC</b> <b class=k>WD",
    "<style>div{display:none;font-size:0}#i{display:block}p{font-size:14px}</style><div id=i><p>WA",
    "<style>p,:bogus{display:none}</style><p>WA",
    "<style>p:hover{display:none}/*b{display:none}*/</style><p>WA <b>WB",
    "<style>p{display:none}i{content:'/*'}p{display:block}i{content:'*/'}</style><p>WA",
    "<style>p{display:none}@supports(color:red){p{display:block}}</style><p>WA",
    "<style>p{font-size:0}p::first-line{font-size:14px}</style><p>WA",
    "<style>p{display:none;&{display:block}}</style><p>WA",
    "<style>p{opacity:0;animation:a 0s forwards}@keyframes a{to{opacity:1}}</style><p>WA",
    "<style><!-- @import 'x'; .A{display:none} --></style><p class=A>WA<p class=a>WB",
    "<style>body{background:#123}p{color:#123}</style><p>WA</p><b style=color:#fff>WB",
]
REVERSED = [
    "<bdo dir=rtl>won yub</bdo>",
    "<p style=direction:rtl;unicode-bidi:bidi-override>won <b>yu</b>b",
    "<style>i{unicode-bidi:isolate-override}</style><p dir=rtl><i>won yub</i>",
    "<bdo dir=rtl>won <bdo dir=ltr>buy</bdo></bdo>",
    "b&#x202e;yu&#x202c; n&#x202e;wo",
    "&#x202e;won&#x202c; &#x202e;yub",
    "<bdo dir=rtl>yub</bdo> <bdo dir=rtl>won</bdo>",
    "<p dir=rtl>buy now",
    "<span style=unicode-bidi:bidi-override>buy now</span>",
]

STYLES = [
    *("display:none", "display:block", "visibility:hidden", "visibility:visible", "opacity:0"),
    *("font-size:0", "font-size:14px", "font-size:1em", "color:#fff", "color:#000", "color:red"),
    *("color:inherit", "background:#fff", "background:#000", "background:red", "background:none"),
]
SELECTORS = [
    *("div", "section", ".a", ".b", "#i", "div.a", ".a.b", ".a div", ".b>*", "div+div", ".a~.b"),
    *("section .b", "div:first-child", "[class=a]", "div:not(.a)", ".a,section", "body>div .a"),
]

BLANK_WORD = """word => { for (const frame of document.querySelectorAll("iframe")) {
    const walker = frame.contentDocument.createTreeWalker(frame.contentDocument, 4);
    while (walker.nextNode())
        walker.currentNode.data = walker.currentNode.data.replace(word, "\\xa0\\xa0");
} }"""
LEFT_TO_RIGHT = """() => [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const letters = [], walker = page.createTreeWalker(page.body, 4), range = page.createRange();
    while (walker.nextNode()) [...walker.currentNode.data].forEach((letter, at) => {
        range.setStart(walker.currentNode, at), range.setEnd(walker.currentNode, at + 1);
        const box = range.getBoundingClientRect();
        if (box.width) letters.push([box.left, letter]);
    });
    return letters.sort((a, b) => a[0] - b[0]).map(pair => pair[1]).join("");
})"""


def random_page(rng: random.Random) -> str:
    def declarations():
        chosen = rng.sample(STYLES, rng.randint(1, 2))
        return ";".join(one + rng.choice(["", "", "", "!important"]) for one in chosen)

    def element(words):
        tag = rng.choice(["div", "div", "section"])
        names = rng.choice(["", "class=a", "class=b", "class='a b'", "id=i"])
        style = f'style="{declarations()}"' * (rng.random() < 0.4)
        cut = rng.randint(1, len(words))
        inside = words[0] if len(words) == 1 and rng.random() < 0.7 else element(words[:cut])
        after = element(words[cut:]) if words[cut:] else ""
        return f"<{tag} {names} {style}>{inside}</{tag}>{after}"

    rules = [f"{rng.choice(SELECTORS)}{{{declarations()}}}" for _ in range(rng.randint(0, 4))]
    return f"<style>{''.join(rules)}</style>{element(WORDS)}"


@pytest.fixture(scope="module")
def tab():
    chromium = require("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        tab = browser.new_page(offline=True)
        tab.route("**", lambda route: route.abort())
        yield tab


def lay_out(tab, pages):
    frame = f"float:left;border:0;background:white;width:{WIDTH}px;height:{HEIGHT}px"
    sources = [(START + page).replace("&", "&amp;").replace('"', "&quot;") for page in pages]
    tab.set_viewport_size(
        {"width": COLUMNS * WIDTH, "height": (len(pages) // COLUMNS + 1) * HEIGHT}
    )
    tab.set_content(
        "<body style=margin:0>"
        + "".join(
            f'<iframe sandbox=allow-same-origin scrolling=no style="{frame}" srcdoc="{s}"></iframe>'
            for s in sources
        )
    )


def drawn_words(tab, pages) -> list[list[str]]:
    def pixels():
        return np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"), np.int16)

    lay_out(tab, pages)
    drawn, before = [[] for _ in pages], pixels()
    for word in WORDS:
        tab.evaluate(BLANK_WORD, word)
        after = pixels()
        changed, before = (abs(after - before) > 20).any(axis=2), after
        for number, words in enumerate(drawn):
            top, left = number // COLUMNS * HEIGHT, number % COLUMNS * WIDTH
            if changed[top : top + HEIGHT, left : left + WIDTH].any(axis=1).sum() > 3:
                words.append(word)
    return drawn


def text_of(page: str) -> str:
    return read_mail(f"Content-Type: text/html\n\n{START}{page}".encode()).text


def disagreements(tab, pages):
    ours = [sorted(re.findall("W[A-D]", text_of(page))) for page in pages]
    rows = zip(pages, ours, drawn_words(tab, pages), strict=True)
    return [(page, counted, drawn) for page, counted, drawn in rows if counted != drawn]


def test_known_ways_to_hide_text_and_to_seem_to(tab):
    assert disagreements(tab, PAGES) == []


def test_random_pages(tab):
    rng = random.Random(17)

    assert disagreements(tab, [random_page(rng) for _ in range(80)]) == []


def test_letters_are_read_in_the_order_in_which_they_are_drawn(tab):
    lay_out(tab, REVERSED)

    assert [*map(text_of, REVERSED)] == tab.evaluate(LEFT_TO_RIGHT) == ["buy now"] * len(REVERSED)
