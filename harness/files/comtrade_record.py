"""COMTRADE records, as a .cfg with its .dat or as one .cff.

The comtrade package reads the configuration. It can only read samples whole, and pads a short file with
zeros, so the samples are read here, block by block.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.settings import Settings
from harness.configuration.toml_file import validate
from harness.files import limits
from harness.files.text import Dialect, Rows, chunks, small_file_lines
from harness.files.waveforms import BLOCK_ROWS, Channel, ReadRows, Waveforms, damage_reported, sibling

BINARY_TYPES = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_MISSING = {"ASCII": 99999, "BINARY": -(2**15), "BINARY32": -(2**31)}
_MISSING_STAMP = 2**32 - 1
_MAX_STATUS_CHANNELS = 10 * limits.MAX_CHANNELS
# n, name, phase, circuit, unit, a, b, skew, min, max, primary, secondary, side
_ANALOG_DEFAULTS = ("0", "", "", "", "", "", "0", "0", "0", "0", "1", "1", "P")
_SECTION = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?--- *file type: *(\w+)[^\n]*\n")
NOTES_VERSION = 1
NOTES_PREFIX = "gridbench: "


class HeaderNotes(Settings):
    """The first line of an export's .hdr: what COMTRADE has no field for."""

    format_version: int = NOTES_VERSION
    start_s: float = 0.0
    full_scale: tuple[float | None, ...] | None = None
    labels: dict[str, Any] = Field(default_factory=dict)


def read_comtrade(path: Path) -> list[Waveforms]:
    if path.suffix.lower() == ".cff":
        data, (lines, offset, lines_before) = path, _split_cff(path)
    else:
        data, offset, lines_before = _partner(path, ".dat"), 0, 0
        lines = small_file_lines(_partner(path, ".cfg"))
    config = _parse(path, lines)
    notes, year = _notes(path), re.search(r",.*,\s*(\d{4})\s*$", lines[0])
    full_scale = notes.full_scale or [None] * config.analog_count
    channels = [_channel(*pair) for pair in zip(config.analog_channels, full_scale, strict=False)]
    rates_hz = {rate_hz for rate_hz, _ in config.sample_rates}
    kind = config.ft.upper()
    if kind not in ("ASCII", *BINARY_TYPES):
        raise InputError(f"{path}: the data type {config.ft[:20]!r} is not one of COMTRADE's")
    declared = config.sample_rates[-1][1]
    limits.refuse_over(path, declared, limits.MAX_SAMPLES, "samples")
    stamped = config.timestamp_critical or min(rates_hz) <= 0
    # The first channel is time. Then each column here is one before its cell in a row.
    gains = np.array([1.0, *(analog.a for analog in config.analog_channels)])
    offsets = np.array([0.0, *(analog.b for analog in config.analog_channels)])

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        cells = [column + 1 if column or stamped else 0 for column in columns]
        is_time = np.array(columns) == 0
        filled = 2 + config.analog_count
        text = Rows(data, Dialect(","), 1, filled + config.status_count, filled)
        lines = chunks(data, offset, lines_before + 1)
        count = 0
        for block in text.read(cells, lines) if kind == "ASCII" else _binary(data, offset, config, cells):
            count += len(block.places)
            raw = block.values
            values = np.where(
                raw == _MISSING.get(kind, math.nan), np.nan, raw * gains[columns] + offsets[columns]
            )
            values[:, is_time] = notes.start_s + _time_s(config, raw[:, is_time], stamped)
            yield replace(block, values=values)
        # Many recorders count one too many.
        if count < declared - 1:
            raise InputError(
                f"{data}: cut short: {count} samples, where the configuration declares {declared}"
            )

    return [
        Waveforms(
            data,
            f"COMTRADE {year[1] if year else 1991} {kind}",
            (Channel("time", "s"), *channels),
            read,
            place_name="line" if kind == "ASCII" else "sample",
            first_number=0,
            labels=notes.labels,
        )
    ]


def _partner(path: Path, suffix: str) -> Path:
    found = sibling(path, path.stem + suffix)
    if found is None:
        raise InputError(f"{path}: its {path.stem}{suffix} is not in the same folder")
    limits.check_file(found)
    return found


