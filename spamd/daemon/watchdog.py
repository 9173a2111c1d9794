"""Keep poison mail moving: a message that analysis cannot survive passes unscored.

An exception is caught, and a stall is interrupted by a timer. If native code crashes or hangs
instead, the supervisor finds the message's mark in the worker's slot. The worker may have died of
something else, so mail with that mark is tried in a fork, and spared only if the fork dies too.
"""

import asyncio
import signal
import sys
import time
from contextlib import suppress
from types import FrameType

from xxhash import xxh3_64_intdigest

from spamd import metrics
from spamd.daemon.shared_state import SharedState, Slot
from spamd.filtering.decision import Screening
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.precedence import Evidence, decide
from spamd.logs import log
from spamd.mail.header import EMPTY_LINE
from spamd.mail.pdf import PdfReader, PdfText, await_pdfs
from spamd.processes import ChildFailed, run_in_child

# A trial holds up the worker, so a failed one stands for this many times as long as it took.
RESPITE = 60


class Stalled(BaseException):
    """Analysis ran out of time. This is no Exception, so that no handler swallows it."""


class _PdfsWanted(BaseException):
    """Analysis is broken off until these files have been read, so that other mail need not wait."""

    def __init__(self, files: list[bytes]) -> None:
        self.files = files


class Watchdog:
    def __init__(self, pipeline: Pipeline, shared: SharedState, slot: Slot) -> None:
        self.pipeline, self._shared, self._slot = pipeline, shared, slot
        self._next_trials: dict[int, float] = {}  # by mark
        self._pdf_turn = asyncio.Lock()  # one child at a time bounds their memory
        signal.signal(signal.SIGALRM, self._interrupt)

    async def screen(self, raw: bytes, envelope: Envelope) -> Screening:
        """The pipeline's three steps. It never raises: what cannot be analysed is unscored."""
        mark = _mark(raw)
        try:
            if mark in self._shared.broadcast.suspects and self._is_poison(raw, envelope, mark):
                return self._unscored("poison", envelope)
            evidence = await self._analyse(raw, envelope, mark)
        except Stalled:
            return self._unscored("timeout", envelope)
        except Exception as error:
            return self._unscored("error", envelope, error)
        if evidence.score is None:
            metrics.UNSCORED["no_model"].inc()
        else:
            metrics.PROBABILITY.observe(evidence.score.probability)
        return decide(await self.pipeline.gather(evidence))

    async def _analyse(self, raw: bytes, envelope: Envelope, mark: int) -> Evidence:
        try:
            return self._timed(raw, envelope, mark, _ask_for_pdfs)
        except _PdfsWanted as wanted:
            async with self._pdf_turn:
                texts = await await_pdfs(wanted.files)
        return self._timed(raw, envelope, mark, lambda _: texts)

    def _is_poison(self, raw: bytes, envelope: Envelope, mark: int) -> bool:
        def analyse() -> None:
            with suppress(Exception):  # which the worker can catch for itself
                self.pipeline.analyse(raw, envelope)

        if (start := time.monotonic()) < self._next_trials.get(mark, 0):
            return True
        self._slot.beat()
        with suppress(ChildFailed):
            run_in_child(analyse, self._shared.settings.limits.analysis_seconds)
            return False
        self._next_trials[mark] = start + RESPITE * (time.monotonic() - start)
        return True

    def _timed(self, raw: bytes, envelope: Envelope, mark: int, pdfs: PdfReader) -> Evidence:
        self._slot.beat()
        self._slot.analysing = mark
        try:
            signal.setitimer(signal.ITIMER_REAL, self._shared.settings.limits.analysis_seconds)
            return self.pipeline.analyse(raw, envelope, pdfs)
        finally:
            self._slot.analysing = 0
            signal.setitimer(signal.ITIMER_REAL, 0)
            if not isinstance(sys.exception(), _PdfsWanted):  # which is analysed again
                metrics.SCAN_DURATION.observe(time.monotonic() - self._slot.heartbeat)

    def _interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._slot.analysing:
            self._slot.analysing = 0
            raise Stalled

    def _unscored(
        self, reason: str, envelope: Envelope, error: Exception | None = None
    ) -> Screening:
        screening = decide(self.pipeline.unscored(envelope))
        metrics.UNSCORED[reason].inc()
        log.error("unscored", reason=reason, id=screening.single.id, exception=error)
        return screening


def _ask_for_pdfs(files: list[bytes]) -> list[PdfText]:
    if files:
        raise _PdfsWanted(files)
    return []


def _mark(raw: bytes) -> int:
    """Hash the body alone, since a retry comes with new trace fields. Never returns 0."""
    body = EMPTY_LINE.search(raw)
    return xxh3_64_intdigest(memoryview(raw)[body.end() if body else 0 :]) | 1
