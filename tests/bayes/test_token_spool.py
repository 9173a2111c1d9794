import numpy as np
import pytest
from msgspec.structs import astuple

from spamd.bayes.training import TokenSpool
from spamd.demo import sample
from tests.support.lessons import tokens_of

MESSAGES = [sample.spam(0), b"", sample.ham(0), sample.spam(1), b"", sample.ham(1)]


@pytest.mark.parametrize("memory_limit", [0, 10_000, 10**9])
def test_tokens_come_back_unchanged_from_memory_and_from_disk(tmp_path, memory_limit):
    with TokenSpool(tmp_path, memory_limit) as spool:
        kept = []
        for tokens in map(tokens_of, MESSAGES):
            kept.append((tokens, spool.keep(tokens)))
            for original, fetch in reversed(kept):  # reading must not disturb the next write
                assert all(map(np.array_equal, astuple(fetch()), astuple(original)))


def test_tokens_beyond_the_limit_are_not_held_in_memory(tmp_path):
    tokens = tokens_of(sample.spam(0))
    with TokenSpool(tmp_path, memory_limit=tokens.ids.nbytes + tokens.places.nbytes) as spool:
        assert spool.keep(tokens)() is tokens
        assert not np.shares_memory(spool.keep(tokens)().ids, tokens.ids)


def test_a_kill_would_leave_no_file_behind(tmp_path):
    with TokenSpool(tmp_path, memory_limit=0) as spool:
        spool.keep(tokens_of(sample.spam(0)))
        assert not list(tmp_path.iterdir())
