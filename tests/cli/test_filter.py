"""`spamd filter`, alone and with a daemon, and in the recipes that docs/protocols.md prints."""

import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from spamd.demo import sample
from tests.support.mail_user import install_command, public_site, run_as_nobody
from tests.support.programs import require

SPAM, HAM = sample.spam(100), sample.ham(100)
MANUAL = Path(__file__).parents[2] / "docs" / "protocols.md"


@pytest.fixture(scope="module")
def server(trained_state):
    policy = {"recipients": {"abuse@example.com": {"opt_out": True}}}
    with public_site(trained_state, policy=policy) as site:
        yield site.serve()


@pytest.fixture(scope="module")
def command(server):
    return install_command(server)


def assert_deferred(done, cause):
    assert (done.returncode, done.stdout) == (75, b"")
    assert cause in done.stderr.decode()
    assert done.stderr.count(b"\n") == 1


def test_mail_user_gets_the_daemons_verdict_without_the_heavy_libraries(server, command):
    done = run_as_nobody(command, "filter", stdin=SPAM)

    assert done.stdout.startswith(b"X-Spam-Flag: YES\r\n")
    assert done.stdout.endswith(SPAM)
    assert server.events("message")[-1]["id"].encode() in done.stdout


def test_no_event_loop_is_imported_for_one_message(server):
    done = server.run("filter", stdin=HAM, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    assert b" spamd.protocols.spamc.client\n" in done.stderr
    assert b" asyncio\n" not in done.stderr


def test_user_gets_their_own_policy_with_or_without_a_daemon(server, trained_site):
    trained_site.configure(policy={"recipients": {"abuse@example.com": {"opt_out": True}}})

    for site in (server, trained_site):
        tagged = site.run("filter", "--user", "abuse@example.com", stdin=SPAM).stdout
        assert b"rule=opt-out" in tagged


def test_socket_left_by_a_killed_daemon_counts_as_no_daemon(trained_site):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(trained_site.settings.local_socket.path))

    assert trained_site.run("filter", stdin=SPAM).stdout.startswith(b"X-Spam-Flag: YES")


def test_site_without_a_model_passes_mail_and_says_so(site):
    done = site.run("filter", stdin=SPAM)

    assert b"verdict=untrained" in done.stdout
    assert b"no model in" in done.stderr


def test_user_shut_out_of_the_model_is_deferred_while_there_is_no_daemon(trained_state):
    with public_site(trained_state) as site:
        done = run_as_nobody(install_command(site), "filter", stdin=SPAM)

    assert_deferred(done, "no daemon listens")


@pytest.mark.parametrize("fault", ["1 / 0", "os.kill(os.getpid(), 9)", "time.sleep(600)"])
def test_message_that_breaks_the_analysis_passes_unscored(trained_site, fault):
    trained_site.configure(limits={"analysis_seconds": 0.3})
    program = (
        "import os, sys, time; from spamd.cli.main import main; import spamd.filtering.pipeline\n"
        f"spamd.filtering.pipeline.read_mail = lambda *_: {fault}\n"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", program, *trained_site.command("filter")[1:]]

    done = subprocess.run(command, input=b"X-Spam-Flag: YES\r\n" + HAM, capture_output=True)

    assert done.returncode == 0
    assert b"verdict=unscored" in done.stdout
    assert b"X-Spam-Flag" not in done.stdout
    assert done.stdout.endswith(HAM)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--no-such-option"], "--no-such-option"),
        (["--user"], "--user"),
        (["--user", "a\nMailbox: b"], "line break"),
        (["message.eml"], "standard input"),
        (["--config", "/no/such.yaml"], "/no/such.yaml"),
        (["--", "/no/such/sendmail"], "/no/such/sendmail"),
        (["--", "false"], "did not take the message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_mistake_defers_and_is_named(server, words, cause):
    assert_deferred(server.run("filter", *words, stdin=HAM, check=False), cause)


def test_full_disk_defers(server):
    with Path("/dev/full").open("wb") as full:
        assert subprocess.run(server.command("filter"), input=HAM, stdout=full).returncode == 75


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "hung up"),
        (b"SPAMD/1.1 0 EX_OK\r\nContent-length: 99\r\n\r\nX-Spam", "cut short"),
        (b"SPAMD/1.0 75 Too busy\r\n", "Too busy"),
    ],
    ids=["silent", "cut", "busy"],
)
def test_daemon_that_fails_midway_defers(site, reply, cause):
    def answer():
        with listener.accept()[0] as connection:
            connection.sendall(reply)

    site.configure(local={"listen": "unix:s"})
    with socket.create_server(str(site.folder / "s"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=answer).start()

        assert_deferred(site.run("filter", stdin=HAM, check=False), cause)


def recipe(language, command):
    text = re.search(rf"```{re.escape(language)}\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    return text.replace("/usr/local/bin/spamd-filter", str(command))


@pytest.mark.parametrize("agent", ["procmail", "maildrop"])
def test_delivery_agent_files_spam_and_keeps_mail_when_the_filter_fails(server, tmp_path, agent):
    program = [require(agent, agent), *["-m"] * (agent == "procmail")]
    for folder in ("Inbox", "Junk"):
        for part in ("cur", "new", "tmp"):
            (tmp_path / folder / part).mkdir(parents=True)

    def deliver(message, *options):
        rules = tmp_path / "rules"
        lines = recipe(agent, " ".join(server.command(*options)))
        rules.write_text(
            f'DEFAULT="{tmp_path}/Inbox/"\n' + lines.replace("Junk/", f"{tmp_path}/Junk/")
        )
        rules.chmod(0o600)
        return subprocess.run([*program, rules], input=message.replace(b"\r\n", b"\n")).returncode

    assert [deliver(SPAM), deliver(HAM), deliver(HAM, "--no-such-option")] == [0, 0, 75]

    (junked,), (kept,) = tmp_path.glob("Junk/new/*"), tmp_path.glob("Inbox/new/*")
    assert SPAM.replace(b"\r\n", b"\n") in junked.read_bytes()
    assert kept.read_bytes().startswith(b"X-Spam-Status: No")
