"""CSV and its kin: finds the separator, names, units and clock, whatever stands above the data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from harness.files import limits, names
from harness.files.text import Dialect, Rows, chunks
from harness.files.waveforms import Block, Channel, Waveforms

HEAD_LINES = 1000
_DELIMITERS = ("\t", ";", ",", "|", None)
_NAME_KEYS = ("", "tracename", "label", "labels", "name", "channelname", "xvalue")
_UNIT_KEYS = ("vunit", "verticalunit", "verticalunits", "unit", "units", "yunitlabel")

Cells = list[str]


@dataclass(frozen=True)
class Layout:
    rows: Rows
    # The cells that hold a number in most rows.
    numeric: list[int]
    above: list[Cells]
    headings: Cells
    units: Cells
    first_row: Cells


def head_of(path: Path) -> list[str]:
    with closing(chunks(path)) as source:
        return next(source, (1, []))[1][:HEAD_LINES]


def read_csv(path: Path) -> list[Waveforms]:
    layout = find_layout(path)
    families = [
        {meaning.family for meaning in names.meanings(Channel(*names.split_unit(heading)))}
        for heading in layout.headings[: layout.rows.width]
    ]
    recorded = set[str]().union(*(families[cell] for cell in layout.numeric if cell < len(families)))
    # A phase's column with no numbers is kept, or it would be taken for a phase that was never measured.
    cells = sorted({*layout.numeric, *(cell for cell, own in enumerate(families) if own & recorded)})
    channels = []
    for number, cell in enumerate(cells, 1):
        name, unit = names.split_unit(_at(layout.headings, cell))
        channels.append(Channel(name or f"column {number}", unit or _at(layout.units, cell).strip("[]()")))

    def read(columns: Sequence[int]) -> Iterator[Block]:
        return layout.rows.read([cells[column] for column in columns])

    clock = names.stated_clock(_stated_numbers(layout.above, layout.rows.dialect))
    return [Waveforms(path, "CSV", tuple(channels), read, *clock, place_name="line")]


def find_layout(path: Path, known_heading: str | None = None) -> Layout:
    head = head_of(path)
    dialect, sample = _dialect(path, head)
    limits.refuse_over(path, max(map(len, sample)), limits.MAX_CHANNELS, "channels")
    seen = Counter(k for row in sample for k, cell in enumerate(row) if dialect.number(cell) is not None)
    numeric = sorted(k for k, count in seen.items() if 2 * count >= max(seen.values()))
    table = [dialect.cells(line) for line in head]
    keyed = numeric[0] == 1 and not any(row[0] for row in sample)
    first = next((k for k, row in enumerate(table) if _is_data(row, numeric, dialect, keyed)), None)
    if first is None:
        raise InputError(f"{path}: no rows of numbers in its first {HEAD_LINES} lines")
    width = Counter(map(len, sample)).most_common(1)[0][0]
    rows = Rows(path, dialect, first + 1, max(width, numeric[-1] + 1), numeric[-1] + 1)
    above = [dialect.cells(re.sub(r"^ *(?:[#%]+|//) *(?=[^,;\t])", "", line)) for line in head[:first]]
    headings, units = _headings_and_units(rows, above, numeric, keyed)
    if known_heading:
        headings = next((row for row in above if known_heading.lower() in map(str.lower, row)), headings)
    if first > 1 and not keyed and above[-2] in (headings, units):
        # Right under the headings, unlike numbers after a word are a damaged sample, and no setting.
        others = {dialect.number(_at(above[-1], cell)) for cell in numeric[1:]}
        if None not in others and len(others) > 1:
            rows = replace(rows, first_line=first)
    return Layout(rows, numeric, above, headings, units, table[first])


def read_columns(layout: Layout, headings: Sequence[str], most_rows: int) -> Floats:
    """Whole columns of a small table, by their headings in any letter case."""
    path, known = layout.rows.path, [heading.lower() for heading in layout.headings]
    for heading in headings:
        if (count := known.count(heading.lower())) != 1:
            raise InputError(f"{path}: needs one column {heading!r}, and has {count}")
    rows = np.empty((0, len(headings)))
    for block in layout.rows.read([known.index(heading.lower()) for heading in headings]):
        if len(bad := np.argwhere(~np.isfinite(block.values))):
            row, column = bad[0]
            raise InputError(
                f"{path}, line {block.places[row]}: {headings[column]!r} is empty or not a number"
            )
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


def _at(row: Cells, column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_data(row: Cells, numeric: list[int], dialect: Dialect, keyed: bool) -> bool:
    """`keyed` is for files whose first column holds only the preamble's keys."""
    lead = _at(row, 0 if keyed else numeric[0])
    if lead and (keyed or dialect.number(lead) is None):
        return False
    return 2 * sum(dialect.number(_at(row, column)) is not None for column in numeric) >= len(numeric)


