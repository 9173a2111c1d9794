"""Run the CSS cascade over a parsed page, to find the text that its reader cannot see.

Styles are worked out only for the ancestors of text. In doubt, text is visible.
"""

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spamd.mail.css import (
    PAGE,
    UNKNOWN,
    Colour,
    Declarations,
    Look,
    legacy_colour,
    look_of,
    parse_declarations,
)
from spamd.mail.stylesheets import Matcher, Rule

SMALLEST_FONT_PIXELS = 3
LEAST_CONTRAST = 16  # of 255, in the channel that differs most
_MAX_CACHED_CHARS = 1000
MAX_UNSAMPLED_TAGS = 200
_PREVIEW_NODES = 2  # newsletters open with a line for the list of messages, hidden in the page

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
_MAY_HIDE = re.compile(
    r"color|background|visib|opac|overflow|position|clip|scale|translate|direction|bidi|\\"
    r"|display\s*:\s*(?:n|inline)|-\d{3}|font(?:-size)?\s*:\s*(?:[012](?!\d)|\.|\d\d?%)"
)
_WORDED = re.compile(r"\W{0,200}+\w| \Z")  # a lone space may part a word
_MAY_RESTORE = re.compile(r"display|visib|all\s*:|animation|\\")

Style = dict[str, Any]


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
        self._is_elaborate = tags > MAX_UNSAMPLED_TAGS
        self._matcher = Matcher(page, tags, size)
        self._browser_styles = _QUIRKS_STYLES if is_quirky else _BROWSER_STYLES

    def find_hidden(self, texts: list[LexborNode], rules: list[Rule]) -> list[Hidden]:
        """Return the text nodes that nobody sees, each with how it is hidden.

        Judging all the text of a newsletter would add half to the cost of its verdict. So of an
        elaborate page a sample is judged first, and the rest only if that shows a trick.
        """
        if self._is_elaborate:
            # Layouts are full of hidden spacers, which have no letters.
            worded = [node for node in texts if _WORDED.match(node.text_content or "")]
            preview, sample = worded[:_PREVIEW_NODES], _sample(worded[_PREVIEW_NODES:])
            # A rule for all of a tag sets the page's ordinary look, and is costly to match.
            named = [rule for rule in rules if "." in rule.selectors or "#" in rule.selectors]
            hidden = self._judge_in_stages(preview + sample, named, rules)
            sampled = {node.mem_id for node in sample}
            has_filler = any(node.mem_id in sampled or how != "removed" for node, how in hidden)
            is_turned = any(look.overrides_direction for _, look, _ in self.reflowed.values())
            if not (has_filler or is_turned):
                return hidden
        return self._judge_in_stages(texts, rules, rules)

    def _judge_in_stages(
        self, texts: list[LexborNode], first: list[Rule], rules: list[Rule]
    ) -> list[Hidden]:
        """Judge by those of `first` that may hide text. The others only check a finding."""
        hiding = [r for r in first if r.is_certain and _MAY_HIDE.search(r.declarations.lower())]
        self._matcher.offer(hiding)
        hidden = self._judge(texts)
        if hidden and all(how == "removed" for _, how in hidden):
            restoring = [rule for rule in rules if _MAY_RESTORE.search(rule.declarations.lower())]
            if self._matcher.offer(restoring):
                hidden = self._judge([node for node, _ in hidden])
        if any(how != "removed" for _, how in hidden) and self._matcher.offer(rules):
            hidden = self._judge([node for node, _ in hidden])
        return hidden

    def _judge(self, texts: list[Any]) -> list[Hidden]:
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
                style = styles[node.mem_id] = self._style_within(node, style)
            if how := _how_hidden(text, style):
                hidden[text.mem_id] = Hidden(text, how)
        return list(hidden.values())

    def _style_within(self, element: Any, outer: Style) -> Style:
        """Apply an element's own declarations, from all their sources in rising order."""
        tag, attributes = element.tag, element.attributes
        if outer["inline_backdrop"] and tag in _LAYOUTS:
            outer = outer | _NO_BACKDROP
        declared = self._browser_styles.get(tag, ())
        if not _STYLING_ATTRIBUTES.isdisjoint(attributes):
            for name in _STYLING_ATTRIBUTES.intersection(attributes):
                declared += _attribute_style(tag, name, (attributes[name] or "")[:128])
        declared += self._matcher.declarations_for(element, tag, attributes)
        inline = attributes.get("style") or ""
        if not (declared or inline):
            return outer
        if len(inline) + 50 * len(declared) < _MAX_CACHED_CHARS:
            look = _usual_look(tag, declared, inline)
        else:  # the parser may have copied it a thousand times
            self._matcher.spend(10 * len(inline) + 200 * len(declared))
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


def _sample(texts: list[LexborNode]) -> list[LexborNode]:
    """The nodes that give away hidden text, if there is enough of it to sway a verdict.

    Filler comes first, or is the longest node or much of the text. Junk within words is every other
    node.
    """
    lengths = [len(node.text_content or "") for node in texts]
    if not texts:
        return []
    middle = bisect_left(list(accumulate(lengths)), sum(lengths) // 2)
    return [texts[0], texts[lengths.index(max(lengths))], *texts[max(middle - 1, 0) :][:2]]


def _look(tag: str, declared: Declarations, inline: str) -> Look:
    return look_of(declared + parse_declarations(inline), _LAYOUTS.get(tag, "inline"))


_usual_look = lru_cache(maxsize=4096)(_look)  # pages repeat a few styles many times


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


@lru_cache(maxsize=1024)
def _is_illegible(colour: Colour | None, backdrop: Colour | None) -> bool:
    if colour is None:
        return False
    contrast = max(abs(colour[at] - backdrop[at]) for at in range(3)) if backdrop else 255
    return contrast * colour[3] <= LEAST_CONTRAST
