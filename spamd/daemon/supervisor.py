"""The first process: it binds the sockets and keeps the workers, learner and web server alive.

It handles no mail and opens no database. SIGTERM finishes the mail in flight; SIGHUP reloads.
"""

import gc
import resource
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

from spamd import __version__, metrics
from spamd.daemon import learner, systemd, web, worker
from spamd.daemon.board import Board, Slot
from spamd.daemon.child import Child
from spamd.daemon.reloading import reloaded
from spamd.errors import describe
from spamd.logs import log

SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
REMEMBERED_SUSPECTS = 10_000
GRACE_SECONDS = 5  # beyond a child's own time limit, before it is killed


class Supervisor:
    def __init__(self, board: Board, sockets: dict[str, socket.socket], file: Path | None) -> None:
        self._board, self._sockets, self._settings_file = board, sockets, file
        self._ready = False
        mail = [name for name in sockets if name != "http"]
        self._children = [
            self._child("learner", board.learner, learner.run, []),
            *(self._child("worker", slot, worker.run, mail) for slot in board.workers),
        ]
        if "http" in sockets:
            self._children.append(self._child("web", board.web, web.run, ["http"]))

    def run(self) -> None:
        _allow_many_connections()
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        gc.freeze()  # or the children's collectors would copy every page that they share
        for child in self._children:
            self._start(child)
        try:
            while True:
                received = signal.sigtimedwait(SIGNALS, 0.25 if self._ready else 0.02)
                match received and received.si_signo:
                    case signal.SIGTERM | signal.SIGINT:
                        return
                    case signal.SIGHUP:
                        self._reload()
                for child in self._children:
                    self._tend(child)
                self._announce_once_ready()
        finally:
            self._stop()

    def _child(
        self,
        name: str,
        slot: Slot,
        run: Callable[[Board, Slot, dict[str, socket.socket]], None],
        listeners: list[str],
    ) -> Child:
        def work() -> None:
            for other in self._sockets.keys() - listeners:
                self._sockets[other].close()
            run(self._board, slot, {name: self._sockets[name] for name in listeners})

        return Child(name, slot, work)

    def _start(self, child: Child) -> None:
        try:
            child.start()
        except OSError as error:
            log.error("failed", process=child.name, problem=describe(error))
        else:
            log.info("started", process=child.name, pid=child.pid)

    def _tend(self, child: Child) -> None:
        if (code := child.reap()) is not None:
            self._mourn(child, code)
        if child.is_due:
            metrics.RESTARTS[child.name].inc()
            self._start(child)
        elif child.silent_for > self._patience(child):
            log.error("stuck", process=child.name, pid=child.pid)
            child.signal(signal.SIGKILL)
            child.slot.beat()

    def _patience(self, child: Child) -> float:
        limits = self._board.settings.limits
        limit = limits.learner_seconds if child.name == "learner" else limits.analysis_seconds
        return limit + GRACE_SECONDS

    def _mourn(self, child: Child, code: int) -> None:
        log.error("died", process=child.name, exit_code=code)
        mark = child.slot.analysing
        child.slot.clear()
        if mark:
            suspects = (*self._board.orders.suspects, mark)[-REMEMBERED_SUSPECTS:]
            try:
                self._board.post(self._board.orders._replace(suspects=suspects))
            except OSError as error:
                log.error("failed", process="supervisor", problem=describe(error))

    def _reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            orders = self._board.orders
            settings = reloaded(self._settings_file, orders.settings)
            self._board.post(orders._replace(settings=settings, reloads=orders.reloads + 1))
        except Exception as error:  # no mistake in a file may end a running daemon
            metrics.ERRORS["settings"].inc()
            log.error("reload_refused", problem=describe(error))
        systemd.notify("READY=1")

    def _announce_once_ready(self) -> None:
        serving = (child for child in self._children if child.name != "learner")
        if not self._ready and all(child.slot.ready for child in serving):
            self._ready = True
            log.info("ready", version=__version__, listening=self._board.settings.listeners)
            systemd.notify("READY=1")

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        for listener in self._sockets.values():
            listener.close()
        for child in self._children:
            child.signal(signal.SIGTERM)
        start = time.monotonic()
        while living := [c for c in self._children if c.pid and c.reap() is None]:
            for child in living:
                has_mail = child.name == "worker"
                limit = self._board.settings.limits.reply_seconds if has_mail else 0
                if time.monotonic() - start > limit + GRACE_SECONDS:
                    child.signal(signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, 0.1)
        log.info("stopped")


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
