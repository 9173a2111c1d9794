"""Run the CSS cascade over a parsed page, to find the text that its reader cannot see.

Styles are worked out only for the ancestors of text, and a rule is matched only once one of them
bears a name that it needs. In doubt, text is visible: a rule that holds on some screens only, or
that is too costly to match, makes its properties unknown, and so can show text but not hide it.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamd.mail.css import (
    MAX_DECLARATIONS,
    PAGE,
    UNKNOWN,
    Colour,
    Declarations,
    Look,
    Rule,
    TooComplexError,
    legacy_colour,
    look_of,
    parse_declarations,
)

SMALLEST_FONT_PIXELS = 3
LEAST_CONTRAST = 16  # of 255, in the channel that differs most
_MAX_CACHED_CHARS = 1000
MAX_UNSAMPLED_TAGS = 200
_PREVIEW_NODES = 3  # newsletters open with a line for the list of messages, hidden in the page
# Matching takes time exponential in a selector's length, and cannot be interrupted.
_MAX_STEPS = 50_000_000
_MAX_SELECTOR_CHARS = 300

BLOCKS = frozenset(
    """address article aside blockquote body br caption center dd details dir div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html legend li main menu nav ol p pre
    section summary ul""".split()  # noqa: SIM905
)
CELLS = frozenset(["table", "tbody", "td", "tfoot", "th", "thead", "tr"])
_LAYOUTS = dict.fromkeys(BLOCKS, "block") | dict.fromkeys(CELLS, "cell")

_OWN_LOOK = f"font-size:medium;color:{UNKNOWN}"
_BROWSER_STYLES = {
    tag: parse_declarations(style)
    for tags, style in [
        ("button select textarea svg math", _OWN_LOOK),
        ("a", f"color:{UNKNOWN}"),
        ("datalist rp", "display:none"),
        ("mark", f"color:{UNKNOWN};background:{UNKNOWN}"),
        ("h1 h2 h3 big", "font-size:2em"),
        ("bdo", "unicode-bidi:isolate-override"),
    ]
    for tag in tags.split()
}
# Without a modern doctype, a table may or may not inherit: that depends on the mail program.
_QUIRKS_STYLES = _BROWSER_STYLES | {"table": parse_declarations(_OWN_LOOK)}
_STYLING_ATTRIBUTES = frozenset(["bgcolor", "background", "color", "text", "size", "hidden", "dir"])
_TAKE_BACKGROUNDS = CELLS | {"body", "marquee"}
_NO_BACKDROP = {"backdrop": None, "inline_backdrop": False}
_ONLY_HIDE = {("display", "none"), ("visibility", "hidden"), ("overflow", "hidden")} | {
    (name, zero) for name in ("opacity", "font-size", "max-height") for zero in ("0", "0px")
}

_LIST_ITEM = re.compile(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_NAME = r"(?:[\w-]|\\[^\s])++"
_QUALIFIER = (
    rf"""[.#]{_NAME}|\[[^\[\]]{{1,80}}+\]|:not\([.#]?{_NAME}\)|:not\(\[[^\[\]]{{1,80}}+\]\)"""
    rf"|:nth-[a-z-]++\([\w +-]++\)|:(?!is|where|has){_NAME}"
)
_COMPOUND = re.compile(rf"(?:(?:{_NAME}|\*)(?:{_QUALIFIER})*+|(?:{_QUALIFIER})++)")
_SELECTOR = re.compile(rf"{_COMPOUND.pattern}(?:\s*+[>+~]?\s*+{_COMPOUND.pattern}){{0,9}}")
_BRACKETS = re.compile(r"\[[^\]]*+\]?|\([^)]*+\)?")
_CLASS_OR_ID = re.compile(r"[.#][\w-]++")
_LAST_TAG = re.compile(r"(?<![^\s>])[a-z][a-z0-9]*+(?=(?::[\w:-]*+)?$)")
_SPECIFIC = re.compile(r"\[[^\]]*+\]|:not\(|:nth[^)]*+|[.#:]?(?:[\w-]|\\.)++")


