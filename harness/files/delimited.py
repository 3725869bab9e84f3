"""Waveforms in delimited text: a named layout, or a plain table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.files import layouts, names
from harness.files.csv_layout import Layout, cell_at, find_layout
from harness.files.joined import with_own_stamps_checked
from harness.files.options import ChannelOptions
from harness.files.waveforms import ReadRows, Waveforms, in_equal_blocks

# Fewer pairs could be in order by chance.
_FEWEST_PAIRS = 8


def read_delimited(path: Path, options: ChannelOptions) -> Waveforms:
    layout = find_layout(path, options=options)
    as_stated = options.header_row or options.unit_row
    format_name, found = ("CSV", layouts.plain(layout)) if as_stated else layouts.recognise(layout)
    families = {cell: {meaning[1:] for meaning in names.meanings(one)} for cell, one in found.items()}
    recorded = {family for cell in layout.numeric for family in families.get(cell, ())}
    # A phase's column with no numbers is kept, or it would be taken for a phase that was never measured.
    cells = [cell for cell in sorted(found) if cell in layout.numeric or families[cell] & recorded]
    channels = (replace(found[k], name=found[k].name or f"column {n}") for n, k in enumerate(cells, 1))

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        return layout.rows.read([cells[column] for column in columns])

    stated = list(_stated_numbers(layout))
    # Yokogawa's SampleRate is that of the acquisition, and not of a file that was saved with fewer points.
    clock = names.stated_clock(one for one in stated if "Yokogawa" not in format_name or one[0][0] in "hH")
    table = with_own_stamps_checked(
        Waveforms(path, format_name, tuple(channels), read, *clock, place_name="line")
    )
    envelope = any(re.match(r"(?i)(?:pt fmt|point format),env", ",".join(row)) for row in layout.head)
    return _peak_pairs_averaged(table, envelope)


def _stated_numbers(layout: Layout) -> Iterator[tuple[str, float, str]]:
    """Keys with a number and its unit: within one cell, side by side, or one above the other."""
    for row, below in zip(layout.above, [*layout.above[1:], []], strict=False):
        for column, cell in enumerate(row):
            heading, *rest = re.split("[=:]", cell, maxsplit=1)
            for text in ("".join(rest), cell_at(row, column + 1), cell_at(below, column)):
                parts = re.fullmatch(r"([-+\d.,]+(?:e[-+]?\d+)?) ?(\S*)", text.strip(), re.IGNORECASE)
                if heading and parts and (value := layout.rows.dialect.number(parts[1])) is not None:
                    beside = cell_at(row, column + 2) if cell_at(row, column + 2).isalpha() else ""
                    yield heading, value, parts[2] or beside
                    break


def _peak_pairs_averaged(table: Waveforms, envelope: bool) -> Waveforms:
    """In peak-detect mode a scope saves two rows for each sample: its least and its greatest value."""
    opening = next(table.read([0]), None)
    stamps = opening.values[: len(opening.places) // 2 * 2].reshape(-1, 2) if opening else np.zeros((0, 2))
    if len(stamps) < _FEWEST_PAIRS or not np.all(np.diff(stamps[:, 0]) >= 0) or not np.ptp(stamps):
        return table
    if not envelope:
        if np.any(stamps[:, 0] != stamps[:, 1]):
            return table
        # Coarse stamps repeat too, but then a waveform both rises and falls within the pairs.
        rows = next(table.read(range(len(table.channels)))).values[: stamps.size]
        spread = rows[1::2] - rows[::2]
        if np.any(spread > 0) and np.any(spread < 0):
            return table

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        for block in in_equal_blocks(table.read([*columns, 0])):
            end = len(block.places) // 2 * 2
            first, second = block.values[:end:2], block.values[1:end:2]
            if not envelope and len(alone := np.flatnonzero(first[:, -1] != second[:, -1])):
                raise table.error_at(block.places[2 * alone[0]], "one row of a peak-detect pair is missing")
            if end:
                yield ReadRows(block.places[:end:2], (first + second)[:, :-1] / 2)

    rate_hz = table.sample_rate_hz and table.sample_rate_hz / (2 if envelope else 1)
    return replace(
        table, format=f"{table.format}, mean of peak-detect pairs", read=read, sample_rate_hz=rate_hz
    )
