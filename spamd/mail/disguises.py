"""Undo the characters that make a word look the same to a reader and different to a filter.

Which letters look alike comes from Unicode: its compatibility forms, the names of its characters,
and the confusables of UTS #39. Honest text in any script is left as it is.
"""

import re
import string
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

import confusable_homoglyphs
import msgspec

from spamd.mail.addresses import unicode_label

_PLAIN_ASCII = bytes([*range(0x09, 0x0E), *range(0x20, 0x7F)])
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\ud800-\udfff\ufe00-\ufe0f\ufeff\ufff9-\ufffb"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_BLANK = "\x85\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000\u3164\uffa0"
_ACCENTS = "\u0300-\u034e\u0350-\u036f\u0488\u0489\u20d0-\u20e2"
# The blocks with Latin letters in another dress: small capitals, circled, raised, mathematical.
_STYLED = (
    "\u0250-\u02b8\u02e1-\u02e3\u1d00-\u1dbf\u2071\u207f\u2090-\u209c\u2102-\u2134\u2145-\u2149"
    "\u2160-\u217f\u249c-\u24e9\u2c7c\u2c7d\ua730\ua731\ua7af\ufb00-\ufb06\uff10-\uff19"
    "\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff\U0001f110-\U0001f189"
)
# Greek, Cyrillic, Armenian, Cherokee, Canadian syllabics, Coptic, Tifinagh and Lisu have twins of
# Latin letters. Scripts that have no spaces meet Latin in honest words, so are left out.
_FOREIGN = "\u0370-\u0588\u13a0-\u167f\u2c80-\u2cff\u2d30-\u2d7f\ua4d0-\ua4ff\uab70-\uabbf"

# Styled letters that are emoji, units or sets of numbers.
_SIGNS = "\u2139\u24c2\U0001f170\U0001f171\U0001f17e\U0001f17f\u2113\u2102\u2115\u211a\u211d\u2124"

_EAST_ASIAN = re.compile("[\u3040-\u9fff\uac00-\ud7a3]")
_UNUSUAL = re.compile(f"[{_INVISIBLE}{_BLANK}{_STYLED}{_ACCENTS}{_FOREIGN}]")
_INVISIBLES = re.compile(f"[{_INVISIBLE}]+")
_INVISIBLE_IN_WORD = re.compile(f"[{_INVISIBLE}](?<=[A-Za-z].)[{_INVISIBLE}]*+[A-Za-z]")
_BLANKS = re.compile(f"[{_BLANK}]")
_STYLED_LETTER = re.compile(f"[{_STYLED}]")
_ACCENTED = re.compile(f"(.[{_ACCENTS}]{{1,2}})[{_ACCENTS}]*+")
_ACCENT = re.compile(f"[{_ACCENTS}]")
_NOT_LATIN = re.compile(f"[{_FOREIGN}]")
_SCRIPTS_MEET = re.compile(f"[A-Za-z](?:[{_FOREIGN}]|(?<=[{_FOREIGN}].))")
_WORD = re.compile(f"[A-Za-z{_FOREIGN}]+")
# Scripts meet honestly in the names of proteins. In Cyrillic text they also do where a Latin name
# takes an ending, and where a keyboard lacks the Ukrainian i.
_PROTEIN = re.compile("[A-Z]{2,3}[\u03b1-\u03c9][A-Z]?")
_HONEST_CYRILLIC = re.compile("[A-Za-z]{3,}+[\u0430-\u044f]{1,3}|[Ii\u0400-\u04ff]++")
_LETTER_BY_NAME = re.compile(
    r"(?:LATIN LETTER (SMALL) CAPITAL|.+ LATIN (SMALL|CAPITAL) LETTER) (.)"
)
# Text generators borrow these for the two small capitals that fonts often lack.
_BORROWED_SMALL_CAPITALS = {0x493: "f", 0x1EB: "q"}
# UTS #39 takes some letters to these two, which are small capitals in all but name.
_PROTOTYPES = {"\N{LATIN SMALL LETTER KRA}": "k", "\N{LATIN SMALL LETTER TURNED W}": "m"}
_TO_CYRILLIC = str.maketrans("aeopcyxABEKMHOPCTX", "аеорсухАВЕКМНОРСТХ")  # noqa: RUF001