# Other rules can only show text, so they are matched only around text that seems hidden.
_MAY_HIDE = re.compile(
    r"color|background|visib|opac|overflow|position|clip|scale|translate|direction|bidi|\\"
    r"|display\s*:\s*(?:n|inline)|-\d{3}|font(?:-size)?\s*:\s*(?:[012](?!\d)|\.|\d\d?%)"
)
_MAY_RESTORE = re.compile(r"display|visib|all\s*:|animation|\\")

Style = dict[str, Any]
_Index = dict[str, list[Rule]]


class Hidden(NamedTuple):
    node: LexborNode
    how: str
    """Is "removed", "squeezed" if it takes up no room either, or "blank" if it leaves a gap."""


class Cascade:
    """The styles of one page. It has this many `tags`, and is `size` bytes long."""

    def __init__(self, page: LexborHTMLParser, tags: int, size: int, is_quirky: bool) -> None:
        self.reflowed: dict[int, tuple[LexborNode, Look, Style]] = {}
        """The elements met so far whose place in the flow of text, or direction, CSS changes."""
        self._page = page
        self._tags = tags + 3  # html, head and body are always there
        self._steps_a_pass = self._tags + size // 30
        self._steps_left = _MAX_STEPS
        self._browser_styles = _QUIRKS_STYLES if is_quirky else _BROWSER_STYLES
        self._applied: set[int] = set()
        self._matched: dict[int, list[tuple[int, int, Declarations]]] = {}

    def find_hidden(self, texts: list[LexborNode], rules: list[Rule]) -> list[Hidden]:
        """Return the text nodes that nobody sees, each with how it is hidden.

        Judging all the text of a newsletter would add half to the cost of its verdict. So of an
        elaborate page a sample is judged first, and the rest only if that shows a trick.
        """
        if self._tags > MAX_UNSAMPLED_TAGS:
            sample = _sample(texts[_PREVIEW_NODES:])
            hidden = self._judge_twice(texts[:_PREVIEW_NODES] + sample, rules)
            sampled = {node.mem_id for node in sample}
            has_filler = any(node.mem_id in sampled or how != "removed" for node, how in hidden)
            is_turned = any(look.overrides_direction for _, look, _ in self.reflowed.values())
            if not (has_filler or is_turned):
                return hidden
        return self._judge_twice(texts, rules)

    def _judge_twice(self, texts: list[LexborNode], rules: list[Rule]) -> list[Hidden]:
        hiding = [r for r in rules if r.is_certain and _MAY_HIDE.search(r.declarations.lower())]
        hidden = self._judge(texts, hiding)
        if not hidden:
            return hidden
        if all(one.how == "removed" for one in hidden):
            rules = [rule for rule in rules if _MAY_RESTORE.search(rule.declarations.lower())]
        others = [rule for rule in rules if rule.order not in self._applied]
        return self._judge([one.node for one in hidden], others) if others else hidden

    def _judge(self, texts: list[Any], rules: list[Rule]) -> list[Hidden]:
        waiting = _by_name(rules)
        for rule in waiting.pop("", ()):
            self._apply(rule)
        root: Any = self._page.root
        styles = {root.parent.mem_id: PAGE}
        hidden = {}
        for text in texts:
            node, path = text.parent, []
            while node.mem_id not in styles:
                path.append(node)
                node = node.parent
            style = styles[node.mem_id]
            for node in reversed(path):
                style = styles[node.mem_id] = self._style_within(node, style, waiting)
            if how := _how_hidden(text, style):
                hidden[text.mem_id] = Hidden(text, how)
        return list(hidden.values())

    def _style_within(self, element: Any, outer: Style, waiting: _Index) -> Style:
        """Apply an element's own declarations, from all their sources in rising order."""
        tag, attributes = element.tag, element.attributes
        if waiting and (attributes or tag in waiting):
            self._apply_named(waiting, tag, attributes)
        if outer["inline_backdrop"] and tag in _LAYOUTS:
            outer = outer | _NO_BACKDROP
        declared = self._browser_styles.get(tag, ())
        if not _STYLING_ATTRIBUTES.isdisjoint(attributes):
            for name in _STYLING_ATTRIBUTES.intersection(attributes):
                declared += _attribute_style(tag, name, (attributes[name] or "")[:128])
        if element.mem_id in self._matched:
            for _, _, block in sorted(self._matched[element.mem_id]):
                declared += block
        inline = attributes.get("style") or ""
        if not (declared or inline):
            return outer
        if len(declared) > MAX_DECLARATIONS:
            raise TooComplexError
        if len(inline) < _MAX_CACHED_CHARS:
            look = _usual_look(tag, declared, inline)
        else:
            self._spend(10 * len(inline))  # the parser may have copied it a thousand times
            look = _look(tag, declared, inline)
        if outer["inline_backdrop"] and look.flow:
            outer = outer | _NO_BACKDROP
        style = outer | look.inherited
        if style["invisible"]:  # and so is its background
            style["backdrop"] = outer["backdrop"]
        if look.font_scale is not None:
            style["font_size"] *= look.font_scale
        if look.flow or look.overrides_direction or element.mem_id in self.reflowed:
            self.reflowed[element.mem_id] = element, look, style
        return style

    def _apply_named(self, waiting: _Index, tag: str, attributes: Mapping[str, str | None]) -> None:
        names = [tag.lower(), f"#{attributes.get('id')}".lower()]
        if classes := attributes.get("class"):
            self._spend(10 * len(classes))
            names += ["." + name for name in classes.lower().split()]
        for name in names:
            if name in waiting:
                for rule in waiting.pop(name):
                    self._apply(rule)

    def _apply(self, rule: Rule) -> None:
        """Note a rule on the elements that it reaches, unless that was done before."""
        if rule.order in self._applied:
            return
        self._applied.add(rule.order)
        declared = parse_declarations(rule.declarations)
        if not declared:
            return
        selectors = [selector.strip() for selector in _LIST_ITEM.findall(rule.selectors)]
        matches = [self._select(selector) for selector in selectors]
        if not rule.is_certain or None in matches:  # one bad selector voids its whole list
            declared = tuple((n, UNKNOWN, i) for n, v, i in declared if (n, v) not in _ONLY_HIDE)
        for selector, elements in zip(selectors, matches, strict=True):
            if elements is None:
                elements = self._select_more_widely(selector)
            if elements:
                self._note(elements, (_specificity(selector), rule.order, declared))

    def _note(self, elements: list[LexborNode], entry: tuple[int, int, Declarations]) -> None:
        self._spend(200 * len(elements) * len(entry[2]))
        for element in elements:
            self._matched.setdefault(element.mem_id, []).append(entry)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooComplexError

    def _select(self, selector: str) -> list[LexborNode] | None:
        """The elements that match. None if the selector is unknown or may take too long."""
        if len(selector) > _MAX_SELECTOR_CHARS or not _SELECTOR.fullmatch(selector):
            return None
        compounds = _COMPOUND.findall(selector)
        cost = self._steps_a_pass * (len(selector) // 8 + 1) * (20 if "*=" in selector else 1)
        if "nth-" in selector or "-of-" in selector:  # siblings are counted anew for each
            cost *= self._tags
        # At worst, each choice of one match for each later part is tried against the first part.
        choices = self._tags ** (len(compounds) - 1)
        try:
            if cost < self._steps_left < 20 * cost * choices:
                self._steps_left -= cost
                choices = prod(len(self._page.css(compound)) for compound in compounds[1:])
            if cost * (choices + 1) > self._steps_left:
                return None
            self._steps_left -= cost * (choices + 1)
            return self._page.css(selector)
        except SelectolaxError:
            return None

    def _select_more_widely(self, selector: str) -> list[LexborNode]:
        elements = self._select(_needed_name(selector.rpartition(" ")[2].rpartition(">")[2]) or "*")
        if elements is None:
            raise TooComplexError
        return elements


def _sample(texts: list[LexborNode]) -> list[LexborNode]:
    """The nodes that give away hidden text, if there is enough of it to sway a verdict.

    Filler is the longest node or much of the text; junk within words is every other node.
    """
    # Layouts are full of no-break spaces in a tiny font.
    texts = [node for node in texts if node.text_content != "\xa0"]
    lengths = [len(node.text_content or "") for node in texts]
    if not texts:
        return []
    middle = bisect_left(list(accumulate(lengths)), sum(lengths) // 2)
    return [texts[lengths.index(max(lengths))], *texts[max(middle - 1, 0) :][:2]]


def _look(tag: str, declared: Declarations, inline: str) -> Look:
    return look_of(declared + parse_declarations(inline), _LAYOUTS.get(tag, "inline"))


_usual_look = lru_cache(maxsize=1024)(_look)  # pages repeat a few styles many times


@lru_cache(maxsize=1024)
def _attribute_style(tag: str, attribute: str, value: str) -> Declarations:
    """What an attribute of old HTML means in CSS."""
    match attribute, tag:
        case ("color", "font") | ("text", "body"):
            style = f"color:{legacy_colour(value)}"
        case "bgcolor", _ if tag in _TAKE_BACKGROUNDS:
            style = f"background-color:{legacy_colour(value)}"
        case "background", _ if value and tag in _TAKE_BACKGROUNDS:
            style = f"background-image:{UNKNOWN}"
        case "size", "font":
            style = "font-size:medium"
        case "hidden", _:
            style = "display:none"
        case "dir", _:
            style = "direction:rtl" if value.lower() == "rtl" else "direction:ltr"
        case _:
            style = ""
    return parse_declarations(style)


def _how_hidden(text: Any, style: Style) -> str:
    if style["removed"]:
        return "removed"
    if style["outside"] or (style["font_size"] < SMALLEST_FONT_PIXELS and not style["magnified"]):
        return "squeezed"
    if style["faded"] or style["invisible"]:
        return "blank"
    if style["indented"] and text.prev is None and text.parent.tag in _LAYOUTS:
        return "blank"  # only a block's first line is indented
    is_illegible = _is_illegible(style["colour"], style["backdrop"])
    return "blank" if is_illegible and not style["outlined"] else ""


def _specificity(selector: str) -> int:
    weights = {"#": 1_000_000, ".": 1000, "[": 1000, ":": 1000}
    parts = _SPECIFIC.findall(selector[:_MAX_SELECTOR_CHARS])
    return sum(weights.get(part[0], 1) for part in parts if part != ":not(")


def _by_name(rules: Iterable[Rule]) -> _Index:
    index: _Index = {}
    for rule in rules:
        for name in _needed_names(rule.selectors):
            index.setdefault(name, []).append(rule)
    return index


def _needed_names(selectors: str) -> set[str]:
    return {_needed_name(selector).lower() for selector in _BRACKETS.sub("", selectors).split(",")}


def _needed_name(selector: str) -> str:
    """A `.class`, `#id` or tag that a matching element or an ancestor must bear; or ""."""
    selector = selector.rpartition("+")[2].rpartition("~")[2].strip()
    name = _CLASS_OR_ID.search(selector) or _LAST_TAG.search(selector.lower())
    return name[0] if name and "\\" not in selector else ""


@lru_cache(maxsize=1024)
def _is_illegible(colour: Colour | None, backdrop: Colour | None) -> bool:
    if colour is None:
        return False
    contrast = max(abs(colour[at] - backdrop[at]) for at in range(3)) if backdrop else 255
    return contrast * colour[3] <= LEAST_CONTRAST
