"""Split HTML into the text that a reader sees, the text that is hidden, and its links.

No tree is built: HTML5 tree construction takes quadratic time and memory on markup that anyone
can send. One pattern finds the tags as a browser does, and the rest works on whole lists.
"""

import re
from html import unescape
from itertools import repeat
from typing import NamedTuple

from spamd.mail.css import find_hidden

TAGS_AT_ONCE = 50_000
_CHARS_AT_ONCE = 256 * 1024
_MAX_ATTRIBUTE_CHARS = 2 * 1024 * 1024
_MAX_LINKS = 5000

# Every branch also ends at the end of the text, so that nothing is searched twice. The first
# letters stand apart because that lets the engine pass over a branch at once.
_MARKUP = re.compile(
    r"""<(?:
        [sS](?i:cript[\s/>].*?(?:</script[^>]*+>?|\Z) | tyle[\s/>].*?(?:</style[^>]*+>?|\Z))
      | [tT][iI](?i:tle>)[^<]*+
      | (/?[a-zA-Z][^\s/>]*+)
        (?:> | ([^>=]*+ (?:= (?:"[^"]*+" | \s*+(?:"[^"]*+"|'[^']*+')|) [^>=]*+)*+) >?)
      | !--(?:-?>|.*?(?:--!?>|\Z))
      | [!?/][^>]*+>?
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BLOCKS = """address article aside blockquote body br center dd div dl dt footer form h1 h2 h3 h4 h5
    h6 header hr li main nav ol p pre section table tr ul"""
_CELLS = "button img input option select td textarea th"
_LINE_BREAK = "\x01"  # not white space, so it outlasts the squeezing of the source's own lines
# What a tag leaves in the text. Any other, known or not, may stand in the middle of a word.
_GAPS = {
    slash + spelling: gap
    for names, gap in [(_BLOCKS, _LINE_BREAK), (_CELLS, " ")]
    for name in names.split()
    for spelling in (name, name.upper(), name.title())
    for slash in ("", "/")
}

_LINK = re.compile(
    r"""//(?!www\.w3\.org/|schemas\.microsoft\.com/)([^\x00- "'<>)\ud800-\udfff]++)"""
)
_LONG_NUMBER = re.compile(r"&#(?=[0-9]{9})0*([0-9]{1,8})[0-9]*+")
_META_CHARSET = re.compile(rb"""<meta[^<>]*?charset\s*+=["'\s]*+([\w-]++)""", re.IGNORECASE)


class Page(NamedTuple):
    text: str
    hidden: str
    urls: list[str]
    has_false_label: bool = False


def declared_charset(markup: bytes) -> str:
    """The charset that a `<meta>` tag near the start names, or ""."""
    meta = _META_CHARSET.search(markup, 0, 2048)
    label = meta[1].decode() if meta else ""
    return "" if label.lower().startswith(("utf-16", "unicode")) else label  # it was read as ASCII


def read_html(markup: str) -> Page:
    """Links and hidden text are looked for among the first TAGS_AT_ONCE tags; text, everywhere."""
    markup = markup.replace(_LINE_BREAK, "").replace("\0", "")
    pieces, rest = _split(markup)
    names, attributes = pieces[1::3], pieces[2::3]
    all_attributes = "\0".join(filter(None, attributes))[:_MAX_ATTRIBUTE_CHARS]
    hidden = []
    for tag in find_hidden(names, attributes, all_attributes, markup):
        hidden += [_GAPS.get(names[tag], ""), pieces[3 * tag + 3]]
        pieces[3 * tag + 3] = ""
    shown = [_without_tags(pieces)]
    while rest:
        pieces, rest = _split(rest)
        shown.append(_without_tags(pieces))
    links = _LINK.findall(_unescape(all_attributes) if "&#" in all_attributes else all_attributes)
    return Page(
        _as_text("".join(shown)),
        _as_text("".join(hidden)),
        [f"//{link}" for link in links[:_MAX_LINKS]],
    )


strip_tags = read_html


def _split(markup: str) -> tuple[list[str], str]:
    """Text, then name, attributes and following text of each tag; and the markup left over."""
    pieces = _MARKUP.split(markup, TAGS_AT_ONCE)
    if len(pieces) <= 3 * TAGS_AT_ONCE:
        return pieces, ""
    rest, pieces[-1] = pieces[-1], ""
    return pieces, rest


def _without_tags(pieces: list[str]) -> str:
    del pieces[2::3]
    pieces[1::2] = map(_GAPS.get, pieces[1::2], repeat(""))
    return "".join(pieces)


def _as_text(source: str) -> str:
    lines: list[str] = []
    for start in range(0, len(source), _CHARS_AT_ONCE):
        words = _unescape(source[start : start + _CHARS_AT_ONCE]).split()
        stripped = map(str.strip, " ".join(words).split(_LINE_BREAK))
        lines.append("\n".join(filter(None, stripped)))
    return "\n".join(lines)


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    # Python refuses to convert a number of thousands of digits.
    return unescape(_LONG_NUMBER.sub(lambda n: f"&#{n[1]}", text.replace("&nbsp;", " ")))
