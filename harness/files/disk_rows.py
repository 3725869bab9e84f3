"""Rows of numbers that need not fit in memory."""

import tempfile
import threading
import weakref

import numpy as np

from analysis.arrays import Floats

IN_MEMORY_BYTES = 2**21


class DiskRows:
    """Sliced like an array. The system deletes the file with this object, or with a killed process."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._count = 0
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="gridbench-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: Floats) -> None:
        with self._lock:
            self._file.seek(self._count * self._width * 8)
            self._file.write(np.ascontiguousarray(rows, dtype=np.float64).data)
            self._count += len(rows)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice, /) -> Floats:
        start, stop, step = rows.indices(self._count)
        if step < 0:
            raise ValueError("rows on disk are read forwards")
        block = np.empty((max(stop - start, 0), self._width))
        if len(block):
            with self._lock:
                self._file.seek(start * self._width * 8)
                self._file.readinto(block.data)
        return block[::step]
