"""Token rows sorted by id, with a directory that finds a thousand of them in a few array steps."""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.tokens import Ids

ROW = np.dtype(
    [("id", "<u8"), ("spam", "<u4"), ("ham", "<u4"), ("weight", "<f4"), ("variance", "<f4")]
)
Rows = NDArray[np.void]


class Table:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._ids = rows["id"]

    def lookup(self, ids: Ids) -> Rows:
        if not len(self.rows):
            return np.zeros(len(ids), ROW)
        found = self.rows.take(self._ids.searchsorted(ids), mode="clip")
        found[found["id"] != ids] = 0
        return found