RIGHT_TO_LEFT_OVERRIDE = "\u202e"
LEFT_TO_RIGHT_OVERRIDE = "\u202d"
END_OF_OVERRIDE = "\u202c"
_OVERRIDDEN = re.compile(f"{RIGHT_TO_LEFT_OVERRIDE}.*")
# Space between two right-to-left runs joins them into one (UAX #9, N1).
_NEIGHBOURS = re.compile(f"{END_OF_OVERRIDE} ++{RIGHT_TO_LEFT_OVERRIDE}")
_DIRECTION_CONTROL = re.compile("([\u202a-\u202e\u2066-\u2069])")
_MAX_TURNED_CHARS = 100_000
_ENDS_DIRECTION = "\u202c\u2069"
_MAX_DIRECTION_LEVELS = 125  # UAX #9, BD2
_RIGHT_TO_LEFT_SCRIPT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_MIRRORED = str.maketrans("()[]{}<>", ")(][}{><")

_ASCII_TWINS = str.maketrans("01i|", "olll")
_ASCII_PAIRS = {"rn": "m", "vv": "w"}
_PUNYCODE = re.compile(r"\bxn--[a-z0-9-]{1,59}")


def undisguise(text: str, found: set[str]) -> str:
    """The text as it looks, without control characters. Adds the tricks it met to `found`."""
    # Deleting bytes is many times quicker than searching text, and mostly leaves next to nothing.
    rest = text.encode("utf-8", "surrogatepass").translate(None, _PLAIN_ASCII)
    if not rest:
        return text
    text = text.replace("\xa0", " ")
    unusual = rest.decode("utf-8", "surrogatepass")
    if not _UNUSUAL.search(unusual):
        return text
    text = in_visual_order(text, found)
    if _INVISIBLES.search(unusual):
        if _INVISIBLE_IN_WORD.search(text):
            found.add("invisible")
        text = _INVISIBLES.sub("", text)
    if _BLANKS.search(unusual):
        text = _BLANKS.sub(" ", text)
    if styled := {
        ord(c): plain for c in set(_STYLED_LETTER.findall(unusual)) if (plain := _plain(c))
    }:
        if _is_dressed_up("".join(map(chr, styled)), unusual):
            found.add("styled")
            styled |= _BORROWED_SMALL_CAPITALS if "\u1d07" in unusual else {}
        text = text.translate(styled)
    # Normalising only these runs is quicker, and leaves out the quadratic case of piled accents.
    if _ACCENT.search(unusual):
        text = _ACCENT.sub("", _ACCENTED.sub(lambda c: unicodedata.normalize("NFC", c[1]), text))
    if _NOT_LATIN.search(unusual) and _SCRIPTS_MEET.search(text):
        text = _in_one_script(text, found)
    return text


def without_controls(text: str) -> str:
    """The text in the order in which it is stored, without invisible characters."""
    return _INVISIBLES.sub("", text)


def in_visual_order(text: str, found: set[str]) -> str:
    """Turn round what stands between a right-to-left override and its end, or the line's end."""
    if RIGHT_TO_LEFT_OVERRIDE not in text:
        return text
    head = text[:_MAX_TURNED_CHARS]
    shown = _OVERRIDDEN.sub(lambda line: _overridden(_NEIGHBOURS.sub(" ", line[0])), head)
    if without_controls(shown) != without_controls(head):
        found.add("reversed")
    return shown + text[_MAX_TURNED_CHARS:]


def domain_key(domain: str) -> str:
    """What registered domains share if a reader would take one for the other."""
    return skeleton(domain).replace("-", "")


def skeleton(name: str) -> str:
    """A form that two names or domains share if they look alike. It is for comparing, not showing.

    Beyond UTS #39, case, accents and runs of spaces make no difference either.
    """
    name = _PUNYCODE.sub(lambda label: unicode_label(label[0]), name.replace("XN--", "xn--"))
    if not name.isascii():
        letters = unicodedata.normalize("NFKD", undisguise(name, set()))
        name = "".join(_twin(c) or c for c in letters if not unicodedata.combining(c))
    name = " ".join(name.casefold().translate(_ASCII_TWINS).split())
    for pair, letter in _ASCII_PAIRS.items():
        name = name.replace(pair, letter)
    return name


