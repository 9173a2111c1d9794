"""Find the stretches of an HTML page that its styles keep from the reader.

Only the elements that might hide something are followed. In doubt, text counts as visible.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress, count

from spamd.mail.styles import PALE, WHITE, Effect, effect_of, read_rules, style_of, style_sheet

MAX_DEPTH = 512  # where browsers stop nesting
_MAX_HIDING_RULES = 50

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
