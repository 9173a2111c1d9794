"""Accept a worker's connections: from allowed networks, within the limit, and evenly spread.

Postfix opens a few connections and keeps them, so leaving each to whichever worker wakes first
would put most of the mail on one.
"""

import asyncio
import socket
from contextlib import suppress

from spamd.daemon.listeners import may_connect
from spamd.daemon.shared_state import SharedState, Slot
from spamd.errors import describe
from spamd.logs import log
from spamd.protocols.service import Adapter, Service

YIELD_SECONDS = 0.005  # a busier worker waits this long for an idler one to take a connection
SHORTAGE_SECONDS = 0.5  # the pause when there is no descriptor or memory for another connection


class Acceptor:
    def __init__(self, service: Service, shared: SharedState, slot: Slot) -> None:
        self._service, self._slot, self._workers = service, slot, shared.workers
        self._loop = asyncio.get_running_loop()
        self._adapters: dict[socket.socket, Adapter] = {}
        self._opening: dict[asyncio.Task[None], object] = {}  # and the session of each

    def listen(self, listener: socket.socket, adapter: Adapter) -> None:
        listener.setblocking(False)
        self._adapters[listener] = adapter
        self._loop.add_reader(listener, self._on_readable, listener)

    async def close(self) -> None:
        for listener in self._adapters:
            self._loop.remove_reader(listener)
            listener.close()
        self._adapters.clear()
        await asyncio.gather(*self._opening)

    def count_connections(self) -> int:
        sessions = self._service.sessions  # which a session joins a little before it is open
        count = len(sessions) + len({*self._opening.values()} - sessions)
        self._slot.connections = count
        return count

    def _on_readable(self, listener: socket.socket) -> None:
        mine = self.count_connections()
        if any(other.connections < mine and other.ready for other in self._workers):
            self._pause(listener, YIELD_SECONDS)
        else:
            self._accept(listener)

    def _pause(self, listener: socket.socket, seconds: float) -> None:
        self._loop.remove_reader(listener)
        self._loop.call_later(seconds, self._resume, listener)

    def _resume(self, listener: socket.socket) -> None:
        if listener in self._adapters:
            self._loop.add_reader(listener, self._on_readable, listener)
            self._accept(listener)

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, peer = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            self._service.defer("overload", problem=describe(error))
            self._pause(listener, SHORTAGE_SECONDS)
            return
        adapter, settings = self._adapters[listener], self._service.settings
        if isinstance(peer, tuple) and not may_connect(peer[0], settings):
            self._service.defer("network", client=peer[0], remedy="add it to allowed_networks")
            _refuse(connection, adapter)
        elif self.count_connections() >= settings.limits.connections:
            self._service.defer("overload", remedy="raise limits.connections")
            _refuse(connection, adapter)
        else:
            log.debug("connected", client=peer or "local")
            session = adapter.session()
            opening = self._loop.create_task(self._open(connection, session))
            self._opening[opening] = session
            opening.add_done_callback(self._opening.pop)
            self.count_connections()

    async def _open(self, connection: socket.socket, session: asyncio.Protocol) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: session, connection)
        except OSError:  # the client has gone already
            connection.close()


def _refuse(connection: socket.socket, adapter: Adapter) -> None:
    with connection, suppress(OSError):
        connection.send(adapter.refusal, socket.MSG_DONTWAIT)