def _overridden(line: str) -> str:
    """One line, from its first right-to-left override on, in the order in which it is shown."""
    openers: list[str] = []
    levels: list[list[str]] = [[]]
    pieces = _DIRECTION_CONTROL.split(line)
    for piece in pieces + [END_OF_OVERRIDE] * min(len(pieces), _MAX_DIRECTION_LEVELS):
        is_turned = openers[-1:] == [RIGHT_TO_LEFT_OVERRIDE]
        if not _DIRECTION_CONTROL.fullmatch(piece):
            levels[-1].append(_turned_round(piece) if is_turned else piece)
        elif piece in _ENDS_DIRECTION and openers:
            openers.pop()
            runs = levels.pop()
            levels[-1].append("".join(reversed(runs) if is_turned else runs))
        elif piece not in _ENDS_DIRECTION and len(openers) < _MAX_DIRECTION_LEVELS:
            openers.append(piece)
            levels.append([])
    return "".join(levels[0])


def _turned_round(text: str) -> str:
    """Text as it looks when laid out from right to left. Hebrew and Arabic are read that way."""
    return text if _RIGHT_TO_LEFT_SCRIPT.search(text) else text[::-1].translate(_MIRRORED)


def _in_one_script(text: str, found: set[str]) -> str:
    """Mend the words that mix scripts. Among such words, one made wholly of twins is Latin too."""
    words = set(_WORD.findall(text))
    mixed = set(filter(_SCRIPTS_MEET.search, words))
    foreign = {word for word in words - mixed if not word.isascii()}
    latin = {word: "".join([_twin(c) or c for c in word]) for word in mixed | foreign}
    is_latin_text = all(latin[word].isascii() for word in foreign) and (
        2 * sum(latin[word].isascii() for word in mixed) >= len(mixed)
    )
    mended = {word: latin[word] for word in foreign} if is_latin_text else {}
    mixed = {word for word in mixed if not _PROTEIN.fullmatch(word)}
    if not is_latin_text:
        mixed = {word for word in mixed if not _HONEST_CYRILLIC.fullmatch(word)}
    for word in mixed:
        forms = [latin[word], word.translate(_TO_CYRILLIC)]
        if not is_latin_text and 2 * len(_NOT_LATIN.findall(word)) > len(word):
            forms.reverse()
        mended[word] = next((form for form in forms if not _SCRIPTS_MEET.search(form)), word)
    if all(mended[word] == word for word in mixed):
        return text
    found.add("look-alike")
    return _WORD.sub(lambda word: mended.get(word[0], word[0]), text)


def _is_dressed_up(letters: str, text: str) -> bool:
    """Whether a text's distinct styled letters are more than honest prose has.

    It has ligatures, numerals, signs, a few raised letters, and wide ones in East Asian scripts.
    """
    kinds = [unicodedata.decomposition(c).partition(" ")[0] for c in letters if c not in _SIGNS]
    honest = {"<compat>", "<super>", "<sub>"} | ({"<wide>"} if _EAST_ASIAN.search(text) else set())
    return not honest.issuperset(kinds) or max(kinds.count("<super>"), kinds.count("<compat>")) > 8


@cache
def _plain(styled: str) -> str:
    """The ASCII that a character of the styled blocks stands for, or ""."""
    if named := _LETTER_BY_NAME.fullmatch(unicodedata.name(styled, "")):
        return named[3].lower() if "SMALL" in named.groups() else named[3]
    if " WITH " in unicodedata.name(styled, "") or styled in "\u0263\u0269":
        return ""  # a letter in its own right, such as Hausa's hooked ones or Kabyle's gamma
    plain = unicodedata.normalize("NFKC", styled)
    if not plain.isascii():
        return _twin(plain[0])
    is_sign = unicodedata.category(styled) == "So"  # such as the trade mark
    return "" if is_sign else plain


@lru_cache(maxsize=4096)
def _twin(letter: str) -> str:
    """The ASCII letter that another letter can be taken for, or ""."""
    if letter.isascii():
        return letter
    confusables = msgspec.json.decode(_confusables().get(letter, b"[]"))
    for shape in [letter, *(entry["c"] for entry in confusables)]:
        named = _LETTER_BY_NAME.fullmatch(unicodedata.name(shape[0], ""))
        shape = named[3].lower() if named and named[1] else _PROTOTYPES.get(shape, shape)
        base = "".join(c for c in shape if not unicodedata.combining(c))  # ø is an o and a stroke
        if len(base) == 1 and base in string.ascii_letters:
            return "I" if base == "l" and letter.isupper() else base
    return ""


@cache
def _confusables() -> dict[str, msgspec.Raw]:
    # The library's own loader would cost each worker 27 ms and 10 MB.
    table = Path(confusable_homoglyphs.__file__).with_name("confusables.json").read_bytes()
    return msgspec.json.decode(table, type=dict[str, msgspec.Raw])
