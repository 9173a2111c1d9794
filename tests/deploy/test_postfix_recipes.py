"""The shipped Postfix lines on sites that already have a signer, a chroot or a public address."""

import re
import shlex
import subprocess
import sys

import pytest

from spamd.files import shipped
from tests.support.next_hop import NextHop
from tests.support.opendkim import OpenDkim
from tests.support.postfix import OUTSIDER, Postfix
from tests.support.programs import free_port, require, require_root, wait_until
from tests.support.proxy import HAM, REJECTING, SPAM

DOCS = shipped("deploy").parent / "docs"
FROM_US = b"From: head@example.net\r\nSubject: Pay this\r\n\r\nToday, please.\r\n"
STAGES = ["after-queue", "before-queue"]


@pytest.mark.parametrize("stage", STAGES)
def test_signer_in_the_chroot_signs_our_mail_and_only_verifies_an_outsiders(site, stage):
    site.configure(smtp={"stage": stage}).serve()
    main = "smtpd_milters = local:/opendkim.sock\nnon_smtpd_milters = $smtpd_milters"
    postfix = Postfix.filtering(site, main=main)

    with OpenDkim("example.net", path=postfix.folder / "queue" / "opendkim.sock"), postfix:
        # In turn, since each takes over the connection that the one before left in the pool.
        clients = [OUTSIDER, "127.0.0.1", OUTSIDER]
        forged, ours, again = (postfix.deliver(FROM_US, client=c)[0].headers for c in clients)

    assert "d=example.net" in ours["DKIM-Signature"]
    assert forged["DKIM-Signature"] is again["DKIM-Signature"] is None
    assert "dkim=none" in forged["Authentication-Results"]
    assert forged["X-Spam-Probability"]


def test_mail_with_no_known_client_is_not_signed_before_the_queue(site):
    site.configure(smtp={"stage": "before-queue"}).serve()

    with (
        OpenDkim("example.net") as signer,
        Postfix.filtering(site, main=f"smtpd_milters = {signer.milter}") as postfix,
    ):
        postfix.deliver(FROM_US)
        [delivery] = postfix.deliver(FROM_US, port=site.smtp_port)

    assert "DKIM-Signature" not in delivery.headers


def test_access_table_on_the_way_back_discards_by_the_real_client(site):
    site.configure(smtp={"stage": "before-queue"}).serve()
    postfix = Postfix.filtering(site)
    table = f"check_client_access,inline:{{{OUTSIDER}=DISCARD}}"
    postfix.edit("-P", f"127.0.0.1:{site.next_hop_port}/inet/smtpd_client_restrictions={table}")

    with postfix:
        assert postfix.deliver(HAM, client=OUTSIDER) == []
        assert len(postfix.deliver(HAM)) == 1


@pytest.mark.parametrize("xforward", ["yes", "no"])
def test_wrong_stage_behind_a_content_filter_quarantines_and_never_bounces(site, xforward):
    postfix = Postfix.filtering(site)
    postfix.edit(
        "-P", f"spamd/unix/smtp_send_xforward_command={xforward}", "spamd/unix/soft_bounce=no"
    )
    site.configure(smtp={"stage": "before-queue"}, policy=REJECTING).serve()

    with postfix:
        assert postfix.deliver(SPAM) == []

    assert len(site.json("quarantine", "list")) == 1


def test_mail_waits_while_the_filters_name_does_not_resolve(site):
    postfix = Postfix.filtering(site, main="smtp_host_lookup = native", hosts_file_only=True)
    postfix.edit("-P", f"127.0.0.1:{postfix.port}/inet/content_filter=spamd:[stopped]:10025")

    with postfix:
        postfix.send(HAM)

        wait_until(lambda: "status=" in postfix.log, "an attempt")
        assert "unable to look up host" in wait_until(postfix.deferred, "a deferral", 10)[0]
        assert postfix.mailboxes.accepted == []


def test_guides_remedy_for_a_loop_leaves_waiting_spam_to_the_filter(site):
    [remedy] = re.findall(r"(?m)^postqueue .*postsuper.*", (DOCS / "postfix.md").read_text())
    with Postfix.filtering(site) as postfix:
        site.configure(smtp={"next_hop": f"127.0.0.1:{postfix.port}"}).serve()
        postfix.send(HAM)
        assert "Mail loops through the spam filter" in wait_until(postfix.deferred)[0]
        site.stop()
        postfix.send(SPAM)
        wait_until(lambda: len(postfix.deferred()) == 2, "the spam to wait too")
        site.configure(smtp={"next_hop": f"127.0.0.1:{site.next_hop_port}"}).serve()

        environment = {"MAIL_CONFIG": postfix.config, "PATH": "/usr/sbin:/usr/bin"}
        subprocess.run(remedy, shell=True, env=environment, check=True)
        postfix.run("postkick", "public", "pickup", "W")
        postfix.retry()

        flags = {
            d.headers["Subject"]: d.headers["X-Spam-Flag"] for d in postfix.mailboxes.wait_for(2)
        }
    assert flags == {"Lunch": None, "Offer": "YES"}


def test_postfix_with_one_public_address_reaches_the_filter(pytestconfig):
    ip = require("ip", "iproute2")
    require_root("network namespace")
    script = (
        f"{ip} link set lo up && {ip} address add 192.0.2.1 dev lo && "
        f"{shlex.quote(sys.executable)} -m pytest -q {__file__} -o python_functions=in_namespace"
    )

    done = subprocess.run(
        ["unshare", "--net", "sh", "-c", script], cwd=pytestconfig.rootpath, capture_output=True
    )

    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("lines", ["after-queue.master.cf", "lmtp.main.cf"])
def in_namespace_mail_is_filtered(site, lines):
    """Run by the test above, where loopback also carries 192.0.2.1."""
    ports = {10024: free_port(), 10025: site.smtp_port, 10026: site.next_hop_port}
    main = "inet_interfaces = 192.0.2.1\nvirtual_mailbox_domains = example.org"
    with NextHop(lmtp=True) as store, Postfix(lines, ports, main=main) as postfix:
        lmtp = {"listen": f"127.0.0.1:{ports[10024]}", "next_hop": f"127.0.0.1:{store.port}"}
        site.configure(lmtp=lmtp).serve()

        postfix.send(SPAM, ["user@example.org" if "lmtp" in lines else "user@example.net"])

        [delivery] = wait_until(lambda: store.accepted + postfix.mailboxes.accepted, "mail", 20)
    assert delivery.headers["X-Spam-Flag"] == "YES"


def test_in_an_emergency_the_way_back_takes_the_filters_port_and_queued_mail_flows(site):
    with Postfix.filtering(site) as postfix:
        postfix.send(HAM)
        wait_until(lambda: "status=deferred" in postfix.log, "a deferral")
        master = postfix.config / "master.cf"
        master.write_text(
            master.read_text().replace(f":{site.next_hop_port}", f":{site.smtp_port}")
        )

        postfix.stop()
        postfix.start().retry()
        postfix.wait_until_empty()

        assert [each.headers["X-Spam-Status"] for each in postfix.mailboxes.accepted] == [None]
