"""From a worker's verdict to a row, and until the row expires."""

import shutil
import sys
import time
from contextlib import closing

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from spamd.bayes.scoring import clues
from spamd.demo import sample
from spamd.filtering.decision import Action
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.history import archivist, recorder
from spamd.history.search import History, Query
from spamd.history.totals import by_band
from spamd.learning.lesson import Lesson
from spamd.learning.teacher import Teacher
from spamd.settings.schema import HistorySettings
from spamd.spool import Spool
from spamd.store.database import open_database
from tests.support.daemon import GTUBE
from tests.support.programs import free_port
from tests.support.traffic import archive, record, remember

HAM, SPAM = sample.ham(100), sample.spam(100)


def keeping(settings, **limits):
    return replace(settings, history=HistorySettings(**limits))


def ids(history):
    return [entry.id for entry in history.search(Query())]


def test_entry_holds_the_envelope_and_the_verdict(settings, history):
    recipients = ["Sales+x@example.com", "office@example.com"]
    [id] = remember(settings, SPAM, recipients=recipients, queue_id="4A", client_address="::1")

    entry = history.entry(id)

    assert (entry.verdict, entry.action, entry.size) == ("spam", "tagged", len(SPAM))
    assert (entry.recipients, entry.queue_id, entry.client) == (recipients, "4A", "::1")
    assert f"Subject: {entry.subject}\r\n".encode() in SPAM


def test_entry_names_the_rule_that_decided(settings, history):
    [id] = remember(settings, HAM + GTUBE)

    assert history.entry(id).rule == "gtube"
    assert history.to_review(10) == []


@pytest.mark.parametrize(
    ("keep_text", "expected"),
    [("none", [False, False]), ("suspect", [False, True]), ("all", [True, True])],
)
def test_keep_text_says_whose_text_is_kept(settings, history, keep_text, expected):
    found = remember(keeping(settings, keep_text=keep_text), HAM, SPAM)

    assert [history.kept(history.entry(id)) is not None for id in found] == expected


def test_by_default_nothing_of_the_body_of_ham_leaves_the_worker(trained_site):
    record(trained_site.settings, HAM + b"confidential\r\n")

    [file] = Spool(trained_site.settings.history_spool).entries()
    [note] = msgpack.decode(file.read_bytes(), type=list[recorder.Record])
    assert (note.verdict, note.extract, note.strongest) == ("ham", None, b"")


def test_stricter_keep_text_drops_what_is_already_kept(settings, history, monkeypatch):
    monkeypatch.setattr(archivist, "EXPIRED_AT_ONCE", 2)
    found = remember(keeping(settings, keep_text="all"), HAM, SPAM, HAM, SPAM, HAM)

    archive(settings)

    assert [history.entry(id).has_text for id in found] == [False, True, False, True, False]


def test_deciding_words_stay_as_they_were_at_the_time(trained_site):
    settings = trained_site.settings
    pipeline = Pipeline.open(settings)
    screening = pipeline.screen(SPAM, Envelope())
    then = clues(pipeline.tokenizer, screening.extract, screening.score.strongest(recorder.CLUES))
    [id] = remember(settings, SPAM)

    with open_database(settings) as database:
        Teacher(settings, database).teach([Lesson.on(SPAM, False)], teacher="test")
        history = History(settings, database)
        assert history.kept(history.entry(id)).clues == then != []


def test_any_bytes_can_be_recorded_and_searched_for(settings, history):
    odd = "a\0b\udcff" + "\U0001d160" * 2000 + "@example.net"
    raw = b"From: \xff\0@x\r\nSubject: \0\xed\xa0\x80 =?utf-7?q?+2AA-?=\r\n\r\n\0" + GTUBE
    envelope = {"sender": odd, "recipients": [odd], "queue_id": odd, "client_address": odd}

    [id] = remember(settings, raw, **envelope)

    assert history.kept(history.entry(id))
    assert [entry.id for entry in history.search(history.narrowed(Query(), odd))] == [id]


