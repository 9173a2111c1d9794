"""Exim's `spam` condition, as it stands in existing configurations."""

import re

import pytest

from spamd.demo import sample
from tests.support.exim import Exim
from tests.support.mail_user import public_site
from tests.support.programs import free_port


@pytest.fixture(scope="module")
def server(trained_state):
    with public_site(trained_state) as site:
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


def test_ham_does_not_meet_the_condition_whatever_it_claims(exim):
    reply, header = exim.send(b"X-Spam-Flag: YES\r\n" + sample.ham(100))

    assert reply.startswith("250 ")
    assert "X-Spam-Flag" not in header
    assert int(re.search(r"X-Spam_score_int: (\d+)", header)[1]) < 50


def test_reject_band_starts_at_fifteen_points(server, exim):
    server.reload(policy={"reject_threshold": 0.9})
    try:
        assert exim.send(sample.spam(100)) == ("550 Refused as spam", None)
    finally:
        server.reload(policy={"reject_threshold": None})


def test_unix_socket_serves_as_well(server):
    exim = Exim(server.folder / "on-socket", server.settings.local_socket.path)

    assert "X-Spam-Flag: YES" in exim.send(sample.spam(100))[1]


def test_mail_waits_while_the_daemon_is_down(server):
    exim = Exim(server.folder / "no-daemon", f"127.0.0.1 {free_port()}")

    assert exim.send(sample.ham(100))[0].startswith("451 ")
