"""The shipped Postfix lines, spoilt one way at a time, as the real postconf reads them."""

import os
import re
from pathlib import Path

import pytest

from spamd.errors import SpamdError
from spamd.files import shipped
from spamd.operations.doctor.postfix import check_postfix
from spamd.settings.loading import load_settings
from tests.support.programs import require

STOCK = """
pickup unix n - y 60 1 pickup
cleanup unix n - y - 0 cleanup
"""
PLAIN_SMTP = "smtp inet n - y - - smtpd\n"
AFTER, BEFORE, MILTER = (
    (shipped("deploy") / "postfix" / name).read_text()
    for name in ("after-queue.master.cf", "before-queue.master.cf", "milter.main.cf")
)
FILTER_IN_MAIN = "content_filter = spamd:[127.0.0.1]:10025"
SIGNER = "smtpd_milters = inet:localhost:8891"
BEFORE_QUEUE = "smtp: {stage: before-queue}"
WITH_MILTER = "milter: {listen: 'localhost:10027'}"


@pytest.fixture
def said(tmp_path, monkeypatch):
    require("postconf", "postfix")
    monkeypatch.setenv("MAIL_CONFIG", str(tmp_path))

    def examine(master, main="", settings=""):
        files = {
            "master.cf": STOCK + master,
            "main.cf": f"compatibility_level = 3.6\nmynetworks = 127.0.0.0/8\n{main}\n",
            "spamd.yaml": settings,
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text)
            os.utime(tmp_path / name, (1, 1))  # or postconf waits for the file to settle
        findings = check_postfix(load_settings(tmp_path / "spamd.yaml"))
        return "\n".join(f"{f.severity}: {f.problem} -> {f.remedy}" for f in findings)

    return examine


def without(text, lines):
    assert text in lines
    return lines.replace(text, "")


def test_shipped_lines_have_no_findings(said):
    assert said(AFTER) == ""
    assert said(BEFORE, settings=BEFORE_QUEUE) == ""
    assert said(PLAIN_SMTP, MILTER, WITH_MILTER) == ""


def test_postfix_that_never_calls_spamd_is_reported(said):
    assert "hands no mail to spamd at 127.0.0.1:10025" in said(PLAIN_SMTP)
    assert "hands no mail to spamd" in said(AFTER.replace(":10025", ":10024"))


def test_stage_that_does_not_match_is_an_error(said):
    assert "-> set smtp.stage to after-queue" in said(AFTER, settings=BEFORE_QUEUE)
    assert "not refused -> set smtp.stage to before-queue" in said(BEFORE)


def test_loop_through_a_filter_inherited_from_main_cf_is_an_error(said):
    assert "mail loops" not in said(AFTER, FILTER_IN_MAIN)

    report = said(without("-o content_filter= ", AFTER), FILTER_IN_MAIN)

    assert "error: mail loops" in report
    assert "give that service -o content_filter=" in report


def test_milters_before_the_queue_must_see_both_the_content_and_the_real_client(said):
    blind = BEFORE.replace("-o content_filter= ", "-o content_filter= -o smtpd_milters= ")
    released = BEFORE.replace("xforward_hosts=", "xforward_hosts=127.0.0.0/8")

    assert said(BEFORE, SIGNER, BEFORE_QUEUE) == said(AFTER, SIGNER) == ""
    assert re.match("error: .* would sign forgeries", said(released, SIGNER, BEFORE_QUEUE))
    assert "error: the milters inet:localhost:8891 see no" in said(blind, SIGNER, BEFORE_QUEUE)
    assert "who logged in" in said(BEFORE, f"{SIGNER}\nsmtpd_sasl_auth_enable = yes", BEFORE_QUEUE)


def test_way_back_that_trusts_everyone_must_stay_on_loopback(said):
    public = BEFORE.replace("127.0.0.1:10026", "10026")

    assert "error: 10026 relays mail for anyone" in said(public, settings=BEFORE_QUEUE)


def test_access_actions_that_are_lost_before_the_queue_are_named(said, tmp_path):
    (table := tmp_path / "access").write_text("# a DISCARD\nhold.example REJECT No hold\n")
    main = f"smtpd_recipient_restrictions = check_sender_access texthash:{table}"
    assert said(BEFORE, main, BEFORE_QUEUE) == ""

    table.write_text("pest.example DISCARD\nodd.example hold for a look\n")
    report = said(BEFORE, main, BEFORE_QUEUE)

    assert f"ignores DISCARD and HOLD in texthash:{table}" in report
    remedy = re.search(r"-o \S+(?=, or)", report)[0]
    assert said(BEFORE.replace("-o smtpd_sender_restrictions=", remedy), main, BEFORE_QUEUE) == ""
    assert said(AFTER, main) == ""


def test_milter_that_only_a_chrooted_service_can_reach_is_reported(said, tmp_path):
    (tmp_path / "opendkim.sock").touch()
    main = f"queue_directory = {tmp_path}\nsmtpd_milters = local:/opendkim.sock"

    assert said(AFTER, main) == ""
    assert "chroot column in master.cf to y" in said(AFTER.replace("   y   ", "   n   "), main)


