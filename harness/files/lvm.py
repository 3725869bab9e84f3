"""LabVIEW's measurement files. The data come in segments, and each may have a header of its own."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from harness.files import names
from harness.files.csv_layout import Cells, cell_at
from harness.files.joined import with_own_stamps_checked
from harness.files.text import DAY_S, Chunk, Dialect, Rows, chunks
from harness.files.waveforms import Channel, ReadRows, Waveforms

# The end of a header, and then the row of names with its separator.
SIGNATURE = re.compile(r'(?i)\*\*\*End.*\n[\s,;]*"?X_Value"?([\t,;])')
_HEADER_LINE = re.compile(r'"?[A-Za-z*#]|[\s,;]*$')
# LabVIEW often prints the step with six decimals.
_STEP_ROUNDING_S = 0.5e-6


def _segments(path: Path, delimiter: str) -> Iterator[tuple[dict[str, Cells], Chunk]]:
    """Lines of data, with the latest header's rows by their keys. A new header is a new object."""
    header: dict[str, Cells] = {}
    for first, lines in chunks(path):
        for is_header, group in itertools.groupby(lines, lambda line: bool(_HEADER_LINE.match(line))):
            part = list(group)
            rows = map(Dialect(delimiter).cells, part if is_header else ())
            if new := {names.key_of(row[0]): row for row in rows if row and row[0]}:
                header = header | new
            elif not is_header and "xvalue" in header:
                yield header, (first, part)
            first += len(part)


def read_lvm(path: Path, delimiter: str) -> Waveforms:
    opening, (_, lines) = next(_segments(path, delimiter), ({}, (0, [])))
    if not lines:
        raise InputError(f"{path}: no rows of numbers under X_Value")
    row, headings = Dialect(delimiter).cells(lines[0]), opening["xvalue"]
    dialect = Dialect(delimiter, decimal_comma=any(re.fullmatch(r"-?\d+,[-+\dEe]+", cell) for cell in row))
    cells = [
        k
        for k, heading in enumerate(headings)
        if heading.lower() not in ("", "comment") and cell_at(opening.get("samples", []), k) != "0"
    ]
    rows = Rows(path, dialect, 1, max(len(row), cells[-1] + 1), cells[-1] + 1)
    stamped = bool(row[0])

    def stated(header: dict[str, Cells], key: str, cell: int = 1) -> float:
        number = Dialect(None).number(cell_at(header.get(key, []), cell).replace(",", "."))
        return math.nan if number is None else number

    def start_of(header: dict[str, Cells]) -> float:
        """X0 counts on from segment to segment, or else it stays and the time of day moves."""
        elapsed_s = (stated(header, "time") - stated(opening, "time")) % DAY_S
        restarts = header.get("x0") == opening.get("x0")
        return float(np.nansum([stated(header, "x0"), elapsed_s * restarts]))

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        wanted = [0, *(cells[column] for column in columns)]
        latest, origin_s, next_s, shift_s = None, 0.0, -math.inf, 0.0
        for header, chunk in _segments(path, delimiter):
            steps_s = {cell_at(header.get("deltax", []), cell) for cell in wanted if cell} - {""}
            step_s = stated(header, "deltax", next(filter(None, wanted), 1))
            if header["xvalue"] != headings or not (stamped or (len(steps_s) <= 1 and step_s > 0)):
                raise table.error_at(
                    chunk[0],
                    "the channels change here, or they do not share one Delta_X. Save one set of channels, "
                    "at one rate, in each file",
                )
            for block in rows.read(wanted if stamped else [cells[-1], *wanted[1:]], [chunk]):
                time_s = block.values[:, 0]
                if stamped and header is not latest:
                    shift_s = start_of(header) - time_s[0] if time_s[0] < next_s else 0.0
                elif header is not latest:
                    slack_s = step_s / 2 + _STEP_ROUNDING_S * (next_s - origin_s) / step_s
                    if not abs(start_of(header) - next_s) <= slack_s:
                        origin_s = next_s = start_of(header)
                time_s = time_s + shift_s if stamped else next_s + step_s * np.arange(len(time_s))
                latest, next_s = header, time_s[-1] + (0 if stamped else step_s)
                values = block.values[:, 1:]
                is_stamp = [headings[cell] == headings[0] for cell in wanted[1:]]
                values[:, is_stamp] = values[:, is_stamp] + shift_s if stamped else time_s[:, None]
                yield ReadRows(
                    block.places, values, {(p, k - 1): text for (p, k), text in block.texts.items()}
                )

    channels = tuple(_channel(opening, cell) for cell in cells)
    table = Waveforms(path, "LabVIEW LVM", channels, read, place_name="line", first_number=int(stamped))
    return with_own_stamps_checked(table)


def _channel(header: dict[str, Cells], cell: int) -> Channel:
    heading = header["xvalue"][cell]
    if heading == header["xvalue"][0]:
        dimension = cell_at(header.get("xdimension", []), cell + 1)
        return Channel(heading, "s" if dimension.lower() in ("", "time") else dimension)
    name, unit = names.split_unit(heading)
    label = cell_at(header.get("yunitlabel", []), cell)
    return Channel(name, unit) if names.parse_unit(unit) else Channel(heading, label)
