"""Make text from a message or a user safe to show and to store."""

import re
import unicodedata


def printable(text: str) -> str:
    """Spell out control, invisible and undecodable characters, so that none can act."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, width: int) -> str:
    """Printable, and at most `width` characters long."""
    text = printable(text)
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(number: int, noun: str) -> str:
    """`1 lesson`, `2,000 lessons`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def storable(text: str, length: int | None = None) -> str:
    """Put `?` for NUL, which Postgres refuses, and for surrogates, which everything refuses."""
    return text[:length].encode(errors="replace").decode().replace("\0", "?")


def folded(text: str) -> str:
    """Drop what a search should not heed: case, accents, and a letter's width or style."""
    if text.isascii():
        return text.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
