"""The daemon's learner, stepped by the test. Its long jobs run in real child processes."""

import errno
import os
import sqlite3
import time
from contextlib import ExitStack, closing

import psutil
import pytest

from spamd import metrics
from spamd.files import locked
from spamd.learning import learner as learner_module
from spamd.learning.learner import Learner
from spamd.learning.queue import queue_lessons
from spamd.learning.teacher import DAY
from spamd.settings.schema import LearningSettings, ScorerSettings
from spamd.spool import Spool
from tests.support.host import HAM, NEWSLETTERS, SPAM, changed
from tests.support.postgres import PASSWORD, PostgresServer
from tests.support.programs import wait_until


@pytest.fixture
def start(monkeypatch):
    for name in ("PATIENCE_SECONDS", "RETRY_SECONDS"):
        monkeypatch.setattr(learner_module, name, 0.05)
    with ExitStack() as learners:
        yield lambda host: learners.enter_context(
            closing(Learner(host.settings, before_fork=host.database.close))
        )


def step_until(learner, condition):
    wait_until(lambda: (learner.step(), condition())[1])


def upkeep_processes():
    us = psutil.Process()
    return [child for child in us.children() if child.exe() == us.exe()]


def waiting(host):
    return len(Spool(host.settings.lesson_spool))


def test_queued_lesson_is_live_after_one_step(host, start):
    learned = metrics.LESSONS["spam", "learned"]._value
    before = learned.get()
    queue_lessons(host.train().settings, [NEWSLETTERS[0]], "spam", None, "dovecot")
    queue_lessons(host.settings, [SPAM[100]], "ham", "Sales+x@example.com", "dovecot")

    step_until(start(host), lambda: not waiting(host))

    assert host.decision(NEWSLETTERS[0]).verdict == "spam"
    assert host.decision(SPAM[100], "sales@example.com").verdict == "ham"
    assert learned.get() == before + 1
    assert not upkeep_processes()


def test_queue_keeps_its_order_and_forgetting_leads_to_a_rebuild(host, start):
    before = host.train().probabilities()
    for label in ("spam", "ham", None):
        queue_lessons(host.settings, [NEWSLETTERS[0]], label, None, "dovecot")
    learner = start(host)

    step_until(learner, lambda: not waiting(host) and host.probabilities() == before)

    assert host.totals() == (60, 60)


def test_unusable_lessons_do_not_block_the_queue(new_host, start, capfd):
    host = new_host().train()
    queue = Spool(host.settings.lesson_spool)
    queue_lessons(host.settings, [SPAM[100]], "spam", None, "dovecot")
    killer = queue.entries()[0]
    killer.rename(f"{killer}!!!")
    queue.put(b"not a lesson")
    queue_lessons(host.settings, [SPAM[101]], "spam", "<>", "dovecot")
    queue_lessons(host.settings, [HAM[100]], "ham", None, "dove\udcffcot")

    step_until(start(host), lambda: not waiting(host))

    assert host.totals() == (60, 61)
    assert capfd.readouterr().err.count("lesson_failed") == 3
    assert len(Spool(queue.folder.with_name("failed-lessons"))) == 3


def test_lesson_waits_while_sqlite_is_locked(new_host, start, capfd):
    host = new_host().train()
    learner = start(host)
    queue_lessons(host.settings, [SPAM[100]], "spam", None, "dovecot")

    with closing(sqlite3.connect(host.database.name)) as other:
        other.execute("BEGIN IMMEDIATE")
        errors = metrics.ERRORS["learner"]._value
        enough = errors.get() + 5
        step_until(learner, lambda: errors.get() >= enough)
    assert waiting(host) == 1
    wait_until(learner.step)

    assert host.totals() == (61, 60)
    assert capfd.readouterr().err.count("database is locked") == 1


def test_lesson_waits_while_postgres_is_down(new_host, start, capfd):
    with PostgresServer() as server:
        host = new_host(server.new_database()).train()
        learner = start(host)
        assert learner.step()
        server.stop()
        queue_lessons(host.settings, [NEWSLETTERS[0]], "spam", None, "dovecot")

        assert not learner.step()
        assert host.decision(SPAM[100]).verdict == "spam"
        server.start()
        wait_until(learner.step)

        assert host.decision(NEWSLETTERS[0]).verdict == "spam"
    assert PASSWORD not in capfd.readouterr().err


def test_publishing_resumes_when_a_full_disk_has_room_again(new_host, start, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    host = new_host().train()
    before, learner = host.probabilities(), start(host)
    queue_lessons(host.settings, [NEWSLETTERS[0]], "spam", None, "dovecot")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        assert not learner.step()
    assert host.probabilities() == before
    wait_until(learner.step)

    assert host.decision(NEWSLETTERS[0]).verdict == "spam"


def test_learner_leaves_publishing_to_a_command_that_is_at_it(new_host, start):
    host = new_host().train()
    learner = start(host)
    queue_lessons(host.settings, [NEWSLETTERS[0]], "spam", None, "dovecot")

    with locked(host.settings.snapshot_dir / "lock"):
        assert learner.step()

    step_until(learner, lambda: host.decision(NEWSLETTERS[0]).verdict == "spam")


def test_killed_retrain_is_started_again(new_host, start):
    host = new_host()
    host.append(SPAM[:60], HAM[:60])
    learner = start(host)

    step_until(learner, upkeep_processes)
    upkeep_processes()[0].kill()
    step_until(learner, lambda: not learner.is_well)

    step_until(learner, lambda: host.totals() == (60, 60))


def test_new_tokenizer_settings_lead_to_a_rebuild(new_host, start, tmp_path):
    (tmp_path / "stop-words").write_text("the\n")
    host = new_host().train()
    scorer = ScorerSettings(stop_words=tmp_path / "stop-words")
    after = new_host(folder=host.settings.state_dir, scorer=scorer)
    learner = start(host)
    assert learner.step()

    learner.use(after.settings)
    step_until(learner, lambda: after.decision(SPAM[100]).verdict == "spam")

    after.assert_counts_match_ledger()


def test_lessons_expire_on_schedule_and_are_reported(new_host, database_url, start, capfd):
    limits = LearningSettings(keep_at_least=4, retrain_every_days=0.1 / DAY)
    host = new_host(database_url, learning=limits).train(10)
    host.age_lessons(days=1000)
    expired = metrics.EXPIRED_LESSONS._value
    before = expired.get()

    step_until(start(host), lambda: host.totals() == (4, 4))

    assert expired.get() - before == 12
    assert '"event": "expired", "lessons": 12' in capfd.readouterr().err


def test_watched_folder_is_learned(new_host, start, tmp_path):
    host, junk = new_host(), tmp_path / "junk"
    junk.mkdir()
    learner = start(host)
    learner.use(changed(host.settings, "learning", watch_spam=(junk,), watch_every_seconds=0.05))
    learner.step()

    (junk / "1.eml").write_bytes(SPAM[0])

    step_until(learner, lambda: host.totals() == (1, 0))


def test_clock_that_jumps_ahead_expires_nothing_nor_stops_retraining(new_host, start, monkeypatch):
    limits = LearningSettings(keep_at_least=4, retrain_every_days=0.1 / DAY)
    host, real_time = new_host(learning=limits).train(), time.time
    learner = start(host)

    def retrain_after(lesson):
        host.append(spam=[lesson])
        step_until(learner, lambda: host.state.new_lessons == 0)

    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real_time() + 3000 * DAY)
        retrain_after(SPAM[100])
    retrain_after(SPAM[101])

    assert host.totals() == (62, 60)