def _split_cff(path: Path) -> tuple[list[str], int, int]:
    """The configuration's lines, and the byte and the line at which the data start."""
    with path.open("rb") as file:
        head = file.read(limits.MAX_SMALL_FILE_BYTES // 10)
    starts = {match[1].upper(): match.end() for match in reversed(list(_SECTION.finditer(head)))}
    if not {b"CFG", b"DAT"} <= set(starts):
        raise InputError(f"{path}: a .cff needs the sections '--- file type: CFG ---' and 'DAT'")
    config = _SECTION.split(head[starts[b"CFG"] :], maxsplit=1)[0].decode("utf-8", errors="replace")
    return config.splitlines(), starts[b"DAT"], head.count(b"\n", 0, starts[b"DAT"])


def _parse(path: Path, lines: list[str]) -> Any:
    import comtrade

    config = comtrade.Cfg(ignore_warnings=True)
    with damage_reported(path, "a COMTRADE configuration"):
        analog, status = (int(count.strip()[:-1]) for count in lines[1].split(",")[1:3])
        limits.refuse_over(path, analog, limits.MAX_CHANNELS, "channels")
        limits.refuse_over(path, status, _MAX_STATUS_CHANNELS, "status channels")
        config.read("\n".join(_tidied(lines, analog, status)))
        if not config.sample_rates:
            raise ValueError("it has no sample rate")
    return config


def _tidied(lines: list[str], analog: int, status: int) -> Iterator[str]:
    """Recorders leave fields empty, and write dates in every order. Only a date's resolution matters here."""
    # Recorders write any year here. The fields of 1999 are all that is used of any revision.
    yield ",,1999"
    yield lines[1]
    for line in lines[2 : 2 + analog]:
        cells = [cell.strip() for cell in line.split(",")] + [""] * len(_ANALOG_DEFAULTS)
        yield ",".join(cell or default for cell, default in zip(cells, _ANALOG_DEFAULTS, strict=False))
    yield from ["0"] * status
    rest = lines[2 + analog + status :]
    dates = 2 + max(int(rest[1]), 1)
    yield from rest[:dates]
    for line in rest[dates : dates + 2]:
        yield "01/01/2000,00:00:00." + ("0" * 9 if re.search(r"\.\d{7}", line) else "0")
    yield rest[dates + 2]
    yield "".join(rest[dates + 3 : dates + 4]).strip(" \t\x1a") or "1"


def _channel(analog: Any, full_scale: float | None) -> Channel:
    secondary = analog.pors.upper() == "S" and analog.primary > 0 and analog.secondary > 0
    ratio = analog.primary / analog.secondary if secondary else 1.0
    return Channel(analog.name, analog.uu, analog.ph, ratio, analog.skew / 1e6, full_scale)


def _notes(path: Path) -> HeaderNotes:
    header = sibling(path, f"{path.stem}.hdr")
    if header is None:
        return HeaderNotes()
    with header.open("rb") as file:
        line = file.readline(limits.MAX_SMALL_FILE_BYTES)
    if not line.startswith(NOTES_PREFIX.encode()):
        return HeaderNotes()
    with damage_reported(header, "gridbench's notes"):
        notes = dict(json.loads(line[len(NOTES_PREFIX) :]))
        if notes["format_version"] > NOTES_VERSION:
            raise InputError(f"{header}: format {notes['format_version']} needs a newer gridbench")
    return validate(HeaderNotes, notes, header)


def _time_s(config: Any, raw: Floats, stamped: bool) -> Floats:
    """From the stamps only when there is no rate, since they can wrap. Otherwise from the sample numbers."""
    if stamped:
        return np.where(raw == _MISSING_STAMP, np.nan, raw * config.time_base * config.timemult)
    time_s, first = np.zeros_like(raw), 1
    for order, (rate_hz, last) in enumerate(config.sample_rates, 1):
        within = np.clip(
            raw, first if order > 1 else None, last if order < len(config.sample_rates) else None
        )
        time_s += (within - first) / rate_hz
        first = last
    return time_s


def _binary(path: Path, offset: int, config: Any, cells: list[int]) -> Iterator[ReadRows]:
    row = np.dtype(
        [
            ("clock", "<u4", (2,)),
            ("analog", BINARY_TYPES[config.ft.upper()], (config.analog_count,)),
            ("status", "<u2", (math.ceil(config.status_count / 16),)),
        ]
    )
    count, first_number, declared = 0, None, config.sample_rates[-1][1]
    with path.open("rb") as file:
        file.seek(offset)
        while len(rows := np.fromfile(file, row, BLOCK_ROWS * 32 // row.itemsize + 1)):
            index, numbers = count + np.arange(len(rows)), rows["clock"][:, 0]
            count, first_number = count + len(rows), numbers[0] if first_number is None else first_number
            # Past the declared samples there may be more of them, or padding.
            real = (index < declared) | (numbers == first_number + index)
            if not real.any():
                return
            columns = [rows["clock"][:, cell] if cell < 2 else rows["analog"][:, cell - 2] for cell in cells]
            yield ReadRows(index[real] + 1, np.column_stack(columns)[real].astype(float))
