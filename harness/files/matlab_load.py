"""Loads a MATLAB file's variables, in a process of its own: a damaged file can crash the libraries."""

import itertools
import pickle
import re
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import scipy.io

from analysis.errors import InputError
from harness.files import limits
from harness.files.waveforms import damage_reported

_COMPRESSED = 15
_MAX_DEPTH = 8
_OBJECT_DEPTH = 24


class OnDisk(NamedTuple):
    """An array that stays in a v7.3 file."""

    name: str


class Timed(NamedTuple):
    """A timeseries or a timetable."""

    time: Any
    time_unit: str
    # The values and the unit of each signal, by what it adds to the variable's name.
    signals: dict[str, tuple[Any, str]]


def main() -> None:
    path = Path(sys.argv[1])
    try:
        with damage_reported(path, "MATLAB"):
            answer: Any = _load(path)
    except InputError as error:
        answer = str(error)
    pickle.dump(answer, sys.stdout.buffer)


def _load(path: Path) -> dict[str, Any]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            variables, has_objects = _from_hdf5(path, file, itertools.count(1), 0), "#subsystem#" in file
        wanted = list(variables)
    else:
        limits.refuse_over(path, _unpacked_bytes(path), limits.MAX_IN_MEMORY_BYTES, "bytes unpacked")
        variables = scipy.io.loadmat(path, simplify_cells=True, appendmat=False)
        has_objects, wanted = "__function_workspace__" in variables, None
    if has_objects:
        try:
            from matio import load_from_mat

            limits.refuse_over(path, path.stat().st_size, limits.MAX_IN_MEMORY_BYTES, "bytes with objects")
            loaded = load_from_mat(path, variable_names=wanted, add_table_attrs=True)
            variables = {name: _plain(value) for name, value in loaded.items()}
        except Exception as error:
            # The plain arrays beside the objects may be all that is needed.
            advice = 'In the gridbench folder, run: pip install ".[formats]"' * isinstance(error, ImportError)
            variables["#unread"] = (
                f"Its objects cannot be read: {error}. {advice or 'Save them as plain arrays'}"
            )
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _unpacked_bytes(path: Path) -> int:
    """Each variable's first eight bytes give its size, packed or not."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        total = 0 if order else path.stat().st_size
        while order and len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{order}II", tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                _, size = struct.unpack(f"{order}II", zlib.decompressobj().decompress(file.read(4096), 8))
            total += size
            file.seek(end)
    return total


def _from_hdf5(path: Path, node: Any, visits: Iterator[int], depth: int) -> Any:
    limits.refuse_over(path, next(visits), 10 * limits.MAX_CHANNELS, "variables or more")
    if depth > _MAX_DEPTH:
        return None
    if isinstance(node, h5py.Group):
        names_here = [name for name in node if isinstance(node.get(name, getlink=True), h5py.HardLink)]
        fields = {
            name: _from_hdf5(path, node[name], visits, depth + 1) for name in names_here if name[0] != "#"
        }
        # An array of structures is stored as a structure of references.
        if depth and fields and all(isinstance(value, list) for value in fields.values()):
            return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=False)]
        return fields
    if node.attrs.get("MATLAB_empty") or node.attrs.get("MATLAB_object_decode"):
        return None
    if h5py.check_ref_dtype(node.dtype):
        limits.refuse_over(path, node.size, limits.MAX_CHANNELS, "cells")
        return [_from_hdf5(path, node.file[ref], visits, depth + 1) for ref in node[()].flat]
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return node[()].astype("<u2").tobytes().decode("utf-16-le", "replace") if node.size < 1000 else None
    limits.refuse_over(path, node.size * node.dtype.itemsize, limits.MAX_FILE_BYTES, "bytes unpacked")
    return node[()].item() if node.size == 1 else OnDisk(node.name)


def _plain(value: Any, depth: int = 0) -> Any:
    """What mat-io gives, as dicts, lists, text, arrays and Timed. Other objects are left out."""
    kind = getattr(value, "classname", "") or ""
    if depth > _OBJECT_DEPTH:
        return None
    if hasattr(value, "columns"):
        return _table(value)
    if isinstance(fields := getattr(value, "properties", None), dict):
        if not re.match(r"timeseries|tsdata\.|Simulink\.Simulation(?:Output|Data\.)", kind):
            return None
        fields = {key.rstrip("_"): _plain(item, depth + 1) for key, item in fields.items()}
        if kind == "timeseries":
            return _timeseries(fields)
        if kind.endswith(".Dataset"):
            return _elements(fields)
        return fields.get("Data") if kind.endswith("SimulationOutput") else fields
    if not isinstance(value, np.ndarray):
        return None
    if "SignalAttributes" in (value.dtype.names or ()):
        # Of a signal that Simulink streamed to the file, in a form that is not documented.
        return None
    if value.dtype.names:
        items = [{key: _plain(one[key], depth + 1) for key in value.dtype.names} for one in value.flat]
    elif value.dtype.kind == "O":
        items = [_plain(one, depth + 1) for one in value.flat]
    else:
        return value.item() if value.size == 1 else np.asarray(value).squeeze() if value.size else None
    return items[0] if len(items) == 1 else items


def _timeseries(fields: dict[str, Any]) -> Timed | None:
    clock, values = fields["TimeInfo"], fields.get("Data")
    values = (fields.get("Storage") or {}).get("Data") if values is None else values
    time = clock.get("Time")
    if time is None and clock.get("Increment"):
        time = (clock.get("Start") or 0) + clock["Increment"] * np.arange(clock["Length"])
    unit, label = fields["DataInfo"].get("Units") or "", fields.get("Name") or "unnamed"
    unit = unit.get("Name") or "" if isinstance(unit, dict) else unit
    signals = {"" if label == "unnamed" else label: (values, unit)}
    return Timed(time, clock.get("Units") or "s", signals) if isinstance(time, np.ndarray) else None


def _elements(dataset: Any) -> dict[str, Any]:
    """Simulink's logged signals, by their names. Each release nests them in its own way."""
    while isinstance(dataset, dict) and (
        keys := [k for k in ("any", "Storage", "Elements") if dataset.get(k)]
    ):
        dataset = dataset[keys[0]]
    signals: dict[str, Any] = {}
    for number, one in enumerate(dataset if isinstance(dataset, list) else [dataset], 1):
        name, values = (one.get("Name"), one.get("Values")) if isinstance(one, dict) else (None, one)
        name = next(iter(values.signals)) if isinstance(values, Timed) and not name else name
        signals[name if name and name not in signals else f"{name or 'signal'}#{number}"] = values
    return signals


def _table(frame: Any) -> Any:
    stated = frame.attrs.get("varUnits") or frame.attrs.get("VariableUnits") or []
    # A variable with three columns comes as Vabc_1 to Vabc_3, and has one unit.
    owners = [name if len(stated) == frame.shape[1] else re.sub(r"_\d+$", "", name) for name in frame.columns]
    units = dict(zip(dict.fromkeys(owners), stated, strict=any(stated)))
    signals = {
        name: (_seconds(frame[name].to_numpy()), units.get(owner, ""))
        for name, owner in zip(frame, owners, strict=True)
    }
    if frame.index.dtype.kind in "mM":
        return Timed(_seconds(frame.index.to_numpy()), "s", signals)
    return {name: {"values": values, "unit": unit} for name, (values, unit) in signals.items()}


def _seconds(values: Any) -> Any:
    values = values - values[:1] if values.dtype.kind == "M" else values
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return None if values.dtype == object else values
