import shutil
import tracemalloc

import pytest

from spamd.bayes.personal import Layers
from spamd.bayes.vetting import LeftOut
from spamd.errors import SpamdError
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.settings.schema import UserSettings
from spamd.store.ledger import Selection
from tests.support.host import HAM, NEWSLETTERS, SPAM, lessons

SALES, SUPPORT = "sales@example.com", "support@example.com"


def test_two_users_teach_a_newsletter_opposite_ways(host):
    third = host.train().decision(NEWSLETTERS[-1], "office@example.com")

    host.learn(spam=NEWSLETTERS[:3], user=SALES)
    host.learn(ham=NEWSLETTERS[:3], user=SUPPORT)

    assert host.decision(NEWSLETTERS[-1], SALES).verdict == "spam"
    assert host.decision(NEWSLETTERS[-1], SUPPORT).verdict == "ham"
    assert host.decision(NEWSLETTERS[-1], "office@example.com").probability == third.probability


def test_users_lesson_is_theirs_at_once_and_the_sites_after_a_rebuild(host):
    host.train().learn(spam=[NEWSLETTERS[0]], user=SUPPORT)
    assert host.decision(NEWSLETTERS[0], SUPPORT).verdict == "spam"
    host.forget(NEWSLETTERS[0])

    host.learn(spam=[SPAM[100]], user=SALES)

    assert (host.totals(SALES), host.totals()) == ((1, 0), (60, 60))
    host.retrain()
    assert host.totals() == (61, 60)
    host.assert_counts_match_ledger()


def test_postmaster_overrules_a_users_lesson_that_was_counted(host):
    host.train().learn(spam=SPAM[100:102], user=SALES)

    host.learn(ham=[SPAM[100]])
    host.append(spam=[SPAM[101]])

    assert host.totals() == (61, 61)
    host.assert_counts_match_ledger()


def test_lesson_that_is_left_out_says_why_until_another_user_bears_it_out(host):
    host.train().learn(spam=NEWSLETTERS[:3], user=SALES)

    found = host.teacher.lessons(Selection(), 10, left_out=True)
    assert {(lesson.user, lesson.left_out) for lesson in found} == {(SALES, LeftOut.TASTE)}
    assert [host.teacher.status(user).left_out for user in (None, SALES, SUPPORT)] == [3, 3, 0]

    host.learn(spam=NEWSLETTERS[3:5], user=SUPPORT)
    host.learn(spam=NEWSLETTERS[5:7], user="office")
    assert (host.teacher.status().left_out, host.totals()) == (0, (67, 60))


def test_one_mailbox_is_one_user_however_it_is_spelled(host):
    host.learn(spam=[SPAM[0]], user="Sales+offers@Example.COM")

    assert host.learn(spam=[SPAM[0]], user=f"<{SALES}>").known == 1
    assert list(host.teacher.users()) == [SALES]


@pytest.mark.parametrize("name", ["", "<>", " "])
def test_empty_name_does_not_teach_the_site(new_host, name):
    with pytest.raises(SpamdError, match="name is empty"):
        new_host().learn(spam=[SPAM[0]], user=name)


def test_any_name_can_be_stored(host):
    name = "x\0\udcff" + "".join(map(chr, range(0x4E00, 0x5E00)))

    assert host.learn(spam=[SPAM[0]], user=name, teacher=name).learned == 1
    assert host.totals(name) == (1, 0)


def test_user_forgets_only_their_own_lesson(host):
    for user in (None, SALES, SUPPORT):
        host.learn(spam=[SPAM[0]], user=user)

    host.forget(SPAM[0], user=SALES)
    assert [host.totals(user) for user in (None, SALES, SUPPORT)] == [(1, 0), (0, 0), (1, 0)]
    host.forget(SPAM[0])
    assert host.labels() == {"": {}}


def test_deleted_user_leaves_no_lesson_and_no_layer(host):
    before = host.train().probabilities(SALES)
    host.learn(spam=NEWSLETTERS[:3], ham=HAM[100:102], user=SALES)

    assert host.teacher.delete_user("Sales@example.com") == (5, 0)

    assert Layers(host.settings.layers_dir).get(SALES) is None
    assert host.probabilities(SALES) == before
    host.assert_counts_match_ledger()


