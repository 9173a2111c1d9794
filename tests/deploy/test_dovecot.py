"""The recipe of deploy/dovecot in a real Dovecot, with the LMTP proxy in front of it."""

import grp
import smtplib

import pytest

from spamd.demo import sample
from spamd.operations.doctor.dovecot import check_dovecot, read_dovecot
from tests.support.dovecot import SMALL_MAILBOX, running_dovecot
from tests.support.host import changed
from tests.support.mail_user import NOBODY, install_command, public_site
from tests.support.programs import free_port, wait_until

GROUP = f"group:{grp.getgrgid(NOBODY.pw_gid).gr_name}"


@pytest.fixture(scope="module")
def server(trained_state):
    local = {"teachers": ["nobody"]}
    with public_site(trained_state, local=local) as site:
        yield site


@pytest.fixture(scope="module")
def dovecot(server):
    with running_dovecot(install_command(server)) as dovecot:
        lmtp = {"listen": f"127.0.0.1:{free_port()}", "next_hop": f"127.0.0.1:{dovecot.lmtp_port}"}
        server.configure(lmtp=lmtp).serve()
        yield dovecot


def deliver(server, message, *users):
    """The reply code for each user."""
    with smtplib.LMTP("127.0.0.1", server.settings.lmtp.listen.port, timeout=60) as client:
        client.ehlo()
        client.mail("sender@example.org")
        for user in users:
            assert client.rcpt(f"{user}@example.com")[0] == 250
        return [client.data(message)[0], *(client.getreply()[0] for _ in users[1:])]


def lessons(server, user):
    status = server.json("status", "--user", f"{user}@example.com")[0]
    return status["spam"], status["ham"]


def lands_in(server, dovecot, message, user):
    junk = len(dovecot.messages(user, "Junk"))
    assert deliver(server, message, user) == [250]
    return "Junk" if len(dovecot.messages(user, "Junk")) > junk else "INBOX"


def test_spam_is_filed_into_junk_and_ham_is_not_whatever_they_claim(server, dovecot):
    spam, ham = sample.spam(100), sample.ham(100)

    deliver(server, b"X-Spam-Flag: NO\r\n" + spam, "office")
    deliver(server, b"X-Spam-Flag: YES\r\n" + ham, "office")

    (junked,), (kept,) = dovecot.messages("office", "Junk"), dovecot.messages("office")
    assert junked.endswith(spam)
    assert kept.endswith(ham)


def test_each_recipient_gets_a_reply_and_the_retry_reaches_only_the_one_left(server, dovecot):
    users, message = ("legal", SMALL_MAILBOX, "travel"), sample.ham(101)
    assert deliver(server, sample.ham(99), SMALL_MAILBOX) == [250]

    assert deliver(server, message, *users) == [250, 452, 250]

    with dovecot.login(SMALL_MAILBOX) as imap:
        imap.select()
        imap.store("1", "+FLAGS", r"\Deleted")
        imap.expunge()
    assert deliver(server, message, SMALL_MAILBOX) == [250]
    assert [len(dovecot.messages(user)) for user in users] == [1, 1, 1]


def test_move_to_junk_changes_the_next_verdict_and_a_move_back_reverses_it(server, dovecot):
    newsletter = sample.ham(102)
    assert lands_in(server, dovecot, newsletter, "sales") == "INBOX"

    dovecot.move("sales", "INBOX", "Junk")

    wait_until(lambda: lands_in(server, dovecot, newsletter, "sales") == "Junk", "the lesson")
    assert lessons(server, "sales") == (1, 0)
    assert lands_in(server, dovecot, newsletter, "press") == "INBOX"

    dovecot.move("sales", "Junk", "INBOX")

    wait_until(lambda: lands_in(server, dovecot, newsletter, "sales") == "INBOX", "the correction")
    assert lessons(server, "sales") == (0, 1)


