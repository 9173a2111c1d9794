import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.bayes.model import ROW, Model, Summary
from spamd.bayes.table import HashedTable, SortedTable
from spamd.bayes.tokens import ID_BITS

LAST_ID = 2**ID_BITS - 1
UNSEEN = (0, 0, 0, 0.0)


def hashed(rows):
    return HashedTable.of(SortedTable(rows), rows["id"])


LAYOUTS = pytest.mark.parametrize("layout", [SortedTable, hashed])
IDS = st.integers(1, LAST_ID) | st.integers(1, 40) | st.integers(LAST_ID - 40, LAST_ID)
VALUES = st.tuples(st.integers(0, 999), st.integers(0, 999), st.floats(-4, 4, width=32))
CONTENTS = st.dictionaries(IDS, VALUES, max_size=60)


def as_rows(contents):
    return np.array([(token, *values) for token, values in contents.items()], ROW)


def assert_holds(model, contents, others):
    ids = sorted({*contents, *others})
    expected = [(token, *contents[token]) if token in contents else UNSEEN for token in ids]
    assert model.lookup(np.array(ids, np.uint64)).tolist() == expected
    assert model.rows().tolist() == sorted(as_rows(contents).tolist())


@LAYOUTS
@given(CONTENTS, CONTENTS, st.sets(IDS))
def test_lookups_agree_with_a_dict(layout, base, overlay, others):
    model = Model(Summary(), layout(as_rows(base)), layout(as_rows(overlay)))
    assert_holds(model, base | overlay, others)


@given(CONTENTS, st.lists(CONTENTS, max_size=3), st.sets(IDS))
def test_changes_agree_with_updates_of_a_dict_and_leave_the_old_model(contents, changes, others):
    first = model = Model.from_rows(as_rows(contents), Summary())
    updated = dict(contents)
    for change in changes:
        model = model.with_changes(as_rows(change), Summary())
        updated |= change
    assert_holds(model, updated, others)
    assert_holds(first, contents, updated)


@LAYOUTS
def test_every_row_of_a_large_table_is_found_and_no_other(layout):
    ids = np.unique(np.random.default_rng(0).integers(1, LAST_ID, 700_000, np.uint64))
    rows = np.zeros(len(ids[::2]), ROW)
    rows["id"], rows["spam"] = ids[::2], np.arange(len(rows)) + 1
    found = layout(rows).lookup(ids)
    assert np.array_equal(found[::2], rows)
    assert not found[1::2]["spam"].any()


@pytest.mark.parametrize("step", [1, 2**16, 2**32, 2**36])
def test_ids_that_a_sender_made_alike_are_hashed_all_the_same(step):
    rows = np.zeros(50_000, ROW)
    rows["id"], rows["spam"] = np.arange(len(rows)) * step, np.arange(len(rows)) + 1
    assert np.array_equal(hashed(rows).lookup(rows["id"]), rows)


def test_an_id_that_stands_twice_gets_one_slot():
    rows = np.array([(7, 1, 2, 0.5)] * 2, ROW)
    assert hashed(rows).in_order().tolist() == [(7, 1, 2, 0.5)]


def test_rows_that_were_looked_up_can_be_changed_without_changing_the_model():
    model = Model.from_rows(as_rows({7: (1, 2, 0.5)}), Summary())
    model.lookup(np.array([7], np.uint64))["spam"] += 1
    assert_holds(model, {7: (1, 2, 0.5)}, [])
