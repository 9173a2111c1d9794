"""Settings of the learner."""

from pathlib import Path

from spamd.settings.section import Count, Days, Positive, Seconds, Section


class LearningSettings(Section, frozen=True):
    retrain_every_days: Days = 1
    expire_after_days: Days = 730
    keep_at_least: Count = 2_000
    keep_at_least_per_user: Count = 10
    token_limit: Positive = 4_000_000
    watch_spam: tuple[Path, ...] = ()
    watch_ham: tuple[Path, ...] = ()
    watch_every_seconds: Seconds = 60
