"""Tell from a file's first bytes whether it is mail, compressed, or something we cannot read."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BufferedReader
from itertools import chain
from typing import NamedTuple

import zstandard

BLOCK_BYTES = 64 * 1024
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, gzip.BadGzipFile)


class Obstacle(NamedTuple):
    reason: str
    remedy: str | None = None


_FROM_DOVECOT = "read it over IMAP: spamd learn --mailboxes imaps://LOGIN@HOST"
_FROM_OUTLOOK = "save the mail as .eml or mbox files"
_OBSTACLES = [
    (rb"CRYPTED\x03\x07", Obstacle("encrypted by Dovecot", _FROM_DOVECOT)),
    (rb"Dovecot-LZ4\r\*\x9b\xc5", Obstacle("compressed with Dovecot's lz4", _FROM_DOVECOT)),
    (rb"[12] M[0-9a-f]+ C[0-9a-f]+\n", Obstacle("in Dovecot's dbox format", _FROM_DOVECOT)),
    (
        rb"-----BEGIN (?:PGP MESSAGE|AGE ENCRYPTED)|age-encryption\.org/|Salted__",
        Obstacle("encrypted", "decrypt it first"),
    ),
    (rb"\x04\x22\x4d\x18", Obstacle("compressed with lz4", "expand it with `lz4 -d`")),
    (rb"\xd0\xcf\x11\xe0|!BDN", Obstacle("an Outlook or Office file", _FROM_OUTLOOK)),
    (
        rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]",
        Obstacle("an archive", "unpack it first"),
    ),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", Obstacle("a picture, not mail")),
    (rb"%PDF-", Obstacle("a PDF file, not mail")),
    (rb"\s*+\Z", Obstacle("empty")),
]
_SURELY_MAIL = re.compile(rb"From |[A-Za-z][\w-]{1,60}:[ \t]")
_CONTROLS = re.compile(rb"[\x00-\x08\x10-\x1a\x1c-\x1f]")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def is_surely_mail(start: bytes) -> bool:
    return _SURELY_MAIL.match(start) is not None


def find_obstacle(start: bytes) -> Obstacle | None:
    """Why content that starts so cannot be read. Any text is mail, with or without a header."""
    if is_surely_mail(start):
        return None
    for magic, obstacle in _OBSTACLES:
        if re.match(magic, start, re.DOTALL):
            return obstacle
    sample = start[:1024]
    if b"\0" in sample or len(_CONTROLS.findall(sample)) > 2 + len(sample) // 50:
        return Obstacle("binary data, not mail")
    return None


def open_untouched(path: str, flags: int) -> int:
    """Open a file and leave its access time, by which shells and mail programs see new mail."""
    try:
        return os.open(path, flags | os.O_NOATIME)
    except PermissionError:  # only its owner and root may ask for that
        return os.open(path, flags)


def read_blocks(file: BufferedReader) -> tuple[bytes, Iterator[bytes]]:
    """A file's first block, and all its blocks: expanded, and in UTF-8 if they were in UTF-16."""
    magic = file.peek(6)
    expand = next((way for start, way in _EXPANDERS.items() if re.match(start, magic)), _blocks)
    blocks = expand(file)
    first = next(blocks, b"")
    if first.startswith(_UTF_16):
        blocks = map(str.encode, codecs.iterdecode(chain([first], blocks), "utf-16", "replace"))
        first = next(blocks, b"")
    return first, chain([first], blocks)


def _blocks(file: BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")


def _zstd_blocks(file: BufferedReader) -> Iterator[bytes]:
    # The library's own reader takes a file that is cut short for a whole one. This way cannot
    # limit its output, so it is fed little: 512 bytes expand to 16 MiB at most.
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    while data := frame.unused_data or file.read(512):
        if frame.eof:
            frame = decompressor.decompressobj()
        if block := frame.decompress(data):
            yield block
    if not frame.eof:
        raise EOFError


_EXPANDERS: dict[bytes, Callable[[BufferedReader], Iterator[bytes]]] = {
    rb"\x1f\x8b": lambda file: _blocks(gzip.GzipFile(fileobj=file)),
    rb"BZh[1-9]": lambda file: _blocks(bz2.BZ2File(file)),
    rb"\xfd7zXZ\x00": lambda file: _blocks(lzma.LZMAFile(file)),  # noqa: SIM115 - the caller closes
    rb"\x28\xb5\x2f\xfd": _zstd_blocks,
}
