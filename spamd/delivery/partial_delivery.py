"""Notes of who already has their copy of a message that failed midway.

SMTP has one reply for all recipients, so the mail server will retry them all, perhaps with another
worker. A note is named after the whole envelope, the queue id and every byte of the message, and
is good for one retry only: a message that merely looks the same still reaches everyone. Losing a
note costs a duplicate, never a message, so notes are not synced.
"""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from spamd.files import replacing
from spamd.filtering.envelope import Envelope

KEEP_SECONDS = 7 * 86_400  # Postfix gives up after five days


class PartialDelivery:
    """The note for one message."""

    def __init__(self, state_dir: Path, envelope: Envelope, raw: bytes) -> None:
        names = [envelope.queue_id or "", envelope.sender, *sorted(envelope.recipients), "\n"]
        digest = xxh3_128("\0".join(names).encode(errors="surrogateescape"))
        digest.update(raw)
        self._path = state_dir / "served" / digest.hexdigest()

    def take(self) -> set[str]:
        """Return who has a copy, and remove the note. Of two workers, only one is told."""
        try:
            served = set(json.loads(self._path.read_bytes()))
            self._path.unlink()
        except (OSError, ValueError):
            return set()
        return served

    def save(self, served: Collection[str]) -> None:
        with replacing(self._path, durable=False) as file:
            file.write(json.dumps(list(served)).encode())
        for note in self._path.parent.iterdir():
            with suppress(FileNotFoundError):
                if note.stat().st_mtime < time.time() - KEEP_SECONDS:
                    note.unlink()
