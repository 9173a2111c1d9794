"""Exim's `spam` condition, as it stands in existing configurations."""

import re

import pytest

from spamd.demo import sample
from tests.support.daemon import GTUBE
from tests.support.exim import Exim
from tests.support.mail_user import public_site
from tests.support.programs import free_port


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state, policy={"reject_threshold": 1 - 1e-12}) as site:
        yield site.serve()


@pytest.fixture
def exim(server, request):
    return Exim(server.folder / request.node.name, f"127.0.0.1 {server.settings.spamc.listen.port}")


def test_spam_meets_the_condition_and_carries_the_report(exim):
    reply, header = exim.send(sample.spam(100))

    assert reply.startswith("250 ")
    assert "X-Spam-Flag: YES" in header
    assert "X-Spam_bar: +++++" in header
    assert "X-Spam_report: Verdict: spam" in header


def test_ham_does_not_meet_the_condition(exim):
    reply, header = exim.send(sample.ham(100))

    assert reply.startswith("250 ")
    assert "X-Spam-Flag" not in header
    assert int(re.search(r"X-Spam_score_int: (\d+)", header)[1]) < 50


def test_reject_band_starts_at_fifteen_points(exim):
    assert exim.send(sample.ham(100) + GTUBE + b"\r\n") == ("550 Refused as spam", None)


def test_unix_socket_serves_as_well(server):
    exim = Exim(server.folder / "on-socket", server.settings.local_socket.path)

    assert "X-Spam-Flag: YES" in exim.send(sample.spam(100))[1]


def test_mail_waits_while_the_daemon_is_down(server):
    exim = Exim(server.folder / "no-daemon", f"127.0.0.1 {free_port()}")

    assert exim.send(sample.ham(100))[0].startswith("451 ")
