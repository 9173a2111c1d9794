"""The first page: the traffic, how right the verdicts were, and what needs attention."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from flask import Blueprint, render_template, request

from spamd.console import charts
from spamd.console.site import site
from spamd.operations.doctor.checks import glance_at
from spamd.operations.history import moment_of

pages = Blueprint("overview", __name__)


class Period(NamedTuple):
    name: str
    step: timedelta
    steps: int

    def start(self) -> datetime:
        """Such that the last step is the one under way."""
        now = datetime.now()
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight + self.step * ((now - midnight) // self.step + 1 - self.steps)


PERIODS = {
    "day": Period("24 hours", timedelta(hours=1), 24),
    "week": Period("7 days", timedelta(hours=6), 28),
    "month": Period("30 days", timedelta(days=1), 30),
}


@pages.get("/")
def overview() -> str:
    period = PERIODS.get(request.args.get("period", ""), PERIODS["day"])
    settings, history, start = site().settings, site().history, period.start()
    since = moment_of(start.timestamp())
    by_hour = history.sums("hour", since)
    totals: Counter[str] = Counter()
    for _, verdict, messages in by_hour:
        totals[verdict] += messages
    return render_template(
        "overview.html",
        periods=PERIODS,
        period=period,
        findings=glance_at(settings),
        totals=totals,
        corrections=history.corrections(since),
        over_time=charts.verdicts_over_time(by_hour, start, period.step, period.steps),
        scores=charts.score_distribution(history.sums("band", since), settings.policy),
        comparison=history.comparison(since),
        status=site().teacher.status(),
    )
