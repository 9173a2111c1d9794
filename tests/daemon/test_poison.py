"""No known mail breaks analysis, so these daemons run with a reader that some mail does break."""

import sys

import pytest

from spamd.demo import sample
from tests.support.programs import free_port, wait_until

FRAGILE_DAEMON = """
import os, signal, sys, time
from spamd.cli.main import main
from spamd.mail import reading

def read_mail(raw, *options, sound=reading.read_mail):
    if b"please raise" in raw:
        raise RecursionError
    while b"please stall" in raw:
        pass
    if b"please crash" in raw:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"please be unlucky" in raw and not os.path.exists(killed := sys.argv[2] + ".killed"):
        open(killed, "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    if b"please hang" in raw:  # as native code does, deaf to the timer
        os.write(2, b'{"event": "hanging"}\\n')
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        time.sleep(1000)
    return sound(raw, *options)

reading.read_mail = read_mail
sys.exit(main())
"""


@pytest.fixture
def fragile(trained_site, client):
    site = trained_site.configure(limits={"analysis_seconds": 1})
    return site.serve([sys.executable, "-c", FRAGILE_DAEMON, "--config", site.file, "serve"])


@pytest.mark.parametrize(("wish", "reason"), [(b"raise", "error"), (b"stall", "timeout")])
def test_mail_that_breaks_analysis_passes_unscored(fragile, client, wish, reason):
    assert client.verdict(sample.spam(70) + b"please " + wish + b"\r\n") == "unscored"

    assert client.verdict(sample.spam(70)) == "spam"
    assert fragile.events("unscored", reason=reason)
    assert fragile.metric("spamd_unscored_total", reason=reason) == 1


@pytest.mark.parametrize("wish", [b"crash", b"hang"])
def test_mail_that_takes_its_worker_down_passes_on_the_retry(fragile, client, wish):
    poison = sample.ham(70) + b"please " + wish + b"\r\n"

    assert client.verdict(poison) is None
    assert client.verdict(b"Received: on the second try\r\n" + poison) == "unscored"

    assert client.verdict(sample.ham(70)) == "ham"
    assert fragile.metric("spamd_unscored_total", reason="poison") == 1
    assert len(fragile.events("died")) == 1


def test_copies_of_mail_that_hangs_analysis_hold_a_worker_up_only_once(fragile, client):
    poison = sample.ham(70) + b"please hang\r\n"
    assert client.verdict(poison) is None

    assert [client.verdict(poison) for _ in range(5)] == ["unscored"] * 5

    assert len(fragile.events("hanging")) == 2  # the worker, and one trial


def test_mail_that_was_in_hand_when_its_worker_was_killed_is_scored_on_the_retry(fragile, client):
    bystander = sample.spam(70) + b"please be unlucky\r\n"

    assert client.verdict(bystander) is None
    assert client.verdict(bystander) == "spam"


def test_poison_in_a_header_spares_no_other_mail_with_that_body(fragile, client):
    assert client.verdict(b"X-Wish: please crash\r\n" + sample.spam(70)) is None

    assert client.verdict(sample.spam(70)) == "spam"


def test_a_damaged_snapshot_leaves_the_last_good_model_in_use(trained_site, client):
    site = trained_site.serve()
    damaged = site.folder / "damaged"
    base = site.settings.snapshot_dir / "base"
    with site.paused("learner"):  # or it would mend the snapshot before a worker had seen it
        damaged.write_bytes(base.read_bytes()[:1000])
        damaged.replace(base)
        wait_until(lambda: site.events("snapshot_unreadable"))

        assert [client.verdict(m) for m in (sample.ham(70), sample.spam(70))] == ["ham", "spam"]
        assert site.metric("spamd_errors_total", part="snapshot") == 1


def test_without_its_database_the_daemon_starts_only_on_a_snapshot_that_it_can_read(trained_site):
    site = trained_site.configure(database=f"postgresql://spamd@127.0.0.1:{free_port()}/none")
    site.serve().stop()
    assert site.events("database_unavailable")
    (site.settings.snapshot_dir / "base").write_bytes(b"spamd snapshot 0" + bytes(100))

    done = site.run("serve", check=False, timeout=60)

    assert done.returncode == 1
    assert b"database" in done.stderr


def test_a_worker_without_any_readable_model_never_junks_mail(trained_site, client):
    site = trained_site.serve()
    with site.paused("learner"):
        base = site.settings.snapshot_dir / "base"
        base.unlink()
        base.write_bytes(b"not a model")
        site.replace("worker")

        assert [client.verdict(m) for m in (sample.ham(70), sample.spam(70))] == ["unscored"] * 2
        assert site.metric("spamd_unscored_total", reason="no_model") == 2

    wait_until(lambda: client.verdict(sample.spam(70)) == "spam", "the learner to mend it")
