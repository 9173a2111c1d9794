import re
import socket

import pytest

from tests.support.programs import free_port


class Client:
    """Asks the daemon for verdicts over the spamc protocol, which needs no next hop."""

    def __init__(self, port):
        self.port = port

    def begin(self, message):
        """A connection on which all of a request but its last byte has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), 60)
        head = b"HEADERS SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % len(message)
        connection.sendall(head + message[:-1])
        return connection

    def finish(self, connection, message):
        """The verdict, or None if the connection was dropped."""
        with connection, connection.makefile("rb") as answer:
            connection.sendall(message[-1:])
            found = re.search(rb"verdict=(\w+)", answer.read())
        return found and found[1].decode()

    def verdict(self, message):
        return self.finish(self.begin(message), message)


@pytest.fixture
def client(site):
    port = free_port()
    site.configure(spamc={"listen": f"127.0.0.1:{port}"})
    return Client(port)
