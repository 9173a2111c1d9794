import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SpamdError
from spamd.learning import lesson
from spamd.mail.extract import pack
from spamd.mail.identity import identities
from spamd.mailboxes.walk import Found
from spamd.settings.schema import LearningSettings
from spamd.store.ledger import Selection
from tests.support.host import HAM, NEWSLETTERS, SPAM


def test_repeat_changes_nothing_and_the_other_label_corrects(host):
    seen = []
    for label in ("ham", "ham", "spam"):
        taught = host.learn(**{label: [HAM[0]]})
        seen.append((taught.learned, taught.known, taught.relabelled, *host.totals()))

    assert seen == [(1, 0, 0, 0, 1), (0, 1, 0, 0, 1), (0, 0, 1, 1, 0)]
    assert host.forget(HAM[0]) == 1
    assert host.totals() == (0, 0)
    assert len(host.rows()) == 0


def test_copies_within_one_batch_are_one_lesson(host):
    taught = host.learn(spam=[SPAM[0], SPAM[0].replace(b"\r\n", b"\n"), SPAM[1], SPAM[0]])

    assert (taught.learned, taught.known) == (2, 2)


def test_known_mail_is_not_read_again(new_host, monkeypatch):
    host = new_host().train(5)
    monkeypatch.setattr(lesson, "read_mail", None)

    taught = host.learn(SPAM[:5], HAM[:5])

    assert (taught.known, taught.batch) == (10, None)


def test_order_of_folders_does_not_matter(host, new_host):
    other = new_host()
    host.learn(spam=SPAM[:30])
    host.learn(ham=HAM[:30])
    other.learn(ham=HAM[:30][::-1])
    other.learn(spam=SPAM[:28])
    other.learn(spam=SPAM[28:30])

    assert host.probabilities() == other.probabilities()


def test_order_does_not_matter_when_a_folder_holds_one_message(new_host):
    one, other = new_host(), new_host()
    one.learn(ham=HAM[:60])
    one.learn(spam=SPAM[:1])
    other.learn(spam=SPAM[:1])
    other.learn(ham=HAM[:60])

    assert one.probabilities() == other.probabilities()


def test_single_lesson_is_counted_without_a_rebuild(host):
    rebuild = host.train().state.rebuild
    before = host.decision(NEWSLETTERS[0]).probability

    host.learn(spam=[NEWSLETTERS[0]])

    assert host.state.rebuild == rebuild
    assert host.decision(NEWSLETTERS[0]).probability > before
    host.assert_counts_match_ledger()


def test_several_lessons_at_once_do_not_wait_for_a_rebuild(host):
    lessons = [lesson.Lesson.on(raw, True) for raw in SPAM[:5]]

    with host.database.lock("rebuild"):
        host.console.teach(lessons, teacher="console")

    assert host.totals() == (5, 0)


def test_single_lessons_lead_to_a_rebuild_at_two_percent_of_the_ledger(new_host):
    host = new_host().train(50)

    waiting = [host.learn(spam=[raw]) and host.state.new_lessons for raw in SPAM[50:53]]

    assert waiting == [1, 2, 0]


@pytest.mark.parametrize(
    ("mistaken", "label", "verdict"), [(SPAM, "ham", "ham"), (NEWSLETTERS, "spam", "spam")]
)
def test_correction_sticks_for_near_copies_and_through_rebuilds(new_host, mistaken, label, verdict):
    host = new_host().train()
    message = mistaken[-1]
    near_copy = message.replace(b"\r\n\r\n", b"\r\n\r\nHello again.\r\n", 1)
    assert host.decision(message).verdict != verdict

    host.learn(**{label: [message]})
    at_once = [host.decision(raw).verdict for raw in (message, near_copy)]
    host.retrain()
    rebuilt = [host.decision(raw).verdict for raw in (message, near_copy)]

    assert at_once == rebuilt == [verdict, verdict]


def test_long_run_of_spam_alone_costs_no_ham(new_host):
    host = new_host().train(50)

    for number, raw in enumerate(SPAM[50:110]):
        host.learn(spam=[raw])
        assert host.decision(HAM[50 + number]).verdict == "ham"


