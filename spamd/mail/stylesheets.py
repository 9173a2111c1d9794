"""Read a page's style sheets into rules, and match those against its elements within a budget.

A rule that holds on some screens only, or that is too costly to match, makes its properties
unknown. So it can show text, but never hide it.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import prod

from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamd.mail.css import COMMENT, STRING, UNKNOWN, Declarations, in_pixels, parse_declarations

MAX_SHEET_CHARS = 256 * 1024
_MAX_NESTING = 10
_MAX_MEDIA_CHARS = 500
# Matching takes time exponential in a selector's length, and cannot be interrupted.
_MAX_STEPS = 50_000_000
_MAX_SELECTOR_CHARS = 300

_SHEET_NOISE = re.compile(rf"""{COMMENT}|{STRING}|\((?<=url\()[^)"']*+\)""", re.DOTALL)
_NO_BRACES = str.maketrans("", "", "{}")
_AT_STATEMENTS = re.compile(r"\A\s*+(?:@[^;]*+;\s*+)*+")  # such as @import
_WIDTH_QUERY = re.compile(r"\(\s*(min|max)-(?:device-)?width\s*:\s*([\w.]+)\s*\)")
_MEDIA_TYPES = {"": True, "all": True, "screen": True, "print": False, "speech": False}
_SCREEN_WIDTHS = (320, 2560)  # from a small phone to a large monitor
# A rule that may not apply leaves these as they are, since they could show nothing.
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


class TooComplexError(Exception):
    """A page has more rules than we will match, so nothing is known of its styles."""


class Rule(Struct):
    order: int
    selectors: str
    declarations: str
    is_certain: bool
    """False if it applies only on some screens, or under a condition that we cannot judge."""


class Matcher:
    """Matches rules on a page of so many `tags` and of `size` bytes.

    A match is a pass over the page, so a rule waits until an element bears a name that it needs.
    """

    def __init__(self, page: LexborHTMLParser, tags: int, size: int) -> None:
        self._page = page
        self._tags = tags + 3  # html, head and body are always there
        self._steps_a_pass = self._tags + size // 30
        self._steps_left = _MAX_STEPS
        self._offered: set[int] = set()
        self._applied: set[int] = set()
        self._waiting: dict[str, list[Rule]] = {}
        self._matched: dict[int, list[tuple[int, int, Declarations]]] = {}

    def offer(self, rules: Iterable[Rule]) -> bool:
        """Take more rules into account from now on. False if none of them is new."""
        new = [rule for rule in rules if rule.order not in self._offered]
        for rule in new:
            self._offered.add(rule.order)
            for selector in _BRACKETS.sub("", rule.selectors).split(","):
                self._waiting.setdefault(_needed_name(selector).lower(), []).append(rule)
        for rule in self._waiting.pop("", ()):
            self._apply(rule)
        return bool(new)

    def declarations_for(
        self, element: LexborNode, tag: str, attributes: Mapping[str, str | None]
    ) -> Declarations:
        """What the rules say of an element, in rising order. Ask about its ancestors first."""
        if self._waiting and (attributes or tag in self._waiting):
            names = [tag.lower(), f"#{attributes.get('id')}".lower()]
            if classes := attributes.get("class"):
                self.spend(10 * len(classes))
                names += ["." + name for name in classes.lower().split()]
            for name in names:
                for rule in self._waiting.pop(name, ()):
                    self._apply(rule)
        matched = self._matched.get(element.mem_id)
        return tuple([one for _, _, block in sorted(matched) for one in block]) if matched else ()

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
        self.spend(200 * len(elements) * len(entry[2]))
        for element in elements:
            self._matched.setdefault(element.mem_id, []).append(entry)

    def spend(self, steps: int) -> None:
        """Count work against the page's budget, and raise TooComplexError once that is gone."""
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


def read_sheets(sheets: Iterable[tuple[str, str]]) -> list[Rule]:
    """The rules that may apply on a screen, given the text and the media of each sheet."""
    rules: list[Rule] = []
    chars_left = MAX_SHEET_CHARS
    for sheet, media in sheets:
        chars_left -= len(sheet)
        if chars_left < 0:
            raise TooComplexError
        conditions = [_applies(media[:_MAX_MEDIA_CHARS])]
        for piece in _without_noise(sheet).split("}"):
            before, opens, block = piece.rpartition("{")
            if not opens:  # the end of a condition, or a stray brace that spoils the next rule
                conditions[1:] = conditions[1:-1] if len(conditions) > 1 else [None]
                continue
            if "@" in before or "{" in before:
                *preludes, before = [_AT_STATEMENTS.sub("", text) for text in before.split("{")]
                conditions += map(_condition, preludes)
                if len(conditions) > _MAX_NESTING:
                    raise TooComplexError
            if False not in conditions and not before.startswith("@"):
                rules.append(Rule(len(rules), before, block, None not in conditions))
    return rules


def _condition(prelude: str) -> bool | None:
    """Whether the rules within such a block apply always, or never; else None."""
    if not prelude.startswith("@"):
        raise TooComplexError  # nested rules, which we do not follow
    if prelude[:6].lower() == "@media":
        return _applies(prelude[6 : 6 + _MAX_MEDIA_CHARS])
    return False if "keyframes" in prelude else None


def _without_noise(sheet: str) -> str:
    """Drop comments, and the braces within strings."""
    sheet = sheet.replace("<!--", " ").replace("-->", " ")
    return _SHEET_NOISE.sub(lambda n: " " if n[0][0] == "/" else n[0].translate(_NO_BRACES), sheet)


@lru_cache(maxsize=256)
def _applies(media: str) -> bool | None:
    """Whether a list of media queries holds on every screen, or on none; else None."""
    answers = set()
    for query in media.lower().split(","):
        terms = set(map(_holds, query.strip().removeprefix("only ").split(" and ")))
        answers.add(False if False in terms else None if None in terms else True)
    if len(media) >= _MAX_MEDIA_CHARS or "not" in media.lower():
        return None
    return True if True in answers else None if None in answers else False


def _holds(term: str) -> bool | None:
    limit = _WIDTH_QUERY.fullmatch(term.strip())
    if limit is None:
        return _MEDIA_TYPES.get(term.strip())
    pixels = in_pixels(limit[2], _SCREEN_WIDTHS[0] + 1)
    answers = {pixels <= w if limit[1] == "min" else pixels >= w for w in _SCREEN_WIDTHS}
    return answers.pop() if len(answers) == 1 else None


def _specificity(selector: str) -> int:
    weights = {"#": 1_000_000, ".": 1000, "[": 1000, ":": 1000}
    parts = _SPECIFIC.findall(selector[:_MAX_SELECTOR_CHARS])
    return sum(weights.get(part[0], 1) for part in parts if part != ":not(")


def _needed_name(selector: str) -> str:
    """A `.class`, `#id` or tag that a matching element or an ancestor must bear; or ""."""
    selector = selector.rpartition("+")[2].rpartition("~")[2].strip()
    name = _CLASS_OR_ID.search(selector) or _LAST_TAG.search(selector.lower())
    return name[0] if name and "\\" not in selector else ""
