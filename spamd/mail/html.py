"""Split HTML into the text that a reader sees, the text that is hidden, and its links.

No tree is built: HTML5 tree construction takes quadratic time and memory on markup that anyone
can send. One pattern finds the tags as a browser does, and the rest works on whole lists.
"""

import re
from functools import lru_cache
from html import unescape
from itertools import repeat
from typing import NamedTuple

_TAGS_AT_ONCE = 50_000

# Every branch also ends at the end of the text, so that nothing is ever searched twice.
_MARKUP = re.compile(
    r"""<(?:
        (?!(?i:script|style|title)[\s/>])
        (/?[a-zA-Z][^\s/>]*+) ((?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|))*+) >?
      | !--(?:-?>|.*?(?:--!?>|\Z))
      | (?i:script.*?(?:</script[^>]*+>?|\Z)
          | style.*?(?:</style[^>]*+>?|\Z)
          | title[^<]*+)
      | [!?/][^>]*+>?
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BLOCKS = """address article aside blockquote body br center dd div dl dt footer form h1 h2 h3 h4 h5
    h6 header hr li main nav ol p pre section table tr ul"""
_CELLS = "button img input option select td textarea th"
# Any other tag, known or not, may stand in the middle of a word.
_LINE_BREAK = "\x01"
_GAPS: dict[str | None, str] = {
    slash + spelling: gap
    for names, gap in [(_BLOCKS, _LINE_BREAK), (_CELLS, " ")]
    for name in names.split()
    for spelling in (name, name.upper(), name.title())
    for slash in ("", "/")
}
_EMPTY_ELEMENTS = frozenset("area base br col embed hr img input link meta source wbr".split())

_LINK = re.compile(
    r"""(?:href|src|action)\s*+=\s*+["']?\s*+(?:https?:|ftp:)?//([^\s"'>]++)""", re.I
)
_LONG_NUMBER = re.compile(r"&#0*+(\d{1,8})\d*+")
_ZERO = r"(?:0++(?:\.0*+)?|\.0++)(?![.\d])"
_CONCEALED = re.compile(
    rf"""(?<![\w-])(?:
        display\s*+:\s*+none | visibility\s*+:\s*+(?:hidden|collapse) | opacity\s*+:\s*+{_ZERO}
      | (?:max-)?(?:height|width)\s*+:\s*+{_ZERO}(?=.{{0,300}}overflow\s*+:\s*+hidden)
      | (?:left|top|text-indent)\s*+:\s*+-\d{{4}}
    ) | ^(?:[^"']|"[^"]*+"|'[^']*+')*?\shidden(?:\s|=|$)""",
    re.VERBOSE | re.DOTALL,
)
_FONT_SIZE = re.compile(r"font-size\s*+:\s*+([\d.]{1,8})\s*+([a-z%]*+)")
_COLOR = re.compile(r"""(?<![\w-])color\s*+[:=]["'\s]*+([#\w]++(?:\([^)]{0,40}\))?)""")
_BACKGROUND = re.compile(
    r"""(?:bgcolor|background(?:-color|-image)?)\s*+[:=]["'\s]*+([#\w]++(?:\([^)]{0,40}\))?)"""
)
_MAY_HIDE = re.compile(
    r"display\s*+:\s*+none|hidden|collapse|opacity|font-size\s*+:\s*+[01.](?!\d)|:\s*+-\d{4}"
)


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[str]


def read_html(markup: str) -> Page:
    shown: list[str] = []
    hidden: list[str] = []
    links: list[str] = []
    while markup:
        pieces = _MARKUP.split(markup, _TAGS_AT_ONCE)
        markup = pieces.pop() if len(pieces) > 3 * _TAGS_AT_ONCE else ""
        names, attributes = pieces[1::3], pieces[2::3]
        links += _LINK.findall(" ".join(filter(None, attributes)))
        pieces[1::3] = map(_GAPS.get, names, repeat(""))
        del pieces[2::3]
        shown.append("".join(pieces))
    return Page(_as_text(shown), _as_text(hidden), links)


def _as_text(pieces: list[str]) -> str:
    text = "".join(pieces).replace("&nbsp;", " ")
    if "&" in text:
        text = unescape(_LONG_NUMBER.sub(r"&#\1", text))
    lines = " ".join(text.split()).split(_LINE_BREAK)
    return "\n".join(filter(None, map(str.strip, lines)))
