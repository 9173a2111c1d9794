import os
import signal
import time

import psutil
import pytest

from spamd.errors import SettingsError
from spamd.processes import ChildFailed, Job, run_in_child
from spamd.store.database import DatabaseMissing


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    us = psutil.Process()
    before = us.children(), us.num_fds()
    yield
    assert (us.children(), us.num_fds()) == before


def test_a_result_larger_than_a_pipe_comes_back_whole():
    pid, data = run_in_child(lambda: (os.getpid(), b"x" * 5_000_000))

    assert pid != os.getpid()
    assert data == b"x" * 5_000_000


def test_an_exception_is_raised_in_the_parent_with_the_childs_traceback():
    def misread():
        raise SettingsError("wrong")

    with pytest.raises(SettingsError) as raised:
        run_in_child(misread)

    assert str(raised.value) == "wrong"
    assert "in misread" in raised.value.__notes__[0]


def test_a_killed_child_is_reported():
    with pytest.raises(ChildFailed, match="enough memory"):
        run_in_child(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_child_that_hangs_is_killed():
    with pytest.raises(ChildFailed, match=r"more than 0\.05 seconds"):
        run_in_child(lambda: time.sleep(600), seconds=0.05)


def test_the_parent_goes_on_while_a_job_runs():
    slow, quick = Job(lambda: time.sleep(600)), Job(lambda: 42)

    assert quick.result() == 42
    assert not slow.is_done()
    assert slow.stop() == -signal.SIGKILL


def test_an_error_that_words_its_own_text_comes_back_unchanged():
    error = DatabaseMissing("spamd.db")

    def fail():
        raise error

    with pytest.raises(DatabaseMissing) as raised:
        run_in_child(fail)

    assert (str(raised.value), raised.value.name) == (str(error), "spamd.db")
