"""Chooses the reader for a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.files import limits
from harness.files.csv_layout import read_csv
from harness.files.waveforms import Waveforms


@contextmanager
def open_waveforms(path: Path) -> Iterator[list[Waveforms]]:
    limits.check_file(path)
    yield read_csv(path)
