"""Optional changes to a message's words before they are counted: lemmas and a stop list."""

import re
import string
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

import webencodings
from xxhash import xxh3_64_hexdigest

from spamd.errors import SettingsError, describe, how_to_install
from spamd.settings.scorer import ScorerSettings

PUNCTUATION = string.punctuation + "¡¿«»‹›“”„‘’‚…–—"  # noqa: RUF001
LONGEST_WORD = 40  # anything longer is a link or noise: in no dictionary, and not worth caching


class Vocabulary:
    """Raises SettingsError if the list cannot be read or the language cannot be lemmatised."""

    def __init__(self, settings: ScorerSettings) -> None:
        self._stop_words = _read_list(settings.stop_words) if settings.stop_words else frozenset()
        self._lemma: Callable[[str], str] | None = None
        source = ""
        if settings.lemmatise:
            self._lemma, source = _lemmatiser(settings.lemmatise)
        self._replacement = lru_cache(50_000)(self._replace)
        options = " ".join([source, *sorted(self._stop_words)]).strip()
        self.fingerprint = xxh3_64_hexdigest(options.encode()) if options else ""
        """Differs whenever `rewrite` would; empty if it changes nothing."""

    def rewrite(self, text: str) -> str:
        """`text` without the listed words, and with the others in their dictionary form."""
        if not self.fingerprint:
            return text
        words = (self._replacement(w) if len(w) <= LONGEST_WORD else w for w in text.split())
        return " ".join(filter(None, words))

    def _replace(self, word: str) -> str:
        bare = word.strip(PUNCTUATION)
        if _folded(bare) in self._stop_words:
            return ""
        if self._lemma is None or not bare[:1].isalpha():
            return word
        lemma = self._lemma(bare).lower()
        return "" if _folded(lemma) in self._stop_words else lemma


def _folded(word: str) -> str:
    return word.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _read_list(path: Path) -> frozenset[str]:
    """Words stand apart by white space, commas or semicolons; `#` starts a comment."""
    try:
        content, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise SettingsError(
            f"scorer.stop_words: {describe(error)}; name a text file with one word a line"
        ) from None
    except UnicodeDecodeError:
        raise SettingsError(f"scorer.stop_words: {path} is not UTF-8; save it as that") from None
    words = re.sub(r"#[^\r\n]*|[,;]", " ", content).split()
    return frozenset(_folded(word.strip(PUNCTUATION)) for word in words) - {""}


@cache
def _lemmatiser(language: str) -> tuple[Callable[[str], str], str]:
    """A function from a word to its lemma, and the name of the dictionary behind it."""
    try:
        import simplemma
    except ImportError:
        raise SettingsError(
            f"scorer.lemmatise needs simplemma; {how_to_install('lemmas')}"
        ) from None
    lemma = partial(simplemma.Lemmatizer(cache_max_size=0).lemmatize, lang=language.lower())
    try:
        lemma("word")  # loads the dictionary now, so that no message waits for it
    except ValueError:
        raise SettingsError(
            f"scorer.lemmatise: simplemma has no dictionary for {language!r}; "
            "write a language code, like en, de or fr"
        ) from None
    return lemma, f"simplemma-{simplemma.__version__}-{language.lower()}"
