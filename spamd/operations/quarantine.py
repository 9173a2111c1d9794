"""Look through the quarantine, and release or delete what it holds. None of this needs a database.

Opened for a user, it holds only their mail and names no other recipient, and what they release or
delete stays held for the others.
"""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from spamd.delivery.commands import address_in, xforward_value
from spamd.delivery.connection import Refused, RelayError, Reply
from spamd.delivery.next_hop import NextHop
from spamd.delivery.quarantine import Held, NotHeld, Quarantine
from spamd.delivery.relay import Relay
from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import Envelope, user_of
from spamd.filtering.marks import edits_for_release
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.precedence import decide
from spamd.history.recorder import CLUES, Fate, record_fate
from spamd.history.search import Kept
from spamd.history.terms import read_term, searchable
from spamd.learning.queue import queue_lessons
from spamd.mail.editing import edit
from spamd.mail.extract import Extract
from spamd.settings.schema import Settings
from spamd.text import folded

TEACHER = "quarantine"
ENVELOPE_SECONDS = 15  # someone is waiting, and giving up before the content does no harm
BATCH_BYTES = 64 * 2**20  # of released mail that waits in memory to be learned


class Release(Struct):
    """What came of releasing one message."""

    id: str
    subject: str = ""
    served: list[str] = []
    refused: list[str] = []
    """Those for whom the message stays in quarantine."""
    may_have_arrived: bool = False
    """The next hop was sent the message, and gave no answer for some of `refused`."""
    is_gone: bool = False
    """It was not held when its turn came."""
    learned: bool = False
    problems: list[str] = []


class HeldPage(NamedTuple):
    found: list[Held]
    """Newest first."""
    resume: str | None
    """The `before` of the next page."""
    total: int
    """Of all pages."""


class _Keys(Struct, gc=False):
    """What a held message is found by."""

    id: str
    names: tuple[str, ...]  # its own id, the queue id and the Message-ID
    senders: tuple[str, ...]
    users: tuple[str, ...]
    text: str


