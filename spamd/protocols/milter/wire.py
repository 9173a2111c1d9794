"""Milter packets: a four-byte length, a command letter and data. Does no I/O.

The protocol has no RFC. Names in capitals are those of libmilter's `mfdef.h` and `mfapi.h`.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

VERSION = 6
LARGEST_PACKET = 1024 * 1024  # the most that libmilter can agree to

_ADDHDRS, _CHGHDRS, _SETSYMLIST = 0x01, 0x10, 0x100
_NOHELO, _NOBODY, _NOEOH, _NOUNKNOWN, _NODATA = 0x02, 0x10, 0x40, 0x100, 0x200
_HDR_LEADSPC = 0x100000
_NO_REPLY = {
    b"L": 0x80,
    b"C": 0x1000,
    b"H": 0x2000,
    b"M": 0x4000,
    b"R": 0x8000,
    b"T": 0x10000,
    b"U": 0x20000,
    b"N": 0x40000,
    b"B": 0x80000,
}
STEPS = frozenset(_NO_REPLY)
"""The commands that lead up to the end of a message."""
_WANTED = _NOHELO | _NOEOH | _NOUNKNOWN | _NODATA | _HDR_LEADSPC | sum(_NO_REPLY.values())

# Asked for by stage (MAIL, end of message), so that a site's own macro lists cannot hide them.
_MACROS = b"\0\0\0\x02{auth_authen}\0" + b"\0\0\0\x05i\0"

_REPEATED_MACROS = {b"DL", b"DB"}  # Postfix sends them again before each field and chunk

_WORD = struct.Struct("!I")
_OPTIONS = struct.Struct("!III")


class ProtocolError(Exception):
    """The peer is no mail server that we can talk to."""


def packet(command: bytes, data: bytes = b"") -> bytes:
    return _WORD.pack(len(data) + 1) + command + data


CONTINUE, TEMPFAIL = packet(b"c"), packet(b"t")


def smtp_reply(text: str) -> bytes:
    return packet(b"y", text.encode() + b"\0")


def insert_field(name: bytes, value: bytes) -> bytes:
    """Put a field on top of the header."""
    return packet(b"i", _WORD.pack(0) + name + b"\0" + value + b"\0")


def change_field(name: bytes, index: int, value: bytes) -> bytes:
    """Change the `index`th field of that name, counted from 1. An empty value deletes it."""
    return packet(b"m", _WORD.pack(index) + name + b"\0" + value + b"\0")


class Terms(NamedTuple):
    """What was agreed with the mail server."""

    reply: bytes
    awaited: frozenset[bytes]
    """The steps at which the server waits for a reply all the same."""
    space: bytes
    """What the server leaves out between a field's colon and its value, and puts back itself."""


def negotiate(offer: bytes, wants_body: bool = True) -> Terms:
    """Do without every step and reply that the server can spare: a message is one round trip."""
    if len(offer) < _OPTIONS.size:
        raise ProtocolError("the negotiation is cut short")
    version, actions, options = _OPTIONS.unpack_from(offer)
    if version < 2 or ~actions & (_ADDHDRS | _CHGHDRS):
        raise ProtocolError("the server cannot change header fields; set milter_protocol = 6")
    actions &= _ADDHDRS | _CHGHDRS | _SETSYMLIST
    options &= _WANTED if wants_body else _WANTED | _NOBODY
    agreed = _OPTIONS.pack(min(version, VERSION), actions, options)
    return Terms(
        reply=packet(b"O", agreed + _MACROS if actions & _SETSYMLIST else agreed),
        awaited=frozenset(step for step, flag in _NO_REPLY.items() if not options & flag),
        space=b"" if options & _HDR_LEADSPC else b" ",
    )


class PacketReader:
    def __init__(self) -> None:
        self.unfinished = bytearray()
        self._needed = 0

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The command and data of each packet that is now complete, but for repeated macros."""
        if self.unfinished:
            self.unfinished += data
            if len(self.unfinished) < self._needed:
                return
            data = bytes(self.unfinished)
        start, size, length = 0, len(data), 0
        while start + 4 <= size:
            (length,) = _WORD.unpack_from(data, start)
            if not 0 < length <= LARGEST_PACKET:
                raise ProtocolError(f"a packet claims {length:,} bytes; is it a milter client?")
            if (end := start + 4 + length) > size:
                break
            if data[start + 4 : start + 6] not in _REPEATED_MACROS:
                yield data[start + 4 : start + 5], data[start + 5 : end]
            start, length = end, 0
        self.unfinished, self._needed = bytearray(data[start:]), 4 + length