def test_mail_with_only_an_attachment_is_learned(new_host):
    *taught, similar = (
        b"From: billing%d@example.net\r\nContent-Type: application/pdf; name=invoice%d.pdf\r\n"
        b"Content-Transfer-Encoding: base64\r\n\r\nJVBERi0x\r\n" % (n, n)
        for n in range(21)
    )
    host = new_host().train()
    before = host.decision(similar).probability

    assert host.learn(spam=taught).learned == 20
    assert host.decision(similar).probability > before


def test_undo_gives_the_model_that_never_saw_the_batch(host, new_host):
    host.train(20)
    mistake = host.learn(spam=HAM[10:30])
    host.learn(spam=SPAM[20:25])
    untouched = new_host()
    untouched.learn(SPAM[:25], HAM[:20])

    assert (mistake.learned, mistake.relabelled) == (10, 10)
    assert host.undo(batches=[mistake.batch]) == 20
    assert host.rows().tobytes() == untouched.rows().tobytes()
    assert host.probabilities() == untouched.probabilities()


def test_undo_by_teacher_and_date(host):
    host.learn(spam=SPAM[:2], teacher="cron")
    host.age_lessons(days=10)
    host.learn(spam=SPAM[2:5], teacher="cron")
    host.learn(ham=HAM[:4], teacher="postmaster")
    yesterday = time.time() - 86_400

    assert host.teacher.undo(Selection(teacher="cron"), dry_run=True).lessons == 5
    assert host.teacher.undo(Selection(before=yesterday), dry_run=True).lessons == 2
    assert host.undo(teacher="cron", since=yesterday) == 3
    assert host.totals() == (2, 4)
    batches = host.teacher.batches(Selection())
    assert [(b.teacher, b.spam, b.ham) for b in batches] == [("postmaster", 0, 4), ("cron", 2, 0)]


def test_number_of_an_undone_batch_is_never_used_again(host):
    first = host.learn(spam=SPAM[:2]).batch
    host.undo(batches=[first])

    assert host.learn(ham=HAM[:2]).batch != first
    with pytest.raises(SpamdError, match=f"no batch {first}"):
        host.undo(batches=[first])


def test_forgotten_text_is_gone_from_the_files(new_host):
    host = new_host().train(30)
    secret = pack(lesson.read_mail(NEWSLETTERS[0]))

    def is_on_disk():
        files = [path for path in host.settings.state_dir.rglob("*") if path.is_file()]
        return any(secret[-40:] in file.read_bytes() for file in files)

    host.learn(spam=[NEWSLETTERS[0], *SPAM[30:60]])
    assert is_on_disk()
    host.forget(NEWSLETTERS[0])
    assert not is_on_disk()


def test_old_lessons_expire_in_every_scope_down_to_the_floor(new_host, database_url):
    limits = LearningSettings(expire_after_days=100, keep_at_least=5, keep_at_least_per_user=1)
    host = new_host(database_url, learning=limits)
    host.learn(SPAM[:10], HAM[:3])
    host.learn(spam=SPAM[20:24], user="sales@example.com")
    host.age_lessons(days=101)
    host.learn(spam=SPAM[10:12])

    assert host.retrain() == 7 + 3
    assert sorted(host.labels()[""].values()) == [False] * 3 + [True] * 5
    assert host.totals("sales@example.com") == (1, 0)
    assert host.learn(spam=SPAM[7:12]).known == 5
    host.assert_counts_match_ledger()


def test_expiry_never_brings_back_a_label_that_was_corrected(new_host, database_url):
    host = new_host(database_url, learning=LearningSettings(expire_after_days=1, keep_at_least=1))
    host.learn(ham=[SPAM[0]])
    host.learn(spam=SPAM[:2])
    host.age_lessons(days=2)

    host.retrain()

    assert host.totals() == (1, 0)


