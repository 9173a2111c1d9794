"""The first page: the traffic, how right the verdicts were, and what needs attention.

Its charts are laid out here and drawn by `templates/chart.html`. Places are percentages of the
plot, so a chart fits any width while its labels keep their size.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from flask import Blueprint, render_template, request

from spamd.console.backend import backend
from spamd.history import totals
from spamd.history.search import moment_of
from spamd.history.tables import BANDS, DECADES, END_OF_TIME, position_among_bands
from spamd.operations.doctor.checks import glance_at
from spamd.settings.schema import PolicySettings

STACKED = ("ham", "untrained", "unscored", "unsure", "spam")  # from the bottom up
THINNEST = 0.8  # a lone message stays visible beside thousands

Sums = Iterable[tuple[int, str, int]]

pages = Blueprint("overview", __name__)


class Period(NamedTuple):
    name: str
    seconds: int
    step: timedelta

    def starts(self, now: float) -> list[float]:
        """Return when each bar starts: the first with the period, the rest by the wall clock."""
        starts = [now - self.seconds]
        step = datetime.fromtimestamp(starts[0]).replace(hour=0, minute=0, second=0, microsecond=0)
        while (start := step.timestamp()) <= now:
            if start > starts[-1]:
                starts.append(start)
            step += self.step
        return starts


PERIODS = {
    "day": Period("24 hours", 86_400, timedelta(hours=1)),
    "week": Period("7 days", 7 * 86_400, timedelta(hours=6)),
    "month": Period("30 days", 30 * 86_400, timedelta(days=1)),
}


@pages.get("/")
def overview() -> str:
    chosen = request.args.get("period", "")
    key = chosen if chosen in PERIODS else "day"
    settings, database, period = backend().settings, backend().database, PERIODS[key]
    starts = period.starts(time.time())
    since = moment_of(starts[0])
    columns = totals.by_verdict(database, [*map(moment_of, starts), END_OF_TIME])
    return render_template(
        "overview.html",
        periods=PERIODS,
        period=key,
        findings=glance_at(settings),
        totals=sum(columns, Counter[str]()),
        corrections=backend().history.corrections(since),
        over_time=verdicts_over_time(starts, columns, period.step),
        scores=score_distribution(totals.by_band(database, since), settings.policy),
        comparison=totals.comparison(database, since, END_OF_TIME),
        status=backend().teacher.status(),
    )


class Segment(NamedTuple):
    verdict: str
    top: float


class Bar(NamedTuple):
    left: float
    width: float
    segments: list[Segment]
    caption: str


class Mark(NamedTuple):
    place: float
    label: str


class Chart(NamedTuple):
    bars: list[Bar]
    levels: list[Mark]
    ticks: list[Mark]
    thresholds: Sequence[Mark] = ()


def verdicts_over_time(
    starts: Sequence[float], columns: Sequence[Counter[str]], step: timedelta
) -> Chart:
    moments = [*map(datetime.fromtimestamp, starts)]
    form = "%a %-d %b" if step.days else "%a %-d %b, %H:%M"
    stacks = {n: (f"{moment:{form}}", columns[n]) for n, moment in enumerate(moments)}

    ceiling = _round_up(max(counts.total() for _, counts in stacks.values()))
    levels = [Mark(100 - 50 * n, _short(ceiling * n // 2)) for n in range(3)]
    ticks = [
        Mark(100 * (n + 0.5) / len(moments), label)
        for n, moment in enumerate(moments)
        if n and (label := _tick(moment, step))
    ]
    return Chart(_bars(stacks, lambda total: total / ceiling), levels, ticks)


def _tick(moment: datetime, step: timedelta) -> str | None:
    if step.days:
        return f"{moment:%-d %b}" if moment.weekday() == 0 else None
    if step > timedelta(hours=1):
        return f"{moment:%a}" if moment.hour == 0 else None
    return f"{moment:%H:%M}" if moment.hour % 6 == 0 else None


def score_distribution(by_band: Sums, policy: PolicySettings) -> Chart:
    """Chart scores on a log scale, so that the few messages near a threshold show."""
    columns: dict[int, Counter[str]] = defaultdict(Counter)
    for band, verdict, messages in by_band:
        columns[band][verdict] += messages
    stacks = {band: (_band_name(band), columns[band]) for band in range(BANDS)}

    decades = len(str(max(counts.total() for _, counts in stacks.values())))

    def height(total: int) -> float:
        return (math.log10(total) + 0.3) / (decades + 0.3)

    levels = [Mark(100 - 100 * height(10**n), _short(10**n)) for n in range(decades + 1)]
    ticks = [_at(probability, str(probability)) for probability in (0.001, 0.1, 0.5, 0.9, 0.999)]
    thresholds = [_at(policy.threshold, f"spam {policy.threshold}")]
    if policy.reject_threshold:
        thresholds.append(_at(policy.reject_threshold, f"reject {policy.reject_threshold}"))
    return Chart(_bars(stacks, height), levels, ticks, thresholds)


def _at(probability: float, label: str) -> Mark:
    return Mark(100 * position_among_bands(probability) / BANDS, label)


def _band_name(band: int) -> str:
    low, high = (1 / (1 + 10 ** (DECADES * (1 - 2 * edge / BANDS))) for edge in (band, band + 1))
    return f"{0 if band == 0 else round(low, 4)} to {1 if band == BANDS - 1 else round(high, 4)}"


def _bars(
    stacks: Mapping[int, tuple[str, Counter[str]]], height_of: Callable[[int], float]
) -> list[Bar]:
    bars, slot = [], 100 / len(stacks)
    for n, (name, counts) in stacks.items():
        present = [verdict for verdict in STACKED if counts[verdict]]
        segments, top = [], 100.0
        for verdict in present:
            share = counts[verdict] / counts.total()
            top -= max(100 * height_of(counts.total()) * share, THINNEST)
            segments.append(Segment(verdict, top))
        told = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in present)
        bars.append(Bar(slot * (n + 0.14), slot * 0.72, segments, f"{name}: {told or 'no mail'}"))
    return bars


def _round_up(peak: int) -> int:
    """Round up to a number whose half is round too."""
    unit: int = 10 ** (len(str(peak)) - 1)
    return next(n * unit for n in (2, 3, 4, 5, 6, 8, 10) if n * unit >= peak and n * unit % 2 == 0)


def _short(number: int) -> str:
    if number >= 10**6:
        return f"{number / 10**6:g}M"
    return f"{number / 1000:g}k" if number >= 1000 else str(number)
