from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from tests.support.daemon import Site
from tests.support.host import HAM, NEWSLETTERS, SPAM
from tests.support.programs import wait_until


def probabilities(site):
    """From the snapshot that the site's workers read; `spamd check` would first update it."""
    pipeline, envelope = Pipeline.open(site.settings), Envelope(recipients=["sales"])
    screenings = [pipeline.screen(raw, envelope) for raw in SPAM[150:] + HAM[150:] + NEWSLETTERS]
    return [(s.site.probability, s.decisions[0].probability) for s in screenings]


def test_two_daemons_on_one_postgres_agree_once_idle(tmp_path, postgres_url):
    with (
        Site(tmp_path / "a", database=postgres_url) as a,
        Site(tmp_path / "b", database=postgres_url) as b,
    ):
        a.serve()
        b.serve()
        a.train()
        a.run("learn", "--queue", "--spam", a.save("junk", SPAM[60:70]))
        b.run("learn", "--queue", "--ham", b.save("inbox", HAM[60:70]))
        b.run("learn", "--queue", "--user", "sales", "--spam", b.save("news", NEWSLETTERS[:3]))

        def is_idle():
            statuses = [site.json("status")[0] for site in (a, b)]
            return all(s["queued"] == 0 and s["lessons_since_rebuild"] < 3 for s in statuses)

        wait_until(is_idle, "the queues and rebuilds")
        wait_until(lambda: probabilities(a) == probabilities(b), "agreement")
        before = probabilities(a)

        b.run("learn", "--queue", "--ham", stdin=SPAM[150])

        wait_until(lambda: before != probabilities(a) == probabilities(b), "a single lesson")
        assert a.json("status")[0]["ham"] == 71
        assert not a.events("learner_failed") + b.events("learner_failed")
        assert not a.events("retraining_failed") + b.events("retraining_failed")
