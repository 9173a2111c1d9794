import os

import psutil
import pytest

from spamd.learning.parallel import map_in_forks, map_in_threads

CHUNKS = [range(300), range(300, 305), [], range(305, 600), range(600, 900), range(900, 1200)]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_results_keep_their_order_whichever_process_made_them():
    results = map_in_forks(lambda chunk: [(number, os.getpid()) for number in chunk], CHUNKS)
    numbers, pids = zip(*results, strict=True)

    assert numbers == tuple(range(1200))
    assert pids[0] != pids[300] == os.getpid()


@pytest.mark.parametrize("map_chunks", [map_in_forks, map_in_threads])
def test_only_a_few_chunks_are_taken_ahead(map_chunks):
    chunks = iter(CHUNKS)
    results = map_chunks(list, chunks)

    assert next(results) == 0
    assert list(chunks) == CHUNKS[3:]
    assert list(results) == list(range(1, 305))


def test_failure_in_a_fork_is_raised_in_the_parent_and_leaves_no_child():
    before = psutil.Process().children()

    with pytest.raises(ZeroDivisionError):
        list(map_in_forks(lambda chunk: [1 / number for number in chunk], CHUNKS))

    assert psutil.Process().children() == before
