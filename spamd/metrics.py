"""The Prometheus metrics that the daemon's processes count. No label holds an address.

`spamd serve` points the client library at a shared folder before this module is imported, and the
web process adds up what every process wrote there. Gauges are read on demand, in `daemon.web`.
"""

from collections.abc import Iterable
from itertools import product

from prometheus_client import Counter, Histogram


def _counters(name: str, meaning: str, **labels: Iterable[str]) -> dict[tuple[str, ...], Counter]:
    """One counter for each combination of labels, exported as 0 from the start."""
    family = Counter(name, meaning, list(labels))
    return {values: family.labels(*values) for values in product(*labels.values())}


def _counter_by(name: str, meaning: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
    return {key[0]: counter for key, counter in _counters(name, meaning, **{label: values}).items()}


MESSAGES = _counters(
    "spamd_messages_total",
    "Messages filtered; one with different verdicts counts once for each.",
    verdict=["ham", "unsure", "spam", "untrained", "unscored"],
    action=["delivered", "tagged", "rejected", "quarantined"],
)
DEFERRED = _counter_by(
    "spamd_deferred_total",
    "Messages and connections told to try again later.",
    "reason",
    ["next_hop", "timeout", "overload", "too_large", "disk", "loop", "network", "internal"],
)
RELAY_ERRORS = _counter_by(
    "spamd_relay_errors_total",
    "Failures of the next hop.",
    "kind",
    ["unreachable", "dropped", "timeout", "temporary", "permanent"],
)
UNSCORED = _counter_by(
    "spamd_unscored_total",
    "Messages passed on without a score.",
    "reason",
    ["error", "timeout", "poison", "no_model"],
)
LESSONS = _counters(
    "spamd_learned_total",
    "Lessons that reached the ledger.",
    label=["spam", "ham"],
    result=["learned", "relabelled", "known"],
)
CORRECTIONS = _counter_by(
    "spamd_corrections_total",
    "Lessons that contradict a verdict of ours, by the right label.",
    "label",
    ["spam", "ham"],
)
ERRORS = _counter_by(
    "spamd_errors_total",
    "Faults outside the mail path.",
    "part",
    ["snapshot", "learner", "database", "history", "correspondents", "settings"],
)
RESTARTS = _counter_by(
    "spamd_restarts_total",
    "Processes replaced because they died or hung.",
    "process",
    ["worker", "learner", "web"],
)
DNS_FAILURES = Counter("spamd_dns_failures_total", "Questions that the DNS left unanswered.")
REASONS = Counter("spamd_reasons_total", "Verdicts to which each rule applied.", ["rule"])
SENT = Counter("spamd_sent_messages_total", "Submitted messages whose recipients were noted.")
EXPIRED_LESSONS = Counter("spamd_expired_lessons_total", "Lessons removed for their age.")
PROBABILITY = Histogram(
    "spamd_spam_probability",
    "Spam probabilities of scored messages.",
    buckets=[0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 1],
)
SCAN_DURATION = Histogram(
    "spamd_scan_duration_seconds",
    "Time to read and score a message.",
    buckets=[0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10],
)