class HeldIndex:
    """Remembers what each held message is found by, so that a search opens no file."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._quarantine = settings, Quarantine(settings)
        self._keys: dict[str, _Keys] = {}
        self._lock = threading.Lock()

    def refresh(self) -> list[_Keys]:
        """Read the labels that are new. Returns the keys of all messages, newest first."""
        with self._lock:
            present = set(self._quarantine.ids())
            for id in self._keys.keys() - present:
                del self._keys[id]
            for held in self._quarantine.labels(sorted(present - self._keys.keys())):
                self._keys[held.id] = self._keys_of(held)
            return sorted(self._keys.values(), key=lambda keys: keys.id, reverse=True)

    def forget(self, id: str) -> None:
        """Have a label read again, since it has lost a recipient."""
        with self._lock:
            self._keys.pop(id, None)

    def _keys_of(self, held: Held) -> _Keys:
        def mailboxes(*addresses: str) -> tuple[str, ...]:
            return tuple(
                {sys.intern(user_of(one, self._settings.users)) for one in addresses if one}
            )

        return _Keys(
            held.id,
            (held.id, xforward_value(held.xforward, "IDENT") or "", held.message_id),
            mailboxes(held.sender, held.author),
            mailboxes(*held.recipients),
            searchable(held.subject, held.author_name, held.author, held.sender),
        )


class HeldMail:
    def __init__(self, settings: Settings, user: str | None = None) -> None:
        self._settings, self._quarantine = settings, Quarantine(settings)
        self._user = None if user is None else self._mailbox(user)

    def all(self, term: str = "") -> list[Held]:
        """Read every matching label, oldest first. A damaged file is among them, and says so."""
        if term:
            return self.page(HeldIndex(self._settings), term, None, sys.maxsize).found[::-1]
        labels = map(self._own_part, self._quarantine.labels(self._quarantine.ids()))
        return sorted(filter(None, labels), key=lambda held: held.time)

    def page(self, index: HeldIndex, term: str, before: str | None, limit: int) -> HeldPage:
        matches = index.refresh()
        if self._user is not None:
            matches = [keys for keys in matches if self._user in keys.users]
        if term.strip():
            matches = self._matching(matches, term)
        total, found = len(matches), list[Held]()
        for held in self._quarantine.labels(k.id for k in matches if not before or k.id < before):
            if not (own := self._own_part(held)):
                index.forget(held.id)
                total -= 1
            elif len(found) == limit:
                return HeldPage(found, found[-1].id, total)
            else:
                found.append(own)
        return HeldPage(found, None, total)

    def label(self, id: str) -> Held:
        """A user gets the same error for another's message as for one that is gone."""
        with suppress(NotHeld):
            if own := self._own_part(self._quarantine.label(id)):
                return own
        raise NotHeld(id, self._user)

    def read(self, id: str) -> tuple[Held, bytes]:
        own = self.label(id)
        if own.damage:
            raise SpamdError(own.damage)
        return own, self._quarantine.read(id)[1]

    def explain(self, id: str, pipeline: Pipeline) -> tuple[Held, Kept]:
        """Return a message's label, and its text with the words that count today."""
        held, raw = self.read(id)
        screening = decide(pipeline.analyse(raw, Envelope()))
        kept = Kept(screening.extract or Extract(), pipeline.explain(screening, CLUES).clues)
        return held, kept.shown_to(self._user)

    def delete(self, id: str, by: str) -> Held:
        """Delete a message for good, and return its label."""
        own = self.label(id)
        if self._user is None:
            self._quarantine.delete(id)
        else:
            with self._quarantine.claim(id) as (held, raw):
                self._quarantine.drop_recipients(held, raw, own.rcpts)
        record_fate(self._settings, Fate.DELETED, [(id, own.recipients)], by)
        return own

    def clear(self, by: str) -> int:
        """Delete every message, and return how many there were."""
        found = self.all()
        for held in found:
            with suppress(NotHeld):
                self.delete(held.id, by)
        return len(found)

    def release(
        self,
        ids: Iterable[str],
        by: str,
        *,
        learn: bool = True,
        progress: Callable[[Release], None] = lambda _: None,
    ) -> list[Release]:
        """Send messages on, past the filter, and teach them as one batch of ham.

        Whatever goes wrong is among a release's problems. Once the next hop has failed to answer,
        the rest are not tried.
        """
        releases = [Release(id) for id in dict.fromkeys(ids)]
        batch: list[tuple[Release, bytes]] = []
        failure = None
        try:
            for release in releases:
                try:
                    release.subject = self.label(release.id).subject
                    if failure:
                        raise SpamdError(f"{release.id} was not tried, since {failure}")
                    raw, failure = self._release(release, by)
                    if learn and release.served:
                        batch.append((release, raw))
                except (SpamdError, OSError) as error:
                    release.is_gone = isinstance(error, NotHeld)
                    release.problems.append(describe(error))
                progress(release)
                if sum(len(raw) for _, raw in batch) > BATCH_BYTES:
                    self._teach(batch)
        finally:
            self._teach(batch)
        return releases

    def _release(self, release: Release, by: str) -> tuple[bytes, str | None]:
        """Fill in `release`. Returns the message, and why the next hop is not worth another try."""
        id = release.id
        with self._quarantine.claim(id) as (held, raw):
            if not (own := self._own_part(held)):
                raise NotHeld(id, self._user)
            if own.damage:
                raise SpamdError(own.damage)
            sent = asyncio.run(_send(self._settings, own, raw))
            done, unconfirmed = [], []
            for command, to in zip(own.rcpts, own.recipients, strict=True):
                reply = sent.replies.get(command)
                if reply and reply.ok:
                    done.append(command)
                    release.served.append(to)
                    continue
                release.refused.append(to)
                if reply:
                    problem = f"{id} stays in quarantine for {to}: {sent.hop} answered {reply}"
                elif command in sent.unanswered:
                    unconfirmed.append(to)
                    problem = (
                        f"{id} may have been delivered to {to}: {sent.failure} after it was sent "
                        "the message; it stays in quarantine, so ask before you release it again"
                    )
                else:
                    problem = f"{id} stays in quarantine for {to}: {sent.failure}"
                release.problems.append(problem)
            release.may_have_arrived = bool(unconfirmed)
            try:
                self._quarantine.drop_recipients(held, raw, done)
            except OSError as error:
                release.problems.append(
                    f"{id} is delivered but still held for everyone, so another release would "
                    f"send a second copy: {describe(error)}"
                )
        for fate, recipients in ((Fate.RELEASED, release.served), (Fate.UNCONFIRMED, unconfirmed)):
            if recipients:
                record_fate(self._settings, fate, [(id, recipients)], by)
        return raw, sent.failure

    def _teach(self, batch: list[tuple[Release, bytes]]) -> None:
        """Queue the batch and empty it. What a user releases is their lesson, not the site's."""
        try:
            if batch:
                queue_lessons(self._settings, [raw for _, raw in batch], "ham", self._user, TEACHER)
            for release, _ in batch:
                release.learned = True
        except OSError as error:
            for release, _ in batch:
                release.problems.append(
                    f"{release.id} is delivered but not learned: {describe(error)}"
                )
        batch.clear()

    def _matching(self, found: list[_Keys], text: str) -> list[_Keys]:
        """Take a term as the history does."""
        term = read_term(text)
        if not term.whole:
            return found
        if named := [keys for keys in found if term.whole in keys.names]:
            return named
        if not term.addresses and (named := self._naming(found, term.whole)):
            return named
        for address in term.addresses:
            found = self._naming(found, address)
        # Only the postmaster may ask by a part of a recipient, such as their domain.
        everyone = {user for keys in found for user in keys.users} if self._user is None else ()
        for word in term.words:
            users = {user for user in everyone if word in folded(user)}
            found = [
                keys for keys in found if word in keys.text or not users.isdisjoint(keys.users)
            ]
        return found

    def _naming(self, found: list[_Keys], address: str) -> list[_Keys]:
        mailbox = self._mailbox(address)
        may_ask = self._user in (None, mailbox)  # a user may not learn who else it is held for
        return [k for k in found if mailbox in k.senders or (may_ask and mailbox in k.users)]

    def _own_part(self, held: Held) -> Held | None:
        if self._user is None:
            return held
        own = [c for c in held.rcpts if self._mailbox(address_in(c) or "") == self._user]
        damage = held.damage and "this message is damaged, and can only be deleted"
        return replace(held, rcpts=own, damage=damage) if own else None

    def _mailbox(self, address: str) -> str:
        return user_of(address, self._settings.users)


