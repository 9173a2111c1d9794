"""The first process: it binds the sockets and keeps the workers, learner and web server alive.

It handles no mail and opens no database. SIGTERM finishes the mail in flight; SIGHUP reloads.
"""

import gc
import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from spamd import metrics
from spamd.bayes.tokenizer import Tokenizer
from spamd.daemon import learner, web, worker
from spamd.daemon.shared_state import SharedState, Slot
from spamd.errors import SpamdError, describe
from spamd.logs import log, set_up_logging
from spamd.processes import fork
from spamd.settings.loading import load_settings
from spamd.settings.schema import LISTENERS, Section, Settings
from spamd.version import current_version

S = TypeVar("S", bound=Section)

SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
REMEMBERED_SUSPECTS = 10_000
GRACE_SECONDS = 5  # beyond a child's own time limit, before it is killed
FIRST_DELAY, LONGEST_DELAY = 0.1, 30.0
STEADY_SECONDS = 10  # a child that lived this long did not fail at its start
_FIXED_AT_START = ("state_dir", "database", "workers")
_FIXED_IN_A_LISTENER = ("listen", "mode", "group")


class Child:
    """A child from the supervisor's side. One that keeps dying is restarted ever more slowly."""

    def __init__(self, name: str, slot: Slot, work: Callable[[], None]) -> None:
        self.name, self.slot, self._work = name, slot, work
        self.pid: int | None = None
        self._started_at = self._due_at = self._delay = 0.0

    @property
    def is_due(self) -> bool:
        return self.pid is None and time.monotonic() >= self._due_at

    @property
    def silent_for(self) -> float:
        return time.monotonic() - float(self.slot.heartbeat) if self.pid else 0.0

    def start(self) -> None:
        self.slot.beat()
        self._started_at = time.monotonic()
        # An orphaned worker finishes its mail. The others have nothing that a kill could lose.
        try:
            self.pid = fork(self._run, signal.SIGTERM if self.name == "worker" else signal.SIGKILL)
            log.info("started", process=self.name, pid=self.pid)
        except OSError as error:
            log.error("failed", process=self.name, problem=describe(error))

    def signal(self, number: int) -> None:
        if self.pid:
            os.kill(self.pid, number)

    def reap(self) -> int | None:
        """The exit code if the child has just ended; negative for a signal."""
        if self.pid is None:
            return None
        ended, status = os.waitpid(self.pid, os.WNOHANG)
        if not ended:
            return None
        self.pid = None
        if time.monotonic() - self._started_at > STEADY_SECONDS:
            self._delay = 0.0
        self._due_at = time.monotonic() + self._delay
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY)
        return os.waitstatus_to_exitcode(status)

    def _run(self) -> None:
        for meant_for_supervisor in (signal.SIGINT, signal.SIGHUP):
            signal.signal(meant_for_supervisor, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        try:
            self._work()
        except (SpamdError, OSError) as error:
            log.error("failed", process=self.name, problem=describe(error))
            raise
        except Exception as error:
            log.error("crashed", process=self.name, exception=error)
            raise


class Supervisor:
    def __init__(
        self, shared: SharedState, sockets: dict[str, socket.socket], file: Path | None
    ) -> None:
        self._shared, self._sockets, self._settings_file = shared, sockets, file
        self._ready = False
        mail = [name for name in sockets if name != "http"]
        self._children = [
            self._child("learner", shared.learner, learner.run, []),
            *(self._child("worker", slot, worker.run, mail) for slot in shared.workers),
        ]
        if "http" in sockets:
            self._children.append(self._child("web", shared.web, web.run, ["http"]))

    def run(self) -> None:
        _, most_connections = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_connections, most_connections))
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        gc.freeze()  # or each child's collector would copy the 12 MB of objects that they share
        for child in self._children:
            child.start()
        try:
            while True:
                received = signal.sigtimedwait(SIGNALS, 0.25 if self._ready else 0.02)
                match received and received.si_signo:
                    case signal.SIGTERM | signal.SIGINT:
                        return
                    case signal.SIGHUP:
                        self._reload()
                for child in self._children:
                    self._check(child)
                self._announce_once_ready()
        finally:
            self._stop()

    def _child(
        self,
        name: str,
        slot: Slot,
        run: Callable[[SharedState, Slot, dict[str, socket.socket]], None],
        listeners: list[str],
    ) -> Child:
        def work() -> None:
            for other in self._sockets.keys() - listeners:
                self._sockets[other].close()
            run(self._shared, slot, {name: self._sockets[name] for name in listeners})

        return Child(name, slot, work)

    def _check(self, child: Child) -> None:
        if (code := child.reap()) is not None:
            self._note_death(child, code)
        if child.is_due:
            metrics.RESTARTS[child.name].inc()
            child.start()
        elif child.silent_for > self._heartbeat_limit(child):
            log.error("stuck", process=child.name, pid=child.pid)
            child.signal(signal.SIGKILL)
            child.slot.beat()

    def _heartbeat_limit(self, child: Child) -> float:
        limits = self._shared.settings.limits
        limit = limits.learner_seconds if child.name == "learner" else limits.analysis_seconds
        return limit + GRACE_SECONDS

    def _note_death(self, child: Child, code: int) -> None:
        log.error("died", process=child.name, exit_code=code)
        mark = child.slot.analysing
        child.slot.clear()
        if mark:
            suspects = (*self._shared.broadcast.suspects, mark)[-REMEMBERED_SUSPECTS:]
            try:
                self._shared.publish(self._shared.broadcast._replace(suspects=suspects))
            except OSError as error:
                log.error("failed", process="supervisor", problem=describe(error))

    def _reload(self) -> None:
        notify_systemd(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            broadcast = self._shared.broadcast
            settings = _reloaded(self._settings_file, broadcast.settings)
            self._shared.publish(
                broadcast._replace(settings=settings, reloads=broadcast.reloads + 1)
            )
            set_up_logging(settings.log_level)
        except Exception as error:  # no mistake in a file may end a running daemon
            metrics.ERRORS["settings"].inc()
            log.error("reload_refused", problem=describe(error))
        notify_systemd("READY=1")

    def _announce_once_ready(self) -> None:
        serving = (child for child in self._children if child.name != "learner")
        if not self._ready and all(child.slot.ready for child in serving):
            self._ready = True
            log.info("ready", version=current_version(), listening=self._shared.settings.listeners)
            notify_systemd("READY=1")

    def _stop(self) -> None:
        notify_systemd("STOPPING=1")
        for listener in self._sockets.values():
            listener.close()
        for child in self._children:
            child.signal(signal.SIGTERM)
        start = time.monotonic()
        while living := [c for c in self._children if c.pid and c.reap() is None]:
            for child in living:
                has_mail = child.name == "worker"
                limit = self._shared.settings.limits.reply_seconds if has_mail else 0
                if time.monotonic() - start > limit + GRACE_SECONDS:
                    child.signal(signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, 0.1)
        log.info("stopped")


def _reloaded(file: Path | None, running: Settings) -> Settings:
    """The file's settings, but for those that only a restart can change."""
    settings = load_settings(file)
    Tokenizer(settings.scorer)  # its word lists must be there before workers depend on them
    listeners = {
        name: _keeping(
            _FIXED_IN_A_LISTENER, getattr(settings, name), getattr(running, name), f"{name}."
        )
        for name in LISTENERS
    }
    return _keeping(_FIXED_AT_START, replace(settings, **listeners), running)


def _keeping(keys: tuple[str, ...], new: S, old: S, section: str = "") -> S:
    for key in keys:
        if getattr(new, key) != getattr(old, key):
            log.warning("restart_needed", setting=section + key)
    return replace(new, **{key: getattr(old, key) for key in keys})


def notify_systemd(state: str) -> None:
    """Tell systemd our state, as sd_notify(3) describes."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
