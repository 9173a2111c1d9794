"""Put mail from separate folders back in the order in which it came."""

from collections import Counter
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz

from spamd.mail.editing import field_values


def arrival_time(raw: bytes) -> float | None:
    """From the newest Received field, which our own side wrote; failing that, from Date."""
    stamps = [value.rpartition(b";")[2] for value in field_values(raw, "received")]
    for stamp in stamps + field_values(raw, "date"):
        try:
            if parts := parsedate_tz(stamp.decode("latin-1")):
                return mktime_tz(parts)
        except (ValueError, OverflowError):
            continue
    return None


def arrival_order(labels: Sequence[bool], times: Sequence[float | None]) -> list[int]:
    """The messages' numbers, earliest first.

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
