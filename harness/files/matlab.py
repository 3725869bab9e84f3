"""MATLAB files: vectors, matrices with a channel in each row or column, and structures of them."""

import itertools
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from analysis.errors import InputError
from harness.files import limits, names
from harness.files.waveforms import BLOCK_ROWS, Channel, Series, Waveforms, damage_reported, tabulate

_COMPRESSED = 15
_MAX_DEPTH = 8


@contextmanager
def open_variables(path: Path) -> Iterator[dict[str, Any]]:
    """Structures are dicts, and cells and arrays of structures are lists. In v7.3, arrays stay on disk."""
    with ExitStack() as stack:
        with damage_reported(path, "MATLAB"):
            if h5py.is_hdf5(path):
                file = stack.enter_context(h5py.File(path, "r", locking=False))
                variables = _from_hdf5(path, file, itertools.count(1), 0)
            else:
                limits.refuse_over(path, _unpacked_bytes(path), limits.MAX_IN_MEMORY_BYTES, "bytes unpacked")
                variables = scipy.io.loadmat(path, simplify_cells=True, appendmat=False)
        yield {name: value for name, value in variables.items() if not name.startswith("__")}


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
    return node[()].item() if node.size == 1 else node


@contextmanager
def open_matlab(path: Path) -> Iterator[list[Waveforms]]:
    with open_variables(path) as variables:
        leaves = list(_leaves("", variables, ""))
        rate_hz, start_s = names.stated_clock(
            (name.rpartition(".")[2], float(value), "")
            for name, value, _ in leaves
            if isinstance(value, int | float)
        )
        series = (one for name, value, unit in leaves for one in _series(name, value, unit))
        tables = tabulate(
            path, "MATLAB", (replace(one, sample_rate_hz=rate_hz, start_s=start_s) for one in series)
        )
        if not tables:
            raise InputError(f"{path}: no arrays of samples. Save a timeseries or table as plain arrays")
        yield tables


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
    if (
        not isinstance(array, np.ndarray | h5py.Dataset)
        or array.dtype.kind not in "iuf"
        or array.ndim not in (1, 2)
    ):
        return
    name, unit = names.split_unit(heading)
    unit = stated_unit or unit
    length = max(array.shape)
    count = array.size // max(length, 1)

    def pieces(k: int) -> Iterator[Any]:
        for start in range(0, length, BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield (
                array[rows]
                if array.ndim == 1
                else array[rows, k]
                if array.shape[0] == length
                else array[k, rows]
            )

    for k in range(count):
        yield Series(Channel(f"{name}:{k + 1}" if count > 1 else name, unit), length, partial(pieces, k))
