"""Teach the mail that reaches a trap address as spam.

Anyone can write to a trap, so its lessons are kept as that address's own, and reach the site's
model only through vetting, which bounds their share. The mail itself is filtered like any other.
"""

import asyncio
import time

from spamd.errors import describe
from spamd.filtering.decision import Decision, Verdict
from spamd.filtering.envelope import Envelope, user_of
from spamd.learning.lesson import TRAPS
from spamd.learning.queue import queue_lessons
from spamd.logs import log
from spamd.settings.schema import Settings

LESSONS_A_DAY = 100  # from each worker, so that a flood fills neither the queue nor the ledger
_DAY = 86_400


def trap_users(settings: Settings) -> set[str]:
    return {user_of(address, settings.users) for address in settings.learning.trap_addresses}


class Traps:
    def __init__(self) -> None:
        self._allowance, self._counted_at = float(LESSONS_A_DAY), time.monotonic()

    def catch(self, settings: Settings, raw: bytes, envelope: Envelope, decision: Decision) -> None:
        """Queue the message in the background, if it went to a trap and nothing vouches for it."""
        if not (traps := trap_users(settings)):
            return
        # A bounce to a trap answers a forgery, and looks just like one that a user needs.
        is_vouched_for = decision.rule and decision.rule.rule.verdict is Verdict.HAM
        if is_vouched_for or not envelope.sender or decision.verdict is Verdict.UNSCORED:
            return
        caught = traps.intersection(user_of(each, settings.users) for each in decision.recipients)
        if caught and self._has_allowance():
            asyncio.get_running_loop().run_in_executor(None, _queue, settings, raw, min(caught))

    def _has_allowance(self) -> bool:
        before, self._counted_at = self._counted_at, time.monotonic()
        earned = LESSONS_A_DAY * (self._counted_at - before) / _DAY
        self._allowance = min(self._allowance + earned, LESSONS_A_DAY)
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True


def _queue(settings: Settings, raw: bytes, trap: str) -> None:
    try:
        queue_lessons(settings, [raw], "spam", trap, TRAPS)
    except OSError as error:
        log.warning("trap_lesson_dropped", problem=describe(error))
