"""A worker serves other mail while a child reads a PDF."""

import base64
import socket
import sys

from spamd.demo import sample
from tests.support.pdf import pdf
from tests.support.programs import free_port, wait_until
from tests.support.spamc import connect, read_reply, request

STUCK_DAEMON = """
import os, sys, time
from spamd.cli.main import main
from spamd.mail import pdf

def parse(data, sound=pdf._parse_pdf):
    if b"stuck" in data:
        os.write(2, b'{"event": "parsing"}\\n')
        while not os.path.exists(sys.argv[2] + ".go"):
            time.sleep(0.02)
    return sound(data)

pdf._parse_pdf, pdf.PDF_SECONDS = parse, %d
sys.exit(main())
"""


def serve(site, seconds):
    site = site.configure(spamc={"listen": f"127.0.0.1:{free_port()}"})
    site.serve([sys.executable, "-c", STUCK_DAEMON % seconds, "--config", site.file, "serve"])
    return site


def stuck_pdf() -> bytes:
    data = base64.encodebytes(pdf(["refund"]) + b"stuck")
    return b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n" + data


def send(connection, message):
    connection.sendall(request("CHECK", message))
    connection.shutdown(socket.SHUT_WR)


def verdict(connection) -> bytes:
    return read_reply(connection).splitlines()[1]


def test_other_mail_is_answered_while_a_pdf_is_read(trained_site):
    site = serve(trained_site, 600)
    with connect(site) as other, connect(site) as slow:
        send(slow, stuck_pdf())
        wait_until(lambda: site.events("parsing"))

        send(other, sample.spam(70))
        assert verdict(other).startswith(b"Spam: True")

        site.file.with_name(site.file.name + ".go").touch()
        assert verdict(slow).startswith(b"Spam: ")
    assert not site.events("unscored")


def test_mail_whose_pdf_hangs_is_scored_without_it(trained_site):
    site = serve(trained_site, 1)
    with connect(site) as slow:
        send(slow, stuck_pdf())

        assert verdict(slow).startswith(b"Spam: ")
    assert not site.events("unscored")
