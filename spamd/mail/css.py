"""Work out what CSS declarations do to the legibility of text.

Only the properties that can hide, shrink, recolour, move or reverse text are read. A value that is
not understood counts as one that shows the text, so a sender gains nothing by confusing us.
"""

import re
from colorsys import hls_to_rgb
from functools import lru_cache
from operator import itemgetter
from typing import Any

import webcolors
from msgspec import Struct

DEFAULT_FONT_PIXELS = 16.0
UNKNOWN = "?"
_FAINT = 0.05  # opacity, or a factor of scale
_FAR_PIXELS = 900  # `-999px` is the usual way off the page
_MAX_DECLARATIONS = 100

Declarations = tuple[tuple[str, str, bool], ...]
"""Each with its property, its value and whether it is `!important`."""
Colour = tuple[float, float, float, float]
"""Red, green and blue up to 255, and opacity up to 1."""


class Look(Struct, frozen=True):
    """What an element's declarations do."""

    inherited: dict[str, Any]
    """The keys of PAGE that it sets for its text and its descendants."""
    font_scale: float | None = None
    flow: str | None = None
    """Is "breaks" if it ends a line though its tag would not, and "joins" for the opposite."""
    overrides_direction: bool = False


# What text inherits where nothing is declared.
PAGE: dict[str, Any] = {
    "colour": (0, 0, 0, 1),  # None if unknown, and so is the backdrop
    "backdrop": (255, 255, 255, 1),
    "inline_backdrop": False,  # is not painted behind the blocks within
    "outlined": False,  # drawn in more than its colour
    "font_size": DEFAULT_FONT_PIXELS,
    "magnified": False,
    "removed": False,  # takes up no room, and no descendant can undo it
    "faded": False,  # takes up room, and no descendant can undo it
    "invisible": False,
    "outside": False,  # of the page, or of a box that cuts it off
    "indented": False,  # off the page
    "right_to_left": False,
}

_OFFSETS = ("left", "right", "top", "margin-left", "margin-top")
_OVERFLOWS = ("overflow", "overflow-x", "overflow-y")
_SIZES = ("height", "max-height", "width", "max-width")
# These may show or move the text in ways that we do not follow.
_UNFOLLOWED = ("all", "animation", "animation-name")
_OUTLINES = ("text-shadow", "-webkit-text-stroke", "-webkit-text-stroke-width", "mix-blend-mode")
_MOVERS = ("transform", "float")
_MAGNIFIERS = ("zoom", "font-size-adjust")
_PROPERTIES = {
    *("display", "visibility", "content-visibility", "opacity", "filter", "font-size", "color"),
    *("background-color", "background-image", "background-clip", "-webkit-text-fill-color"),
    *("overflow", "overflow-x", "overflow-y", "min-height", "min-width", "position", "clip"),
    *("clip-path", "transform", "text-indent", "direction", "unicode-bidi", "box-shadow"),
    *(*_OFFSETS, *_SIZES, *_UNFOLLOWED, *_OUTLINES, *_MAGNIFIERS, "float"),
}
_PLACING = {
    "wide-padding",
    "position",
    "margin-left",
    "margin-top",
    "transform",
    "text-indent",
    *_OVERFLOWS,
}
_FADING = {"opacity", "filter", "transform", "clip-path"}
_ANYTHING = (("all", UNKNOWN, True),)
_ALIASES = {"-webkit-background-clip": "background-clip"}

STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
COMMENT = r"/\*.*?(?:\*/|\Z)"
_NOISE = re.compile(rf"""{COMMENT}|{STRING}|url\([^)"']*+\)""", re.DOTALL)
# Within brackets, a semicolon ends no declaration.
_HIDES_SEMICOLON = re.compile(r"[{\[]|\([^();]*+(?:\([^();]*+\)[^();]*+)*+(?:;|\([^();]*+[(;])|\\;")
_NEEDS_CARE = re.compile(r"""[/\\{\[("']""")
# Passes over the commonest properties that do not matter.
_MAY_MATTER = re.compile(r";\s*+((?!bor|line|font-[fw]|text-[ad]|mso|vert)[^;]{1,300})")
_ESCAPE = re.compile(r"\\(?:0{0,4}([46][1-9a-f]|[57][0-9a])[ \t\n]?|([g-z-]))")
_VALUES = re.compile(r"(?:[^\s(]++|\([^()]*+\)|\()++")
_NUMBER = r"[+-]?(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})"
_LENGTH = re.compile(rf"({_NUMBER})([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "rem": 16}
_PIXELS_ROUGHLY = _PIXELS | {"em": 16, "ex": 8, "ch": 8, "%": 4, "vw": 10, "vh": 10}
_FONT_SCALES = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_FONT = re.compile(rf"(?:(?:[a-z-]++|[1-9]00)\s++)*+({_NUMBER}[a-z%]*+)(?:\s*/\s*\S++)?\s++\S")
_HEX_COLOUR = re.compile(r"#(?:[0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_COLOUR_FUNCTION = re.compile(
    rf"(rgb|hsl)a?\(\s*({_NUMBER})(%|deg|)[\s,]+({_NUMBER})%?[\s,]+({_NUMBER})%?"
    rf"(?:[\s,/]+({_NUMBER}%?))?\s*\)"
)
_BACKGROUND_WORDS = re.compile(r"none|(?:no-)?repeat.*|scroll|fixed|top|left|center|[\d.].*")
_FUNCTION = re.compile(r"(scale|translate|opacity)(?:[xy]|3d)?\(([^()]*+)\)")
_MAGNIFYING = re.compile(r"scale(?![xy]?\(\s*[0.])|matrix|\?")
_NO_AREA = re.compile(r"rect\((?:\s*[01](?:px)?\s*,?){4}\)")
_ONE_SIDED_CLIP = re.compile(
    r"(?:inset\((?:50|100)%|circle\(0(?:px|%)?(?: at [\w% ]++)?|polygon\((?:0(?:px|%)?[ ,]*+)++)\)"
)


def parse_declarations(style: str) -> Declarations:
    """Read a `style` attribute or a rule's block, keeping only what matters to legibility."""
    style = style.lower()
    if _NEEDS_CARE.search(style):
        style = _NOISE.sub(_placeholder, style)
        if _HIDES_SEMICOLON.search(style):
            return _ANYTHING
    texts = _MAY_MATTER.findall(f";{style}")
    return sum(map(_declaration, texts), ()) if len(texts) < _MAX_DECLARATIONS else _ANYTHING


def _placeholder(noise: re.Match[str]) -> str:
    return " " if noise[0][0] == "/" else UNKNOWN


@lru_cache(maxsize=8192)
def _declaration(text: str) -> Declarations:
    """One declaration, as those of the longhand properties that it sets."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda code: code[2] or chr(int(code[1], 16)).lower(), text)
    name, _, value = text.partition(":")
    value, bang, priority = value.partition("!")
    name, value = name.strip(" \t\n\r\f"), value.strip(" \t\n\r\f")
    name = _ALIASES.get(name, name)
    if not value or (bang and priority.strip() != "important"):
        return ()
    if name in _PROPERTIES:
        longhands = {name: value}
    elif name in ("scale", "translate"):
        longhands = {"transform": f"{name}({value})"}
    elif name == "font":
        size = _FONT.match(value)
        longhands = {"font-size": size[1] if size else UNKNOWN}
    elif name == "background":
        words = [word for word in _VALUES.findall(value) if not _BACKGROUND_WORDS.fullmatch(word)]
        colour = " ".join(words) or "transparent"
        longhands = {"background-color": colour, "background-image": "none"}
    elif name.startswith("padding"):
        widest = max((in_pixels(side, _FAR_PIXELS) for side in value.split()), default=0)
        room = "wide" if widest >= _FAR_PIXELS else "some" if widest > 1 else None
        longhands = {f"{room}-padding": UNKNOWN} if room else {}
    elif name == "margin":
        top, *others = _VALUES.findall(value) or [UNKNOWN]
        longhands = {
            "margin-top": top,
            "margin-left": [top, *others][(0, 1, 1, 3)[len(others[:3])]],
        }
    else:
        return ()
    return tuple(
        (longhand, "unset" if _is_ordinary(longhand, part) else part, bool(bang))
        for longhand, part in longhands.items()
    )


def _is_ordinary(name: str, value: str) -> bool:
    """Whether a size or a margin is as good as none. Most styles differ only in those."""
    if name in _SIZES:
        return in_pixels(value, 2) > 1
    return name.startswith("margin") and 0 <= in_pixels(value, 0) < _FAR_PIXELS


def look_of(declared: Declarations, layout: str) -> Look:
    """The effect of declarations, in cascade order, on a "block", "inline" or "cell" element."""
    style = {name: value for name, value, _ in sorted(declared, key=itemgetter(2))}
    if _is_set(style, _UNFOLLOWED):
        doubts = {"outlined": True, "magnified": True}
        return Look(doubts | dict.fromkeys(["invisible", "outside", "indented"], False))
    style = {name: value for name, value in style.items() if value not in ("inherit", "unset")}
    display = style.get("display", UNKNOWN)
    if layout == "inline":
        flow = "breaks" if display in ("block", "flex", "grid", "list-item", "table") else None
    else:
        flow = "joins" if display.startswith(("inline", "none")) else None
    if display.startswith("inline") or display in ("block", "flex", "grid"):
        layout = "inline" if display == "inline" else "block"
    elif display.startswith("table") or display == "contents":
        layout = "cell"
    if style.get("position") in ("absolute", "fixed"):
        layout = "block"
    inherited = _colours(style, layout)
    if not _PLACING.isdisjoint(style):
        inherited |= _placement(style, layout)
    if display == "none" or (layout == "block" and style.get("content-visibility") == "hidden"):
        inherited["removed"] = True
    if not _FADING.isdisjoint(style) and _is_faded(style, layout):
        inherited["faded"] = True
    if _is_set(style, _MAGNIFIERS) or _MAGNIFYING.search(style.get("transform", "")):
        inherited["magnified"] = True
    if "visibility" in style:
        inherited["invisible"] = style["visibility"] in ("hidden", "collapse")
    if "direction" in style:
        inherited["right_to_left"] = style["direction"] == "rtl"
    font_scale = None
    if "font-size" in style:
        size = _LENGTH.fullmatch(style["font-size"])
        if size and size[2] in _FONT_SCALES and float(size[1]) >= 0:
            font_scale = float(size[1]) * _FONT_SCALES[size[2]]
        else:
            pixels = in_pixels(style["font-size"], -1)
            inherited["font_size"] = pixels if pixels >= 0 else DEFAULT_FONT_PIXELS
    return Look(inherited, font_scale, flow, style.get("unicode-bidi", "").endswith("override"))


def _is_set(style: dict[str, str], names: tuple[str, ...]) -> bool:
    return not style.keys().isdisjoint(names) and any(
        style.get(name, "none") not in ("none", "normal") for name in names
    )


def _colours(style: dict[str, str], layout: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if style.get("color", "currentcolor") != "currentcolor":
        found["colour"] = parse_colour(style["color"])
    fill = style.get("-webkit-text-fill-color", "currentcolor")
    if fill == "transparent":
        found["colour"] = parse_colour(fill)
    is_painted = style.get("background-clip") in ("text", UNKNOWN)
    if is_painted or fill not in ("currentcolor", "transparent") or _is_set(style, _OUTLINES):
        found["outlined"] = True
    # A box that is moved may lie over any other.
    if style.get("position", "static") not in ("static", "relative") or _is_set(style, _MOVERS):
        found["backdrop"] = None
    for side in style.keys() & _OFFSETS:
        if style[side].startswith("-"):
            found["backdrop"] = None
    if "background-color" in style:
        colour = parse_colour(style["background-color"])
        if colour is None or colour[3]:
            found["backdrop"] = colour if colour and colour[3] == 1 else None
    if style.get("background-image", "none") != "none" or "inset" in style.get("box-shadow", ""):
        found["backdrop"] = None
    if "backdrop" in found:
        found["inline_backdrop"] = layout == "inline"
        if style.get("display") == "contents" or not style.keys().isdisjoint(_SIZES):
            found["backdrop"] = None  # there is no box, or the text spills out of it
    return found


def _placement(style: dict[str, str], layout: str) -> dict[str, Any]:
    """Whether the text is put where nobody sees it, or may be brought back from there."""
    found: dict[str, Any] = {}
    position = style.get("position", "static")
    is_loose = position in ("absolute", "fixed")
    sides = list(_OFFSETS[:3]) if is_loose or position == "relative" else []
    if "left" in style and sides:
        sides.remove("right")
    sides += _OFFSETS[3:] if layout == "block" else ()
    moves = [in_pixels(style[side], 0) for side in sides if side in style]
    if "right" in sides and "right" in style:
        moves[0] = -moves[0]
    if layout != "inline":
        moves += [in_pixels(by, 0) for by in _arguments("translate", style.get("transform", ""))]
    may_return = "wide-padding" in style or max(moves, default=0) > _FAR_PIXELS
    if is_loose or position == UNKNOWN or may_return:
        found["outside"] = found["indented"] = False
    is_far = min(moves, default=0) < -_FAR_PIXELS and not may_return
    is_clipped = is_loose and _NO_AREA.fullmatch(style.get("clip", ""))
    if is_far or is_clipped or (layout == "block" and _is_collapsed(style)):
        found["outside"] = True
    if "text-indent" in style and layout != "inline" and not may_return:
        found["indented"] = in_pixels(style["text-indent"], 0) < -_FAR_PIXELS
    return found


def _is_collapsed(style: dict[str, str]) -> bool:
    """Whether a box has no height or no width, and cuts off what does not fit."""
    overflows = {style.get(name) for name in _OVERFLOWS}
    if overflows.isdisjoint(("hidden", "auto", "scroll")) and style.get("overflow") != "clip":
        return False
    if overflows & {"visible", UNKNOWN} or "some-padding" in style or "wide-padding" in style:
        return False  # what overflows shows in the padding
    return any(
        0 <= in_pixels(style[size], -1) <= 1
        and in_pixels(style.get("min-" + size.removeprefix("max-"), "0"), 2) <= 1
        for size in _SIZES
        if size in style
    )


def _is_faded(style: dict[str, str], layout: str) -> bool:
    factors = [style["opacity"]] if "opacity" in style else []
    factors += _arguments("opacity", style.get("filter", ""))
    if layout != "inline" and "transform" in style:
        factors += [by.lstrip("-") for by in _arguments("scale", style["transform"])]
    is_faint = any(_fraction(factor) <= _FAINT for factor in factors)
    return is_faint or _ONE_SIDED_CLIP.fullmatch(style.get("clip-path", "")) is not None


def _arguments(function: str, value: str) -> list[str]:
    """What a value's calls of this function ask for, along the two axes of the page."""
    calls = [text for name, text in _FUNCTION.findall(value) if name == function]
    return [by for text in calls for by in text.replace(",", " ").split()[:2]]


def in_pixels(value: str, otherwise: float) -> float:
    length = _LENGTH.fullmatch(value)
    if length is None or length[2] not in _PIXELS_ROUGHLY:
        return otherwise
    return float(length[1]) * _PIXELS_ROUGHLY[length[2]]


def _fraction(value: str) -> float:
    number = _LENGTH.fullmatch(value)
    if number is None or number[2] not in ("", "%"):
        return 1
    return min(max(float(number[1]) / (100 if number[2] else 1), 0), 1)


@lru_cache(maxsize=1024)
def parse_colour(value: str) -> Colour | None:
    """A colour in lower case, as CSS writes it; None if it is not understood."""
    if _HEX_COLOUR.fullmatch(value):
        digits = value[1:] if len(value) > 5 else "".join(2 * digit for digit in value[1:])
        red, green, blue, alpha = bytes.fromhex(digits.ljust(8, "f"))
        return red, green, blue, alpha / 255
    if function := _COLOUR_FUNCTION.fullmatch(value):
        first, second, third = (float(function[at]) for at in (2, 4, 5))
        if function[1] == "hsl":
            channels = hls_to_rgb(first / 360, _fraction(f"{third}%"), _fraction(f"{second}%"))
        else:
            full = 100 if function[3] == "%" else 255
            channels = (first / full, second / full, third / full)
        r, g, b = (255 * min(max(channel, 0), 1) for channel in channels)
        return r, g, b, _fraction(function[6] or "1")
    if value == "transparent":
        return 0, 0, 0, 0
    try:
        return (*webcolors.name_to_rgb(value), 1)
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def legacy_colour(value: str) -> str:
    """The value of an attribute such as `bgcolor`, in which browsers find a colour in anything."""
    if value.strip().lower() in ("", "transparent"):
        return "inherit"
    return webcolors.rgb_to_hex(webcolors.html5_parse_legacy_color(value))