def test_junk_teaches_under_any_of_its_names(server, dovecot):
    names = ["Junk-E-Mail", "Courrier ind&AOk-sirable", "spam/2025"]
    for number, name in enumerate(["Lists/Spam", "Junk/Not spam", "Archive", *names]):
        deliver(server, sample.ham(140 + number), "billing")
        dovecot.move("billing", "INBOX", name)
    dovecot.move("billing", names[0], "Archive")

    wait_until(lambda: lessons(server, "billing")[1] == 1, "the rescue")
    assert lessons(server, "billing") == (2, 1)


def test_throwing_junk_away_teaches_nothing_but_archiving_it_does(server, dovecot):
    bins = ["Trash", "Deleted Items", "deleted messages", "Trash/2025", "Junk/Old", "Wastebasket"]
    bins += ["Gel&APY-schte Elemente", "Old/Papelera", "Spamverdacht", "Sent", "Maybe spam"]
    for number in range(len(bins) + 2):
        assert lands_in(server, dovecot, sample.spam(110 + number), "support") == "Junk"
    for target in [*bins, "Archive", "Binders"]:
        dovecot.move("support", "Junk", target)
    with dovecot.login("support") as imap:  # lessons apply in order, so this one marks the end
        imap.append("Junk", None, None, sample.spam(130))

    wait_until(lambda: lessons(server, "support")[0] == 1, "the last lesson")
    assert lessons(server, "support") == (1, 2)


def test_move_teaches_though_the_daemon_is_down_and_the_settings_have_a_typo(server, dovecot):
    deliver(server, sample.ham(103), "accounts")
    server.stop()
    server.file.write_text(server.file.read_text() + "policy:\n\tthreshold: 0.9\n")
    try:
        dovecot.move("accounts", "INBOX", "Junk")
    finally:
        server.configure().serve()

    assert (len(dovecot.messages("accounts", "Junk")), dovecot.messages("accounts")) == (1, [])
    wait_until(lambda: lessons(server, "accounts") == (1, 0), "the lesson")


@pytest.fixture
def doctor(server, dovecot, monkeypatch):
    """What the doctor says of Dovecot, under other teachers if given."""
    monkeypatch.setenv("CONFIG_FILE", str(dovecot.folder / "dovecot.conf"))

    def said(teachers=("nobody",)):
        settings = changed(server.settings, "local", teachers=teachers)
        found = check_dovecot(settings, read_dovecot())
        return "\n".join(f"{each.severity}: {each.problem} -> {each.remedy}" for each in found)

    return said


def test_doctor_is_content_with_the_recipe(server, doctor):
    assert doctor() == ""
    assert b"ok       dovecot" in server.run("doctor", check=False).stdout


@pytest.mark.parametrize("teachers", [(), ("vmail",), (GROUP,)])
def test_doctor_names_the_account_whose_moves_really_fail(server, dovecot, doctor, teachers):
    refusals = dovecot.log.count("the daemon refused")
    deliver(server, sample.ham(104), "press")
    server.reload(local={"teachers": list(teachers)})
    try:
        dovecot.move("press", "INBOX", "Junk")
        wait_until(lambda: dovecot.log.count("the daemon refused") > refusals, "Dovecot's log")
    finally:
        server.reload(local={"teachers": ["nobody"]})

    assert "error: Dovecot's account nobody may not teach" in doctor(teachers)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("learn-ham.sieve", "learn-ham.sieve does not exist"),
        ("learn-spam.svbin", "again at every use -> run sievec"),
        ("bin/spamd-learn", "Dovecot cannot run"),
    ],
)
def test_doctor_misses_a_file_of_the_recipe(dovecot, doctor, file, expected):
    path = dovecot.folder / "recipe" / file
    away = path.rename(dovecot.folder / "away")
    try:
        assert expected in doctor()
    finally:
        away.rename(path)


def test_doctor_sees_a_later_setting_undo_the_recipe(dovecot, doctor, tmp_path, monkeypatch):
    later = "plugin {\n  sieve_plugins = sieve_imapsieve\n}\nuserdb {\n  driver = passwd\n}\n"
    (tmp_path / "conf").write_text((dovecot.folder / "dovecot.conf").read_text() + later)
    monkeypatch.setenv("CONFIG_FILE", str(tmp_path / "conf"))

    assert "error: Dovecot does not load sieve_extprograms" in doctor()
    assert "users.local_domains" in doctor()
