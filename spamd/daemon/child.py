"""A child process, from its parent's side: start it, notice its end, start it again."""

import ctypes
import os
import signal
import socket
import time
from collections.abc import Callable
from typing import NoReturn

from spamd.daemon.board import Slot
from spamd.errors import SpamdError, describe
from spamd.logs import log

FIRST_DELAY, LONGEST_DELAY = 0.1, 30.0
STEADY_SECONDS = 10  # a child that lived this long did not fail at its start
_PR_SET_PDEATHSIG = 1


def end_with(parent: int, farewell: int) -> None:
    """Have the kernel send this process `farewell` when its parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, farewell)
    if os.getppid() != parent:
        os._exit(0)


def finishes_in_fork(work: Callable[[], object], seconds: float) -> bool:
    """Do `work` where a crash or a hang does no harm. Says whether it returned in time."""
    parent = os.getpid()
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if (fork := os.fork()) == 0:
                try:
                    signal.set_wakeup_fd(-1)  # or our signals would reach the parent's event loop
                    end_with(parent, signal.SIGKILL)
                    work()
                    os._exit(0)
                finally:
                    os._exit(1)
        ours.settimeout(seconds)
        try:
            ours.recv(1)  # returns when the fork has ended, and with it their end
        except TimeoutError:
            os.kill(fork, signal.SIGKILL)
    return os.waitpid(fork, 0)[1] == 0


class Child:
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
        supervisor = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            self._live(supervisor)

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

    def _live(self, supervisor: int) -> NoReturn:
        code = 1
        try:
            # An orphaned worker finishes its mail. The others have nothing that a kill could lose.
            end_with(supervisor, signal.SIGTERM if self.name == "worker" else signal.SIGKILL)
            for meant_for_supervisor in (signal.SIGINT, signal.SIGHUP):
                signal.signal(meant_for_supervisor, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            self._work()
            code = 0
        except (SpamdError, OSError) as error:
            log.error("failed", process=self.name, problem=describe(error))
        except Exception as error:
            log.error("crashed", process=self.name, exception=error)
        finally:
            os._exit(code)