def _headings_and_units(
    rows: Rows, above: list[Cells], numeric: list[int], keyed: bool
) -> tuple[Cells, Cells]:
    def share(row: Cells) -> float:
        return sum(bool(_at(row, column)) for column in numeric) / len(numeric)

    def is_units(row: Cells) -> bool:
        if keyed and row[0]:
            return names.key_of(row[0]) in _UNIT_KEYS
        known = sum(bool(names.parse_unit(_at(row, column))) for column in numeric)
        return names.key_of(row[0]) in _UNIT_KEYS or (2 * known >= len(numeric) and understood(row) <= 1)

    def understood(row: Cells) -> int:
        channels = [Channel(*names.split_unit(cell)) for cell in row]
        return sum(bool(names.is_time(channel) or names.meanings(channel)) for channel in channels)

    def merit(row: Cells) -> tuple[int, bool, int, bool]:
        distinct = 3 * len({_at(row, column) for column in numeric}) > 2 * len(numeric)
        numbered = any(re.match(r"(?i)ch ?\d", cell) for cell in row)
        return max(understood(row), 1), distinct, understood(row), numbered

    wide = [row for row in above if share(row) >= 0.5 and sum(map(bool, row)) >= min(2, len(numeric))]
    unit_row = next((row for row in reversed(wide) if is_units(row)), [])
    titles = [row for row in wide if row is not unit_row and names.key_of(row[0]) not in _UNIT_KEYS]
    if keyed:
        titles = [row for row in titles if names.key_of(row[0]) in _NAME_KEYS or understood(row) > 1]
    # Of several rows of headings, the one that says most; of equals, the nearest to the data.
    name_row = max(reversed(titles), key=merit, default=[])
    if name_row and len(name_row) <= numeric[-1]:
        hint = ". Are there decimal commas between the commas?" if rows.dialect.delimiter == "," else ""
        raise InputError(
            f"{rows.path}, line {rows.first_line}: {rows.filled} cells under {len(name_row)} headings{hint}"
        )
    if unit_row and names.key_of(unit_row[0]) in _UNIT_KEYS:
        unit_row = ["", *unit_row[1:]]
    return name_row, unit_row


def _stated_numbers(above: list[Cells], dialect: Dialect) -> Iterator[tuple[str, float, str]]:
    """Keys with a number and its unit: within one cell, side by side, or one above the other."""
    for row, below in zip(above, [*above[1:], []], strict=False):
        for column, cell in enumerate(row):
            heading, *rest = re.split("[=:]", cell, maxsplit=1)
            for text in ("".join(rest), _at(row, column + 1), _at(below, column)):
                parts = re.fullmatch(r"([-+\d.,]+(?:e[-+]?\d+)?) ?(\S*)", text.strip(), re.IGNORECASE)
                if parts and (value := dialect.number(parts[1])) is not None:
                    beside = _at(row, column + 2) if _at(row, column + 2).isalpha() else ""
                    yield heading, value, parts[2] or beside
                    break
