"""A table in a text file: its separator, its rows of numbers, and its rows of names and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from harness.files import limits, names
from harness.files.options import AS_IT_IS, ChannelOptions
from harness.files.text import HEAD_LINES, Dialect, Rows, head_of
from harness.files.waveforms import Channel

# Fewer rows of numbers than this, with words under them, may be settings.
_FEWEST_ROWS = 5
_DELIMITERS = ("\t", ";", ",", "|", None)
_UNIT_KEYS = ("unit", "units", "vunit", "verticalunit", "verticalunits", "yunitlabel")

Cells = list[str]


@dataclass(frozen=True)
class Layout:
    rows: Rows
    # The cells that hold a number in most rows.
    numeric: list[int]
    # The file's first lines, data included.
    head: list[Cells]
    headings: Cells
    units: Cells

    @property
    def above(self) -> list[Cells]:
        return self.head[: self.rows.first_line - 1]


def cell_at(row: Cells, column: int) -> str:
    return row[column] if 0 <= column < len(row) else ""


def find_layout(path: Path, known_heading: str | None = None, options: ChannelOptions = AS_IT_IS) -> Layout:
    lines = head_of(path)
    dialect, sample = _dialect(path, lines)
    limits.refuse_over(path, max(map(len, sample)), limits.MAX_CHANNELS, "channels")
    seen = Counter(k for row in sample for k, cell in enumerate(row) if dialect.number(cell) is not None)
    numeric = sorted(k for k, count in seen.items() if 2 * count >= max(seen.values()))
    head = [dialect.cells(line) for line in lines]
    keyed = numeric[0] == 1 and not any(row[0] for row in sample)
    stated = max(options.header_row or 0, options.unit_row or 0)
    first = next((k for k in range(stated, len(head)) if _is_data(head[k], numeric, dialect, keyed)), None)
    if first is None:
        raise InputError(f"{path}: no rows of numbers from line {stated + 1} to line {HEAD_LINES}")
    for k in range(first + 1, min(first + _FEWEST_ROWS, len(head) - 1)):
        words = [cell for cell in _filled(head[k], numeric) if dialect.number(cell) is None]
        if len(words) == len(numeric) > 1 and _is_data(head[k + 1], numeric, dialect, keyed):
            raise InputError(
                f"{path}, line {k + 1}: words under a row of numbers, so it is not clear where the samples "
                "start. Give --header-row and --unit-row"
            )
    width = Counter(map(len, sample)).most_common(1)[0][0]
    rows = Rows(path, dialect, first + 1, max(width, numeric[-1] + 1), numeric[-1] + 1)
    above = [dialect.cells(re.sub(r"^ *(?:[#%]+|//) *(?=[^,;\t])", "", line)) for line in lines[:first]]
    wanted = {known_heading.lower()} if known_heading else set()
    known = next((k for k, row in enumerate(above, 1) if wanted & set(map(str.lower, row))), 0)
    names_row = line - 1 if (line := options.header_row or known) else _names_row(above, numeric, dialect)
    headings = above[names_row] if names_row >= 0 else []
    units = above[options.unit_row - 1] if options.unit_row else _unit_row(above, numeric, names_row)
    if headings and len(headings) <= numeric[-1]:
        hint = (
            ". If the numbers have decimal commas, save the file with semicolons between the cells"
            if dialect.delimiter == ","
            else ""
        )
        raise InputError(
            f"{path}, line {first + 1}: {rows.filled} cells under {len(headings)} headings{hint}"
        )
    if first > 1 and not keyed and above[-2] in (headings, units):
        # Right under the headings, unlike numbers after a word are a damaged sample, and no setting.
        others = {dialect.number(cell_at(above[-1], cell)) for cell in numeric[1:]}
        if None not in others and len(others) > 1:
            rows = replace(rows, first_line=first)
    return Layout(rows, numeric, [*above, *head[first:]], headings, units)


def read_columns(layout: Layout, headings: Sequence[str], most_rows: int) -> Floats:
    """Whole columns of a small table, by their headings in any letter case."""
    path, known = layout.rows.path, [heading.lower() for heading in layout.headings]
    for heading in headings:
        if (count := known.count(heading.lower())) != 1:
            raise InputError(f"{path}: needs one column {heading!r}, and has {count}")
    return read_cells(layout, [known.index(heading.lower()) for heading in headings], most_rows)


def read_cells(layout: Layout, cells: Sequence[int], most_rows: int) -> Floats:
    path, rows = layout.rows.path, np.empty((0, len(cells)))
    for block in layout.rows.read(cells):
        if len(bad := np.argwhere(~np.isfinite(block.values))):
            row, column = bad[0]
            heading = cell_at(layout.headings, cells[column])
            raise InputError(f"{path}, line {block.places[row]}: {heading!r} is empty or not a number")
        rows = np.vstack([rows, block.values])
        limits.refuse_over(path, len(rows), most_rows, "rows or more")
    return rows


def _dialect(path: Path, head: list[str]) -> tuple[Dialect, list[Cells]]:
    """The reading that finds most numbers in the last lines of the head, and those of them that are data."""
    lines = [line for line in head if re.search(r"\d", line)][-30:]
    best: tuple[tuple[int, int], Dialect, list[Cells]] | None = None
    for delimiter in _DELIMITERS:
        rows = [Dialect(delimiter).cells(line) for line in lines]
        for dialect in (Dialect(delimiter), Dialect(delimiter, decimal_comma=True)):
            counts = [sum(dialect.number(cell) is not None for cell in row) for row in rows]
            score = sum(counts), -sum(bool(cell) for row in rows for cell in row)
            if score[0] and (best is None or score > best[0]):
                data = [row for row, count in zip(rows, counts, strict=True) if 2 * count > max(counts)]
                best = score, dialect, data[len(data) // 2 :]
    if best is None:
        raise InputError(f"{path}: no rows of numbers in its first {HEAD_LINES} lines")
    return best[1:]


def _is_data(row: Cells, numeric: list[int], dialect: Dialect, keyed: bool) -> bool:
    """`keyed` is for files whose first column holds only the preamble's keys."""
    lead = cell_at(row, 0 if keyed else numeric[0])
    if lead and (keyed or dialect.number(lead) is None):
        return False
    return 2 * sum(dialect.number(cell_at(row, column)) is not None for column in numeric) >= len(numeric)


