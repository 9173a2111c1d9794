import tracemalloc
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.protocols.spamc.request import Refusal, RequestReader
from tests.support.spamc import request

LIMIT = 2_000_000


def admit(size):
    if size > LIMIT:
        raise Refusal(75, "too large")


def read(*chunks):
    reader = RequestReader(admit)
    return next(filter(None, map(reader.feed, chunks)), None) or reader.finish()


@given(st.binary(max_size=300), st.integers(1, 40), st.booleans())
def test_request_is_the_same_however_it_is_cut(message, step, compressed):
    fields = ["User: office", *["Compress: zlib"] * compressed]
    data = request("CHECK", zlib.compress(message) if compressed else message, *fields)

    found = read(*(data[at : at + step] for at in range(0, len(data), step)))

    assert (found.verb, found.user, found.message) == ("CHECK", "office", message)


PIECES = st.sampled_from(
    [b"\r\n", b"\n", b"\r", b":", b"Content-length: ", b"Compress: zlib", b"3", b"-", b"x\x9c"]
)


@given(st.lists(PIECES | st.binary(max_size=4)))
def test_any_bytes_give_a_request_or_a_refusal(chunks):
    with suppress(Refusal):
        assert read(b"TELL SPAMC/1.5\r\n", *chunks).verb == "TELL"


def test_message_without_a_length_ends_with_the_input():
    assert read(b"CHECK SPAMC/1.2\n\nSubject: a\n", b"\nb").message == b"Subject: a\n\nb"


def test_what_follows_the_length_is_not_part_of_the_message():
    assert read(request("CHECK", b"mail") + b"\r\n").message == b"mail"


@pytest.mark.parametrize(
    ("fields", "user"),
    [
        (["User: Debian-exim"], None),
        (["User: nobody"], None),
        (["User: root@example.com"], "root@example.com"),
        (["Mailbox: root"], "root"),
        (["user:  Büro "], "Büro"),
        ([], None),
    ],
)
def test_service_logins_stand_for_the_site(fields, user):
    assert read(request("CHECK", b"", *fields)).user == user


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"GET / HTTP/1.1\r\n", 76),
        (b"CHECK SPAMC/" + b"1" * 5000 + b".5\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nUser: office\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nno colon\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        ("CHECK SPAMC/1.5\r\nContent-length: ²\r\n\r\n".encode(), 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: " + b"9" * 5000 + b"\r\n\r\n", 76),
        (request("CHECK", b"a whole message")[:-1], 76),
        (request("CHECK", b"mail", "Compress: lzma"), 76),
        (request("CHECK", b"mail", "Compress: zlib"), 65),
        (request("CHECK", zlib.compress(b"mail")[:-2], "Compress: zlib"), 65),
    ],
    ids=lambda value: repr(value)[:70],
)
def test_malformed_request_is_refused(data, code):
    with pytest.raises(Refusal) as refusal:
        read(data)

    assert refusal.value.code == code


@pytest.mark.parametrize("start", [b"", b"CHECK SPAMC/1.5\r\n"])
def test_endless_head_is_refused_early(start):
    with pytest.raises(Refusal, match="no empty line"):
        RequestReader(admit).feed(start + b"x" * 9000)


def test_compression_bomb_is_stopped_at_the_limit():
    data = request("CHECK", zlib.compress(bytes(20 * LIMIT), 1), "Compress: zlib")
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="too large"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 4 * LIMIT
    finally:
        tracemalloc.stop()
