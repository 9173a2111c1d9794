"""Look through the quarantine, and release a message to those it was meant for."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

import msgspec

from spamd.delivery.commands import address_in
from spamd.delivery.connection import Refused, RelayError
from spamd.delivery.next_hop import NextHop
from spamd.delivery.quarantine import Held, NotHeld, Quarantine
from spamd.delivery.relay import Relay
from spamd.errors import SpamdError, describe
from spamd.filtering.envelope import user_of
from spamd.filtering.marks import edits_for_release
from spamd.learning.queue import queue_lessons
from spamd.mail.editing import edit
from spamd.settings.schema import Settings

TEACHER = "quarantine"


class Release(NamedTuple):
    served: list[str]
    refused: list[str]
    """Those for whom the message stays in quarantine."""
    learned: bool
    problems: list[str]
    """What went wrong although the message was delivered, a line each."""


def read_label(quarantine: Quarantine, id: str, complain: Callable[[str], None]) -> Held | None:
    """For listings: a damaged file gets a complaint, and does not hide the others."""
    try:
        return quarantine.label(id)
    except NotHeld:  # released since the folder was read
        return None
    except SpamdError as error:
        complain(str(error))
        return None


def list_held(settings: Settings, user: str | None, complain: Callable[[str], None]) -> list[Held]:
    """Oldest first."""
    quarantine = Quarantine(settings)
    found = [held for id in quarantine.ids() if (held := read_label(quarantine, id, complain))]
    if user is not None:
        mailbox = user_of(user, settings.users)
        found = [h for h in found if mailbox in (user_of(r, settings.users) for r in h.recipients)]
    return sorted(found, key=lambda held: held.time)


def release(settings: Settings, id: str, *, learn: bool = True) -> Release:
    """Send a message on, past the filter, and learn it as ham. SpamdError if nobody got it."""
    quarantine = Quarantine(settings)
    with quarantine.claim(id) as (held, raw):
        reasons = asyncio.run(_send(settings, held, raw))
        served = [address_in(command) or "" for command in held.rcpts if command not in reasons]
        if not served:
            raise SpamdError(f"{id} stays in quarantine: {reasons[held.rcpts[0]]}")
        refused = {address_in(command) or "": why for command, why in reasons.items()}
        problems = [f"{id} stays held for {to}: {why}" for to, why in refused.items()]
        try:
            _keep_for(list(reasons), quarantine, held, raw)
        except OSError as error:
            problems.append(
                f"{id} is delivered but still held for everyone, so another release would send "
                f"a second copy: {describe(error)}"
            )
    if learn:
        try:
            queue_lessons(settings, [raw], "ham", None, TEACHER)
        except OSError as error:
            learn = False
            problems.append(f"{id} is delivered but not learned: {describe(error)}")
    return Release(served, list(refused), learn, problems)


def _keep_for(rcpts: list[str], quarantine: Quarantine, held: Held, raw: bytes) -> None:
    with suppress(NotHeld):
        if rcpts and held.id in quarantine:  # it may have been deleted or expired meanwhile
            quarantine.hold(msgspec.structs.replace(held, rcpts=rcpts), raw)
        else:
            quarantine.delete(held.id)


async def _send(settings: Settings, held: Held, raw: bytes) -> dict[str, str]:
    """Returns the reason for each RCPT command whose recipient did not get the message."""
    deadline = monotonic() + settings.limits.reply_seconds
    replies, failure = {}, ""
    with (
        closing(NextHop(settings, held.dialect)) as next_hop,
        closing(Relay(next_hop, held.mail, held.xforward)) as relay,
    ):
        try:
            offered = zip(held.rcpts, await relay.offer(list(held.rcpts), deadline), strict=True)
            replies = {command: reply for command, reply in offered if not reply.ok}
            if accepted := relay.recipients:
                edits = edits_for_release(held.id, held.probability, settings)
                sent = await relay.send(accepted, edit(raw, edits), deadline)
                replies.update(zip(accepted, sent, strict=True))
        except Refused as error:
            failure = f"answered {error.reply}"
        except RelayError as error:
            replies.update(zip(relay.recipients, error.replies, strict=False))
            failure = f"{error}; release it again when the mail server is up"
    return {
        command: f"{next_hop} " + (f"answered {reply}" if reply else failure)
        for command in held.rcpts
        if not ((reply := replies.get(command)) and reply.ok)
    }
