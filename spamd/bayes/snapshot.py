"""The model as files that workers map into memory and share: a base, and an overlay of changes.

Each file appears whole or not at all. A reader that finds a bad one keeps the model that it has.
"""

import mmap
import struct
from pathlib import Path

import msgspec
import numpy as np

from spamd.bayes.model import Model, Summary
from spamd.bayes.table import (
    ROW,
    HashedTable,
    PerfectHash,
    Rows,
    SortedTable,
    Table,
    bucket_count,
    slot_count,
)
from spamd.bayes.tokens import Ids
from spamd.errors import SpamdError, describe
from spamd.files import replacing

BASE = "base"
OVERLAY = "overlay"

_FORMAT = b"spamd snapshot 4"
# The format, and the hash's size and seed. Then come the rows, the multipliers and the summary.
_HEAD = struct.Struct("<16sQQ")  # as long as a row, so that no row lies across two cache lines
_OFTEN = 255  # pruning tells no higher counts apart

_Stamp = tuple[int, int, int] | None


class SnapshotError(SpamdError):
    """A snapshot file cannot be used."""


def write_base(folder: Path, model: Model, token_limit: int) -> None:
    """Publish `model`, without its rarest tokens if it has more than `token_limit`."""
    table = SortedTable(model.rows()) if model.overlay else model.base
    if len(table) > token_limit:
        table = HashedTable.of(table, _commonest(table, token_limit))
    _write(folder / BASE, table, model.summary)
    (folder / OVERLAY).unlink(missing_ok=True)


def write_overlay(folder: Path, changed_rows: Rows, summary: Summary) -> None:
    """Publish all rows that changed since the base of the same `base_generation` was written."""
    _write(folder / OVERLAY, SortedTable(changed_rows), summary)


class SnapshotReader:
    def __init__(self, folder: Path) -> None:
        self._paths = folder / BASE, folder / OVERLAY
        self._stamps: list[_Stamp] = [None, None]
        self.base: Model | None = None  # without the overlay
        self.model: Model | None = None

    def refresh(self) -> bool:
        """Take up a newly published model, if there is one. Costs two `stat` calls if not."""
        try:
            stamps = [_stamp(path) for path in self._paths]
            if stamps == self._stamps:
                return False
            # Mapping the same base again would make every worker fault all its pages in again.
            base = self.base if stamps[0] == self._stamps[0] else _read(self._paths[0])
            overlay = _read(self._paths[1])
        except OSError as error:
            raise SnapshotError(describe(error)) from error
        self._stamps, self.base = stamps, base
        if base is None:
            return False
        if overlay and _follows(overlay.summary, base.summary):
            base = Model(overlay.summary, base.base, overlay.base)
        self.model = base
        return True


def _follows(overlay: Summary, base: Summary) -> bool:
    return overlay.base_generation == base.base_generation and overlay.generation >= base.generation


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _commonest(table: Table, limit: int) -> Ids:
    """The `limit` tokens that most lessons held; among equals, an even sample of every kind."""
    sums = (np.minimum(page["spam"] + page["ham"], _OFTEN) for page in table.pages())
    seen = np.concatenate([part.astype(np.uint8) for part in sums])
    least = int(np.sort(seen, kind="stable")[-limit])
    is_kept = seen > least
    ties = (seen == least).nonzero()[0]
    room = limit - np.count_nonzero(is_kept)
    is_kept[ties[np.arange(room) * len(ties) // room]] = True
    return table.ids().compress(is_kept)


def _write(path: Path, table: Table, summary: Summary) -> None:
    if not isinstance(table, HashedTable):
        table = HashedTable.of(table, table.ids())
    with replacing(path) as file:
        file.write(_HEAD.pack(_FORMAT, len(table), table.hashing.seed))
        file.write(table.rows.data)
        file.write(table.hashing.multipliers.data)
        file.write(msgspec.json.encode(summary))


def _read(path: Path) -> Model | None:
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        written_as, size, seed = _HEAD.unpack_from(data)
        if written_as != _FORMAT:
            raise SnapshotError(f"{path} is not a model of this version; run `spamd retrain`")
        rows = np.frombuffer(data, ROW, slot_count(size), _HEAD.size)
        multipliers = np.frombuffer(data, "<u4", bucket_count(size), _HEAD.size + rows.nbytes)
        end = _HEAD.size + rows.nbytes + multipliers.nbytes
        table = HashedTable(rows, PerfectHash(size, seed, multipliers))
        return Model(msgspec.json.decode(data[end:], type=Summary), table)
    except FileNotFoundError:
        return None
    except (ValueError, OverflowError, struct.error, msgspec.DecodeError):
        raise SnapshotError(f"{path} is cut short or damaged; run `spamd retrain`") from None
