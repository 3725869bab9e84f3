"""MATLAB files: vectors, matrices with a channel in each row or column, structures, and timed objects."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from analysis.errors import InputError
from harness.files import names
from harness.files.matlab_load import OnDisk, Timed
from harness.files.waveforms import BLOCK_ROWS, Channel, Series, Waveforms, damage_reported, tabulate

# A damaged file can also make the libraries loop.
_PATIENCE_S, _SLOWEST_BYTES_PER_S = 120, 1e6


def read_variables(path: Path) -> dict[str, Any]:
    """Structures are dicts, and cells and arrays of structures are lists."""
    command = [sys.executable, "-P", "-c", "from harness.files.matlab_load import main; main()", str(path)]
    timeout_s = _PATIENCE_S + path.stat().st_size / _SLOWEST_BYTES_PER_S
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=timeout_s
        )
    except subprocess.SubprocessError as error:
        raise InputError(f"{path}: cannot be read as MATLAB: the file is damaged. Save it again") from error
    variables: dict[str, Any] | str = pickle.loads(done.stdout)
    if isinstance(variables, str):
        raise InputError(variables)
    return variables


@contextmanager
def open_matlab(path: Path) -> Iterator[list[Waveforms]]:
    variables = read_variables(path)
    leaves = list(_leaves("", variables, ""))
    rate_hz, start_s = names.stated_clock(
        (name.rpartition(".")[2], float(value), "")
        for name, value, _ in leaves
        if isinstance(value, int | float)
    )
    series: list[Series] = []
    timed_count = sum(isinstance(value, Timed) for _, value, _ in leaves)
    with ExitStack() as stack:
        with damage_reported(path, "MATLAB"):
            file = stack.enter_context(h5py.File(path, "r", locking=False)) if h5py.is_hdf5(path) else {}
            for name, value, unit in leaves:
                if isinstance(value, Timed):
                    alone = len(value.signals) > 1 and timed_count == 1
                    series += _timed_series("" if alone else name, value, {one.stamps for one in series})
                else:
                    found = _series(name, file[value.name] if isinstance(value, OnDisk) else value, unit)
                    series += (replace(one, sample_rate_hz=rate_hz, start_s=start_s) for one in found)
        tables = [
            one for one in tabulate(path, "MATLAB", series) if not all(map(names.is_time, one.channels))
        ]
        if not tables:
            advice = variables.get(
                "#unread", "Load it in MATLAB, and save the signals as timeseries or arrays"
            )
            raise InputError(f"{path}: no arrays of samples. {advice}")
        yield tables


def _timed_series(name: str, timed: Timed, known_stamps: set[bytes]) -> Iterator[Series]:
    """Signals with the same stamps share a table, which has those stamps once."""
    stamps = sha256(timed.time.tobytes() + timed.time_unit.encode()).digest()
    found = [] if stamps in known_stamps else list(_series("time", timed.time, timed.time_unit))
    for label, (values, unit) in timed.signals.items():
        found += _series(
            name if label in ("", name.rpartition(".")[2]) else f"{name}.{label}".lstrip("."), values, unit
        )
    return (replace(one, stamps=stamps) for one in found)


def _leaves(name: str, value: Any, unit: str) -> Iterator[tuple[str, Any, str]]:
    if isinstance(value, dict):
        texts = {key.lower(): item for key, item in value.items() if isinstance(item, str) and item}
        # Simulink and dSPACE keep a signal's name beside its values.
        label = texts.get("label") or texts.get("name")
        unit = texts.get("unit") or texts.get("units") or ""
        for key, item in value.items():
            holds_values = key.lower() in ("values", "data")
            inner = (label or name) if holds_values and name else f"{name}.{key}".lstrip(".")
            yield from _leaves(inner, item, unit if holds_values else "")
    elif isinstance(value, list) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim
    ):
        for number, item in enumerate(value, 1):
            yield from _leaves(f"{name}({number})", item, "")
    else:
        yield name, value, unit


def _series(heading: str, array: Any, stated_unit: str) -> Iterator[Series]:
    if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "iuf":
        return
    name, unit = names.split_unit(heading)
    unit = stated_unit or unit
    length = max(array.shape)
    count = array.size // max(length, 1)

    def pieces(k: int) -> Iterator[Any]:
        """Time runs along the longer axis."""
        for start in range(0, length, BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield array[(rows, k)[: array.ndim] if array.shape[0] == length else (k, rows)]

    for k in range(count):
        yield Series(Channel(f"{name}:{k + 1}" if count > 1 else name, unit), length, partial(pieces, k))
