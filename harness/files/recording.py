"""From any waveform file to a Recording."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.recording import SENSORS_LABEL, Recording, Samples
from harness.files import limits, names
from harness.files.disk_rows import DiskRows
from harness.files.formats import open_waveforms
from harness.files.joined import join
from harness.files.options import AS_IT_IS, ChannelOptions
from harness.files.resample import resample
from harness.files.roles import find_column, listing
from harness.files.selection import Selection, select_channels, unit_factor
from harness.files.stamps import Clock, find_clock
from harness.files.text import DAY_S
from harness.files.waveforms import Channel, ReadRows, Waveforms, those_that_fit

# Oscilloscopes write 9.9e37 for a sample past their range.
OVERRANGE = 1e30
_MOST_TIME_COLUMNS = 8
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".lvm", ".gz")

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class _Mixed:
    measured: Samples
    mixing: Floats

    def __len__(self) -> int:
        return len(self.measured)

    def __getitem__(self, rows: slice, /) -> Floats:
        return self.measured[rows] @ self.mixing


@dataclass(frozen=True)
class TimeAxis:
    """Time is `start_s + step_s * x`, where x is a column's value, or else the row's index."""

    column: int | None
    start_s: float
    step_s: float


@contextmanager
def open_experiment(files: AnyPath | Sequence[AnyPath], options: ChannelOptions) -> Iterator[list[Waveforms]]:
    """One file. Or else several that were recorded together, given one by one or as their folder."""
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    name = paths[0]
    if len(paths) == 1 and name.is_dir():
        paths = sorted(path for path in name.iterdir() if path.suffix.lower() in _TEXT_SUFFIXES)
        if not paths:
            raise InputError(f"{name}: the folder has no CSV or text files")
    with ExitStack() as stack:
        opened = [stack.enter_context(open_waveforms(path, options)) for path in paths]
        if len(opened) == 1:
            yield opened[0]
            return
        parts = [_time_first(tables[0]) for tables in opened]
        known = [channel.name for part in parts for channel in part.channels[1:]]
        if len(set(known)) < len(known):
            parts = [_named_after_file(part) for part in parts]
        yield [join(name, f"{parts[0].format}, {len(parts)} files", parts)]


def _time_first(table: Waveforms) -> Waveforms:
    axis = find_time_axis(table, AS_IT_IS)
    if axis is None:
        raise InputError(
            f"{table.path}: no time column and no sample rate, so it cannot be joined to other files"
        )
    signals = [column for column in range(len(table.channels)) if column != axis.column]

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        for time_s, block in timed_blocks(table, [signals[k - 1] for k in columns[1:]], axis, AS_IT_IS):
            yield ReadRows(block.places, np.column_stack([time_s, block.values[:, : len(columns) - 1]]))

    return replace(table, channels=(Channel("time", "s"), *(table.channels[k] for k in signals)), read=read)


def _named_after_file(part: Waveforms) -> Waveforms:
    time, *signals = part.channels
    renamed = (replace(one, name=part.path.stem + f"/{one.name}" * (len(signals) > 1)) for one in signals)
    return replace(part, channels=(time, *renamed))


def read_recording(
    path: AnyPath | Sequence[AnyPath],
    options: ChannelOptions = AS_IT_IS,
    rating: Rating | None = None,
    *,
    voltages_only: bool = False,
) -> Recording:
    """Reads one experiment: a file, several files, or their folder. Channels in per unit need `rating`.

    With `voltages_only`, as for a playback, the file needs no currents, and the recording's are zero.
    """
    with open_experiment(path, options) as tables:
        table, selection = choose_table(tables, options, rating, voltages_only)
        axis = find_time_axis(table, options)
        if axis is None:
            raise no_time(table)
        stamps, measured = _load(table, selection, axis, options)
    if axis.column is None:
        clock = Clock(float(stamps[:1][0, 0]), options.sample_rate_hz or table.sample_rate_hz or 0.0)
    else:
        clock = find_clock(stamps, table.error_at)

    channels = [table.channels[column] for column in selection.columns.values()]
    skew_s = np.array([channel.skew_s for channel in channels])
    rate_hz = clock.sample_rate_hz if clock.even else float(f"{clock.sample_rate_hz:.2g}")
    # Channels can be added up only once they are simultaneous.
    if not clock.even or (skew_s.any() and selection.indirect):
        measured, skew_s = resample(stamps, measured, rate_hz, skew_s), 0 * skew_s
    # What a procedure noted is true of the whole capture, not of a part of it.
    whole = options.start_s is None and options.stop_s is None
    labels = {key: value for key, value in table.labels.items() if whole or key in ("virtual", SENSORS_LABEL)}
    name = str(path) if isinstance(path, str | os.PathLike) else str(path[0])
    used = {role: table.channels[column].name for role, column in selection.columns.items()}
    if selection.indirect:
        # A fault in one measured channel shows in several of the six, so messages name the measured ones.
        labels["derived"] = {kind: listing(table, columns) for kind, columns in selection.indirect.items()}
        samples = _Mixed(measured, selection.mixing)
        return Recording(name, rate_hz, samples, start_s=clock.start_s, labels=labels, channels=used)
    ranges = abs(selection.factors * [channel.full_scale or np.inf for channel in channels])
    full_scale = tuple(ranges.tolist()) if np.isfinite(ranges).any() else None
    return Recording(name, rate_hz, measured, tuple(skew_s.tolist()), full_scale, clock.start_s, labels, used)


def no_time(table: Waveforms) -> InputError:
    return InputError(
        f"{table.path}: no time column and no sample rate. If the first column is time in seconds, give "
        f"--map t={table.first_number}. Otherwise give --map t=NAME or --sample-rate HZ"
    )


def choose_table(
    tables: Sequence[Waveforms], options: ChannelOptions, rating: Rating | None, voltages_only: bool
) -> tuple[Waveforms, Selection]:
    usable = those_that_fit(
        tables, lambda table: (table, select_channels(table, options, rating, voltages_only))
    )
    if len(usable) > 1:
        sets = "; ".join(listing(table, selection.columns.values()) for table, selection in usable)
        raise InputError(
            f"{tables[0].path}: more than one recording: {sets}. Choose with --map v=PART_OF_THE_NAME"
        )
    return usable[0]


def find_time_axis(table: Waveforms, options: ChannelOptions) -> TimeAxis | None:
    if options.sample_rate_hz:
        return TimeAxis(None, table.start_s, 1 / options.sample_rate_hz)
    column = find_column(table, options.map["t"]) if "t" in options.map else _time_column(table)
    if column is not None and not (names.is_counter(table.channels[column]) and "t" not in options.scale):
        return TimeAxis(column, 0.0, unit_factor(table, column, "t", options, None))
    if table.sample_rate_hz:
        counters = [k for k, channel in enumerate(table.channels) if names.is_counter(Channel(channel.unit))]
        return TimeAxis(counters[0] if counters else None, table.start_s, 1 / table.sample_rate_hz)
    return None


def _time_column(table: Waveforms) -> int | None:
    def rises(column: int) -> int:
        """How often it rises in the first block, if it never falls."""
        block = next(table.read([column]), None)
        steps = np.diff(block.values[:, 0]) if block else np.zeros(0)
        counts_rows = column not in named and np.all(steps == 1)
        return 0 if counts_rows or np.any(steps < 0) else int(np.sum(steps > 0))

    first, unit = table.channels[0], names.parse_unit(table.channels[0].unit)
    named = [k for k, channel in enumerate(table.channels) if names.is_time(channel)]
    if unit and unit.quantity == "t" and 0 not in named:
        named.insert(0, 0)
    if named:
        # T may be a temperature, and beside a time of day there is often a column with finer steps.
        return max(named[:_MOST_TIME_COLUMNS], key=rises) if len(named) > 1 else named[0]
    is_nameless = re.fullmatch(r"(?i)column 1|x|.*:1", first.name) and not names.meanings(first)
    return 0 if is_nameless and not (table.sample_rate_hz or first.unit) and rises(0) else None


def timed_blocks(
    table: Waveforms, columns: Sequence[int], axis: TimeAxis, options: ChannelOptions
) -> Iterator[tuple[Floats, ReadRows]]:
    """The times and rows between the options' start and stop. A time column comes last in the block."""
    start_s = -np.inf if options.start_s is None else options.start_s
    stop_s = np.inf if options.stop_s is None else options.stop_s
    count, latest_s, days = 0, 0.0, np.zeros(1, int)
    for block in table.read([*columns] if axis.column is None else [*columns, axis.column]):
        index = count + np.arange(len(block.places))
        count += len(index)
        limits.refuse_over(table.path, count, limits.MAX_SAMPLES, "samples or more")
        time_s = axis.start_s + axis.step_s * (index if axis.column is None else block.values[:, -1])
        # A time of day starts again at midnight.
        steps_s, latest_s = np.diff(time_s, prepend=latest_s), time_s[-1]
        days = days[-1] + np.cumsum(abs(steps_s + DAY_S) < 1)
        time_s = time_s + DAY_S * days
        inside = ~((time_s < start_s) | (time_s > stop_s))
        if inside.any():
            yield time_s[inside], ReadRows(block.places[inside], block.values[inside], block.texts)


