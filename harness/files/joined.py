"""Channels that each have their own time stamps: in several files, or in several columns of one file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from harness.files import names
from harness.files.waveforms import Channel, ReadRows, Waveforms, in_equal_blocks

# 0.02 degrees at 50 Hz.
_SAME_TIME_S = 1e-6
_NO_ROWS = ReadRows(np.zeros(0, np.int64), np.zeros((0, 1)))
_OTHER_TIME = "its time stamps differ from those of the other channels. They must be sampled together"


def join(path: Path, format_name: str, parts: Sequence[Waveforms]) -> Waveforms:
    """The first channel of each part is time, in seconds."""
    homes = [
        (0, 0),
        *((k, column) for k, part in enumerate(parts) for column in range(1, len(part.channels))),
    ]

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        wanted = [homes[column] for column in columns if column] or homes[1:2]
        held = {k: [0, *(column for part, column in wanted if part == k)] for k, _ in wanted}
        order = [(k, column) for k in held for column in held[k]]
        places = [order.index(homes[column]) if column else 0 for column in columns]
        used = [parts[k] for k in held]
        sources = (in_equal_blocks(parts[k].read(held[k])) for k in held)
        for blocks in itertools.zip_longest(*sources, fillvalue=_NO_ROWS):
            lengths = [len(block.places) for block in blocks]
            times_s = np.array([block.values[: min(lengths), 0] for block in blocks])
            if len(apart := np.argwhere(~(abs(times_s - times_s[0]) <= _SAME_TIME_S))):
                part, row = apart[0]
                raise used[part].error_at(blocks[part].places[row], _OTHER_TIME)
            if min(lengths) < max(lengths):
                raise InputError(
                    f"{used[np.argmin(lengths)].path}: cut short: it ends before the other files"
                )
            yield ReadRows(blocks[0].places, np.hstack([block.values for block in blocks])[:, places])

    channels = (Channel("time", "s"), *(channel for part in parts for channel in part.channels[1:]))
    return Waveforms(path, format_name, channels, read, place_name=parts[0].place_name, first_number=0)


def with_own_stamps_checked(table: Waveforms) -> Waveforms:
    """A time column that repeats is the time of the channels to its right. Those in use must agree."""
    first = table.channels[0]
    clocks = [k for k, channel in enumerate(table.channels) if channel.name == first.name]
    if len(clocks) == 1 or not names.is_time(first):
        return table

    def read(columns: Sequence[int]) -> Iterator[ReadRows]:
        own = sorted({max(clock for clock in clocks if clock <= column) for column in columns})
        for block in table.read([*columns, *own]):
            with np.errstate(invalid="ignore"):
                apart = np.ptp(block.values[:, len(columns) :], axis=1) > _SAME_TIME_S
            if apart.any():
                raise table.error_at(
                    block.places[apart.argmax()], f"a channel has its own time column, and {_OTHER_TIME}"
                )
            yield replace(block, values=block.values[:, : len(columns)])

    return replace(table, read=read)
