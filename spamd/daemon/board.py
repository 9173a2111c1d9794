"""What the supervisor and its children share: a slot of memory each, and the standing orders."""

import ctypes
import mmap
import pickle
import time
from pathlib import Path
from typing import NamedTuple

from spamd.files import replacing
from spamd.settings.schema import Settings


class Slot(ctypes.Structure):
    """Written by one child, read by all."""

    _fields_ = (
        ("heartbeat", ctypes.c_double),  # on the monotonic clock
        ("ready", ctypes.c_bool),
        ("connections", ctypes.c_uint32),
        ("analysing", ctypes.c_uint64),  # the mark of the message in hand, or 0
    )

    def beat(self) -> None:
        self.heartbeat = time.monotonic()

    def clear(self) -> None:
        self.ready, self.connections, self.analysing = False, 0, 0


class Orders(NamedTuple):
    settings: Settings
    reloads: int = 0
    suspects: tuple[int, ...] = ()
    """Marks of the messages that a worker was analysing when it died."""


class Board:
    """Made before the first fork."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.learner, self.web, *self.workers = (
            Slot.from_buffer(mmap.mmap(-1, ctypes.sizeof(Slot)))
            for _ in range(settings.workers + 2)
        )
        self.learner_succeeded_at = ctypes.c_double.from_buffer(mmap.mmap(-1, 8))
        self.orders = Orders(settings)
        self._file = folder / "orders"
        self._posted = ctypes.c_uint64.from_buffer(mmap.mmap(-1, 8))
        self._seen = 0

    @property
    def settings(self) -> Settings:
        return self.orders.settings

    def post(self, orders: Orders) -> None:
        """For the supervisor."""
        with replacing(self._file, durable=False) as file:
            pickle.dump(orders, file)
        self.orders = orders
        self._seen = self._posted.value = self._seen + 1

    def read_news(self) -> bool:
        """For a child: take up any new orders. Says whether the settings were reloaded."""
        if self._seen == self._posted.value:
            return False
        self._seen = self._posted.value
        news: Orders = pickle.loads(self._file.read_bytes())
        before, self.orders = self.orders, news
        return news.reloads != before.reloads
