"""A database that is lost, or empty in its place, never costs the site its model."""

import shutil

import pytest

from spamd.learning.publishing import LedgerGone
from tests.support.host import HAM, SPAM
from tests.support.programs import wait_until


def verdict(site):
    return site.check(SPAM[100])["verdict"]


def test_daemon_keeps_its_model_and_its_queue_until_the_file_is_back(trained_site):
    site = trained_site.serve()
    away = site.folder / "away"
    away.mkdir()
    for file in site.state_dir.glob("spamd.db*"):
        shutil.move(file, away)

    site.run("learn", "--queue", "--spam", stdin=SPAM[101])

    wait_until(lambda: site.metric("spamd_errors_total", part="database"), "the metric")
    assert "spamd.db" in site.events("learner_failed")[0]["problem"]
    assert b"spamd.db is missing" in site.run("doctor", check=False).stdout
    assert b"spamd.db is missing" in site.run("learn", "--ham", stdin=HAM[101], check=False).stderr
    site.stop()
    site.serve()
    assert (verdict(site), site.metric("spamd_trained")) == ("spam", 1)
    assert not (site.state_dir / "spamd.db").exists()

    for file in sorted(away.iterdir(), reverse=True):
        shutil.move(file, site.state_dir)
    wait_until(lambda: site.metric("spamd_training_messages", label="spam") == 61, "the lesson")


def test_lost_database_is_restored_or_given_up_as_the_error_says(trained_site):
    site, backup = trained_site, trained_site.folder / "backup"
    site.run("backup", backup)
    (site.state_dir / "spamd.db").unlink()
    site.run("restore", backup)
    assert site.json("status")[0]["spam"] == 60

    (site.state_dir / "spamd.db").unlink()
    shutil.rmtree(site.state_dir / "snapshot")
    assert site.json("learn", "--spam", stdin=SPAM[0])[0]["learned"] == 1


def test_empty_database_is_neither_published_nor_taught(new_host, postgres_url):
    host = new_host().train()
    before = host.probabilities()
    emptied = new_host(postgres_url, host.settings.state_dir)

    for change in (emptied.teacher.publisher.publish, emptied.retrain, emptied.train):
        with pytest.raises(LedgerGone, match="is empty"):
            change()
    with pytest.raises(LedgerGone):
        emptied.append(spam=SPAM[:1])

    assert host.probabilities() == before


def test_empty_database_that_another_host_has_rebuilt_is_not_published(new_host, postgres_url):
    host = new_host().train()
    before = host.probabilities()
    new_host(postgres_url).retrain()

    with pytest.raises(LedgerGone, match="is empty"):
        new_host(postgres_url, host.settings.state_dir).teacher.publisher.publish()

    assert host.probabilities() == before
