"""The one way to start a child process: a fork, which ends when its parent does.

A fork needs no copy of its input, and cannot linger with our locks after we are killed. It must
not use its parent's database connections; with SQLite, the parent must have none open if the
child is to open its own.
"""

import ctypes
import os
import pickle
import select
import signal
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from spamd.errors import SpamdError

R = TypeVar("R")

_PR_SET_PDEATHSIG = 1  # prctl(2)


class ChildFailed(SpamdError):
    """The child crashed, was killed or ran out of time, so there is no result."""


def fork(work: Callable[[], object], on_parent_exit: int = signal.SIGKILL) -> int:
    """Start `work` in a child, whose id is returned. Its exit code is 1 if `work` raises."""
    parent = os.getpid()
    if child := os.fork():
        return child
    try:
        signal.set_wakeup_fd(-1)  # or our signals would reach the parent's event loop
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, on_parent_exit)
        if os.getppid() == parent:  # or it ended before the kernel was told to watch it
            work()
        os._exit(0)
    finally:
        os._exit(1)


def run_in_child(work: Callable[[], R], seconds: float | None = None) -> R:
    """Do `work` where a crash or a hang does no harm, beyond raising ChildFailed."""
    return Job(work).result(seconds)


class Job(Generic[R]):
    """Work that a child does while its parent goes on. End it with `result` or `stop`."""

    def __init__(self, work: Callable[[], R]) -> None:
        reading, writing = os.pipe()
        self._pipe = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb") as pipe:

            def work_and_answer() -> None:
                pipe.write(pickle.dumps(_outcome(work), pickle.HIGHEST_PROTOCOL))
                pipe.flush()

            self.pid = fork(work_and_answer)

    def is_done(self, within: float | None = 0) -> bool:
        """Whether `result` would return at once, after waiting up to `within` seconds for that."""
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        return bool(poll.poll(None if within is None else 1000 * within))

    async def wait(self) -> R:
        """`result`, for an event loop. Cancelling it kills the child."""
        import asyncio

        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._pipe.fileno(), answered.set)
        try:
            await answered.wait()
        finally:
            loop.remove_reader(self._pipe.fileno())
            if not answered.is_set():
                self.stop()
        os.set_blocking(self._pipe.fileno(), True)  # the loop has made it non-blocking
        return self.result()

    def result(self, seconds: float | None = None) -> R:
        """Return what the work returned, or raise what it raised."""
        try:
            if not self.is_done(seconds):
                raise ChildFailed(f"a child process took more than {seconds:g} seconds")
            answer = self._pipe.read()  # to its end, which comes with the child's
        finally:
            code = self.stop()
        if code:
            hint = "; is there enough memory?" if code == -signal.SIGKILL else ""
            raise ChildFailed(f"a child process ended with code {code}{hint}")
        outcome: tuple[R, Exception | None] = pickle.loads(answer)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]

    def stop(self) -> int:
        """Kill the child if it still runs. Returns its exit code, or 0 if it was stopped before."""
        if self._pipe.closed:
            return 0
        os.kill(self.pid, signal.SIGKILL)
        self._pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def _outcome(work: Callable[[], R]) -> tuple[R | None, Exception | None]:
    try:
        return work(), None
    except Exception as error:
        error.add_note(f"In the child process:\n{traceback.format_exc()}")  # pickling drops it
        return None, error