def test_every_host_computes_the_same_layers(new_host, postgres_url):
    first, late = new_host(postgres_url).train(), new_host(postgres_url)
    first.learn(spam=NEWSLETTERS[:2], user=SALES)
    first.append(ham=[NEWSLETTERS[5]])
    for number in range(25):  # more users than are taken in at once
        first.append(spam=[NEWSLETTERS[0]], user=f"user{number}")
    first.append(spam=[NEWSLETTERS[2]], user=SALES)

    first.teacher.publisher.publish()
    late.teacher.publisher.publish()

    assert first.probabilities(SALES) == late.probabilities(SALES) != late.probabilities()
    assert all(late.decision(NEWSLETTERS[0], f"user{n}").rule.name == "personal" for n in range(25))


def test_lost_layers_are_made_again(new_host):
    host = new_host().train()
    host.learn(spam=NEWSLETTERS[:3], user=SALES)
    before = host.probabilities(SALES)
    shutil.rmtree(host.settings.layers_dir)

    host.teacher.publisher.publish()

    assert host.probabilities(SALES) == before


def test_earlier_lessons_follow_their_user_when_the_domain_becomes_local(host, new_host):
    host.train().learn(spam=NEWSLETTERS[:3], user=SALES)
    users = UserSettings(local_domains=("Example.com",))
    later = new_host(host.settings.database, host.settings.state_dir, users=users)

    later.teacher.update_model()
    assert len(Layers(later.settings.layers_dir).get("sales").sketches) == 3
    taught = later.learn(spam=NEWSLETTERS[:1], ham=NEWSLETTERS[1:2], user="sales")
    assert (taught.known, taught.relabelled) == (1, 1)
    assert later.teacher.users() == {"sales": (2, 1)}
    assert host.teacher.users()[SALES] == (3, 0)  # so a wrong setting can be taken back

    assert later.teacher.delete_user(SALES) == (4, 0)
    assert list(later.labels()) == [""]


def test_user_can_be_deleted_by_a_name_that_a_new_delimiter_would_cut(new_host):
    host = new_host()
    host.learn(spam=SPAM[:2], user="sales-north@example.com")
    later = new_host(folder=host.settings.state_dir, users=UserSettings(detail_delimiters="-"))

    assert later.teacher.delete_user("sales-north@example.com") == (2, 0)


def test_message_to_many_users_holds_one_layer_at_a_time(new_host):
    host = new_host().train()
    host.learn(spam=SPAM[60:190], ham=HAM[60:190], user=SALES)
    layers, users = Layers(host.settings.layers_dir), [f"user{n}" for n in range(100)]
    layer = layers.get(SALES)
    for user in users:
        layers.write(user, layer)
    pipeline = Pipeline.open(host.settings)

    tracemalloc.start()
    try:
        pipeline.screen(SPAM[100], Envelope(recipients=users))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert layer.sketches.nbytes < peak < 10 * layer.sketches.nbytes


@pytest.mark.parametrize("site_lessons", [0, 10])
def test_users_lessons_work_for_them_on_an_untrained_site(new_host, site_lessons):
    host = new_host().train(site_lessons)
    host.learn(spam=[SPAM[100]], user=SALES)
    host.learn(ham=[NEWSLETTERS[0]], user=SALES)

    assert host.decision(SPAM[100] + b"Reply today.\r\n", SALES).verdict == "spam"
    assert host.decision(NEWSLETTERS[1], SALES).verdict == "ham"
    assert {host.decision(raw, SALES).verdict for raw in HAM[100:130]} == {"untrained"}
    assert host.decision(SPAM[100], SUPPORT).verdict == "untrained"


def test_batch_for_several_users_is_not_shown_as_the_first_ones(host):
    mixed = [lessons(spam=SPAM[:1])[0]._replace(user=user) for user in (SALES, SUPPORT)]
    host.teacher.teach(mixed, teacher="postmaster")
    host.learn(ham=HAM[:1], user=SALES)

    assert [batch.user for batch in host.teacher.batches(Selection())] == [SALES, None]
