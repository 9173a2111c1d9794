"""Talk to the spamc listener: through Debian's spamc, or byte by byte."""

import socket
import subprocess

from tests.support.programs import require


def spamc(site, *flags, stdin=b"", port=None):
    port = port or site.settings.spamc.listen.port
    command = [require("spamc", "spamc"), "-F", "/dev/null", "-d", "127.0.0.1", "-p", str(port)]
    command += ["--connect-retries", "1", "--retry-sleep", "0", *flags]
    return subprocess.run(command, input=stdin, capture_output=True)


def request(verb, message=b"", *fields, version="1.5"):
    lines = [f"{verb} SPAMC/{version}", *fields, f"Content-length: {len(message)}", "", ""]
    return "\r\n".join(lines).encode() + message


def connect(site):
    return socket.create_connection(("127.0.0.1", site.settings.spamc.listen.port), 60)


def read_reply(connection):
    with connection.makefile("rb") as reply:
        return reply.read()


def ask(site, data):
    with connect(site) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return read_reply(connection)
