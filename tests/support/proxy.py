"""The SMTP or LMTP proxy in a thread of the test's own process, and a client that shows the wire.

It starts in a millisecond and lets a test break any stage. Without a model, GTUBE is the only spam.
"""

import asyncio
import re
import socket
import threading

import uvloop

from spamd.filtering.pipeline import Pipeline
from spamd.protocols.service import Service
from spamd.protocols.smtp.adapter import LmtpAdapter, SmtpAdapter
from tests.support.daemon import GTUBE
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

HAM = b"From: sender@example.org\r\nSubject: Lunch\r\n\r\nNoon at the usual place?\r\n"
SPAM = b"From: sender@example.org\r\nSubject: Offer\r\n\r\n" + GTUBE + b"\r\n"
SENDER = "sender@example.org"
USER = "user@example.net"
REJECTING = {"threshold": 0.9, "reject_threshold": 0.99}


def without_our_fields(message):
    head, blank, body = message.partition(b"\r\n\r\n")
    return re.sub(rb"(?m)^X-Spam-.*\n", b"", head + blank) + body


def stuffed(message):
    return (b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


def codes(replies):
    return [int(reply[:3]) for reply in replies]


class Client:
    """Replies are whole texts; `codes` makes numbers of them."""

    def __init__(self, port, hello="EHLO"):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._lines = self.socket.makefile("rb")
        self._is_lmtp = hello == "LHLO"
        self.greeting = self.reply()
        self.offer = hello and self.say(f"{hello} client.example.org")[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._lines.close()
        self.socket.close()

    def reply(self):
        """Empty once the server has hung up."""
        lines = [self._lines.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._lines.readline())
        return b"".join(lines).decode(errors="surrogateescape").removesuffix("\r\n")

    def say(self, *commands):
        """Send the commands in one write."""
        self.socket.sendall("".join(c + "\r\n" for c in commands).encode(errors="surrogateescape"))
        return [self.reply() for _ in commands]

    def begin(self, to=(USER,), queue_id=None):
        """Up to DATA, pipelined as by Postfix. Returns the replies to MAIL, each RCPT and DATA."""
        xforward = [f"XFORWARD IDENT={queue_id}"] if queue_id else []
        envelope = [f"MAIL FROM:<{SENDER}>", *(f"RCPT TO:<{address}>" for address in to), "DATA"]
        return self.say(*xforward, *envelope)[len(xforward) :]

    def send(self, message, to=(USER,), queue_id=None):
        """The reply that settles each recipient."""
        _, *replies, go_ahead = self.begin(to, queue_id)
        if not go_ahead.startswith("354"):
            self.say("RSET")
            return replies
        self.socket.sendall(stuffed(message))
        shared = None if self._is_lmtp else self.reply()
        return [(shared or self.reply()) if r.startswith("2") else r for r in replies]


class Proxy:
    """`with Proxy(site) as proxy:` listens where the site would, with a next hop behind it."""

    def __init__(self, site, *, lmtp=False, **next_hop_options):
        self.site, self.port, self._is_lmtp = site, site.smtp_port, lmtp
        site.configure(lmtp={"next_hop": f"127.0.0.1:{site.next_hop_port}"})
        self.next_hop = NextHop(site.next_hop_port, lmtp=lmtp, **next_hop_options)
        self.service = Service(site.settings, Pipeline.open(site.settings).screen)
        self.loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever)
        self._clients = []

    def __enter__(self):
        self.next_hop.start()
        self._thread.start()
        self._adapter = (LmtpAdapter if self._is_lmtp else SmtpAdapter)(self.service)
        self._server = self._run(
            self.loop.create_server(self._adapter.session, "127.0.0.1", self.port)
        )
        return self

    def __exit__(self, *_):
        try:
            for client in self._clients:
                client.close()
            self.next_hop.stop()
            wait_until(lambda: not self.service.sessions, "the sessions to end")
            self.call(self._server.close)
            self.call(self._adapter.close)
            assert self.service.reserve(self.service.settings.limits.bytes_in_flight), "a leak"
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()

    def configure(self, **settings):
        """As a reload would."""
        self.service.settings = self.site.configure(**settings).settings
        self.service.screen = Pipeline.open(self.service.settings).screen
        return self

    def client(self, *, greet=True):
        hello = "LHLO" if self._is_lmtp else "EHLO"
        self._clients.append(client := Client(self.port, hello if greet else None))
        return client

    def send(self, message, to=(USER,), queue_id=None):
        """The code that settles each recipient, on a new connection."""
        with self.client() as client:
            return codes(client.send(message, to, queue_id))

    def call(self, function):
        """Run a function in the proxy's thread."""

        async def call():
            return function()

        return self._run(call())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)
