"""Find the stretches of an HTML page that its styles keep from the reader.

Only the elements that might hide something are followed. In doubt, text counts as visible.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress, count
from typing import NamedTuple

MAX_DEPTH = 512  # where browsers stop nesting
_MAX_HIDING_RULES = 50
_MAX_STYLE_CHARS = 4096
_MAX_SHEET_CHARS = 256 * 1024

# Ways to be hidden, as bits. A child can undo all but the first.
REMOVED, INVISIBLE, TINY, PALE = 1, 2, 4, 8

WHITE = r"(?:white|\#f[a-f]f[a-f]f[a-f]|\#fff|ffffff|rgb\(255,\ ?255,\ ?255\))(?!\w)"
_IS_WHITE = re.compile(WHITE)
_ZERO = re.compile(r"(?:0++\.?0*+|\.0++)[a-z%]*+")
_SIZE = re.compile(r"(\d{0,4}\.?\d{1,4})(px|pt|r?em|%|)")
_FAR_AWAY = re.compile(r"-\d{4}")
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_STYLE_SHEET = re.compile(r"<(?:style|STYLE)[^<>]*+>([^<]*+(?:<!--[^<]*+)?)")
_SHEET_PIECE = re.compile(r"([^{}]*+)([{}]|\Z)")
_SIMPLE_SELECTOR = re.compile(r"\s*+(?:<!--\s*+)?\w*+([.#][\w-]++)\s*+")
_SHEET_PROPERTIES = frozenset({"display", "visibility", "opacity", "font-size", "color"})

Style = dict[str, str]


class Effect(NamedTuple):
    hides: int
    undoes: int


_EMPTY_ELEMENTS = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
)
# Elements whose end tag may be left out, and the start tags that then end them.
_ENDED_BY = {
    "p": {"p", "div", "table", "ul", "ol", "center", "blockquote", "h1", "h2", "h3", "h4", "hr"},
    "li": {"li"},
    "td": {"td", "th", "tr"},
    "th": {"td", "th", "tr"},
    "tr": {"tr"},
}

_WHITE_TEXT = re.compile(rf"""color(?<![\w-]color)\s*+[:=]["'\s]*+{WHITE}""")
_BACKDROP = re.compile(
    rf"""b(?:gcolor|ackground(?:-color|-image)?)\s*+[:=]["'\s]*+(?!{WHITE}|none|transparent)"""
)
# The quick way to the tags that deserve a closer look.
_MAY_HIDE = re.compile(
    r""":(?: (?<=[\ \t\n]:) | (?<=display:)\s*+none | (?<=visibility:) | (?<=opacity:)
           | (?<=overflow:) | (?<=size:)\s*+(?:[0.]|1(?!\d)) | (?<=color:)\s*+transparent
           | \s*+-\d{4} )""",
    re.VERBOSE,
)
_HIDDEN = re.compile(r"""hidden(?<![\w"':=-]hidden)""")
_NO_EFFECT = Effect(0, 0)

Tags = Sequence[str | None]


def find_hidden(names: Tags, attributes: Tags, all_attributes: str, markup: str) -> Iterator[int]:
    """The positions of the tags whose following text is hidden.

    A comment's name is None. `all_attributes` joins those that are not empty with NUL.
    """
    inline = all_attributes.lower()
    sheet = style_sheet(markup)
    everything = f"{inline} {sheet}"
    # White text shows on any backdrop, and we do not work out which lies where.
    white_hides = not _BACKDROP.search(everything) and bool(_WHITE_TEXT.search(everything))
    rules = read_rules(sheet) if white_hides or _MAY_HIDE.search(sheet) else {}
    signs = [_MAY_HIDE, _HIDDEN, _WHITE_TEXT] if white_hides else [_MAY_HIDE, _HIDDEN]
    offsets = [sign.start() for pattern in signs for sign in pattern.finditer(inline)]
    hiding = [name[1:] for name, style in rules.items() if effect_of(style, white_hides).hides]
    for name in hiding[:_MAX_HIDING_RULES]:
        offsets += _occurrences(name, inline)
    if not offsets:
        return

    @cache
    def effect(tag_attributes: str | None) -> Effect:
        if not tag_attributes:
            return _NO_EFFECT
        return effect_of(style_of(tag_attributes, rules), white_hides)

    followed_to = 0
    for suspect in _tags_at(sorted(offsets), inline, attributes):
        if suspect >= followed_to and effect(attributes[suspect]).hides:
            for position, is_hidden in _follow(suspect, names, attributes, effect):
                followed_to = position + 1
                if is_hidden:
                    yield position


