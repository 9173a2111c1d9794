"""A worker process: it speaks the mail protocols and scores from the snapshot, never from SQL."""

import asyncio
import signal
import socket
import time
from contextlib import suppress

import uvloop

from spamd import metrics
from spamd.daemon.acceptor import Acceptor
from spamd.daemon.shared_state import SharedState, Slot
from spamd.daemon.watchdog import Watchdog
from spamd.errors import SpamdError, describe
from spamd.filtering.pipeline import Pipeline
from spamd.filtering.published import Published
from spamd.logs import log
from spamd.protocols.milter.adapter import MilterAdapter
from spamd.protocols.milter.watcher import WatcherAdapter
from spamd.protocols.service import Adapter, Service
from spamd.protocols.smtp.adapter import LmtpAdapter, SmtpAdapter
from spamd.protocols.spamc.adapter import LocalAdapter, SpamcAdapter

TICK_SECONDS = 0.25
ADAPTERS: dict[str, type[Adapter]] = {
    "smtp": SmtpAdapter,
    "lmtp": LmtpAdapter,
    "milter": MilterAdapter,
    "submission": WatcherAdapter,
    "spamc": SpamcAdapter,
    "local": LocalAdapter,
}


def run(shared: SharedState, slot: Slot, listeners: dict[str, socket.socket]) -> None:
    uvloop.run(Worker(shared, slot).serve(listeners))


class Worker:
    def __init__(self, shared: SharedState, slot: Slot) -> None:
        self._shared, self._slot = shared, slot
        self._published = Published(shared.settings)
        self._problem: str | None = None
        self._watchdog = Watchdog(Pipeline(shared.settings, self._published), shared, slot)
        self._service = Service(shared.settings, self._watchdog.screen)

    async def serve(self, listeners: dict[str, socket.socket]) -> None:
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        acceptor = Acceptor(self._service, self._shared, self._slot)
        adapters = {name: ADAPTERS[name](self._service) for name in listeners}
        for name, listener in listeners.items():
            acceptor.listen(listener, adapters[name])
        while not stopping.is_set():
            self._tick()
            acceptor.count_connections()
            self._slot.ready = True
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), TICK_SECONDS)

        self._slot.ready = False
        await acceptor.close()
        await self._finish_mail()
        for adapter in adapters.values():
            adapter.close()
        self._service.recorder.flush()

    def _tick(self) -> None:
        self._slot.beat()
        self._service.recorder.flush()
        if self._shared.refresh():
            self._adopt_settings()
        self._refresh_model()

    def _adopt_settings(self) -> None:
        settings = self._shared.settings
        self._watchdog.pipeline = Pipeline(settings, self._published)
        self._service.settings = self._service.recorder.settings = settings
        log.info("reloaded", process="worker")

    def _refresh_model(self) -> None:
        """Whatever is wrong with a new snapshot, the last good one stays in use."""
        try:
            self._published.refresh()
        except (SpamdError, OSError) as error:
            if self._problem != describe(error):
                metrics.ERRORS["snapshot"].inc()
                log.error("snapshot_unreadable", problem=describe(error))
            self._problem = describe(error)
        else:
            self._problem = None

    async def _finish_mail(self) -> None:
        deadline = time.monotonic() + self._service.settings.limits.reply_seconds
        for session in list(self._service.sessions):
            session.wind_down()
        while self._service.sessions and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
