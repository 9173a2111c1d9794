"""The SMTP or LMTP proxy on the test's own event loop, and a client that shows the wire.

It starts in a millisecond and lets a test break any stage. Without a model, GTUBE is the only spam.
"""

import asyncio
import re

from spamd.filtering.pipeline import Pipeline
from spamd.filtering.precedence import decide
from spamd.protocols.service import Service
from spamd.protocols.smtp.adapter import LmtpAdapter, SmtpAdapter
from tests.support.daemon import GTUBE
from tests.support.next_hop import NextHop

HAM = b"From: sender@example.org\r\nSubject: Lunch\r\n\r\nNoon at the usual place?\r\n"
SPAM = b"From: sender@example.org\r\nSubject: Offer\r\n\r\n" + GTUBE + b"\r\n"
SENDER = "sender@example.org"
USER = "user@example.net"
REJECTING = {"threshold": 0.9, "reject_threshold": 0.99}


def screener(settings):
    pipeline = Pipeline.open(settings)

    async def screen(raw, envelope):
        return decide(await pipeline.gather(pipeline.analyse(raw, envelope)))

    return screen


def without_our_fields(message):
    head, blank, body = message.partition(b"\r\n\r\n")
    return re.sub(rb"(?m)^X-Spam-.*\n", b"", head + blank) + body


def stuffed(message):
    return (b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


def codes(replies):
    return [int(reply[:3]) for reply in replies]


async def eventually(condition, timeout=60):
    """Like `wait_until`, but the proxy runs meanwhile."""
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.005)


class Client:
    """`await Client.connect(port)`. Replies are whole texts; `codes` makes numbers of them."""

    def __init__(self, reader, writer, is_lmtp):
        self._reader, self.writer, self._is_lmtp = reader, writer, is_lmtp
        self.write, self.close = writer.write, writer.close

    @classmethod
    async def connect(cls, port, hello="EHLO"):
        client = cls(*await asyncio.open_connection("127.0.0.1", port), hello == "LHLO")
        client.greeting = await client.reply()
        client.offer = hello and (await client.say(f"{hello} client.example.org"))[0]
        return client

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    async def reply(self):
        """Empty once the server has hung up."""
        lines = [await self._reader.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(await self._reader.readline())
        return b"".join(lines).decode(errors="surrogateescape").removesuffix("\r\n")

    async def replies(self, count):
        return [await self.reply() for _ in range(count)]

    async def say(self, *commands):
        """Send the commands in one write."""
        self.write("".join(c + "\r\n" for c in commands).encode(errors="surrogateescape"))
        return await self.replies(len(commands))

    async def begin(self, to=(USER,), queue_id=None):
        """Up to DATA, pipelined as by Postfix. Returns the replies to MAIL, each RCPT and DATA."""
        xforward = [f"XFORWARD IDENT={queue_id}"] if queue_id else []
        envelope = [f"MAIL FROM:<{SENDER}>", *(f"RCPT TO:<{address}>" for address in to), "DATA"]
        return (await self.say(*xforward, *envelope))[len(xforward) :]

    async def send(self, message, to=(USER,), queue_id=None):
        """The reply that settles each recipient."""
        _, *replies, go_ahead = await self.begin(to, queue_id)
        if not go_ahead.startswith("354"):
            await self.say("RSET")
            return replies
        self.write(stuffed(message))
        shared = None if self._is_lmtp else await self.reply()
        return [(shared or await self.reply()) if r.startswith("2") else r for r in replies]


class Proxy:
    """`async with Proxy(site) as proxy:` listens where the site would, before a next hop."""

    def __init__(self, site, *, lmtp=False, **next_hop_options):
        self.site, self.port, self._is_lmtp = site, site.smtp_port, lmtp
        site.configure(lmtp={"next_hop": f"127.0.0.1:{site.next_hop_port}"})
        self.next_hop = NextHop(site.next_hop_port, lmtp=lmtp, **next_hop_options)
        self.service = Service(site.settings, screener(site.settings))
        self._clients = []

    async def __aenter__(self):
        self.next_hop.start()
        self._adapter = (LmtpAdapter if self._is_lmtp else SmtpAdapter)(self.service)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._adapter.session, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        for client in self._clients:
            client.writer.transport.abort()
        self.next_hop.stop()
        await self.idle()
        self._server.close()
        self._adapter.close()
        assert self.service.reserve(self.service.settings.limits.bytes_in_flight), "a leak"

    def configure(self, **settings):
        """As a reload would."""
        self.service.settings = self.site.configure(**settings).settings
        self.service.screen = screener(self.service.settings)
        return self

    async def client(self, *, greet=True):
        hello = "LHLO" if self._is_lmtp else "EHLO"
        self._clients.append(client := await Client.connect(self.port, hello if greet else None))
        return client

    async def send(self, message, to=(USER,), queue_id=None):
        """The code that settles each recipient, on a new connection."""
        with await self.client() as client:
            return codes(await client.send(message, to, queue_id))

    async def idle(self):
        """Wait until every session has ended and cleaned up."""
        await eventually(lambda: not self.service.sessions)
        await asyncio.sleep(0.005)
