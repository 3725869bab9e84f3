"""Chooses the reader for a waveform file, by its extension. What is left over is read as delimited text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from analysis.signals.recording import CHANNELS
from harness.files import limits, lvm, pscad
from harness.files.comtrade_record import read_comtrade
from harness.files.delimited import read_delimited
from harness.files.options import AS_IT_IS, ChannelOptions
from harness.files.tdms import open_tdms
from harness.files.text import head_of
from harness.files.waveforms import BLOCK_ROWS, Channel, ReadRows, Waveforms, damage_reported, sibling


@contextmanager
def open_waveforms(path: Path, options: ChannelOptions = AS_IT_IS) -> Iterator[list[Waveforms]]:
    """A file's tables of channels, which can be read while it is open."""
    limits.check_file(path)
    suffix = path.suffix.lower()
    try:
        if suffix in (".cfg", ".cff") or (suffix in (".dat", ".inf") and sibling(path, f"{path.stem}.cfg")):
            yield read_comtrade(path)
        elif suffix == ".inf":
            yield pscad.read_pscad(path)
        elif suffix == ".out" and (index := pscad.index_of(path)):
            yield pscad.read_pscad(index)
        elif suffix == ".tdms":
            with open_tdms(path) as tables:
                yield tables
        elif suffix == ".mat":
            from harness.files.matlab import open_matlab

            with open_matlab(path) as tables:
                yield tables
        elif suffix in (".h5", ".hdf5"):
            yield _read_capture(path)
        elif not options.header_row and (match := lvm.SIGNATURE.search("\n".join(head_of(path)))):
            yield [lvm.read_lvm(path, match[1])]
        else:
            yield [read_delimited(path, options)]
    except ModuleNotFoundError as error:
        raise InputError(
            f'{path}: needs {error.name}. In the gridbench folder, run: pip install ".[formats]"'
        ) from error


def _read_capture(path: Path) -> list[Waveforms]:
    from harness.storage.capture_file import open_capture

    with damage_reported(path, "a capture"):
        capture = open_capture(path)
    full_scale = capture.full_scale or [None] * len(CHANNELS)
    channels = tuple(
        Channel(name, "V" if name[0] == "v" else "A", skew_s=skew_s, full_scale=limit)
        for name, skew_s, limit in zip(CHANNELS, capture.skew_s, full_scale, strict=True)
    )

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        for start in range(0, len(capture.samples), BLOCK_ROWS):
            rows = capture.samples[start : start + BLOCK_ROWS]
            yield ReadRows(start + 1 + np.arange(len(rows)), rows[:, columns])

    rate_hz, start_s = capture.sample_rate_hz, capture.start_s
    return [Waveforms(path, "gridbench capture", channels, read, rate_hz, start_s, labels=capture.labels)]
