"""The web process: metrics, health checks and the console, all outside the mail path."""

import logging
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from spamd.bayes.model import Summary
from spamd.bayes.snapshot import SnapshotError, SnapshotReader
from spamd.daemon.listeners import may_connect
from spamd.daemon.shared_state import SharedState, Slot
from spamd.delivery.quarantine import Quarantine
from spamd.filtering.decision import Lacking
from spamd.spool import Spool
from spamd.version import current_version

TICK_SECONDS = 0.5
# A page may wait for the database or the mail server, so some threads are kept from the console.
THREADS = 32
CONSOLE_THREADS = 28


def run(shared: SharedState, slot: Slot, listeners: dict[str, socket.socket]) -> None:
    from waitress.server import create_server  # only this process needs it in memory

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    app = WebApp(shared)
    server = create_server(
        app,
        sockets=[listeners["http"]],
        ident="spamd",
        threads=THREADS,
        clear_untrusted_proxy_headers=False,  # the console checks them against http.trusted_proxies
        max_request_body_size=shared.settings.limits.message_bytes,
    )
    serving = threading.Thread(target=server.run, daemon=True)
    serving.start()
    slot.ready = True
    while serving.is_alive():
        slot.beat()
        if shared.refresh():
            app.console = None
        time.sleep(TICK_SECONDS)


class WebApp:
    def __init__(self, shared: SharedState) -> None:
        self.console: WSGIApplication | None = None
        self._shared = shared
        self._loading = threading.Lock()
        self._console_threads = threading.Semaphore(CONSOLE_THREADS)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        registry.register(Gauges(shared))
        self._metrics: WSGIApplication = make_wsgi_app(registry)

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        client = request["REMOTE_ADDR"]  # "localhost" on a Unix socket
        if client != "localhost" and not may_connect(client, self._shared.settings):
            return _plain(respond, "403 Forbidden", "this address is not in allowed_networks")
        match request["PATH_INFO"]:
            case "/metrics":
                return self._metrics(request, respond)
            case "/healthz":
                return _plain(respond, "200 OK", "alive")
            case "/readyz" if any(worker.ready for worker in self._shared.workers):
                return _plain(respond, "200 OK", "ready")
            case "/readyz":
                return _plain(respond, "503 Service Unavailable", "no worker is taking mail")
        if not self._console_threads.acquire(blocking=False):
            return _plain(respond, "503 Service Unavailable", "the console is busy; try again")
        try:
            return self._console()(request, respond)
        finally:
            self._console_threads.release()

    def _console(self) -> WSGIApplication:
        """Loaded at the first visit, so a site that never looks pays no memory for it."""
        from spamd.console.app import create_app

        with self._loading:
            console = self.console = self.console or create_app(self._shared.settings)
        return console


def _plain(respond: StartResponse, status: str, text: str) -> Iterable[bytes]:
    respond(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [text.encode() + b"\n"]


class Gauges(Collector):
    """Metrics that are read from the state folder when Prometheus asks, never from SQL."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._snapshot = SnapshotReader(shared.settings.snapshot_dir)

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily(
            "spamd_build", "The running version.", {"version": current_version()}
        )
        settings = self._shared.settings
        with suppress(SnapshotError):  # the workers report it, and keep the same last good model
            self._snapshot.refresh()
        summary = self._snapshot.model.summary if self._snapshot.model else Summary()
        lessons = Gauge("spamd_training_messages", "Lessons in the site's model.", labels=["label"])
        lessons.add_metric(["spam"], summary.spam)
        lessons.add_metric(["ham"], summary.ham)
        yield lessons
        minimum = settings.scorer.minimum_lessons
        yield Gauge(
            "spamd_trained",
            "1 if there are enough lessons of both kinds to give verdicts.",
            Lacking.of(summary.spam, summary.ham, minimum).is_trained,
        )
        yield Gauge("spamd_model_tokens", "Tokens in the model.", summary.tokens)
        yield Gauge(
            "spamd_model_updated_timestamp_seconds",
            "When the model in use last changed.",
            summary.updated_at,
        )
        yield Gauge(
            "spamd_workers_ready",
            "Workers that take mail.",
            sum(slot.ready for slot in self._shared.workers),
        )
        yield Gauge(
            "spamd_learn_queue_messages",
            "Lessons that wait for the learner.",
            len(Spool(settings.lesson_spool)),
        )
        yield Gauge(
            "spamd_learner_success_timestamp_seconds",
            "When the learner last finished a round without a fault.",
            self._shared.learner_succeeded_at.value,
        )
        messages, size = Quarantine(settings).usage()
        yield Gauge("spamd_quarantine_messages", "Messages in quarantine.", messages)
        yield Gauge("spamd_quarantine_bytes", "Size of the quarantine.", size)
