"""The web process: metrics, health checks and the console, all outside the mail path."""

import logging
import socket
import threading
import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.multiprocess import MultiProcessCollector

from spamd.daemon.board import Board, Slot
from spamd.daemon.gauges import Gauges
from spamd.daemon.listeners import may_connect

TICK_SECONDS = 0.5


def run(board: Board, slot: Slot, listeners: dict[str, socket.socket]) -> None:
    from waitress.server import create_server  # only this process needs it in memory

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    site = Site(board)
    server = create_server(
        site,
        sockets=[listeners["http"]],
        ident="spamd",
        max_request_body_size=board.settings.limits.message_bytes,
    )
    serving = threading.Thread(target=server.run, daemon=True)
    serving.start()
    slot.ready = True
    while serving.is_alive():
        slot.beat()
        if board.read_news():
            site.console = None
        time.sleep(TICK_SECONDS)


class Site:
    def __init__(self, board: Board) -> None:
        self.console: WSGIApplication | None = None
        self._board = board
        self._loading = threading.Lock()
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        registry.register(Gauges(board))
        self._metrics: WSGIApplication = make_wsgi_app(registry)

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        client = request["REMOTE_ADDR"]  # "localhost" on a Unix socket
        if client != "localhost" and not may_connect(client, self._board.settings):
            return _plain(respond, "403 Forbidden", "this address is not in allowed_networks")
        match request["PATH_INFO"]:
            case "/metrics":
                return self._metrics(request, respond)
            case "/healthz":
                return _plain(respond, "200 OK", "alive")
            case "/readyz" if any(worker.ready for worker in self._board.workers):
                return _plain(respond, "200 OK", "ready")
            case "/readyz":
                return _plain(respond, "503 Service Unavailable", "no worker is taking mail")
            case _:
                return self._console()(request, respond)

    def _console(self) -> WSGIApplication:
        """Loaded at the first visit, so a site that never looks pays no memory for it."""
        from spamd.console.app import create_app

        with self._loading:
            console = self.console = self.console or create_app(self._board.settings)
        return console


def _plain(respond: StartResponse, status: str, text: str) -> Iterable[bytes]:
    respond(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [text.encode() + b"\n"]
