"""Undo the characters that make a word look the same to a reader and different to a filter."""

import re
import unicodedata

_PLAIN_ASCII = bytes([*range(0x09, 0x0E), *range(0x20, 0x7F)])
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\ud800-\udfff\ufe00-\ufe0f\ufeff\ufff9-\ufffb"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_BLANK = "\x85\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000\u3164\uffa0"
# Letters and digits that are circled, full width, or in a mathematical typeface.
_STYLED = (
    "\u2102\u210a-\u2113\u2115\u2119-\u211d\u2124\u2128\u212c-\u2134\u24b6-\u24e9"
    "\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff\U0001f130-\U0001f149"
)
_ACCENTS = "\u0300-\u034e\u0350-\u036f"
_GREEK_OR_CYRILLIC = "\u0370-\u052f"

_UNUSUAL = re.compile(f"[{_INVISIBLE}{_BLANK}{_STYLED}{_ACCENTS}{_GREEK_OR_CYRILLIC}]")
_INVISIBLES = re.compile(f"[{_INVISIBLE}]+")
_INVISIBLE_IN_WORD = re.compile(f"[A-Za-z][{_INVISIBLE}]++[A-Za-z]")
_BLANKS = re.compile(f"[{_BLANK}]")
_STYLED_RUN = re.compile(f"[{_STYLED}]+")
_ACCENTED = re.compile(f"(.[{_ACCENTS}]{{1,2}})[{_ACCENTS}]*+")
_ACCENT = re.compile(f"[{_ACCENTS}]")
_NOT_LATIN = re.compile(f"[{_GREEK_OR_CYRILLIC}]")
_SCRIPTS_MEET = re.compile(f"[A-Za-z](?:[{_GREEK_OR_CYRILLIC}]|(?<=[{_GREEK_OR_CYRILLIC}].))")
_WORD = re.compile(f"[A-Za-z{_GREEK_OR_CYRILLIC}]{{2,}}")

_CYRILLIC_TWINS = ("аеорсухАВЕКМНОРСТХ", "aeopcyxABEKMHOPCTX")  # noqa: RUF001
_OTHER_TWINS = (
    "іјѕԁһԛԝӏкІЈЅУԚԜӀαικνορυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "ijsdhqwlkIJSYQWIaikvopuABEZHIKMNOPTYX",
)
_TO_LATIN = str.maketrans(*_CYRILLIC_TWINS) | str.maketrans(*_OTHER_TWINS)
_TO_CYRILLIC = str.maketrans(*reversed(_CYRILLIC_TWINS))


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
    if _INVISIBLES.search(unusual):
        if _INVISIBLE_IN_WORD.search(text):
            found.add("invisible")
        text = _INVISIBLES.sub("", text)
    if _BLANKS.search(unusual):
        text = _BLANKS.sub(" ", text)
    # Normalising only these runs is quicker, and leaves out the quadratic case of piled accents.
    if _STYLED_RUN.search(unusual):
        found.add("styled")
        text = _STYLED_RUN.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    if _ACCENT.search(unusual):
        text = _ACCENT.sub("", _ACCENTED.sub(lambda c: unicodedata.normalize("NFC", c[1]), text))
    if _NOT_LATIN.search(unusual) and _SCRIPTS_MEET.search(text):
        text, disguised = _WORD.sub(_in_one_script, text), text
        if text != disguised:
            found.add("look-alike")
    return text


def _in_one_script(match: re.Match[str]) -> str:
    word = match[0]
    if not _SCRIPTS_MEET.search(word):
        return word
    for twins in (_TO_LATIN, _TO_CYRILLIC):
        if not _SCRIPTS_MEET.search(plain := word.translate(twins)):
            return plain
    return word
