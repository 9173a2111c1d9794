"""How values read on a page, and where in a message its deciding words stand."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from itertools import groupby

from markupsafe import Markup

from spamd.bayes.scoring import Clue
from spamd.filtering.decision import Reason, Rule
from spamd.filtering.precedence import parse_reason
from spamd.mail.extract import Attachment
from spamd.text import printable

_ODD_SPACE = re.compile(r"[^\S\n\t]")
_STRETCH = re.compile(r"[^\n\t]+")
_HAPPENED = {
    "delivered": "Passed on for delivery",
    "tagged": "Marked as spam and passed on, usually to the Junk folder",
    "rejected": "Refused as spam, so its sender was told",
    "quarantined": "Held in the quarantine",
    "deferred": "Put off, for the sending server to try again",
    "refused": "Refused by the next mail server",
    "unconfirmed": "Sent on with no answer, so it may have been delivered",
}
_WITHOUT_A_RULE = {
    "untrained": "the filter had too few lessons",
    "unscored": "it could not be scored",
}


def harmless(value: object) -> object:
    """Spell out control characters and bidi marks. All that a template prints passes here."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    spaced = _ODD_SPACE.sub(" ", value.replace("\r\n", "\n"))
    return _STRETCH.sub(lambda stretch: printable(stretch[0]), spaced)


def highlighted(text: str, clues: Iterable[Clue]) -> list[tuple[str, Clue | None]]:
    """Cut `text` into stretches, each with the strongest clue that covers it."""
    covering: list[Clue | None] = [None] * len(text)
    for clue in sorted(clues, key=lambda clue: (clue.view != "piece", abs(clue.weight))):
        for found in re.finditer(_pattern(clue), text):
            covering[found.start() : found.end()] = [clue] * len(found[0])
    stretches = groupby(zip(text, covering, strict=True), key=lambda pair: pair[1])
    return [("".join(char for char, _ in stretch), clue) for clue, stretch in stretches]


def _pattern(clue: Clue) -> str:
    """Match whatever text the tokenizer may have turned into this token."""
    words = [*map(re.escape, clue.token.split())] or ["(?!)"]
    if clue.view == "piece":  # four bytes, which the spaces at their ends tie to a word's
        before, after = clue.token[:1].isspace(), clue.token[-1:].isspace()
        return r"(?<!\S)" * before + r"\s+".join(words) + r"(?!\S)" * after
    # Fields are cut at punctuation too, and all their digits are 0.
    phrase = r"\W+".join(words).replace("0", r"\d") if clue.view == "header" else r"\s+".join(words)
    return rf"(?i)(?<![\w-]){phrase}(?![\w-])"


def probability(value: float) -> str:
    """Show three decimals, but never round to 0 or 1."""
    if 0 < value < 0.001:
        return "<0.001"
    return ">0.999" if 0.999 < value < 1 else f"{value:.3f}"


def share(part: int, whole: int) -> str:
    percent = 100 * part / whole if whole else 0
    decimals = max(1, -math.floor(math.log10(percent))) if percent else 0
    return f"{percent:.{decimals}f}%"


def when(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds)
    if moment.date() == date.today():
        return f"{moment:%H:%M:%S}"
    is_recent = (date.today() - moment.date()).days < 180
    return f"{moment:%-d %b, %H:%M}" if is_recent else f"{moment:%-d %b %Y}"


def exactly(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%a %-d %b %Y, %H:%M:%S %Z}"


def sentence(text: str) -> str:
    """Make a sentence of an error or finding, which is worded for the end of a log line."""
    first = text.partition(" ")[0]
    if first.isalpha() and first != "spamd":  # not a path, an id or a name
        text = text[0].upper() + text[1:]
    text = re.sub("`(.*?)`", r"“\1”", text)
    return text if text.endswith((".", "?")) else f"{text}."


def number(value: int) -> str:
    return f"{value:,}"


def some(addresses: Sequence[str], shown: int = 20) -> str:
    more = f" and {len(addresses) - shown:,} more" if len(addresses) > shown else ""
    return ", ".join(addresses[:shown]) + more


def quoted(subjects: Sequence[str]) -> str:
    """Name messages in a notice, by the first one's subject."""
    first = subjects[0] or "(no subject)"
    more = f" and {len(subjects) - 1:,} more" if len(subjects) > 1 else ""
    return f"“{first[:70]}{'…' * (len(first) > 70)}”{more}"


def happened(what: str) -> str:
    """Spell out an action or a later event of the history."""
    return _HAPPENED.get(what, what.capitalize())


def attachment(part: Attachment) -> str:
    return f"{part.name or 'unnamed'} ({part.content_type})"


def why(verdict: str, rule: Reason | str | None, reasons: Iterable[Reason | str]) -> list[Reason]:
    """Put what decided a verdict before its other reasons. The history stores them as text."""
    first = rule or Reason(Rule("", _WITHOUT_A_RULE.get(verdict, "of its words")))
    parsed = (parse_reason(each) if isinstance(each, str) else each for each in (first, *reasons))
    return list(dict.fromkeys(parsed))


FILTERS: Sequence[Callable[..., object]] = (
    *(highlighted, probability, share, when, exactly),
    *(sentence, number, some, attachment, happened, why),
)