class _Sent(Struct):
    hop: str
    replies: dict[str, Reply] = {}
    """For each RCPT command, the last word on it."""
    unanswered: list[str] = []
    failure: str | None = None


async def _send(settings: Settings, held: Held, raw: bytes) -> _Sent:
    patience = settings.limits.reply_seconds
    with (
        closing(NextHop(settings, held.dialect)) as next_hop,
        closing(Relay(next_hop, held.mail, held.xforward)) as relay,
    ):
        sent = _Sent(str(next_hop))

        def content() -> Iterator[bytes | memoryview]:
            yield from edit(raw, edits_for_release(held.id, held.probability, settings))
            sent.unanswered = relay.recipients  # all that is left to go is the final dot

        try:
            offered = await relay.offer(
                list(held.rcpts), monotonic() + min(patience, ENVELOPE_SECONDS)
            )
            sent.replies = {
                c: reply for c, reply in zip(held.rcpts, offered, strict=True) if not reply.ok
            }
            if accepted := relay.recipients:
                replies = await relay.send(accepted, content(), monotonic() + patience)
                sent.replies.update(zip(accepted, replies, strict=True))
        except Refused as error:
            sent.replies = dict.fromkeys(held.rcpts, error.reply) | sent.replies
        except RelayError as error:
            sent.replies.update(zip(relay.recipients, error.replies, strict=False))
            sent.failure = f"{next_hop} {error}"
    return sent
