import pytest
from sqlalchemy import inspect, update

from spamd.bayes.snapshot import BASE, OVERLAY
from spamd.learning import model as rebuilding
from spamd.mail.extract import DamagedError
from spamd.settings.schema import LearningSettings, ScorerSettings
from spamd.store import counts, tables
from tests.support.host import HAM, NEWSLETTERS, SPAM, identity_of


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs a function once, after a rebuild has read the ledger and before it commits."""

    def arrange(action):
        compute = rebuilding.rebuild_with_users

        def interrupted(*arguments):
            monkeypatch.setattr(rebuilding, "rebuild_with_users", compute)
            action()
            return compute(*arguments)

        monkeypatch.setattr(rebuilding, "rebuild_with_users", interrupted)

    return arrange


@pytest.fixture
def other_scorer(tmp_path):
    (tmp_path / "stop-words").write_text("the\nyour\nyou\n")
    return ScorerSettings(stop_words=tmp_path / "stop-words")


def test_lessons_during_a_rebuild_are_live_at_once_and_survive_it(host, meanwhile):
    def correct():
        host.append(spam=[NEWSLETTERS[0]])
        host.append(spam=[HAM[0]])
        host.teacher.update_model(wait=False)
        assert host.decision(NEWSLETTERS[0]).verdict == "spam"

    host.train()
    meanwhile(correct)
    host.retrain()

    assert host.totals() == (62, 59)
    assert host.decision(NEWSLETTERS[0]).verdict == "spam"
    host.assert_counts_match_ledger()


def test_forgetting_during_a_rebuild_asks_for_another(host, meanwhile):
    host.train(10)
    meanwhile(lambda: host.console.forget([identity_of(SPAM[0])]))
    host.retrain()
    assert host.teacher.status().needs_rebuild

    host.teacher.update_model()

    assert host.totals() == (9, 10)
    host.assert_counts_match_ledger()


def test_rebuild_that_dies_leaves_the_old_model_and_the_next_cleans_up(host, monkeypatch):
    rows, probabilities = host.train(10).rows(), host.probabilities()
    host.append(SPAM[10:120])

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(counts, "mark_counted", lambda *_: 1 / 0)  # after the tables were switched
        host.teacher.update_model()
    assert host.rows().tobytes() == rows.tobytes()
    assert host.probabilities() == probabilities

    host.teacher.update_model()
    assert host.totals() == (120, 10)
    assert not [name for name in inspect(host.database.engine).get_table_names() if "next" in name]


def test_only_the_damaged_messages_are_forgotten_and_they_can_be_learned_again(host):
    host.train(5).learn(spam=[SPAM[5]], user="office")
    rows = tables.messages.c.identity.in_(map(identity_of, [HAM[0], SPAM[5]]))
    with host.database.writing() as connection:
        connection.execute(update(tables.messages).where(rows).values(extract=b"damaged"))
    with pytest.raises(DamagedError):
        host.retrain()

    assert host.teacher.forget_damaged() == 2

    host.retrain()
    assert host.totals() == (5, 4)
    assert host.learn(ham=[HAM[0]]).learned == 1


def test_relabel_after_a_tokenizer_change_keeps_the_counts_right(host, new_host, other_scorer):
    host.train(30)
    changed = new_host(host.settings.database, host.settings.state_dir, scorer=other_scorer)

    changed.learn(spam=[HAM[0]])

    assert changed.totals() == (31, 29)
    changed.assert_counts_match_ledger()


def test_host_keeps_its_snapshot_when_another_tokenizer_takes_over(
    new_host, postgres_url, other_scorer
):
    host = new_host(postgres_url).train(20)
    before = host.probabilities()

    new_host(postgres_url, scorer=other_scorer).retrain()
    host.teacher.publisher.publish()

    assert host.probabilities() == before


@pytest.mark.parametrize("name", [BASE, OVERLAY])
@pytest.mark.parametrize("damage", ["lost", "cut"])
def test_damaged_snapshot_is_published_again(host, name, damage):
    host.train().learn(spam=[NEWSLETTERS[0]])
    before = host.probabilities()
    file = host.settings.snapshot_dir / name
    start = file.read_bytes()[:100]
    file.unlink()
    if damage == "cut":
        file.write_bytes(start)

    host.teacher.publisher.publish()

    assert host.probabilities() == before


def test_snapshot_of_another_database_is_replaced(new_host, postgres_url):
    elsewhere = new_host(postgres_url)
    elsewhere.learn(spam=HAM[:20], ham=SPAM[:20])
    folder = new_host().train(20).settings.state_dir
    moved = new_host(postgres_url, folder)

    moved.teacher.publisher.publish()

    assert moved.probabilities() == elsewhere.probabilities()


def test_snapshot_follows_a_database_that_was_put_back(new_host):
    host = new_host().train()
    before, file = host.probabilities(), host.settings.state_dir / "spamd.db"
    host.database.close()
    copy = file.read_bytes()
    host.learn(spam=[NEWSLETTERS[0]])
    host.database.close()
    file.write_bytes(copy)

    host.teacher.publisher.publish()

    assert host.probabilities() == before


def test_token_limit_prunes_the_snapshot_and_not_the_table(new_host):
    host = new_host().train(20)
    base, tokens = host.settings.snapshot_dir / BASE, len(host.rows())
    whole = base.stat().st_size
    limits = LearningSettings(token_limit=tokens // 4)

    new_host(folder=host.settings.state_dir, learning=limits).teacher.publisher.publish()

    assert base.stat().st_size < whole / 3
    assert len(host.rows()) == tokens
