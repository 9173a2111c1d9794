"""Spread the reading and tokenizing of many messages over the cores, a few chunks at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from spamd.processes import Job

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_FORK = 100  # messages
_MOST_FORKS = 4  # beyond this, the parent is the bottleneck
_THREADS = 2  # more would wait for the interpreter's lock


def map_in_threads(
    function: Callable[[list[T]], list[R]], chunks: Iterable[list[T]]
) -> Iterator[R]:
    """Yield what `function` makes of each chunk, in order. For work that is mostly NumPy's."""
    running: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for chunk in chunks:
            running.append(threads.submit(function, chunk))
            if len(running) > _THREADS:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def map_in_forks(function: Callable[[list[T]], list[R]], chunks: Iterable[list[T]]) -> Iterator[R]:
    """Do the same for work that is mostly Python's. `function` must not touch the database."""
    cores = len(os.sched_getaffinity(0))
    running: deque[Job[list[R]] | list[R]] = deque()

    def oldest() -> list[R]:
        work = running.popleft()
        return work.result() if isinstance(work, Job) else work

    try:
        for chunk in chunks:
            is_worthwhile = cores > 1 and len(chunk) >= _WORTH_A_FORK
            running.append(Job(partial(function, chunk)) if is_worthwhile else function(chunk))
            if len(running) > min(cores, _MOST_FORKS):
                yield from oldest()
        while running:
            yield from oldest()
    finally:
        for abandoned in running:
            if isinstance(abandoned, Job):
                abandoned.stop()
