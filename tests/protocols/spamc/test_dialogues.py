"""The spamc listener byte by byte: exact replies, limits and faults."""

import re

import pytest

from spamd.demo import sample
from tests.support.daemon import GTUBE
from tests.support.mail_user import public_site
from tests.support.programs import wait_until
from tests.support.spamc import ask, connect, read_reply, request, spamc

SPAM, HAM = sample.spam(100), sample.ham(100)
OK = rb"SPAMD/1\.1 0 EX_OK\r\n"
LENGTH = rb"Content-length: \d+\r\n"
SCORE = rb"Spam: True ; \d+\.\d / 5\.0\r\n"
LIMIT = 100_000
DEFAULTS = {
    "limits": {"message_bytes": LIMIT, "bytes_in_flight": 150_000, "silence_seconds": 600},
    "policy": {"shadow": False},
}


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state, spamc={"allow_tell": True}, **DEFAULTS) as site:
        yield site.serve()


@pytest.fixture
def reload(server):
    yield server.reload
    server.reload(**DEFAULTS)


def is_error(reply, code):
    return re.fullmatch(rb"SPAMD/1\.0 %d [^\r\n]+\r\n" % code, reply)


@pytest.mark.parametrize(
    ("verb", "version", "head"),
    [
        ("CHECK", "1.5", OK + SCORE),
        ("REPORT", "1.5", OK + LENGTH + SCORE),
        ("REPORT_IFSPAM", "1.5", OK + LENGTH + SCORE.replace(b"True", b"Yes")),
        ("PROCESS", "1.10", OK + LENGTH + SCORE),
        ("REPORT", "1.2", OK + SCORE),
        ("SYMBOLS", "1.2", OK + SCORE),
        ("PROCESS", "1.2", OK + LENGTH),
    ],
)
def test_reply_has_the_fields_of_its_verb_and_version(server, verb, version, head):
    assert re.match(head + b"\r\n", ask(server, request(verb, SPAM, version=version)))


def test_headers_end_after_the_empty_line(server):
    header = ask(server, request("HEADERS", HAM)).partition(b"\r\n\r\n")[2]

    assert header.endswith(HAM[: HAM.index(b"\r\n\r\n") + 4])


def test_skip_and_silence_get_no_reply(server):
    assert ask(server, b"SKIP SPAMC/1.5\r\n\r\n") == ask(server, b"") == b""


@pytest.mark.parametrize(
    "data", [b"PING SPAMC/1.5\r\n", request("CHECK", HAM)], ids=["ping", "check"]
)
def test_client_need_not_close_its_half(server, data):
    with connect(server) as connection:
        connection.sendall(data)

        assert re.match(rb"SPAMD/1\.\d 0 ", read_reply(connection))


def test_message_that_is_cut_short_is_refused_unscored(server):
    scored = len(server.events("message"))

    assert is_error(ask(server, request("PROCESS", HAM)[:-1]), 76)
    assert len(server.events("message")) == scored


@pytest.mark.parametrize(
    ("fields", "message", "code"),
    [
        (["Set: local"], HAM, 64),
        (["Message-class: spam", "Set: remote"], HAM, 64),
        (["Message-class: spam", "Set: local", "Remove: local"], HAM, 64),
        (["Message-class: spam", "Set: local"], b"\r\n", 65),
    ],
    ids=["no-class", "only-remote", "both", "empty"],
)
def test_senseless_lesson_is_refused(server, fields, message, code):
    assert is_error(ask(server, request("TELL", message, *fields)), code)


def test_report_to_outside_services_is_never_claimed(server):
    reply = ask(server, request("TELL", SPAM, "Message-class: spam", "Set: local,remote"))

    assert reply == b"SPAMD/1.1 0 EX_OK\r\nDidSet: local\r\n\r\n"


def test_size_limit_is_exact_and_a_client_far_past_it_still_reads_why(server):
    assert re.match(OK, ask(server, request("CHECK", HAM.ljust(LIMIT))))
    assert is_error(ask(server, request("CHECK", HAM.ljust(LIMIT + 1))), 75)
    assert b"limits.message_bytes" in ask(server, request("CHECK", HAM.ljust(300 * LIMIT)))


def test_refused_message_is_not_lost_by_spamc(server):
    large = HAM.ljust(LIMIT + 1)

    assert spamc(server, stdin=large).stdout == large
    assert spamc(server, "-x", "-X", stdin=large).returncode == 74


def test_memory_is_shared_between_clients_and_given_back(server):
    large = request("CHECK", HAM.ljust(LIMIT))

    def hog_is_felt():
        with connect(server) as hog:
            hog.sendall(large[:-1])
            ask(server, b"PING SPAMC/1.5\r\n")
            return b"limits.bytes_in_flight" in ask(server, large)

    wait_until(hog_is_felt, "a deferral")
    wait_until(lambda: re.match(OK, ask(server, large)), "the memory")


def test_deferred_message_is_in_the_history_but_a_deferred_lesson_is_not(server):
    for verb in ("TELL", "CHECK"):
        ask(server, request(verb, HAM.ljust(LIMIT + 1), "User: deferred@example.com"))

    [entry] = wait_until(lambda: server.json("history", "deferred@example.com"))
    assert (entry["action"], entry["protocol"]) == ("deferred", "spamc")
    assert "limits.message_bytes" in entry["cause"]


def test_each_deferral_is_counted(server):
    before = server.metric("spamd_deferred_total", reason="too_large")

    for _ in range(10):
        ask(server, request("CHECK", HAM.ljust(LIMIT + 1)))

    assert server.metric("spamd_deferred_total", reason="too_large") == before + 10


def test_stalled_client_is_told_to_retry(server, reload):
    reload(limits={"silence_seconds": 0.5})
    with connect(server) as connection:
        connection.sendall(request("CHECK", HAM)[:-1])

        assert is_error(read_reply(connection), 75)


def test_shadow_mode_gives_clients_nothing_to_act_on(server, reload):
    reload(policy={"shadow": True})

    reply = ask(server, request("REPORT", HAM + GTUBE, version="1.2"))

    assert b"Spam: False ; 0.0 / 5.0\r\n\r\nVerdict: spam" in reply


def test_lesson_that_cannot_reach_the_disk_is_not_acknowledged(trained_state):
    with public_site(trained_state, spamc={"allow_tell": True}) as site:
        spool = site.serve().settings.lesson_spool
        spool.parent.mkdir(exist_ok=True)
        spool.symlink_to("/dev/null")

        reply = ask(site, request("TELL", SPAM, "Message-class: spam", "Set: local"))

        assert is_error(reply, 75)
        assert site.events("deferred", reason="disk")


def test_stopping_daemon_answers_the_request_in_flight(trained_state):
    with public_site(trained_state) as site, connect(site.serve()) as busy, connect(site) as idle:
        data = request("CHECK", SPAM)
        busy.sendall(data[:-1])
        ask(site, b"PING SPAMC/1.5\r\n")
        site.process.terminate()
        assert read_reply(idle) == b""

        busy.sendall(data[-1:])

        assert re.match(OK + SCORE, read_reply(busy))
        assert site.process.wait(60) == 0