def test_unscored_mail_is_recorded_without_being_read(settings, history):
    envelope = Envelope("a@example.net", ["b@example.com"])
    pipeline, worker = Pipeline.open(settings), recorder.Recorder(settings)
    screening = pipeline.conclude(pipeline.unscored(envelope))

    worker.add("smtp", HAM, envelope, screening, screening.site, Action.DELIVERED)
    worker.flush()
    archive(settings)

    assert history.entry(screening.site.id).verdict == "unscored"


@pytest.mark.parametrize("padding", [0, 100_000])
def test_few_messages_wait_in_memory_to_be_written_up(settings, database, padding):
    envelope, raw = Envelope("a@example.net", ["b@example.com"]), HAM + b"x" * padding
    pipeline, worker = Pipeline.open(settings), recorder.Recorder(settings)
    unheld = sys.getrefcount(raw)

    for _ in range(40):
        screening = pipeline.screen(raw, envelope)
        worker.add("smtp", raw, envelope, screening, screening.site, Action.DELIVERED)
        held = sys.getrefcount(raw) - unheld
        assert held < recorder.MOST_WAITING
        assert held * len(raw) <= recorder.MOST_WAITING_BYTES
    worker.flush()
    archive(settings)

    assert sum(messages for *_, messages in by_band(database, 0)) == 40


def test_replayed_spool_counts_nothing_twice(settings, database, history, tmp_path):
    found = record(settings, HAM, SPAM)
    shutil.copytree(settings.history_spool, tmp_path / "before")
    archive(settings)

    shutil.copytree(tmp_path / "before", settings.history_spool, dirs_exist_ok=True)
    archive(settings)

    assert ids(history) == found[::-1]
    assert sum(messages for *_, messages in by_band(database, 0)) == 2


def test_torn_file_does_not_hold_up_the_rest(settings, history):
    Spool(settings.history_spool).put(b"\x92\xdc\0")

    assert remember(settings, HAM) == ids(history)
    assert not Spool(settings.history_spool)


def test_records_wait_in_a_bounded_spool_while_the_database_is_down(trained_site, monkeypatch):
    monkeypatch.setattr(recorder, "SPOOL_FILES", 2)
    settings = trained_site.settings
    down = replace(settings, database=f"postgresql://spamd@127.0.0.1:{free_port()}/none")

    found = [record(down, HAM)[0] for _ in range(4)]
    with closing(archivist.Archivist(down)) as waiting:
        waiting.step()
    archive(settings)

    with open_database(settings) as database:
        assert ids(History(settings, database)) == [found[1], found[0]]


def test_unwritable_spool_fails_no_message(trained_site, capfd):
    spool = trained_site.settings.history_spool
    spool.parent.mkdir(exist_ok=True)
    spool.write_text("in the way")

    assert record(trained_site.settings, HAM)
    assert "history_lost" in capfd.readouterr().err


def test_old_entries_expire_with_all_that_belongs_to_them(settings, database, history, monkeypatch):
    monkeypatch.setattr(archivist, "EXPIRED_AT_ONCE", 2)
    long_ago = time.time_ns() - 31 * 86_400 * 10**9
    with monkeypatch.context() as past:
        past.setattr(time, "time_ns", lambda: long_ago)
        record(settings, *[SPAM] * 5)

    assert remember(settings, SPAM) == ids(history)
    with database.reading() as connection:
        for table, rows in {"texts": 1, "addresses": 3, "hours": 1}.items():
            counted = connection.exec_driver_sql(f"SELECT count(*) FROM history_{table}")
            assert counted.scalar() == rows


def test_zero_days_turn_the_history_off(trained_site):
    settings = keeping(trained_site.settings, keep_days=0)

    record(settings, SPAM)

    assert not Spool(settings.history_spool)


def test_every_reason_is_stored_with_the_one_that_decided(settings, history):
    trust = replace(settings.trust, block_senders=("example.net",))

    [id] = remember(replace(settings, trust=trust), GTUBE)

    entry = history.entry(id)
    assert (entry.rule, entry.reasons) == ("gtube", ["gtube", "block-sender example.net"])
