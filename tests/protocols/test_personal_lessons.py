"""Where one answer covers all recipients, their own lessons count if they agree."""

import smtplib

import pytest

from spamd.demo import sample
from tests.support.mail_user import public_site
from tests.support.milter import MilterClient, added
from tests.support.next_hop import NextHop

JUNKED, RESCUED = sample.ham(100), sample.spam(100)
SALES, PRESS, OFFICE, ABUSE = (
    f"{user}@example.com" for user in ("sales", "press", "office", "abuse")
)


@pytest.fixture(scope="module")
def server(trained_state):
    policy = {"recipients": {ABUSE: {"opt_out": True}}}
    with public_site(trained_state, smtp={"stage": "before-queue"}, policy=policy) as site:
        # The postmaster's labels stand, so the site's model keeps its opinion of both.
        site.run("learn", "--spam", site.save("s", [RESCUED]), "--ham", site.save("h", [JUNKED]))
        for user in (SALES, PRESS):
            site.run(
                "learn", "--user", user, "--spam", site.folder / "h", "--ham", site.folder / "s"
            )
        yield site.serve()


def through_milter(site, message, recipients):
    with MilterClient(site.settings.milter.listen.port) as milter:
        return "X-Spam-Flag" in str(added(milter.filter(message, recipients=recipients)))


def through_proxy(site, message, recipients):
    with NextHop(site.next_hop_port) as hop, smtplib.SMTP("127.0.0.1", site.smtp_port) as client:
        client.sendmail("sender@example.org", recipients, message)
        [copy] = hop.accepted
    return b"X-Spam-Flag: YES" in copy.content


@pytest.mark.parametrize("is_tagged", [through_milter, through_proxy])
@pytest.mark.parametrize(
    ("recipients", "junked", "rescued"),
    [
        ([SALES], True, False),
        ([SALES, PRESS], True, False),
        ([SALES, ABUSE], False, False),
        ([SALES, OFFICE], False, True),
    ],
)
def test_recipients_who_agree_get_their_own_verdict(server, is_tagged, recipients, junked, rescued):
    assert is_tagged(server, JUNKED, recipients) == junked
    assert is_tagged(server, RESCUED, recipients) == rescued
