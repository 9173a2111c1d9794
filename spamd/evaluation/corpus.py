"""Load labelled mail for a replay: read an index, read each message once, and order by arrival."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import webencodings

from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example, TokenSpool
from spamd.errors import SpamdError
from spamd.learning.lesson import unreadable
from spamd.mail.extract import pack
from spamd.mail.identity import identity, original
from spamd.mail.reading import read_mail
from spamd.mailboxes.flags import arrival_time, stored_header
from spamd.mailboxes.walk import Skipped
from spamd.settings.schema import Settings

# Spreadsheets save the two columns with a tab, comma or semicolon, and perhaps in quotes.
_LINE = re.compile(r'"?(?P<label>spam|ham)"?[\s,;]+"?(?P<file>[^\0]+?)"?[,;]*', re.IGNORECASE)


def read_index(index: Path) -> list[tuple[bool, Path]]:
    """Read a file of `spam FILE` and `ham FILE` lines, whose paths start at its own folder."""
    if index.is_dir() or not index.exists():
        raise SpamdError(f"{index}: no such index; for folders of mail, use --spam and --ham")
    text, _ = webencodings.decode(index.read_bytes(), "utf-8")  # honours a byte order mark
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [
        _entry(line, index.parent, f"{index}, line {number}")
        for number, line in lines
        if line.strip(",;") and not line.startswith("#")
    ]


def _entry(line: str, folder: Path, place: str) -> tuple[bool, Path]:
    found = _LINE.fullmatch(line)
    if not found:
        raise SpamdError(
            f"{place}: expected `spam FILE` or `ham FILE`, not {line[:60]!r}; correct the line or "
            "start it with #. If this is mail and not an index, use --spam and --ham"
        )
    path = folder / found["file"]
    if not path.is_file():
        raise SpamdError(f"{place}: {path} is not a file; paths start at the index's folder")
    return found["label"].lower() == "spam", path


class Labelled(NamedTuple):
    source: str
    is_spam: bool
    raw: bytes


class Sample(NamedTuple):
    """A message that has been read. `source` never reaches the filter, as it gives labels away."""

    example: Example
    extract: bytes  # packed
    envelope_sender: str
    source: str
    arrived: float | None

    @property
    def is_spam(self) -> bool:
        return self.example.is_spam

    @property
    def label(self) -> str:
        return "spam" if self.is_spam else "ham"


@contextmanager
def sampled(
    mail: Iterable[Labelled], settings: Settings, skip: Callable[[Skipped], None] = print
) -> Iterator[list[Sample]]:
    """Read the mail. A message that raises goes to `skip`.

    Tokens that do not fit in memory lie in a nameless temporary file until the block ends.
    """
    tokenizer = Tokenizer(settings.scorer)
    with TokenSpool(Path(tempfile.gettempdir())) as spool:
        samples = []
        for source, is_spam, saved in mail:
            try:
                raw = original(saved)
                extract = read_mail(raw, settings.trust.authserv_id)
                key, tokens, packed = identity(raw), tokenizer.tokenize(extract), pack(extract)
                header = stored_header(raw)
            except Exception as error:
                skip(unreadable(source, error))
                continue
            example = Example(key, is_spam, spool.keep(tokens))
            sender, arrived = "".join(header.values("return-path")[:1]), arrival_time(header)
            samples.append(Sample(example, packed, sender.strip("<>"), source, arrived))
        yield samples


def by_arrival(samples: Sequence[Sample]) -> list[Sample]:
    labels = [sample.is_spam for sample in samples]
    return [samples[n] for n in arrival_order(labels, [sample.arrived for sample in samples])]


def arrival_order(labels: Sequence[bool], times: Sequence[float | None]) -> list[int]:
    """Return the messages' numbers, earliest first.

    Where time cannot tell, each class keeps its order and is spread evenly among the rest, since
    all spam followed by all ham is a stream that no filter meets.
    """
    groups = [(label, time is None) for label, time in zip(labels, times, strict=True)]
    sizes, seen = Counter(groups), Counter[tuple[bool, bool]]()
    places = []  # from 0 to 1
    for group in groups:
        places.append((seen[group] + 0.5) / sizes[group])
        seen[group] += 1
    dated = sorted((time, places[n], n) for n, time in enumerate(times) if time is not None)
    for rank, (*_, number) in enumerate(dated):
        places[number] = (rank + 0.5) / len(dated)
    return sorted(range(len(places)), key=places.__getitem__)
