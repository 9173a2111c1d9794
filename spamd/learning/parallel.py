"""Spread the reading and tokenizing of many messages over the cores, a few chunks at a time."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_FORK = 100  # messages
_MOST_FORKS = 4  # beyond this, the parent is the bottleneck
_THREADS = 2  # more would wait for the interpreter's lock


def map_in_threads(
    function: Callable[[list[T]], list[R]], chunks: Iterable[list[T]]
) -> Iterator[R]:
    """What `function` makes of each chunk, end to end. For work that is mostly NumPy's."""
    running: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for chunk in chunks:
            running.append(threads.submit(function, chunk))
            if len(running) > _THREADS:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def map_in_forks(function: Callable[[list[T]], list[R]], chunks: Iterable[list[T]]) -> Iterator[R]:
    """The same for work that is mostly Python's. `function` must not touch the database.

    Each chunk gets a short-lived fork. Unlike a pool's workers, it needs no copy of its input, and
    cannot linger with our locks after we are killed.
    """
    cores = len(os.sched_getaffinity(0))
    running: deque[_Fork[R]] = deque()
    try:
        for chunk in chunks:
            is_worthwhile = cores > 1 and len(chunk) >= _WORTH_A_FORK
            running.append(_Fork(partial(function, chunk), start=is_worthwhile))
            if len(running) > min(cores, _MOST_FORKS):
                yield from running.popleft().results()
        while running:
            yield from running.popleft().results()
    finally:
        for abandoned in running:
            abandoned.wait()


class _Fork(Generic[R]):
    def __init__(self, work: Callable[[], list[R]], *, start: bool) -> None:
        self._work = work
        self._pid = None
        if not start:
            return
        self._output = os.fdopen(os.memfd_create("results"), "w+b")
        self._pid = os.fork()
        if self._pid == 0:
            try:
                pickle.dump(self._work(), self._output, pickle.HIGHEST_PROTOCOL)
                self._output.flush()
                os._exit(0)
            finally:
                os._exit(1)

    def wait(self) -> list[R] | None:
        if self._pid is None:
            return None
        with self._output:
            _, status = os.waitpid(self._pid, 0)
            self._output.seek(0)
            return pickle.load(self._output) if status == 0 else None

    def results(self) -> list[R]:
        """Work that failed in the fork is repeated here, where its exception can be seen."""
        return self.wait() or self._work()
