"""The header checks of docs/postfix.md in a real Postfix, with a checker's milter ahead of ours."""

import re
import threading
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from spamd.demo import sample
from spamd.protocols.milter import wire
from tests.support.mail_user import public_folder, public_site
from tests.support.postfix import Postfix
from tests.support.programs import free_port

PASS = b" mx.example.com; dmarc=pass header.from=partner.example"
SPAM = re.sub(rb"(?m)^From: .*\r", b"From: offers@partner.example\r", sample.spam(100))
GENUINE = b"Keywords: genuine\r\n"


class Checker(BaseRequestHandler):
    """Vouches for genuine mail, and adds nothing to the rest."""

    def handle(self):
        packets, results = wire.PacketReader(), b""
        while received := self.request.recv(65536):
            for command, data in packets.feed(received):
                if command == b"O":
                    self.request.sendall(wire.negotiate(data).reply)
                elif command == b"L" and b"genuine" in data:
                    results = wire.insert_field(b"Authentication-Results", PASS)
                elif command == b"E":
                    self.request.sendall(results + wire.CONTINUE)
                    results = b""


@pytest.fixture(scope="module", params=["milter", "after-queue"])
def postfix(request, trained_state):
    advice = (Path(__file__).parents[3] / "docs" / "postfix.md").read_text()
    main, checks = re.search(r"(?s)# main.cf\n(.*?)# /etc/\S+\n(.*?)```", advice).groups()
    trust = {"authserv_id": "mx.example.com", "allow_senders": ["partner.example"]}
    with (
        public_folder() as folder,
        public_site(trained_state, trust=trust) as site,
        ThreadingTCPServer(("127.0.0.1", port := free_port()), Checker) as checker,
    ):
        site.serve()
        threading.Thread(target=checker.serve_forever, daemon=True).start()
        (folder / "header_checks").write_text(checks)
        main = main.replace("/etc/postfix", str(folder)) + f"smtpd_milters = inet:127.0.0.1:{port}"
        if request.param == "milter":
            border = Postfix(main=f"{main} inet:{site.settings.milter.listen}")
        else:
            border = Postfix.filtering(site, main=main)
        with border:
            yield border
        checker.shutdown()


def test_the_sites_own_results_are_kept_and_believed(postfix):
    (delivery,) = postfix.deliver(GENUINE + SPAM)

    assert PASS in delivery.content
    assert "rule=allow-sender" in delivery.headers["X-Spam-Probability"]


@pytest.mark.parametrize(
    "forged",
    [
        b"Authentication-Results:" + PASS,
        b"authentication-results :" + PASS.upper(),
        b"Authentication-Results: (a;\r\n comment)\r\n" + PASS,
        b"Authentication-Results:" + PASS.replace(b"mx.example.com", b'"mx.example.com"'),
    ],
    ids=["plain", "respelled", "folded", "quoted"],
)
def test_a_senders_copy_is_not_believed(postfix, forged):
    (delivery,) = postfix.deliver(forged + b"\r\n" + SPAM)

    assert delivery.headers["X-Spam-Flag"] == "YES"


def test_an_attached_message_keeps_its_results(postfix):
    attached = b"Authentication-Results:" + PASS + b"\r\n" + SPAM
    (delivery,) = postfix.deliver(b"Content-Type: message/rfc822\r\n\r\n" + attached)

    assert delivery.content.endswith(attached)
