"""Metrics that are read from the state folder when Prometheus asks. None needs the database."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from spamd import __version__
from spamd.bayes.model import Summary
from spamd.bayes.snapshot import SnapshotError, SnapshotReader
from spamd.daemon.board import Board
from spamd.delivery.quarantine import Quarantine
from spamd.spool import Spool


class Gauges(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board
        self._snapshot = SnapshotReader(board.settings.snapshot_dir)

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("spamd_build", "The running version.", {"version": __version__})
        yield from self._model()
        yield from self._work()

    def _model(self) -> Iterator[Metric]:
        with suppress(SnapshotError):  # the workers report it, and keep the same last good model
            self._snapshot.refresh()
        summary = self._snapshot.model.summary if self._snapshot.model else Summary()
        lessons = GaugeMetricFamily(
            "spamd_training_messages", "Lessons in the site's model.", labels=["label"]
        )
        lessons.add_metric(["spam"], summary.spam)
        lessons.add_metric(["ham"], summary.ham)
        yield lessons
        yield GaugeMetricFamily(
            "spamd_trained",
            "1 if there are enough lessons of both kinds to give verdicts.",
            min(summary.spam, summary.ham) >= self._board.settings.scorer.minimum_lessons,
        )
        yield GaugeMetricFamily("spamd_model_tokens", "Tokens in the model.", summary.tokens)
        yield GaugeMetricFamily(
            "spamd_model_updated_timestamp_seconds",
            "When the model in use last changed.",
            summary.updated_at,
        )

    def _work(self) -> Iterator[Metric]:
        settings = self._board.settings
        yield GaugeMetricFamily(
            "spamd_workers_ready",
            "Workers that take mail.",
            sum(slot.ready for slot in self._board.workers),
        )
        yield GaugeMetricFamily(
            "spamd_learn_queue_messages",
            "Lessons that wait for the learner.",
            len(Spool(settings.lesson_spool)),
        )
        yield GaugeMetricFamily(
            "spamd_learner_success_timestamp_seconds",
            "When the learner last finished a round without a fault.",
            self._board.learner_succeeded_at.value,
        )
        messages, size = Quarantine(settings).usage()
        yield GaugeMetricFamily("spamd_quarantine_messages", "Messages in quarantine.", messages)
        yield GaugeMetricFamily("spamd_quarantine_bytes", "Size of the quarantine.", size)