def _occurrences(name: str, inline: str) -> Iterator[int]:
    """Where a class or an id may be used, once for each tag."""
    offset = inline.find(name)
    while offset >= 0:
        yield offset
        next_tag = inline.find("\0", offset)
        offset = inline.find(name, next_tag) if next_tag >= 0 else -1


def _tags_at(offsets: list[int], inline: str, attributes: Tags) -> Iterator[int]:
    positions = list(compress(count(), attributes))
    passed = previous = 0
    for offset in offsets:
        passed += inline.count("\0", previous, offset)
        previous = offset
        yield positions[passed]


def _follow(
    first: int, names: Tags, attributes: Tags, effect: Callable[[str | None], Effect]
) -> Iterator[tuple[int, bool]]:
    """Each tag of the element that `first` opens, and whether the text after it is hidden."""
    open_names: list[str] = []
    hiding = [0]  # outside, then within each open element
    for position in range(first, len(names)):
        name = (names[position] or "").lower()
        if name.startswith("/"):
            # An end tag that we cannot place belongs to an element further out, and ends all.
            while open_names and open_names.pop() != name[1:]:
                pass
        while open_names and name in _ENDED_BY.get(open_names[-1], ()):
            open_names.pop()
        del hiding[len(open_names) + 1 :]
        if (position > first and not open_names) or len(open_names) >= MAX_DEPTH:
            return
        if name and name[0] != "/" and name not in _EMPTY_ELEMENTS:
            hides, undoes = effect(attributes[position])
            if name == "a":
                undoes |= PALE  # links have a colour of their own
            open_names.append(name)
            hiding.append(hiding[-1] & ~undoes | hides)
        yield position, bool(hiding[-1])


def style_sheet(markup: str) -> str:
    """The page's `<style>` elements, in lower case."""
    if "{" not in markup:
        return ""
    return " ".join(_STYLE_SHEET.findall(markup, 0, _MAX_SHEET_CHARS)).lower()


def read_rules(sheet: str) -> dict[str, Style]:
    """Declarations by `.class` or `#id`, apart from conditional ones such as those in @media."""
    rules: dict[str, Style] = {}
    selectors: list[str] = []
    for text, brace in _SHEET_PIECE.findall(sheet):
        if brace == "{":
            selectors.append(text)
        elif brace and selectors:
            selector_list = selectors.pop()
            declared = {} if selectors else _declarations(text[:_MAX_STYLE_CHARS])
            kept = {name: declared[name] for name in _SHEET_PROPERTIES.intersection(declared)}
            for selector in selector_list.split(",") if kept else ():
                if simple := _SIMPLE_SELECTOR.fullmatch(selector):
                    rules.setdefault(simple[1], {}).update(kept)
    return rules


def style_of(attributes: str, rules: dict[str, Style]) -> Style:
    found = _ATTRIBUTE.findall(attributes[:_MAX_STYLE_CHARS].lower())
    values = {name: a or b or c for name, a, b, c in reversed(found)}
    style = {"display": "none"} if "hidden" in values else {}
    if "color" in values:
        style["color"] = values["color"]
    if "size" in values:
        style["font-size"] = "medium"
    for name in values.get("class", "").split():
        style |= rules.get(f".{name}", {})
    return style | rules.get(f"#{values.get('id')}", {}) | _declarations(values.get("style", ""))


def effect_of(style: Style, white_hides: bool) -> Effect:
    hides = REMOVED if _is_removed(style) else 0
    undoes = 0
    if "visibility" in style:
        undoes |= INVISIBLE
        hides |= INVISIBLE * (style["visibility"] in ("hidden", "collapse"))
    if size := style.get("font-size", style.get("font")):
        undoes |= TINY
        hides |= TINY * _is_tiny(size)
    if color := style.get("color"):
        undoes |= PALE
        is_white = white_hides and _IS_WHITE.match(color)
        hides |= PALE * bool(is_white or color == "transparent")
    return Effect(hides, undoes)


def _is_removed(style: Style) -> bool:
    if style.get("display") == "none" or _ZERO.fullmatch(style.get("opacity", "")):
        return True
    if style.get("overflow") == "hidden":
        sizes = (style.get(side, "") for side in ("height", "max-height", "width", "max-width"))
        if any(map(_ZERO.fullmatch, sizes)):
            return True
    offsets = ("text-indent", "left", "top") if "position" in style else ("text-indent",)
    return any(_FAR_AWAY.match(style[side]) for side in offsets if side in style)


def _is_tiny(size: str) -> bool:
    measure = _SIZE.fullmatch(size)
    return measure is not None and float(measure[1]) <= (0.1 if "em" in measure[2] else 1)


def _declarations(style: str) -> Style:
    pairs = (item.partition(":") for item in style.replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if value}
