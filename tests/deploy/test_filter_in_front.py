"""spamd behind real Rspamd and SpamAssassin, with the settings that deploy/ ships for them."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from spamd.demo import sample
from spamd.files import shipped
from tests.support.postfix import OUTSIDER, Postfix
from tests.support.programs import free_port, require
from tests.support.rspamd import running_rspamd

JUNK, GENUINE = b"Keywords: junk\r\n", b"Keywords: genuine\r\n"
NOT_SPAM = b"X-Spam: No\r\nX-Spam-Flag: NO\r\nX-Spam-Status: No, score=-9\r\n"
TRUST = {"upstream_verdict": True, "authserv_id": "mx.example.net"}


def from_partner(message):
    return message.replace(b"From:", b"From: offers@partner.example\r\nOrganization:", 1)


@pytest.fixture(scope="module")
def rspamd():
    with running_rspamd() as milter:
        yield milter


@pytest.mark.parametrize("way", ["after-queue", "milter"])
def test_behind_rspamd(trained_site, rspamd, way):
    site, main = trained_site, f"smtpd_milters = {rspamd}"
    site.configure(trust=TRUST | {"allow_senders": ["partner.example"]})
    site.configure(milter={"listen": f"127.0.0.1:{free_port()}"})
    site.serve()
    as_milter = f"{main} inet:{site.settings.milter.listen}"

    with Postfix(main=as_milter) if way == "milter" else Postfix.filtering(site, main=main) as mta:

        def delivered(message):
            return mta.deliver(message, client=OUTSIDER)[0].headers

        junked = delivered(NOT_SPAM + JUNK + sample.ham(100))
        assert "rule=upstream" in junked["X-Spam-Probability"]
        assert junked.get_all("X-Spam-Flag") + junked.get_all("X-Spam") == ["YES", "Yes"]
        assert "JUNK(7.00)" in junked["X-Spamd-Result"]

        assert delivered(NOT_SPAM + sample.spam(100)).get_all("X-Spam-Flag") == ["YES"]

        passed = delivered(b"X-Spam-Flag: YES\r\nX-Spam: Yes\r\n" + sample.ham(100))
        assert passed["X-Spam-Flag"] is passed["X-Spam"] is None  # another site's opinion
        assert passed["X-Spamd-Result"]

        # No DNS server is named, so only Rspamd's results can prove the sender.
        offer = from_partner(sample.spam(100))
        claim = (
            b"Authentication-Results: mx.example.net; dmarc=pass header.from=partner.example\r\n"
        )
        assert "rule=allow-sender" in delivered(GENUINE + offer)["X-Spam-Probability"]
        assert delivered(claim + offer)["X-Spam-Flag"] == "YES"


def test_rspamds_own_routine_is_believed_only_on_mail_that_rspamd_has_seen(trained_site):
    trained_site.configure(trust=TRUST | {"allow_senders": ["partner.example"]}).serve()
    offer = from_partner(sample.spam(100))
    claim = (
        b"Authentication-Results: mx.example.net; dmarc=pass header.from=partner.example\r\n"
        b"Received: from a (a [192.0.2.1]) by mx.example.net (Postfix) with ESMTP id 4F2A\r\n"
        b"X-Rspamd-Queue-Id: 4F2A\r\n"
    )

    with ExitStack() as rspamd:
        usual = 'use = ["authentication-results"]; extended_spam_headers = true;'
        milter = rspamd.enter_context(running_rspamd(usual))
        main = f"smtpd_milters = {milter}\nmilter_default_action = accept"
        with Postfix.filtering(trained_site, main=main) as postfix:

            def summary(message):
                return postfix.deliver(message, client=OUTSIDER)[0].headers["X-Spam-Probability"]

            assert "rule=allow-sender" in summary(GENUINE + offer)
            assert "verdict=spam" in summary(claim + offer)
            rspamd.close()
            assert "verdict=spam" in summary(claim + offer)


def test_behind_spamassassin(trained_site, tmp_path):
    rules = tmp_path / "rules"
    rules.mkdir()
    shutil.copy(shipped("deploy") / "spamassassin" / "spamd-filter.cf", rules)
    (rules / "init.pre").write_text("loadplugin Mail::SpamAssassin::Plugin::Check\n")
    (rules / "junk.cf").write_text(
        "header JUNK Keywords =~ /junk/\nscore JUNK 7\nadd_header spam Flag _YESNOCAPS_\n"
        "add_header all Status _YESNO_, score=_SCORE_ required=_REQD_ tests=_TESTS_\n"
    )
    trained_site.configure(trust=TRUST)

    def filtered(message):
        command = [require("spamassassin", "spamassassin"), "--local", "--nocreate-prefs"]
        command += [f"--configpath={rules}", f"--siteconfigpath={rules}"]
        marked = subprocess.check_output(command, input=message, env={"HOME": tmp_path})
        return trained_site.run("filter", stdin=marked).stdout

    junked = filtered(NOT_SPAM + JUNK + sample.ham(100))

    assert junked.startswith(b"X-Spam-Flag: YES")
    assert b"rule=upstream" in junked
    assert b"X-Spam-Checker-Version: SpamAssassin" in junked
    assert b"verdict=ham" in filtered(b"X-Spam-Flag: YES\r\n" + sample.ham(100))


def test_policy_services_results_are_believed_and_a_senders_are_not(trained_site):
    results = "Authentication-Results: mx.example.net; spf=pass smtp.mailfrom=partner.example"
    # An access table's PREPEND is the very action that a policy service answers with.
    table = f"inline:{{ {{ bounces@partner.example = PREPEND {results} }} }}"
    main = f"smtpd_sender_restrictions = check_sender_access {table}"
    trained_site.configure(trust=TRUST | {"allow_senders": ["partner.example"]}).serve()
    offer = from_partner(sample.spam(100))

    with Postfix.filtering(trained_site, main=main) as postfix:
        [genuine] = postfix.deliver(offer, sender="bounces@partner.example")
        [forged] = postfix.deliver(f"{results}\r\n".encode() + offer)

    assert "rule=allow-sender" in genuine.headers["X-Spam-Probability"]
    assert forged.headers["X-Spam-Flag"] == "YES"
