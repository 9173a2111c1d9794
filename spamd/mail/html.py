"""Split HTML into the text that a reader sees, the text that is hidden, and its links.

Lexbor parses the page as a browser does. Building the tree takes quadratic time and memory on
markup that anyone can send, so a page is measured first. One that could be too costly only has its
tags stripped, and all its text counts as visible.
"""

import re
from collections.abc import Iterator
from html import unescape
from itertools import repeat
from typing import NamedTuple, cast

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.css import UNKNOWN
from spamd.mail.disguises import END_OF_OVERRIDE, LEFT_TO_RIGHT_OVERRIDE, RIGHT_TO_LEFT_OVERRIDE
from spamd.mail.links import names_another_host, urls_in_text
from spamd.mail.stylesheets import TooComplexError, read_sheets
from spamd.mail.visibility import BLOCKS, CELLS, Cascade

MAX_PAGE_CHARS = 1024 * 1024
MAX_TAGS = 10_000  # nested, they take 0.1 s; large newsletters have 3,000
MAX_COPIED_BYTES = 100 * 1024 * 1024
_NODE_BYTES = 200  # an element takes two nodes' worth, and an attribute one
_UNCHECKED_BYTES = 128 * 1024  # one tag with this much of attributes takes about a second
_TAGS_AT_ONCE = 50_000
_CHARS_AT_ONCE = 256 * 1024
_MAX_URLS = 5000
_MAX_LABEL_CHARS = 300
_MAX_INLINE_DEPTH = 10

_LINE_BREAK = "\0"  # never in parsed text, and outlasts the squeezing of the source's own lines
# Any other element, known or not, may stand in the middle of a word.
_SEPARATE = BLOCKS | CELLS | {"button", "img", "input", "option", "select", "textarea", "text"}
_NEVER_SHOWN = {"script", "style", "title", "noembed", "noframes", "iframe"}
_URL_ATTRIBUTES = {
    **dict.fromkeys(["a", "area", "base", "image"], "href"),
    **dict.fromkeys(["img", "iframe", "embed", "script"], "src"),
    "form": "action",
}
_BLOCK_IDS = {
    LexborHTMLParser("").create_node(tag).tag_id for tag in (BLOCKS | CELLS) - {"br", "form"}
}

# An attribute, and the end of a tag, exactly as the HTML tokenizer reads them.
_ATTRIBUTE = (
    rb"[ \t\n\r\f/]*+[^ \t\n\r\f/<>=]++"
    rb"""(?:[ \t\n\r\f]*+=[ \t\n\r\f]*+(?:"[^"]*+"|'[^']*+'|(?!["'])[^ \t\n\r\f<>]*+))?+"""
)
_TAG_END = rb"[ \t\n\r\f/]*+>"
_ATTRIBUTES = re.compile(_ATTRIBUTE)
# The parser copies these into each new paragraph until they are closed, or merges their attributes.
_COPIED_TAG = re.compile(
    rb"<(?=[A-Za-z][ \t\n\r\f/>IMOTimot])"
    rb"(?i:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u|body|html)(?=[ \t\n\r\f/>])"
    rb"(?:%b){0,20}+(?:%b)?" % (_ATTRIBUTE, _TAG_END)
)
# A "<" within a tag counts as too much, so that no byte is searched twice.
_OVERSIZED_TAG = re.compile(
    rb"<[A-Za-z][^ \t\n\r\f/<>]*+(?!(?:%b){0,100}+%b)"
    % (_ATTRIBUTE.replace(b'[^"]', b'[^"<]').replace(b"[^']", b"[^'<]"), _TAG_END)
)
_STANDARD_DOCTYPE = re.compile(rb"\s*+<!doctype html(?:\s*+>|[^>]*?(?:xhtml|\.dtd))", re.IGNORECASE)