def _load(
    table: Waveforms, selection: Selection, axis: TimeAxis, options: ChannelOptions
) -> tuple[DiskRows, DiskRows]:
    """Rows of time and place, and rows of the measured values in V and A."""
    columns = list(selection.columns.values())
    stamps, measured = DiskRows(2), DiskRows(len(columns))
    for time_s, block in timed_blocks(table, columns, axis, options):
        usable = np.abs(block.values) < OVERRANGE
        if not usable.all():
            row, k = np.argwhere(~usable)[0].tolist()
            name = table.channels[columns[k] if k < len(columns) else axis.column or 0].name
            raise table.error_at(block.places[row], f"{name!r} {_fault(block, row, k)}")
        stamps.append(np.column_stack([time_s, block.places]))
        measured.append(block.values[:, : len(columns)] * selection.factors)
    if len(stamps) < 2:
        window = "" if options.start_s is None and options.stop_s is None else " between --start and --stop"
        raise InputError(f"{table.path}: fewer than two samples{window}")
    return stamps, measured


def _fault(block: ReadRows, row: int, column: int) -> str:
    text = block.texts.get((int(block.places[row]), column))
    if text is None:
        value = block.values[row, column]
        return "has no value (NaN)" if np.isnan(value) else f"is {value:g}, which marks a sample out of range"
    if not text:
        return "is an empty cell"
    marks = " with this file's decimal mark" if re.fullmatch(r"-?[\d.,]+", text) else ""
    return f"is {text[:40]!r}, which is not a number{marks}"
