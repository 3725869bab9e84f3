"""The HDF5 capture: laid out once, then filled by plain writes, so that a kill leaves it whole."""

import errno
import io
import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.signals.recording import CHANNELS, SENSORS_LABEL, ExtraChannel, Recording
from harness.storage.json_text import CONVENTIONS, to_json
from instruments.errors import BenchFault
from instruments.roles import Stream

FORMAT = "gridbench capture"
LOG_FORMAT = "gridbench log"
FORMAT_VERSION = 1
SAMPLE_BYTES = 4


def _lay_out(
    shape: tuple[int, int], dtype: np.dtype[Any], attributes: Mapping[str, Any]
) -> tuple[bytes, int, int]:
    """The header, and the offsets of the samples and the count. In memory: a full disk crashes HDF5."""
    header = io.BytesIO()
    with h5py.File(header, "w") as hdf:
        hdf.attrs.update(attributes)
        count = hdf.create_dataset("count", data=np.zeros((), "<u8"))
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        samples = hdf.create_dataset("samples", shape, dtype, dcpl=layout, fill_time="never")
        offsets = samples.id.get_offset(), count.id.get_offset()
    return header.getvalue(), *offsets


def _reserve(file: BinaryIO, size: int) -> None:
    """Takes the space without writing to it, which would keep a live bench waiting."""
    # A request that cannot be met may fill the disk before it fails.
    if size > (free := shutil.disk_usage(Path(file.name).parent).free):
        raise OSError(errno.ENOSPC, f"it needs {size / 1e6:.0f} MB, and {free / 1e6:.0f} MB are free")
    if sys.platform == "win32":
        from harness.system.windows.files import extend

        extend(file, size)
    elif sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)


class CaptureWriter:
    """Appends rows to the dataset `samples`. The dataset `count` says how many of them are committed."""

    def __init__(
        self, path: Path, capacity: int, columns: int, attributes: Mapping[str, Any], dtype: str = "<f4"
    ) -> None:
        self.path = path
        self.count = 0
        self._capacity = capacity
        self._dtype = np.dtype(dtype)
        self._row_bytes = columns * self._dtype.itemsize
        if path.exists():
            raise BenchFault(f"{path} exists, and a capture is never overwritten")
        header, self._samples_at, self._count_at = _lay_out((capacity, columns), self._dtype, attributes)
        # It gets its name only once it opens.
        draft = path.with_suffix(".part")
        try:
            with draft.open("wb") as file:
                file.write(header)
                _reserve(file, max(len(header), self._samples_at + capacity * self._row_bytes))
            draft.rename(path)
            self._file = path.open("r+b", buffering=0)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise BenchFault(f"cannot create {path}: {error.strerror}") from error

    def append(self, rows: Floats) -> None:
        if self.count + len(rows) > self._capacity:
            raise ValueError(f"{self.path} holds only {self._capacity} rows")
        try:
            self._write(self._samples_at + self.count * self._row_bytes, rows.astype(self._dtype).tobytes())
            # The samples reach the disk before the count that vouches for them.
            os.fsync(self._file.fileno())
            self._write(self._count_at, (self.count + len(rows)).to_bytes(8, "little"))
        except OSError as error:
            raise BenchFault(f"cannot write {self.path}: {error.strerror}") from error
        self.count += len(rows)

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())


def capture_attributes(
    stream: Stream, start_s: float, labels: Mapping[str, Any], provenance: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "conventions": CONVENTIONS,
        "sample_rate_hz": stream.sample_rate_hz,
        "start_s": start_s,
        "channels": list(stream.channels),
        "inputs": list(stream.inputs),
        "scale": stream.scale,
        "full_scale": stream.full_scale,
        "skew_s": stream.skew_s,
        "labels": to_json(labels),
        "provenance": to_json(provenance),
    }


@dataclass(frozen=True, eq=False)
class StoredSamples:
    """Opens the file for each slice, so that a recording holds no handle and no samples."""

    path: Path
    count: int
    scale: Floats  # of these columns
    columns: slice | int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice, /) -> Floats:
        with h5py.File(self.path, "r", locking=False) as hdf:
            raw = hdf["samples"][slice(*rows.indices(self.count))]
        scaled: Floats = raw[:, self.columns] * self.scale
        return scaled


def _header(path: Path, kind: str) -> tuple[dict[str, Any], int]:
    """The attributes, and the count of committed rows."""
    try:
        with h5py.File(path, "r", locking=False) as hdf:
            attributes = dict(hdf.attrs)
            if attributes.get("format") != kind:
                raise InputError(f"{path}: this HDF5 file is not a {kind}")
            if attributes["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: format {attributes['format_version']} needs a newer gridbench")
            return attributes, int(hdf["count"][()])
    except (OSError, KeyError) as error:
        raise InputError(f"{path}: cannot be read as a {kind}: {error}") from error


def open_log_writer(path: Path, channels: Sequence[str], rate_hz: float, capacity: int) -> CaptureWriter:
    """For values that are not three-phase samples, such as a DSP's telemetry."""
    attributes = {"format": LOG_FORMAT, "format_version": FORMAT_VERSION, "sample_rate_hz": rate_hz}
    return CaptureWriter(path, capacity, len(channels), attributes | {"channels": list(channels)}, "<f8")


def read_log(path: Path) -> dict[str, Floats]:
    attributes, count = _header(path, LOG_FORMAT)
    rows = StoredSamples(path, count, np.ones(len(attributes["channels"])), slice(None))[:]
    return dict(zip(attributes["channels"], rows.T, strict=True))


def read_provenance(path: Path) -> dict[str, Any]:
    """Of the run that a capture says it belongs to."""
    try:
        return dict(json.loads(_header(path, FORMAT)[0]["provenance"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: its provenance cannot be read") from error


def open_capture(path: str | Path) -> Recording:
    """The committed samples of a capture, in V and A."""
    path = Path(path)
    attributes, count = _header(path, FORMAT)
    provenance = json.loads(attributes["provenance"])
    of_the_bench = {"virtual": provenance.get("virtual"), SENSORS_LABEL: provenance.get("tolerances")}
    used = slice(len(CHANNELS))
    scale, skew_s = attributes["scale"], attributes["skew_s"].tolist()
    extras = {
        name: ExtraChannel(StoredSamples(path, count, scale[column], column), skew_s[column])
        for column, name in enumerate(attributes["channels"])
        if column >= len(CHANNELS)
    }
    return Recording(
        name=attributes.get("name", path.stem),
        sample_rate_hz=float(attributes["sample_rate_hz"]),
        samples=StoredSamples(path, count, scale[used], used),
        skew_s=tuple(skew_s[used]),
        full_scale=tuple(np.abs(attributes["full_scale"] * scale)[used].tolist()),
        start_s=float(attributes["start_s"]),
        labels=json.loads(attributes["labels"]) | {key: fact for key, fact in of_the_bench.items() if fact},
        extras=extras,
    )