# Every branch also ends at the end of the text, so that nothing is searched twice.
_MARKUP = re.compile(
    r"""<(?:
        [sS](?i:cript[\s/>].*?(?:</script[^>]*+>?|\Z) | tyle[\s/>].*?(?:</style[^>]*+>?|\Z))
      | [tT][iI](?i:tle>)[^<]*+
      | /?([a-zA-Z][^\s/>]*+)
        (?:> | [^>=]*+ (?:= (?:"[^"]*+" | \s*+(?:"[^"]*+"|'[^']*+')|) [^>=]*+)*+ >?)
      | !--(?:-?>|.*?(?:--!?>|\Z))
      | [!?/][^>]*+>?
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_GAPS = {spelling: _LINE_BREAK for tag in _SEPARATE for spelling in (tag, tag.upper(), tag.title())}
_URL_IN_TAG = re.compile(r"""//(?!www\.w3\.org/|schemas\.microsoft\.com/)[^\x00- "'<>)]++""")
# To an HTML parser, these would swallow the rest of an XHTML page.
_EMPTY_IN_XML = re.compile(r"<(title|script|style|iframe)\b([^<>]*+)(?<=/)>")
_LONG_NUMBER = re.compile(r"&#(?=[0-9]{9})0*([0-9]{1,8})[0-9]*+")
_DECLARED_CHARSET = re.compile(
    rb"""<(?:meta[^<>]*?charset|\?xml[^<>]*?encoding)\s*+=["'\s]*+([\w-]++)""", re.IGNORECASE
)


class Page(NamedTuple):
    text: str
    hidden: str
    urls: list[str]
    has_false_label: bool = False
    """The text of some link is an address, and the link leads elsewhere."""


def declared_charset(markup: bytes) -> str:
    """The charset that a `<meta>` tag or an XML declaration near the start names, or ""."""
    meta = _DECLARED_CHARSET.search(markup, 0, 2048)
    label = meta[1].decode() if meta else ""
    return "" if label.lower().startswith(("utf-16", "unicode")) else label  # it was read as ASCII


def read_html(markup: str) -> Page:
    """Read a page or an SVG drawing. Scripts are not run, and nothing is fetched."""
    if markup.startswith("<?xml"):
        markup = _EMPTY_IN_XML.sub(r"<\1\2></\1>", markup, MAX_TAGS)
    source = markup.encode() if len(markup) <= MAX_PAGE_CHARS else b""
    tags = source.count(b"<")
    if not (source and _is_affordable(source, tags)):
        return strip_tags(markup)
    page = _Tree(source)
    urls, has_false_label = page.urls()
    hidden = page.take_hidden(tags)
    return Page(page.take_text(), hidden, urls, has_false_label)


class _Tree:
    """A parsed page, which is taken apart as it is read."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._page = LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS)
        self._root = cast(LexborNode, self._page.root)
        self._texts: list[LexborNode] = []
        self._inline: list[LexborNode] = []
        self._linking: list[tuple[LexborNode, str]] = []
        self._unshown: list[LexborNode] = []
        for node in [n for n in self._root.traverse(True, True) if n.tag_id not in _BLOCK_IDS]:
            tag = node.tag
            if tag == "-text":
                self._texts.append(node)
                continue
            if tag in _URL_ATTRIBUTES:
                self._linking.append((node, tag))
            if tag in _NEVER_SHOWN:
                self._unshown.append(node)
            elif tag not in _SEPARATE and not (tag == "tspan" and "x" in node.attributes):
                self._inline.append(node)
                if (child := node.first_child) and child.is_empty_text_node and not child.next:
                    self._texts.append(child)  # a hidden space does not part a word
            elif tag == "br" and node.attributes:
                node.insert_child(" ")  # nor does a hidden line break
                self._texts.append(cast(LexborNode, node.first_child))

    def urls(self) -> tuple[list[str], bool]:
        """Where links, images, forms and redirects lead, and whether a link's text misleads."""
        urls, has_false_label = [], False
        for node, tag in self._linking:
            attributes = node.attributes
            if url := attributes.get(_URL_ATTRIBUTES[tag]) or attributes.get("xlink:href"):
                urls.append(url)
                if tag == "a" and len(urls) < 200 and "." in (label := node.text(strip=True)):
                    has_false_label |= names_another_host(label[:_MAX_LABEL_CHARS], url)
            if tag == "script":
                urls += urls_in_text(node.text().replace("\\/", "/"))[:_MAX_URLS]
        for node in self._page.tags("meta"):
            if (node.attributes.get("http-equiv") or "").lower() == "refresh":
                urls += urls_in_text(node.attributes.get("content") or "")
        return urls, has_false_label

    def take_hidden(self, tags: int) -> str:
        """Remove the text that styles hide, and return it."""
        sheets = [_sheet(node) for node in self._unshown if node.tag == "style"]
        for node in self._unshown:
            for child in list(
                node.iter(include_text=True)
            ):  # the element still counts in selectors
                child.decompose()
        texts = [node for node in self._texts if node.parent is not None]
        is_quirky = not _STANDARD_DOCTYPE.match(self._source)
        cascade = Cascade(self._page, tags, len(self._source), is_quirky)
        try:
            hidden = cascade.find_hidden(texts, read_sheets(sheets))
        except TooComplexError:
            return ""
        words = " ".join([node.text_content or "" for node, _ in hidden]).split()
        for node, how in hidden:
            node.replace_with(" " if how == "blank" else "")
        turned = set()
        for element, look, style in cascade.reflowed.values():
            if look.overrides_direction and (first := element.first_child):
                is_turned = style["right_to_left"]
                first.insert_before(RIGHT_TO_LEFT_OVERRIDE if is_turned else LEFT_TO_RIGHT_OVERRIDE)
                element.insert_child(END_OF_OVERRIDE + "\N{LEFT-TO-RIGHT MARK}")
                if is_turned:
                    turned.add(element.mem_id)
            if look.flow == "breaks":
                element.insert_before(_LINE_BREAK)
                element.insert_after(_LINE_BREAK)
            elif look.flow and element.tag != "html":
                self._inline.append(element)
        if turned:
            self._turn_later_lines(turned)
        return " ".join(words)

    def _turn_later_lines(self, turned: set[int]) -> None:
        """Repeat the override after each `<br>` in these elements, as it ends with its line."""
        for line_break in self._page.tags("br"):
            parent = line_break.parent
            for _ in range(_MAX_INLINE_DEPTH):
                if parent is None or parent.mem_id in turned or parent.tag in _SEPARATE:
                    break
                parent = parent.parent
            if parent is not None and parent.mem_id in turned:
                line_break.insert_after(RIGHT_TO_LEFT_OVERRIDE)

    def take_text(self) -> str:
        """The text that is left, with a line for each block."""
        for node in self._inline + self._unshown:
            node.unwrap(True)
        self._root.merge_text_nodes()
        return _squeezed(self._root.text(separator=_LINE_BREAK, skip_empty=True))


def _sheet(element: LexborNode) -> tuple[str, str]:
    attributes = element.attributes
    is_css = (attributes.get("type") or "text/css").lower() == "text/css"
    return element.text(), (attributes.get("media") or "") if is_css else UNKNOWN


def strip_tags(markup: str) -> Page:
    """Read a page in linear time and without its styles, so that all its text is visible."""
    markup = markup.replace(_LINE_BREAK, "")
    start = markup[: 2 * MAX_PAGE_CHARS]
    urls = _URL_IN_TAG.findall(_unescape(start) if "&#" in start else start)[:_MAX_URLS]
    return Page("\n".join(map(_squeezed, _stripped_pieces(markup))), "", urls)


def _is_affordable(source: bytes, tags: int) -> bool:
    """Whether the page's tree is sure to be built in bounded time and memory."""
    if tags > MAX_TAGS or (len(source) > _UNCHECKED_BYTES and _OVERSIZED_TAG.search(source)):
        return False
    most = MAX_COPIED_BYTES // (tags + 1)
    if len(source) * _NODE_BYTES // 3 <= most:  # even if all of it were attributes
        return True
    found = list(set(_COPIED_TAG.findall(source)))
    joined = b"\0".join([*found, b""])
    if not joined.count(b"<") == joined.count(b">\0") == len(found):
        return False  # one has too many attributes, or may have swallowed another
    # At most one link stays open, and three copies of any other tag (HTML section 13.2.4.3).
    link = max(map(len, found), default=0) + 22 * _NODE_BYTES
    others = [tag for tag in found if tag[1] not in b"aA"]
    nodes = len(others) + len(_ATTRIBUTES.findall(b"".join(others)))
    return link + 3 * (sum(map(len, others)) + nodes * _NODE_BYTES) <= most


def _stripped_pieces(markup: str) -> Iterator[str]:
    while markup:
        pieces = _MARKUP.split(markup, _TAGS_AT_ONCE)
        markup = pieces.pop() if len(pieces) > 2 * _TAGS_AT_ONCE else ""
        pieces[1::2] = map(_GAPS.get, pieces[1::2], repeat(""))
        text = "".join(pieces)
        for start in range(0, len(text), _CHARS_AT_ONCE):
            yield _unescape(text[start : start + _CHARS_AT_ONCE])


def _squeezed(text: str) -> str:
    lines = " ".join(text.split()).split(_LINE_BREAK)
    return "\n".join(filter(None, map(str.strip, lines)))


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    # Python refuses to convert a number of thousands of digits.
    return unescape(_LONG_NUMBER.sub(lambda n: f"&#{n[1]}", text.replace("&nbsp;", " ")))
