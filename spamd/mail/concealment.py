"""Find the stretches of an HTML page that its styles keep from the reader.

This is a small part of CSS. Where it cannot tell, text counts as visible.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

MAX_DEPTH = 512  # where browsers stop nesting
_MAX_STYLE_CHARS = 4096
_MAX_SHEET_CHARS = 256 * 1024

# Ways to be hidden, as bits. A child can undo all but the first.
_REMOVED, _INVISIBLE, _TINY, _PALE = 1, 2, 4, 8

_PROPERTIES = frozenset({"display", "visibility", "opacity", "font-size", "color"})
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

_WHITE = r"(?:white|\#f[a-f]f[a-f]f[a-f]|\#fff|ffffff|rgb\(255, ?255, ?255\))(?!\w)"
_ZERO = re.compile(r"(?:0++\.?0*+|\.0++)[a-z%]*+")
_SIZE = re.compile(r"(\d{0,4}\.?\d{1,4})(px|pt|r?em|%|)")
_FAR_AWAY = re.compile(r"-\d{4}")
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_IS_WHITE = re.compile(_WHITE)
_WHITE_TEXT = re.compile(rf"""color(?<![\w-]color)\s*+[:=]["'\s]*+{_WHITE}""")
_BACKDROP = re.compile(
    rf"""b(?:gcolor|ackground(?:-color|-image)?)\s*+[:=]["'\s]*+(?!{_WHITE}|none|transparent)"""
)
# Most pages hide nothing, and this is the quick way to tell.
_MAY_HIDE = re.compile(
    r""":(?: (?<=\s:) | (?<=display:)\s*+none | (?<=visibility:) | (?<=opacity:)
           | (?<=overflow:) | (?<=size:)\s*+[01.](?!\d\d?p) | (?<=color:)\s*+transparent
           | \s*+-\d{4} )""",
    re.VERBOSE,
)
_STYLE_SHEET = re.compile(r"<style[^<>]*+>([^<]*+(?:<!--[^<]*+)?)")
_SHEET_PIECE = re.compile(r"([^{}]*+)([{}]|\Z)")
_SIMPLE_SELECTOR = re.compile(r"\s*+(?:<!--\s*+)?\w*+([.#][\w-]++)\s*+")


def find_hidden(
    names: Sequence[str | None], attributes: Sequence[str | None], all_attributes: str, markup: str
) -> Iterator[int]:
    """The positions of the tags whose following text is hidden. A comment's name is None."""
    inline = all_attributes.lower()
    sheet = _style_sheet(markup) if "{" in markup else ""
    styles = f"{inline} {sheet}"
    # White text shows on any backdrop, and we do not work out which lies where.
    white_hides = bool(_WHITE_TEXT.search(styles)) and not _BACKDROP.search(styles)
    if not (white_hides or _MAY_HIDE.search(styles) or " hidden" in inline):
        return
    effects = _Effects(_rules(sheet), white_hides)
    elements = _OpenElements()
    for position, (name, tag_attributes) in enumerate(zip(names, attributes, strict=True)):
        if name and name[0] == "/":
            elements.close(name[1:].lower())
        elif name:
            elements.open(name.lower(), *effects[tag_attributes or ""])
        if elements.hiding:
            yield position


class _OpenElements:
    """The elements around the current position, and in which ways they hide it."""

    def __init__(self) -> None:
        self.hiding = 0
        self._stack: list[tuple[str, int]] = []
        self._counts: Counter[str] = Counter()

    def open(self, name: str, hides: int, shows: int) -> None:
        while self._stack and name in _ENDED_BY.get(self._stack[-1][0], ()):
            self._pop()
        if name in _EMPTY_ELEMENTS:
            return
        if len(self._stack) >= MAX_DEPTH:
            self.hiding = 0
            return
        self._stack.append((name, self.hiding))
        self._counts[name] += 1
        if name == "a":
            shows |= _PALE  # links have a colour of their own
        self.hiding = self.hiding & ~shows | hides

    def close(self, name: str) -> None:
        if self._counts[name]:
            while self._pop() != name:
                pass

    def _pop(self) -> str:
        name, self.hiding = self._stack.pop()
        self._counts[name] -= 1
        return name


class _Effects(dict[str, tuple[int, int]]):
    """For a tag's attributes, the ways in which they hide text and those that they undo."""

    def __init__(self, rules: dict[str, dict[str, str]], white_hides: bool) -> None:
        self._rules = rules
        self._white_hides = white_hides

    def __missing__(self, attributes: str) -> tuple[int, int]:
        found = _ATTRIBUTE.findall(attributes[:_MAX_STYLE_CHARS].lower())
        values = {name: a or b or c for name, a, b, c in reversed(found)}
        style = {"display": "none"} if "hidden" in values else {}
        if "color" in values:
            style["color"] = values["color"]
        if "size" in values:
            style["font-size"] = "medium"
        if self._rules:
            for name in values.get("class", "").split():
                style |= self._rules.get(f".{name}", {})
            style |= self._rules.get(f"#{values.get('id')}", {})
        style |= _declarations(values.get("style", ""))
        effect = self[attributes] = _effect(style, self._white_hides)
        return effect


def _effect(style: dict[str, str], white_hides: bool) -> tuple[int, int]:
    hides = _REMOVED if _is_removed(style) else 0
    shows = 0
    if "visibility" in style:
        shows |= _INVISIBLE
        hides |= _INVISIBLE * (style["visibility"] in ("hidden", "collapse"))
    if size := style.get("font-size", style.get("font")):
        shows |= _TINY
        hides |= _TINY * _is_tiny(size)
    if color := style.get("color"):
        shows |= _PALE
        backdrop = style.get("background-color", style.get("background"))
        is_white = white_hides and _IS_WHITE.match(color)
        hides |= _PALE * bool(is_white or color in ("transparent", backdrop))
    return hides, shows


def _is_removed(style: dict[str, str]) -> bool:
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


def _declarations(style: str) -> dict[str, str]:
    pairs = (item.partition(":") for item in style.replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if value}


def _style_sheet(markup: str) -> str:
    return " ".join(_STYLE_SHEET.findall(markup[:_MAX_SHEET_CHARS].lower()))


def _rules(sheet: str) -> dict[str, dict[str, str]]:
    """Declarations by `.class` or `#id`, apart from conditional ones such as those in @media."""
    rules: dict[str, dict[str, str]] = {}
    selectors: list[str] = []
    for text, brace in _SHEET_PIECE.findall(sheet):
        if brace == "{":
            selectors.append(text)
        elif brace and selectors:
            selector_list = selectors.pop()
            declared = {} if selectors else _declarations(text[:_MAX_STYLE_CHARS])
            kept = {name: declared[name] for name in _PROPERTIES.intersection(declared)}
            for selector in selector_list.split(",") if kept else ():
                if simple := _SIMPLE_SELECTOR.fullmatch(selector):
                    rules.setdefault(simple[1], {}).update(kept)
    return rules