def test_transport_that_connects_from_a_public_address_is_an_error(said):
    public = "inet_interfaces = 192.0.2.1"
    released = AFTER.replace("bind_address=127.0.0.1", "bind_address=")
    to_lmtp = f"{public}\nvirtual_transport = lmtp:inet:127.0.0.1:10024"
    lmtp = "smtp: {listen: null}\nlmtp: {listen: '127.0.0.1:10024'}"

    assert "from 192.0.2.1, and is turned away" in said(released, public)
    assert "-o lmtp_bind_address=127.0.0.1" in said("lmtp unix - - y - - lmtp\n", to_lmtp, lmtp)
    assert said(AFTER, public) == said(released, f"{public}, 127.0.0.1") == ""
    assert said(released, public, "allowed_networks: [192.0.2.0/24]") == ""


def test_filter_named_by_a_host_name_must_not_bounce(said):
    by_name = AFTER.replace("[127.0.0.1]", "[filter]")

    assert said(by_name) == ""
    assert "error: mail bounces whenever" in said(without("-o soft_bounce=yes", by_name))


def test_results_must_be_removed_for_a_milter_but_not_from_a_policy_service(said):
    trust = "trust: {authserv_id: mx.example.com}"
    policy = "smtpd_recipient_restrictions = check_policy_service unix:private/spf"
    checks = Path(os.environ["MAIL_CONFIG"], "header_checks")
    checks.write_text("/^Authentication-Results:.*mx.example.com/ IGNORE\n")
    removal = f"header_checks = regexp:{checks}\n"

    assert "error: anyone can write" in said(PLAIN_SMTP, MILTER, f"{WITH_MILTER}\n{trust}")
    assert said(PLAIN_SMTP, MILTER + removal, f"{WITH_MILTER}\n{trust}") == ""
    assert "of your policy service" in said(AFTER, removal + policy, trust)
    assert said(AFTER, policy, trust) == said(AFTER, removal, trust) == ""


def test_pipe_back_through_sendmail_is_reported(said):
    pipe = """spamd-pipe unix - n n - 10 pipe
      user=nobody argv=/usr/local/bin/spamd-filter filter -- /usr/sbin/sendmail -G -i\n"""

    report = said(PLAIN_SMTP + pipe, f"non_{SIGNER}", "smtp: {listen: null}")

    assert report.startswith("error: the transport spamd-pipe hands mail back through sendmail")


def test_filter_that_catches_outgoing_mail_is_reported(said):
    assert "the mail that this host sends" in said(AFTER, FILTER_IN_MAIN)


def test_missing_way_back_is_an_error(said):
    assert "takes mail back on 127.0.0.1:10026" in said(AFTER.replace(":10026", ":10036"))


def test_transport_that_is_missing_or_unfit_is_reported(said):
    assert "transport scan, which master.cf lacks" in said(AFTER.replace("=spamd:", "=scan:"))
    assert "must speak SMTP" in said(AFTER.replace(" smtp\n", " lmtp\n"))
    assert "client and queue id" in said(without("-o smtp_send_xforward_command=yes", AFTER))


@pytest.mark.parametrize("limit", [0, 300_000_000])
def test_size_limit_above_ours_is_reported(said, limit):
    assert "raise limits.message_bytes" in said(AFTER, f"message_size_limit = {limit}")


@pytest.mark.parametrize("option", ["-o message_size_limit=0 ", "-o cleanup_service_name="])
def test_way_back_that_leaves_no_room_for_our_fields_is_reported(said, option):
    assert "mail near the size limit" in said(without(option, AFTER))


def test_aliases_must_be_expanded_exactly_once(said):
    assert "twice" in said(without("no_address_mappings,", AFTER))
    assert "neither" in said(AFTER, "receive_override_options = no_address_mappings")


def test_postfix_that_gives_up_before_our_deadline_is_reported(said):
    assert "arrive twice" in said(BEFORE, "smtpd_proxy_timeout = 1m", BEFORE_QUEUE)
    assert said(BEFORE, "smtpd_proxy_timeout = 2m", BEFORE_QUEUE) == ""


def test_milter_socket_outside_the_chroot_is_an_error(said):
    def with_socket(theirs, ours):
        return said(PLAIN_SMTP, f"smtpd_milters = unix:{theirs}", f"milter: {{listen: {ours}}}")

    assert "is chrooted" in with_socket("/run/spamd/milter", "'unix:/run/spamd/milter'")
    assert with_socket("spamd/milter", "'unix:/var/spool/postfix/spamd/milter'") == ""


def test_milter_with_options_of_its_own_is_recognised(said):
    main = "smtpd_milters = inet:localhost:8891, { inet:localhost:10027, default_action=accept }"

    assert said(PLAIN_SMTP, main, WITH_MILTER) == ""


def test_milter_and_proxy_together_are_reported(said):
    assert "to spamd twice" in said(AFTER, MILTER, WITH_MILTER)


@pytest.mark.parametrize("line", ["this is no setting", "message_size_limit = 25M"])
def test_settings_that_postfix_cannot_read_are_an_error(said, line):
    with pytest.raises(SpamdError, match="Postfix cannot read"):
        said(AFTER, line)


@pytest.mark.parametrize(
    ("milter", "holds_mail_up"),
    [("inet:127.0.0.1:10028", True), ("{ inet:127.0.0.1:10028, default_action = accept }", False)],
)
def test_the_watcher_must_let_mail_pass_while_spamd_is_down(said, milter, holds_mail_up):
    submission = "submission inet n - y - - smtpd -o smtpd_milters=$watcher\n"

    found = said(
        AFTER + submission, f"watcher = {milter}", "submission: {listen: 'localhost:10028'}"
    )

    assert ("users cannot send through submission" in found) == holds_mail_up
