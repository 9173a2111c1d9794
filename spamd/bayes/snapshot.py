"""The model as files that workers map into memory and share: a base, and an overlay of changes.

Each file appears whole or not at all. A reader that finds a bad one keeps the model that it has.
"""

import mmap
import struct
from pathlib import Path

import msgspec
import numpy as np

from spamd.bayes.model import Model, Summary
from spamd.bayes.table import ROW, Rows, Table
from spamd.errors import SpamdError, describe
from spamd.files import replacing

BASE = "base"
OVERLAY = "overlay"

_MAGIC = b"spamd-model"
_VERSION = 1
# Magic, version, number of rows, length of the summary. The rows and the summary follow.
_HEAD = struct.Struct("<12sIQQ")


class SnapshotError(SpamdError):
    """A snapshot file cannot be used."""


def write_base(folder: Path, model: Model, token_limit: int) -> None:
    """Publish `model`, without its rarest tokens if it has more than `token_limit`."""
    _write(folder / BASE, _commonest(model.rows(), token_limit), model.summary, durable=True)
    (folder / OVERLAY).unlink(missing_ok=True)


def write_overlay(folder: Path, changed_rows: Rows, summary: Summary) -> None:
    """Publish all rows that changed since the base of the same `base_generation` was written."""
    _write(folder / OVERLAY, Model.from_rows(changed_rows, summary).rows(), summary, durable=True)


class SnapshotReader:
    def __init__(self, folder: Path) -> None:
        self._paths = folder / BASE, folder / OVERLAY
        self._stamps: object = [None, None]
        self.model: Model | None = None

    def refresh(self) -> bool:
        """Take up a newly published model, if there is one. Costs two `stat` calls if not."""
        try:
            stamps = [_stamp(path) for path in self._paths]
            if stamps == self._stamps:
                return False
            base, overlay = map(_read, self._paths)
        except OSError as error:
            raise SnapshotError(describe(error)) from error
        self._stamps = stamps
        if base is None:
            return False
        if overlay and _follows(overlay.summary, base.summary):
            base = Model(overlay.summary, base.base, overlay.base)
        self.model = base
        return True


def _follows(overlay: Summary, base: Summary) -> bool:
    return overlay.base_generation == base.base_generation and overlay.generation >= base.generation


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _commonest(rows: Rows, limit: int) -> Rows:
    if len(rows) <= limit:
        return rows
    seen = rows["spam"] + rows["ham"]
    return rows[np.sort(np.argsort(~seen, kind="stable")[:limit])]


def _write(path: Path, rows: Rows, summary: Summary, durable: bool) -> None:
    packed = msgspec.json.encode(summary)
    with replacing(path, durable=durable) as file:
        file.write(_HEAD.pack(_MAGIC, _VERSION, len(rows), len(packed)))
        file.write(rows.data)
        file.write(packed)


def _read(path: Path) -> Model | None:
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        magic, version, count, size = _HEAD.unpack_from(data)
        if (magic.rstrip(b"\0"), version) != (_MAGIC, _VERSION):
            raise SnapshotError(f"{path} is not a model of this version; run `spamd retrain`")
        rows = np.frombuffer(data, ROW, count, _HEAD.size)
        summary = msgspec.json.decode(data[_HEAD.size + rows.nbytes :], type=Summary)
    except FileNotFoundError:
        return None
    except (ValueError, struct.error, msgspec.DecodeError):
        raise SnapshotError(f"{path} is cut short or damaged; run `spamd retrain`") from None
    return Model(summary, Table(rows))
