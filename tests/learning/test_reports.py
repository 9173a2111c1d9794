"""Commands say which lessons were left out, and how many errors to expect."""

import re

import pytest

from spamd.demo import sample
from tests.support.host import NEWSLETTERS


def from_many_senders(make):
    return [re.sub(rb"(?m)^(From: .*?)@", rb"\g<1>%d@" % n, make(n)) for n in range(60)]


@pytest.fixture
def varied_site(site):
    spam, ham = from_many_senders(sample.spam), from_many_senders(sample.ham)
    site.run("learn", "--spam", site.save("spam", spam), "--ham", site.save("ham", ham))
    return site


def test_status_and_doctor_give_the_estimate_at_the_sites_threshold(varied_site):
    site = varied_site.configure(policy={"threshold": 0.95})

    estimate = site.json("status")[0]["estimate"]

    assert (estimate["threshold"], estimate["ham_lost"]) == (0.95, 0)
    missed = f"{estimate['spam_missed']:.0%} of spam missed at threshold 0.95".encode()
    assert missed in site.run("status").stdout
    assert missed in site.run("doctor", check=False).stdout


def test_commands_say_why_a_lesson_was_left_out(trained_site):
    site = trained_site
    site.run("learn", "--user", "sales", "--spam", site.save("news", NEWSLETTERS[:3]))

    assert b"Left out  3" in site.run("status").stdout
    listed = site.run("lessons", "--left-out").stdout.decode()
    assert len(re.findall("sales .*Bulbs and roses.* nothing else says", listed)) == 3