def test_lesson_is_whole_or_absent_whichever_statement_fails(host):
    host.train(10)
    remaining = 0

    @event.listens_for(host.database.engine, "before_cursor_execute")
    def fail_in_turn(*_):
        nonlocal remaining
        remaining -= 1
        if remaining == 0:
            raise OSError("injected")

    for statement in range(1, 100):
        remaining = statement
        try:
            taught = host.append(spam=[HAM[0]])
        except OSError:
            host.assert_counts_match_ledger()
            assert host.totals() == (10, 10)
        else:
            break
    remaining = 0

    assert statement > 8
    assert taught.relabelled == 1
    assert host.totals() == (11, 9)
    host.assert_counts_match_ledger()


def test_concurrent_teachers_and_retrains_lose_no_count(new_host, database_url, tmp_path):
    def work(number):
        host = new_host(database_url, folder=tmp_path / "shared")  # they also race to migrate
        for step in range(8):
            host.learn(spam=[SPAM[step]], ham=HAM[8 * number + step :][:1])
            host.append(spam=[SPAM[10 + 8 * number + step]])
        host.teacher.update_model()
        return host

    with ThreadPoolExecutor(3) as pool:
        host, *_ = pool.map(work, range(3))

    assert host.totals() == (8 + 24, 24)
    host.assert_counts_match_ledger()


@pytest.mark.parametrize("step", ["identities", "read_mail"])
def test_message_that_raises_is_skipped_and_named(new_host, monkeypatch, step):
    works = getattr(lesson, step)
    monkeypatch.setattr(lesson, step, lambda raw, *a: 1 / 0 if raw == SPAM[7] else works(raw, *a))
    found, skipped = [Found(f"{n}.eml", raw) for n, raw in enumerate(SPAM)], []

    lessons = lesson.lessons_on(found, True, skipped.append)
    taught = new_host().teacher.teach(lessons, teacher="postmaster")

    [(source, reason, *_)] = skipped + taught.skipped
    assert (taught.learned, source) == (199, "7.eml")
    assert "ZeroDivisionError" in reason


def test_message_that_trips_the_tokenizer_stops_no_rebuild(new_host, monkeypatch, capfd):
    host, works = new_host(), Tokenizer.tokenize_all
    monkeypatch.setattr(
        Tokenizer,
        "tokenize_all",
        lambda self, mail: 1 / 0 if any("Bulbs" in m.subject for m in mail) else works(self, mail),
    )

    host.learn([*SPAM[:60], NEWSLETTERS[0]], HAM[:60])

    assert host.decision(SPAM[100]).verdict == "spam"
    assert "Bulbs and roses" in capfd.readouterr().err


def test_message_that_was_stored_under_a_former_identity_is_the_same_lesson(new_host):
    host, old = new_host(), lesson.Lesson.on(SPAM[0], True)
    host.learn(spam=[SPAM[0]])
    renamed = old._replace(identity=bytes(16), former=old.identity)

    assert host.teacher.teach([renamed], teacher="postmaster").known == 1
    assert host.teacher.teach([renamed._replace(is_spam=False)], teacher="postmaster").relabelled
    assert host.totals() == (0, 1)
    assert host.teacher.forget(renamed.identities) == 1


def test_lessons_of_a_batch_are_listed_newest_first_a_page_at_a_time(host):
    host.learn(ham=HAM[:2])
    batch = Selection(batches=[host.learn(spam=NEWSLETTERS[:3], user="Sales").batch])

    first, second = host.teacher.lessons(batch, 2)
    [third] = host.teacher.lessons(batch, 2, before=second.id)

    assert (first.user, first.is_spam, first.subject) == ("sales", True, "Bulbs and roses, week 2")
    assert third.sender == "Garden Centre <news@garden.example.org>"


def test_tagged_copy_that_the_first_release_stored_is_not_learned_twice(new_host):
    tagged = SPAM[0].replace(b"Subject: ", b"Subject: [EXTERNAL] ")
    host, released = new_host(), lesson.Lesson(identities(tagged)[1], True, tagged)
    host.teacher.teach([released], teacher="postmaster")

    assert host.learn(spam=[tagged]).known == 1
