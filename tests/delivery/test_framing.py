import re
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from spamd.delivery.framing import DataDecoder, encode_data

texts = st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"x", b"\r\n.\r\n"])).map(b"".join)
cuts = st.sets(st.integers(1, 60))


def cut(text, places):
    edges = [0, *sorted(place for place in places if place < len(text)), len(text)]
    return [text[start:end] for start, end in pairwise(edges)]


def decode_by_line(wire):
    """RFC 5321, 4.5.2, read literally."""
    lines = wire.split(b"\r\n")
    end = lines.index(b".")
    message = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
    return message, b"\r\n".join(lines[end + 1 :])


@given(texts, texts, cuts)
@settings(max_examples=300)
def test_data_decodes_alike_wherever_it_is_cut(text, behind, places):
    wire = text + b"\r\n.\r\n" + behind
    decoder, message, chunks = DataDecoder(), b"", iter(cut(wire, places))

    while decoder.surplus is None:
        message += decoder.feed(next(chunks))

    assert (message, decoder.surplus + b"".join(chunks)) == decode_by_line(wire)


@given(texts, cuts, st.integers(1, 9))
@settings(max_examples=300)
def test_encoded_data_has_one_final_dot_and_no_bare_lf_wherever_it_is_cut(text, places, size):
    pieces, last = zip(*encode_data(map(memoryview, cut(text, places)), size), strict=True)
    wire = b"".join(pieces)

    expected = re.sub(rb"\r?\n", b"\r\n", text)
    if expected and not expected.endswith(b"\n"):
        expected += b"\r\n"
    assert decode_by_line(wire) == (expected, b"")
    assert wire.count(b"\n") == wire.count(b"\r\n")
    assert last == (False,) * (len(last) - 1) + (True,)


def test_empty_message_is_a_lone_dot():
    decoder = DataDecoder()

    assert (decoder.feed(b".\r\n"), decoder.surplus) == (b"", b"")
    assert list(encode_data([b""])) == [(b".\r\n", True)]
