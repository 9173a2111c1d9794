"""Settings of the history of verdicts."""

from typing import Literal

from spamd.settings.section import Days, Section


class HistorySettings(Section, frozen=True):
    keep_days: Days = 30
    keep_text: Literal["none", "suspect", "all"] = "suspect"
