"""Work out whether a tag's attributes hide its text. This is a small part of CSS."""

import re
from typing import NamedTuple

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
