"""Each user's correspondents and sent mail, as the learner publishes them: one small file a user.

A file is read when its user gets mail, so no process holds those of idle users. After a head come
the sorted 64-bit keys of addresses and messages, and then a line for each correspondent's domain.
"""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

from spamd.files import replacing
from spamd.filtering.envelope import split_address
from spamd.mail.addresses import registered_domain
from spamd.mail.disguises import domain_key

_HEAD = struct.Struct("=q?7xQ")  # a stamp of what the file was made from, is_watched, how many keys
_MOST_ALIKE = 100  # bounds the work for one message, however large the book
_RESCUED = "rescued"


def mailbox_of(address: str) -> str:
    """Spell a correspondent's address in one way. Help desks vary the `+detail` of theirs."""
    local_part, domain = split_address(address)
    return f"{local_part.partition('+')[0] or local_part}@{domain}"


def key_of(*parts: object) -> int:
    """Hash the parts. The hash is a strong one, since a collision would earn a stranger trust."""
    text = "\0".join(map(str, parts)).encode(errors="replace")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


def message_key(message_id: str) -> int:
    """Hash a Message-ID, with or without its brackets and any comment beside them."""
    return key_of((message_id.partition("<")[2] or message_id).partition(">")[0].strip())


class AddressBook:
    """Takes an address as `mailbox_of` spells it, and a message as its `message_key`."""

    def __init__(self, data: bytes) -> None:
        self.stamp, self.is_watched, count = _HEAD.unpack_from(data)
        """A user is watched if their mail is noted as it goes out, and not later from a folder."""
        self._data, self._domains_at = data, _HEAD.size + 8 * count
        self._keys = memoryview(data)[_HEAD.size : self._domains_at].cast("q")

    def knows(self, address: str) -> bool:
        return self._has(key_of(address))

    def has_rescued(self, address: str) -> bool:
        return self._has(key_of(_RESCUED, address))

    def has_sent(self, message: int, to: str = "") -> bool:
        """Say whether the user sent this message `to` an address, or else to anyone."""
        return self._has(key_of(message, to))

    def domains_like(self, domain: str) -> set[str]:
        """Return the correspondents' domains that may be one slip from this registered domain."""
        key = domain_key(domain)
        name, dot, suffix = key.partition(".")
        half = max((len(name) - 1) // 2, 2)  # a slip leaves the start or the end as it was
        pieces = f"\n{key} ", f"\n{name[:half]}", f"{name[-half:]}{dot}{suffix} "
        return {found for piece in pieces for found in islice(self._domains(piece), _MOST_ALIKE)}

    def _has(self, key: int) -> bool:
        place = bisect_left(self._keys, key)
        return place < len(self._keys) and self._keys[place] == key

    def _domains(self, in_key: str) -> Iterator[str]:
        wanted, at = in_key.encode(errors="replace"), self._domains_at
        while (at := self._data.find(wanted, at)) >= 0:
            start = self._data.index(b" ", at) + 1
            at = self._data.index(b"\n", start)
            yield self._data[start:at].decode()


class AddressBooks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, user: str) -> AddressBook | None:
        try:
            # Every recipient of every message comes here, and pathlib would double the cost.
            with open(f"{self.folder}/{_file_name(user)}", "rb", 0) as file:  # noqa: PTH123
                data = file.read()
            return AddressBook(data) if data.endswith(b"\n") else None
        except (OSError, struct.error, TypeError):  # none, or one that a power cut has torn
            return None

    def write(
        self,
        user: str,
        stamp: int,
        known: Collection[str],
        sent: Iterable[tuple[int, str]],
        is_watched: bool,
        rescued: Iterable[str] = (),
    ) -> None:
        """`sent` has a message and an address for each copy that the user sent."""
        keys = {*map(key_of, known), *(key_of(_RESCUED, address) for address in rescued)}
        for message, address in sent:
            keys.add(key_of(message, ""))
            if address in known:
                keys.add(key_of(message, address))
        domains = {registered_domain(address.rpartition("@")[2]) for address in known}
        lines = (f"{domain_key(domain)} {domain}" for domain in domains)
        text = "".join(f"\n{line}" for line in lines if len(line.split()) == 2) + "\n"
        with replacing(self.folder / _file_name(user), durable=False) as file:
            file.write(
                _HEAD.pack(stamp, is_watched, len(keys)) + array("q", sorted(keys)) + text.encode()
            )

    def keep_only(self, users: Iterable[str]) -> None:
        wanted = set(map(_file_name, users))
        for path in self.folder.glob("*.book"):
            if path.name not in wanted:
                path.unlink(missing_ok=True)


def _file_name(user: str) -> str:
    return blake2b(user.encode(errors="replace"), digest_size=16).hexdigest() + ".book"
