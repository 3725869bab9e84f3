"""PSCAD output: case.inf names the channels, and case_01.out, case_02.out and so on hold ten each."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from harness.files import limits, names
from harness.files.text import Dialect, Rows, small_file_lines
from harness.files.waveforms import Block, Channel, Waveforms, sibling

CHANNELS_PER_FILE = 10
# What PSCAD's meters put out. The field for the unit is free text, and often left empty.
_METER_UNITS = {"v": "kV", "i": "kA"}


def index_of(path: Path) -> Path | None:
    """The .inf that goes with an .out."""
    return sibling(path, re.sub(r"_\d\d+$", "", path.stem) + ".inf")


def read_pscad(path: Path) -> list[Waveforms]:
    entries = {}
    for line in small_file_lines(path):
        if number := re.match(r"\s*PGB\((\d{1,9})\)", line, re.IGNORECASE):
            entries[int(number[1])] = {
                key.lower(): text for key, text in re.findall(r'(\w+)="([^"]*)"', line)
            }
    if not entries:
        raise InputError(f"{path}: no lines such as PGB(1) Output Desc=..., so not PSCAD's list of channels")
    numbers = sorted(entries)
    repeats = Counter(entry.get("desc") for entry in entries.values())
    channels = [_channel(entries[number], repeats[entries[number].get("desc")] > 1) for number in numbers]

    def rows(file_index: int) -> Rows:
        name = f"{path.stem}_{file_index + 1:02}.out"
        found = sibling(path, name)
        if found is None:
            raise InputError(f"{path}: its {name} is not in the same folder")
        limits.check_file(found)
        width = 1 + min(numbers[-1] - file_index * CHANNELS_PER_FILE, CHANNELS_PER_FILE)
        return Rows(found, Dialect(None), 1, width, width)

    def read(columns: Sequence[int]) -> Iterator[Block]:
        homes = {column: divmod(numbers[column - 1] - 1, CHANNELS_PER_FILE) for column in columns if column}
        files = sorted({file_index for file_index, _ in homes.values()}) or [0]
        held = [[column for column in homes if homes[column][0] == file_index] for file_index in files]
        sources = [
            (file := rows(file_index), file.read([0, *(homes[column][1] + 1 for column in members)]))
            for file_index, members in zip(files, held, strict=True)
        ]
        order = [column for members in held for column in (0, *members)]
        for blocks in _side_by_side(sources):
            values = np.hstack([block.values for block in blocks])
            yield Block(blocks[0].places, values[:, [order.index(column) for column in columns]])

    return [
        Waveforms(
            path, "PSCAD", (Channel("time", "s"), *channels), read, place_name=".out line", first_number=0
        )
    ]


def _channel(entry: dict[str, str], repeated: bool) -> Channel:
    name = entry.get("desc", "")
    quantity = next((meaning.role[0] for meaning in names.meanings(Channel(name))), "")
    unit = entry.get("units", "").strip() or _METER_UNITS.get(quantity, "")
    return Channel(f"{entry['group']}/{name}" if repeated and entry.get("group") else name, unit)


def _side_by_side(sources: list[tuple[Rows, Iterator[Block]]]) -> Iterator[list[Block]]:
    """The same rows of every file. Each block's first column is time."""
    pending: list[Block | None] = [None] * len(sources)
    while True:
        pending = [block or next(source, None) for block, (_, source) in zip(pending, sources, strict=True)]
        blocks = [block for block in pending if block]
        if not blocks:
            return
        if len(blocks) < len(pending):
            raise InputError(
                f"{sources[pending.index(None)][0].path}: cut short: it ends before the other files"
            )
        count = min(len(block.places) for block in blocks)
        for block, (rows, _) in zip(blocks[1:], sources[1:], strict=True):
            if len(differ := np.flatnonzero(block.values[:count, 0] != blocks[0].values[:count, 0])):
                raise InputError(
                    f"{rows.path}, line {block.places[differ[0]]}: its time is not that of the other files"
                )
        yield [Block(block.places[:count], block.values[:count]) for block in blocks]
        pending = [
            Block(b.places[count:], b.values[count:]) if len(b.places) > count else None for b in blocks
        ]
