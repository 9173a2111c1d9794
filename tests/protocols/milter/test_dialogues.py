"""The milter packet by packet: negotiation, limits and faults."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.demo import sample
from spamd.protocols.milter.wire import PacketReader
from tests.support.daemon import GTUBE
from tests.support.mail_user import public_site
from tests.support.milter import MilterClient, added, packet, steps
from tests.support.programs import wait_until

SPAM, HAM = sample.spam(100), sample.ham(100)
CONTINUE, TEMPFAIL = (b"c", b""), (b"t", b"")
LIMIT = 100_000
STRICT = "sales@example.com"
DEFAULTS = {
    "limits": {
        "message_bytes": LIMIT,
        "bytes_in_flight": 150_000,
        "recipients": 3,
        "silence_seconds": 600,
    },
    "policy": {
        "shadow": False,
        "subject_tag": "[SPAM]",
        "recipients": {STRICT: {"reject_threshold": 0.9}},
    },
    "trust": {"block_networks": ["2001:db8::/32"]},
}


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state, **DEFAULTS) as site:
        yield site.serve()


@pytest.fixture
def reload(server):
    yield server.reload
    server.reload(**DEFAULTS)


@pytest.fixture
def milter(server):
    with client(server) as milter:
        yield milter


def client(site, **options):
    return MilterClient(site.settings.milter.listen.port, **options)


@given(st.lists(st.binary(max_size=30)), st.integers(1, 50))
def test_packets_are_the_same_however_they_are_cut(payloads, step):
    data, reader = b"".join(packet(b"B", payload) for payload in payloads), PacketReader()

    found = [p for at in range(0, len(data), step) for p in reader.feed(data[at : at + step])]

    assert found == [(b"B", payload) for payload in payloads]


def test_message_takes_one_round_trip(milter):
    replies = milter.filter(HAM)

    assert [command for command, _ in replies] == [b"i", b"i", b"i", b"c"]
    assert added(replies)["X-Spam-Status"].startswith(" No, ")


def test_old_server_gets_every_reply_and_values_without_their_space(server, milter):
    with client(server, offer=(2, 0x3F, 0x7F)) as old:
        assert old.agreed == (b"O", struct.pack("!III", 2, 0x11, 0x42))
        for step in steps(SPAM.replace(b"\r\nSubject: ", b"\r\nSubject:")):
            old.send(step)
            assert old.read() == CONTINUE
        replies = old.end()

    assert added(replies)["X-Spam-Flag"] == "YES"
    assert replies[0][1].startswith(b"\0\0\0\1Subject\0[SPAM] ")


def test_stray_nul_in_a_subject_does_not_break_our_reply(milter):
    replies = milter.filter(b"Subject: Your\0prize\r\n" + SPAM)

    assert replies[0] == (b"m", b"\0\0\0\1Subject\0 [SPAM] Your\0")


def test_login_holds_for_one_message_only(milter):
    milter.send(packet(b"D", b"M{auth_authen}\0office\0"))

    assert "rule=logged-in" in added(milter.filter(SPAM))["X-Spam-Probability"]
    assert "X-Spam-Flag" in added(milter.filter(SPAM))


def test_aborted_message_leaves_nothing_behind(milter):
    milter.send(packet(b"D", b"M{auth_authen}\0office\0"), *steps(HAM + GTUBE), packet(b"A") * 2)

    assert "rule=" not in added(milter.filter(HAM))["X-Spam-Probability"]


def test_client_address_reaches_the_block_list(server, milter):
    milter.send(packet(b"C", b"mail.example.org\x006\x00\x19IPv6:2001:db8::25\0"))

    assert milter.filter(HAM, recipients=[STRICT])[-1][1].startswith(b"550 5.7.1 ")
    assert server.events("message", client="2001:db8::25", action="rejected")


def test_message_is_refused_only_if_every_recipient_would(milter):
    replies = milter.filter(HAM + GTUBE, recipients=[STRICT, "abuse@example.com"])

    assert replies[-1] == CONTINUE
    assert "X-Spam-Flag" in added(replies)


def test_shadow_mode_adds_one_field_and_touches_nothing_else(reload, milter):
    reload(policy={"shadow": True})

    replies = milter.filter(b"X-Spam-Flag: YES\r\n" + HAM + GTUBE, recipients=[STRICT])

    assert [*added(replies)] == ["X-Spam-Probability"]
    assert replies[1:] == [CONTINUE]


@pytest.mark.parametrize(
    ("within", "past", "refusal"),
    [
        (steps(HAM.ljust(LIMIT)), steps(HAM.ljust(LIMIT + 1)), b"y552 5.3.4"),
        (steps(HAM, "abc"), steps(HAM, "abcd"), b"t"),
        (steps(b"X-Spam: 1\r\n" * 1000 + HAM), steps(b"X-Spam: 1\r\n" * 1400 + HAM), b"y550 5.6"),
    ],
    ids=["size", "recipients", "forged-fields"],
)
def test_limit_costs_only_the_message_that_breaks_it(milter, within, past, refusal):
    milter.send(*past)
    assert b"".join(*milter.end()).startswith(refusal)

    milter.send(*within)
    assert milter.end()[-1] == CONTINUE


@pytest.mark.parametrize(
    ("size", "others", "action", "limit"),
    [(LIMIT + 1, "", "refused", "message_bytes"), (0, "abc", "deferred", "recipients")],
)
def test_history_says_which_limit_a_message_broke(server, milter, size, others, action, limit):
    user = f"{action}@example.com"

    milter.filter(HAM.ljust(size), recipients=[user, *others])

    [entry] = wait_until(lambda: server.json("history", user))
    assert (entry["action"], entry["protocol"]) == (action, "milter")
    assert f"limits.{limit}" in entry["cause"]


def test_memory_is_shared_between_connections_and_given_back(server, milter):
    large = HAM.ljust(LIMIT)

    def hog_is_felt():
        with client(server) as hog:
            hog.send(*steps(large))
            milter.filter(HAM)
            return milter.filter(large) == [TEMPFAIL]

    wait_until(hog_is_felt, "a deferral")
    wait_until(lambda: milter.filter(large)[-1] == CONTINUE, "the memory")
    assert server.metric("spamd_deferred_total", reason="overload") >= 1


NEGOTIATION = packet(b"O", struct.pack("!III", 6, 0x1FF, 0x1FFFFF))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"EHLO client.example.org\r\n", "a milter client?"),
        (bytes(4), "claims 0 bytes"),
        (packet(b"O", b"\0\0\0\6"), "cut short"),
        (packet(b"O", struct.pack("!III", 6, 0, 0)), "cannot change header fields"),
        (packet(b"M", b"<>\0"), "did not negotiate"),
        (NEGOTIATION + packet(b"E"), "without MAIL"),
        (NEGOTIATION + packet(b"?"), "unknown command"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_client_is_told_to_retry_and_dropped(server, data, problem):
    with client(server, offer=None) as broken:
        broken.send(data)

        assert [*iter(broken.read, None)][-1] == TEMPFAIL
    assert problem in server.events("bad_request")[-1]["problem"]


def test_stall_within_a_message_ends_the_connection(server, reload):
    reload(limits={"silence_seconds": 0.5})
    with client(server) as stalled:
        stalled.send(*steps(HAM))

        assert stalled.read() is None
    assert server.events("deferred", reason="timeout", protocol="milter")


def test_server_may_wait_longer_for_a_slow_sender(server, reload):
    reload(limits={"silence_seconds": 1.5})
    with client(server) as waiting, client(server, offer=None) as mute:
        waiting.send(*steps(HAM)[:2])
        assert mute.read() is None

        waiting.send(*steps(HAM)[2:])

        assert waiting.end()[-1] == CONTINUE


def test_stopping_daemon_answers_the_message_in_flight(trained_state):
    with public_site(trained_state) as site, client(site.serve()) as busy, client(site) as idle:
        busy.send(*steps(SPAM))
        idle.filter(HAM)
        site.process.terminate()
        assert idle.read() is None

        assert "X-Spam-Flag" in added(busy.end())
        assert site.process.wait(60) == 0
