import os
import signal
import socket
import stat
import sys
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from subprocess import PIPE, Popen

import psutil
import pytest

from spamd.demo import sample
from tests.support.daemon import Site
from tests.support.programs import is_listening, wait_until

SPAM, HAM = sample.spam(70), sample.ham(70)
SLOW_START = """
import os, sys
from spamd.cli.main import main
from spamd.daemon import start

gate = os.dup(0)
start._publish = lambda _: print(os.getpid(), flush=True) or bool(os.read(gate, 1))
sys.exit(main())
"""


def connections_of(pid, port):
    found = psutil.Process(pid).net_connections()
    return sum(c.status == psutil.CONN_ESTABLISHED and c.laddr.port == port for c in found)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def starting_slowly(site):
    """A daemon that is still opening its database, until its standard input is closed."""
    command = [sys.executable, "-c", SLOW_START, "--config", site.file, "serve"]
    with site.log_file.open("ab") as log:
        site.process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, start_new_session=True)
    with site.process.stdin, site.process.stdout:
        yield psutil.Process(int(site.process.stdout.readline()))


def test_a_daemon_with_no_training_is_ready_and_delivers(site, client):
    site.serve()

    assert [site.get(page)[0] for page in ("/healthz", "/readyz")] == [200, 200]
    assert client.verdict(SPAM) == "untrained"
    assert wait_until(lambda: site.metric("spamd_messages_total", verdict="untrained")) == 1
    assert len(wait_until(lambda: site.events("message"))) == 1
    assert site.stop() == 0


def test_dead_children_are_replaced_and_the_counts_survive(trained_site, client):
    site = trained_site.serve()
    client.verdict(SPAM)
    wait_until(lambda: site.events("message"))

    for process in ("worker", "learner", "web"):
        site.replace(process)

    assert client.verdict(SPAM) == "spam"
    wait_until(lambda: site.metric("spamd_messages_total") == 2)
    assert site.metric("spamd_restarts_total") == 3


def test_stuck_children_are_replaced(trained_site, client):
    site = trained_site.configure(limits={"analysis_seconds": 1, "learner_seconds": 2}).serve()
    stuck = {process: site.pids(process)[0] for process in ("worker", "learner")}

    for pid in stuck.values():
        os.kill(pid, signal.SIGSTOP)

    assert client.verdict(HAM) == "ham"
    wait_until(lambda: set(site.pids("learner")) - {stuck["learner"]}, "a new learner")
    assert set(stuck.values()) <= {event["pid"] for event in site.events("stuck")}


def test_a_child_that_keeps_dying_is_started_ever_more_slowly(site):
    site.serve()
    for _ in range(5):
        site.replace("web")

    starts = [datetime.fromisoformat(e["time"]) for e in site.events("started", process="web")]
    *_, last_pause = (later - earlier for earlier, later in pairwise(starts))
    assert last_pause.total_seconds() >= 0.8


def test_children_end_with_the_supervisor_and_it_starts_again_unaided(trained_site, client):
    site = trained_site.serve()
    children = psutil.Process(site.process.pid).children()

    site.process.kill()
    site.process.wait()

    wait_until(lambda: all(map(has_ended, children)), "the children to end")
    site.serve()
    assert client.verdict(SPAM) == "spam"


def test_a_start_clears_the_runtime_folders_of_killed_daemons_only(site, tmp_path):
    (runtime := tmp_path / "run").mkdir()
    environment = os.environ | {"RUNTIME_DIRECTORY": str(runtime)}
    with Site(tmp_path / "neighbour") as neighbour:
        neighbour.serve(env=environment)
        in_use = set(runtime.iterdir())
        children = psutil.Process(site.serve(env=environment).process.pid).children()
        site.process.kill()
        site.process.wait()
        wait_until(lambda: all(map(has_ended, children)), "the children to end")

        site.serve(env=environment).stop()

        assert set(runtime.iterdir()) == in_use


def test_a_daemon_stopped_while_it_starts_leaves_no_process(site):
    with starting_slowly(site) as opener:
        site.stop()

        wait_until(lambda: has_ended(opener), "the process that opens the database to end")


def test_a_reload_while_the_daemon_starts_is_kept_for_later(site):
    with starting_slowly(site):
        site.process.send_signal(signal.SIGHUP)

    wait_until(lambda: site.events("reloaded", process="worker"), "a reload")


