"""A mail server's side of the milter protocol, for the dialogues that Postfix never holds."""

import re
import socket
import struct

POSTFIX_OFFER = (6, 0x1FF, 0x1FFFFF)
FINAL_REPLIES = b"actrdy"


def packet(command, data=b""):
    return struct.pack("!I", len(data) + 1) + command + data


def steps(raw, recipients=("office@example.com",)):
    """The packets of one message, from MAIL to the end of its body."""
    head, _, body = raw.partition(b"\r\n\r\n")
    fields = [field.partition(b":") for field in re.split(rb"\r\n(?![ \t])", head) if field]
    return [
        packet(b"M", b"<sender@example.org>\0"),
        *(packet(b"R", f"<{recipient}>\0".encode()) for recipient in recipients),
        *(packet(b"L", b"%b\0%b\0" % (n, v.replace(b"\r\n", b"\n"))) for n, _, v in fields),
        *(packet(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)),
    ]


def added(replies):
    """The fields that the replies insert."""
    inserted = (data[4:-1].decode().split("\0") for command, data in replies if command == b"i")
    return dict(inserted)


class MilterClient:
    def __init__(self, port, offer=POSTFIX_OFFER):
        self.socket = socket.create_connection(("127.0.0.1", port), 60)
        self._replies = self.socket.makefile("rb")
        if offer:
            self.send(packet(b"O", struct.pack("!III", *offer)))
            self.agreed = self.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def read(self):
        """The command and data of the next reply; None once the filter has hung up."""
        if not (length := self._replies.read(4)):
            return None
        reply = self._replies.read(int.from_bytes(length))
        return reply[:1], reply[1:]

    def end(self):
        """End the message. Returns the edits, and last the final reply."""
        self.send(packet(b"E"))
        replies = [self.read()]
        while replies[-1][0] not in FINAL_REPLIES:
            replies.append(self.read())
        return replies

    def filter(self, raw, **envelope):
        self.send(*steps(raw, **envelope))
        return self.end()