def _names_row(above: list[Cells], numeric: list[int], dialect: Dialect) -> int:
    """The lowest row that names a time column, or else the lowest row of different words. -1 for none."""
    titles = {
        k: cells
        for k, row in enumerate(above)
        if len(cells := _filled(row, numeric)) >= max(len(numeric) / 2, min(2, len(numeric)))
        and names.key_of(row[0]) not in _UNIT_KEYS
        and 2 * len(_units(cells)) < len(numeric)
    }
    signals = {
        k: [c for c in cells if not names.is_time(Channel(*names.split_unit(c)))]
        for k, cells in titles.items()
    }
    distinct = [k for k, cells in signals.items() if 3 * len(set(cells)) > 2 * len(cells)]
    timed = [k for k in distinct if signals[k] != titles[k]]
    worded = [k for k, cells in titles.items() if all(dialect.number(cell) is None for cell in cells)]
    return (timed or [k for k in worded if k in distinct] or worded or [-1])[-1]


def _unit_row(above: list[Cells], numeric: list[int], names_row: int) -> Cells:
    """The lowest row that says "Unit", or has units under the names, or is mostly volts and amperes."""
    for k, row in reversed(list(enumerate(above))):
        bracketed = [names.split_unit(cell)[1] if cell.endswith((")", "]")) else "" for cell in row]
        row = bracketed if len(_units(bracketed)) > 1 and k > names_row else row
        cells = _filled(row, numeric)
        known, is_of_phases = _units(cells), {"A", "B"} <= set(cells)
        if row and names.key_of(row[0]) in _UNIT_KEYS and 2 * len(cells) > len(numeric):
            return ["", *row[1:]]
        if k > names_row and known and not is_of_phases:
            # With only one unit in it, the row's other cells are captions.
            return row if len(known) > 1 else [cell if cell in known else "" for cell in row]
        of_signals = [unit for unit in map(names.parse_unit, known) if unit and unit.quantity != "t"]
        if k < names_row and 2 * len(of_signals) > len(numeric):
            return [cell if cell in known else "" for cell in row]
    return []


def _filled(row: Cells, columns: list[int]) -> Cells:
    return [cell for column in columns if (cell := cell_at(row, column))]


def _units(cells: Cells) -> Cells:
    return [cell for cell in cells if names.parse_unit(cell)]