def test_a_socket_takes_its_group_by_number_too(site):
    site.configure(local={"group": os.getgid(), "mode": "0640"}).serve()

    status = site.settings.local_socket.path.stat()
    assert (status.st_gid, stat.S_IMODE(status.st_mode)) == (os.getgid(), 0o640)


def test_sigterm_finishes_the_mail_in_flight(trained_site, client):
    site = trained_site.serve()
    in_flight = client.begin(SPAM)
    assert client.verdict(HAM) == "ham"  # by now the worker has read the earlier request too

    site.process.terminate()
    wait_until(lambda: not is_listening(client.port), "the listener to close")

    assert client.finish(in_flight, SPAM) == "spam"
    assert site.process.wait(60) == 0


TOLD_TWICE = """
import os, signal, sys, time
from spamd.cli.main import main
from spamd.store.database import Database

def close(database, sound=Database.close):
    if callable(signal.getsignal(signal.SIGTERM)):  # only in the learner
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.01)
        print('{"event": "closed"}', file=sys.stderr, flush=True)
    sound(database)

Database.close = close
sys.exit(main())
"""


def test_a_second_sigterm_does_not_interrupt_the_learners_clean_up(trained_site):
    site = trained_site
    site.serve([sys.executable, "-c", TOLD_TWICE, "--config", site.file, "serve"])
    wait_until(lambda: site.metric("spamd_learner_success_timestamp_seconds"), "the learner")

    assert site.stop() == 0
    assert site.events("closed")


def test_sighup_applies_new_settings_without_dropping_a_connection(trained_site, client):
    site = trained_site.serve()
    in_flight = client.begin(SPAM)

    site.reload(scorer={"minimum_lessons": 1000}, http={"listen": "127.0.0.1:1"})

    assert client.finish(in_flight, SPAM) == "untrained"
    assert site.events("restart_needed", setting="http.listen")


@pytest.mark.parametrize("mistake", ["policy: {treshold: 0.5}", "scorer: {stop_words: missing}"])
def test_a_bad_file_leaves_the_old_settings_in_force(trained_site, client, mistake):
    site = trained_site.serve()
    site.file.write_text(site.file.read_text() + mistake)

    site.process.send_signal(signal.SIGHUP)
    wait_until(lambda: site.events("reload_refused"))
    site.replace("worker")

    assert client.verdict(SPAM) == "spam"


def test_a_second_daemon_on_one_state_folder_is_refused(site):
    second = site.serve().run("serve", check=False)

    assert second.returncode == 1
    assert b"already running" in second.stderr


def test_systemd_hears_of_readiness_reloads_and_the_end(site):
    name = f"spamd-test-{site.smtp_port}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(60)
        site.serve(env=os.environ | {"NOTIFY_SOCKET": f"@{name}"})
        site.reload()
        site.stop()

        states = [manager.recv(100).split(b"\n")[0] for _ in range(4)]

    assert states == [b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]


def test_a_few_lasting_connections_are_shared_among_the_workers(site):
    site.configure(workers=2).serve()
    held = []
    for _ in range(12):
        held.append(socket.create_connection(("127.0.0.1", site.smtp_port), 60))
        held[-1].recv(100)

    shares = [connections_of(pid, site.smtp_port) for pid in site.pids("worker")]

    for connection in held:
        connection.close()
    assert sum(shares) == 12
    assert min(shares) >= 3


def test_connections_past_the_limit_are_told_to_come_back(site):
    site.configure(limits={"connections": 10}).serve()
    with site.paused("worker"):  # so that each is let in while others are halfway in
        held = [socket.create_connection(("127.0.0.1", site.smtp_port), 60) for _ in range(11)]

    greetings = [connection.recv(100)[:3] for connection in held]

    for connection in held:
        connection.close()
    assert greetings == [b"220"] * 10 + [b"421"]


def test_the_state_is_private(trained_site, client):
    site = trained_site.serve(umask=0)
    client.verdict(SPAM)
    site.stop()

    paths = [site.state_dir, *site.state_dir.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_workers_do_not_inherit_the_libraries_of_the_database_or_the_console():
    program = "import sys, spamd.cli.main, spamd.daemon.start; print(*sys.modules)"

    with Popen([sys.executable, "-c", program], stdout=PIPE, text=True) as python:
        loaded = set(python.stdout.read().split())

    assert "spamd.daemon.worker" in loaded
    assert not loaded & {"sqlalchemy", "flask", "dns"}
