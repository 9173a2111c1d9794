import numpy as np
import pytest
from msgspec.structs import replace

from spamd.bayes.model import Model
from spamd.bayes.snapshot import (
    BASE,
    OVERLAY,
    SnapshotError,
    SnapshotReader,
    write_base,
    write_overlay,
)
from spamd.bayes.training import learn_one
from spamd.demo import sample
from tests.support.lessons import model_of, probability, taught, tokens_of

NO_LIMIT = 10**9


@pytest.fixture(scope="module")
def model():
    numbers = range(60)
    return model_of(
        taught(map(sample.spam, numbers), True) + taught(map(sample.ham, numbers), False)
    )


@pytest.fixture
def reader(tmp_path, model):
    write_base(tmp_path, model, NO_LIMIT)
    reader = SnapshotReader(tmp_path)
    assert reader.refresh()
    return reader


@pytest.fixture
def lesson(model):
    rows, summary = learn_one(model, tokens_of(sample.ham(99)), True)
    return rows, replace(summary, generation=1)


def assert_same(found, expected):
    assert found.summary == expected.summary
    assert np.array_equal(found.lookup(expected.rows()["id"]), expected.rows())
    assert len(found.rows()) == len(expected.rows())


def put(path, content):
    """As a new file: the old one is mapped into memory."""
    path.unlink()
    path.write_bytes(content)


def test_there_is_no_model_before_the_first_snapshot(tmp_path):
    reader = SnapshotReader(tmp_path)
    assert not reader.refresh()
    assert reader.model is None


def test_a_model_comes_back_as_it_was_written_and_is_read_once(reader, model):
    assert_same(reader.model, model)
    assert not reader.refresh()


def test_an_empty_model_can_be_published(tmp_path, reader):
    write_base(tmp_path, Model.empty("none"), NO_LIMIT)
    assert reader.refresh()
    assert probability(reader.model, sample.spam(0)) == 0.5


def test_an_overlay_changes_the_model(tmp_path, reader, model, lesson):
    write_overlay(tmp_path, *lesson)
    assert reader.refresh()
    assert_same(reader.model, model.with_changes(*lesson))


def test_an_overlay_of_an_earlier_base_is_ignored(tmp_path, reader, model, lesson):
    rebuilt = Model.from_rows(model.rows(), replace(model.summary, generation=2, base_generation=2))
    write_base(tmp_path, rebuilt, NO_LIMIT)
    write_overlay(tmp_path, *lesson)
    assert reader.refresh()
    assert_same(reader.model, rebuilt)


def test_a_model_in_use_outlives_its_file(tmp_path, reader, model):
    in_use = reader.model
    write_base(tmp_path, Model.empty("none"), NO_LIMIT)
    assert reader.refresh()
    assert_same(in_use, model)


@pytest.mark.parametrize("name", [BASE, OVERLAY])
@pytest.mark.parametrize("length", [0, 10, 24, 1000, -300, -1])
def test_a_truncated_file_is_refused_and_the_last_good_model_kept(
    tmp_path, reader, model, lesson, name, length
):
    write_overlay(tmp_path, *lesson)
    whole = (tmp_path / name).read_bytes()
    put(tmp_path / name, whole[:length])
    with pytest.raises(SnapshotError, match=r"cut short.*spamd retrain"):
        reader.refresh()
    assert_same(reader.model, model)

    put(tmp_path / name, whole)
    assert reader.refresh()
    assert_same(reader.model, model.with_changes(*lesson))


def test_another_version_is_refused_and_the_last_good_model_kept(tmp_path, reader, model):
    put(tmp_path / BASE, b"spamd snapshot 0" + (tmp_path / BASE).read_bytes()[16:])
    with pytest.raises(SnapshotError, match=r"not a model of this version.*spamd retrain"):
        reader.refresh()
    assert_same(reader.model, model)


@pytest.mark.parametrize("share", [0.001, 0.3, 0.999])
def test_pruning_keeps_as_many_of_the_commonest_tokens_as_allowed(tmp_path, reader, model, share):
    rows = model.rows()
    limit = int(share * len(rows))
    write_base(tmp_path, model, limit)
    reader.refresh()
    is_kept = np.isin(rows["id"], reader.model.rows()["id"])
    seen = rows["spam"] + rows["ham"]
    assert is_kept.sum() == limit
    assert seen[is_kept].min() >= seen[~is_kept].max()
    assert np.array_equal(reader.model.rows(), rows[is_kept])


def test_a_model_pruned_to_a_third_still_tells_spam_from_ham(tmp_path, reader, model):
    write_base(tmp_path, model, model.summary.tokens // 3)
    reader.refresh()
    for n in range(60, 80):
        assert probability(reader.model, sample.spam(n)) > 0.9
        assert probability(reader.model, sample.ham(n)) < 0.5
