"""Limits of the protocols, and how long the quarantine keeps mail."""

from spamd.settings.section import Days, Positive, Seconds, Section

MIB = 1024 * 1024


class LimitSettings(Section, frozen=True):
    message_bytes: Positive = 200 * MIB
    bytes_in_flight: Positive = 512 * MIB
    recipients: Positive = 10_000
    connections: Positive = 1_000
    silence_seconds: Seconds = 600
    reply_seconds: Seconds = 80
    analysis_seconds: Seconds = 10
    lookup_seconds: Seconds = 5
    learner_seconds: Seconds = 600


class QuarantineSettings(Section, frozen=True):
    keep_days: Days = 30
