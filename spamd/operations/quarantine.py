"""Look through the quarantine, and release a message to those it was meant for."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

import msgspec

from spamd import __version__
from spamd.delivery.commands import address_in
from spamd.delivery.next_hop import NextHop
from spamd.delivery.quarantine import Held, NotHeld, Quarantine
from spamd.delivery.relay import Relay
from spamd.delivery.replies import Refused, RelayError
from spamd.errors import SpamdError
from spamd.filtering.decision import SPAM_POINTS
from spamd.filtering.marks import OUR_FIELD
from spamd.filtering.users import user_of
from spamd.mail.editing import Edits, edit, is_verdict_field
from spamd.settings.schema import Settings


class Release(NamedTuple):
    raw: bytes
    served: list[str]
    refused: dict[str, str]
    """Those for whom the message stays in quarantine, each with the next hop's reason."""


def list_held(settings: Settings, user: str | None, complain: Callable[[str], None]) -> list[Held]:
    """Oldest first. A damaged file gets a complaint, and does not hide the others."""
    quarantine, found = Quarantine(settings), []
    for id in quarantine.ids():
        try:
            with suppress(NotHeld):  # released since the folder was read
                found.append(quarantine.label(id))
        except SpamdError as error:
            complain(str(error))
    if user is not None:
        mailbox = user_of(user, settings.users)
        found = [h for h in found if mailbox in (user_of(r, settings.users) for r in h.recipients)]
    return sorted(found, key=lambda held: held.time)


def release(settings: Settings, id: str) -> Release:
    """Send a message on, past the filter. Raises SpamdError if nobody got it."""
    quarantine = Quarantine(settings)
    with quarantine.claim(id) as (held, raw):
        refused = asyncio.run(_send(settings, held, raw))
        waiting = [command for command in held.rcpts if command in refused]
        if len(waiting) == len(held.rcpts):
            raise SpamdError(f"{id} stays in quarantine: {refused[waiting[0]]}")
        if waiting:
            quarantine.hold(msgspec.structs.replace(held, rcpts=waiting), raw)
        else:
            quarantine.delete(id)
    served = [address_in(command) or "" for command in held.rcpts if command not in refused]
    return Release(raw, served, {address_in(c) or "": why for c, why in refused.items()})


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
                sent = await relay.send(accepted, edit(raw, _released(held)), deadline)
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


def _released(held: Held) -> Edits:
    """Fields by which no rule files the message as junk again."""
    status = f"No, score=0.0 required={SPAM_POINTS:.1f} tests=RELEASED version={__version__}"
    summary = f"{held.probability:.4f}; verdict=ham; id={held.id}; rule=released"
    fields = [("X-Spam-Status", status), ("X-Spam-Level", ""), (OUR_FIELD, summary)]
    return Edits(add=fields, remove=is_verdict_field)
