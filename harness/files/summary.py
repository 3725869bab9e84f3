"""What a waveform file holds, in one pass and in constant memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from harness.files.disk_rows import DiskRows
from harness.files.options import ChannelOptions
from harness.files.recording import OVERRANGE, TimeAxis, find_time_axis, no_time, timed_blocks
from harness.files.roles import find_set
from harness.files.selection import select_channels
from harness.files.stamps import find_clock
from harness.files.waveforms import Waveforms, those_that_fit

# A plot shows the least and greatest value of between one and two times this many stretches.
OUTLINE_POINTS = 2000
# Any rating will do to see whether the channels can be used.
_SOME_RATING = Rating(f0_hz=50, s_base_va=1, v_base_v=1)


@dataclass(frozen=True)
class ChannelSummary:
    """Values are as they stand in the file, in `unit`."""

    number: int
    name: str
    unit: str
    role: str | None
    primary_ratio: float
    first: float
    last: float
    min: float
    max: float
    rms: float
    missing: int


@dataclass
class Outline:
    """Thins a record of unknown length out, and keeps every peak."""

    # Rows of a time and each channel's value.
    low: Floats
    high: Floats
    # The first rows, in full.
    opening: Floats
    stride: int = 1

    def add(self, rows: Floats) -> None:
        self.opening = np.vstack([self.opening, rows[: OUTLINE_POINTS - len(self.opening)]])
        starts = np.arange(0, len(rows), self.stride)
        self.low = np.vstack([self.low, np.fmin.reduceat(rows, starts)])
        self.high = np.vstack([self.high, np.fmax.reduceat(rows, starts)])
        while len(self.low) > 2 * OUTLINE_POINTS:
            pairs = np.arange(0, len(self.low), 2)
            self.low, self.high = np.fmin.reduceat(self.low, pairs), np.fmax.reduceat(self.high, pairs)
            self.stride *= 2


@dataclass(frozen=True)
class Summary:
    format: str
    samples: int
    channels: list[ChannelSummary]
    outline: Outline
    # None when the file has no clock. With a variable step, the mean rate.
    sample_rate_hz: float | None = None
    start_s: float | None = None
    duration_s: float | None = None
    variable_step: bool = False
    # Why `analyze` could not use the file as it stands.
    problems: list[str] = field(default_factory=list)


def summarise_all(tables: Sequence[Waveforms], options: ChannelOptions) -> list[Summary]:
    return those_that_fit(tables, lambda table: _summarise(table, options))


def _summarise(table: Waveforms, options: ChannelOptions) -> Summary:
    axis = find_time_axis(table, options)
    counted = axis or TimeAxis(None, 0.0, 1.0)
    columns = [column for column in range(len(table.channels)) if column != counted.column]
    if not columns:
        raise InputError(f"{table.path}: it holds time, but no channels")
    nothing = np.empty((0, len(columns) + 1))
    outline, last, stamps = Outline(nothing, nothing, nothing), nothing, DiskRows(2)
    squares, present = np.zeros(len(columns)), np.zeros(len(columns), dtype=int)
    for time_s, block in timed_blocks(table, columns, counted, options):
        values = block.values[:, : len(columns)]
        values = np.where(np.abs(values) < OVERRANGE, values, np.nan)
        outline.add(np.column_stack([time_s, values]))
        last = values[-1]
        stamps.append(np.column_stack([time_s, block.places])[np.isfinite(time_s)])
        squares += np.nansum(values**2, axis=0)
        present += np.isfinite(values).sum(axis=0)
    if not len(stamps):
        raise InputError(f"{table.path}: no samples")

    roles, problems = _roles(table, options)
    rms = np.sqrt(squares / np.where(present, present, np.nan))
    least, greatest = np.fmin.reduce(outline.low)[1:], np.fmax.reduce(outline.high)[1:]
    statistics = np.column_stack([outline.opening[0, 1:], last, least, greatest, rms]).tolist()
    missing = np.maximum(len(stamps) - present, 0).tolist()
    channels = []
    for column, (first, end, low, high, root), lacking in zip(columns, statistics, missing, strict=True):
        one, role, number = table.channels[column], roles.get(column), column + table.first_number
        channels.append(
            ChannelSummary(number, one.name, one.unit, role, one.ratio, first, end, low, high, root, lacking)
        )
        if role and lacking:
            problems.append(f"{table.path}: {one.name!r} has no value in {lacking} of its samples")
    summary = Summary(table.format, len(stamps), channels, outline, problems=problems)
    if axis is None:
        problems.append(str(no_time(table)))
        return summary
    start_s, end_s = float(stamps[:1][0, 0]), float(stamps[-1:][0, 0])
    try:
        clock = find_clock(stamps, table.error_at)
    except InputError as error:
        problems.append(str(error))
        return replace(summary, start_s=start_s, duration_s=end_s - start_s)
    rate_hz = clock.sample_rate_hz
    timing = rate_hz, start_s, len(stamps) / rate_hz, not clock.even
    return Summary(table.format, len(stamps), channels, outline, *timing, problems)


def _roles(table: Waveforms, options: ChannelOptions) -> tuple[dict[int, str], list[str]]:
    """One set may be clear while the other is not."""
    roles: dict[int, str] = {}
    for quantity in "vi":
        with suppress(InputError):
            roles |= {column: role for role, column in find_set(table, options, quantity).items()}
    try:
        select_channels(table, options, _SOME_RATING)
    except InputError as error:
        return roles, [str(error)]
    return roles, []
