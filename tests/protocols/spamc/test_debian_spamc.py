"""Each flag of SpamAssassin's own client, with the output and exit code that scripts rely on."""

import re

import pytest

from spamd.demo import sample
from tests.support.daemon import GTUBE
from tests.support.mail_user import public_site
from tests.support.programs import free_port, wait_until
from tests.support.spamc import spamc

SPAM, HAM = sample.spam(100), sample.ham(100)


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state, policy={"subject_tag": "[SPAM]"}) as site:
        yield site.serve()


@pytest.fixture(scope="module")
def teachable(trained_state):
    with public_site(trained_state, spamc={"allow_tell": True}) as site:
        yield site.serve()


def test_ping(server):
    done = spamc(server, "-K")

    assert (done.returncode, done.stdout) == (0, b"SPAMD/1.5 0\n")


@pytest.mark.parametrize(("message", "code"), [(SPAM, 1), (HAM, 0)], ids=["spam", "ham"])
def test_check_prints_the_score_and_exits_1_for_spam(server, message, code):
    done = spamc(server, "-c", stdin=message)

    points = float(re.fullmatch(rb"(\d+\.\d)/5\.0\n", done.stdout)[1])
    assert done.returncode == code == (points >= 5)


def test_symbols_name_the_verdict_and_the_rule(server):
    assert spamc(server, "-y", stdin=HAM).stdout == b"HAM"
    assert spamc(server, "-y", stdin=HAM + GTUBE).stdout == b"SPAM,GTUBE"


@pytest.mark.parametrize(
    ("flag", "message", "start"),
    [
        ("-R", SPAM, rb"[\d.]+/5\.0\nVerdict: spam"),
        ("-R", HAM, rb"[\d.]+/5\.0\nVerdict: ham"),
        ("-r", SPAM, rb"Verdict: spam"),
    ],
    ids=["full-spam", "full-ham", "only-spam"],
)
def test_report_gives_verdict_probability_and_id(server, flag, message, start):
    done = spamc(server, flag, stdin=message)

    assert done.returncode == 0
    assert re.match(start + rb" .*\nProbability: [01]\.\d+\nId: \w+\n", done.stdout)


def test_ham_gets_no_report_if_only_spam_should(server):
    done = spamc(server, "-r", stdin=HAM)

    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"], ids=["crlf", "lf"])
@pytest.mark.parametrize(("flags", "code"), [([], 0), (["-E"], 1), (["--headers"], 0)])
def test_spam_comes_back_tagged_and_otherwise_whole(server, flags, code, line_end):
    message = SPAM.replace(b"\r\n", line_end)

    done = spamc(server, *flags, stdin=message)

    assert done.returncode == code
    assert done.stdout.startswith(b"X-Spam-Flag: YES" + line_end)
    assert done.stdout.endswith(message.replace(b"Subject: ", b"Subject: [SPAM] "))


@pytest.mark.parametrize(
    "message",
    [b"Text, with no header\n\nMore\n", b"\nText\n\nMore\n", b"To: office\n\r\nText\n\nMore\n"],
)
def test_headers_alone_lose_no_text_of_a_damaged_message(server, message):
    tagged = spamc(server, "--headers", stdin=message).stdout

    assert tagged.startswith(b"X-Spam-")
    assert tagged.endswith(message)


def test_ham_exits_0_when_the_exit_code_is_asked_for(server):
    done = spamc(server, "-E", stdin=HAM)

    assert (done.returncode, done.stdout[:17]) == (0, b"X-Spam-Status: No")


def test_large_message_comes_back_whole(server):
    message = HAM + b"An attachment, line by line.\r\n" * 200_000

    done = spamc(server, "-x", "-s", "10000000", stdin=message)

    assert done.stdout.startswith(b"X-Spam-Status: ")
    assert done.stdout.endswith(message)


@pytest.mark.parametrize(
    ("flags", "code", "output"),
    [([], 0, HAM), (["-c"], 0, b"0/0\n"), (["-x"], 69, b""), (["-x", "-X"], 75, b"")],
    ids=["plain", "check", "strict", "deferring"],
)
def test_without_a_daemon_mail_passes_or_waits_as_asked(server, flags, code, output):
    done = spamc(server, *flags, stdin=HAM, port=free_port())

    assert (done.returncode, done.stdout) == (code, output)


def test_teaching_fails_until_it_is_allowed(server):
    done = spamc(server, "-L", "spam", stdin=SPAM)

    assert done.returncode == 74
    assert "allow_tell" in server.events("bad_request")[-1]["problem"]
    assert not server.settings.lesson_spool.exists() or not [
        *server.settings.lesson_spool.iterdir()
    ]


def lessons(site, *words):
    status = site.json("status", *words)[0]
    return status["spam"], status["ham"]


def test_service_login_teaches_relabels_and_forgets_for_the_whole_site(teachable):
    for action, totals in [("spam", (61, 60)), ("ham", (60, 61)), ("forget", (60, 60))]:
        done = spamc(teachable, "-u", "root", "-L", action, stdin=SPAM)

        assert (done.returncode, done.stdout) == (0, b"Message successfully un/learned\n")
        wait_until(lambda totals=totals: lessons(teachable) == totals, "the lesson")
        assert teachable.json("users", "list") == []


def test_named_user_teaches_only_their_own_verdict(teachable):
    offer = sample.spam(101)

    assert spamc(teachable, "-u", "Sales@Example.com", "-L", "ham", stdin=offer).returncode == 0

    def is_spam(user):
        return spamc(teachable, "-c", "-u", user, stdin=offer).returncode == 1

    wait_until(lambda: not is_spam("sales+offers@example.com"), "the lesson")
    assert is_spam("press@example.com")
    assert lessons(teachable, "--user", "sales@example.com") == (0, 1)
    assert spamc(teachable, "-u", "sales@example.com", "-L", "forget", stdin=offer).returncode == 0
    wait_until(lambda: teachable.json("users", "list") == [], "forgetting")
