"""Choose what of a message is evidence: bounded text, header fields and traits, ready to tokenize.

Hidden text, and a version of the text that a mail program does not show, cost a spammer nothing to
fill with innocent words. So they are read only if the message shows no text at all. A site may
also have words reduced to their lemmas, or dropped by a stop list.
"""

import re
import string
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import webencodings
from xxhash import xxh3_64_hexdigest

from spamd.errors import SettingsError, describe, how_to_install
from spamd.mail.addresses import registered_domain
from spamd.mail.extract import Extract
from spamd.mail.links import link_hosts
from spamd.settings.schema import ScorerSettings


class Ends(NamedTuple):
    """How much is read at each end of a text. Padding on one side cannot hide a pitch from both."""

    head: int
    tail: int

    def of(self, text: bytes) -> bytes:
        is_short = len(text) <= self.head + self.tail
        return text if is_short else text[: self.head] + b"\n" + text[-self.tail :]


WORD_BYTES = Ends(4500, 1500)
PIECE_BYTES = Ends(900, 300)
FIELD_BYTES = 1500
TRAIT_BYTES = 1000
MOST_LISTED = 10  # link domains, and attachments

# Fields are cut at punctuation too, so that parts of addresses and of Message-IDs are tokens. All
# digits become 0: the shape of a date or a serial number tells of the sending program, while its
# value only tells when the lesson was sent. Case tells of the program too.
_FIELD_FORM = bytes.maketrans(b'@<>"./=;,()123456789', b"           000000000")
# Nor is the month evidence: Junk folders hold recent mail, so all new mail would lean toward spam.
_MONTH = re.compile(rb"0 (?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec) 00")


def text_view(extract: Extract) -> str:
    return f"{extract.subject}\n{extract.text or extract.alternative or extract.hidden}".strip()


def header_view(extract: Extract) -> bytes:
    """The sender's fields, then the message's traits, as words."""
    fields = extract.header.encode()[:FIELD_BYTES].translate(_FIELD_FORM)
    fields = _MONTH.sub(b"0 Mmm 00", fields)
    return fields + b"\n" + " ".join(_traits(extract)).lower().encode()[:TRAIT_BYTES]


def _traits(extract: Extract) -> list[str]:
    """Who sent it, where it leads and what it is made of: all there is to some spam."""
    author = extract.authors.first.address
    traits = ["from:" + author] if author else []
    if checks := extract.authentication:
        traits += ["spf:" + checks.spf, "dkim:" + checks.dkim, "dmarc:" + checks.dmarc]
    for disguise in extract.disguises:
        traits.append("disguise:" + disguise)
    if extract.hidden:
        traits.append("disguise:hidden")
    for blob in extract.blobs[:MOST_LISTED]:
        traits.append("blob:" + blob)
    for part in extract.parts[1:MOST_LISTED]:  # the header has described the first
        traits.append("part:" + part.partition(" ")[0])
    for attachment in extract.attachments[:MOST_LISTED]:
        name = attachment.name.replace(" ", "_")
        traits += ["file:" + name[-40:], "file:*." + name.rpartition(".")[2]]
    if extract.links:
        domains = dict.fromkeys(map(registered_domain, link_hosts(extract.links)))
        traits += ["link:" + domain for domain in list(domains)[:MOST_LISTED]]
    return traits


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
