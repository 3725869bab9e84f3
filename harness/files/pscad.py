"""PSCAD output: case.inf names the channels, and case_01.out, case_02.out and so on hold ten each."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from analysis.errors import InputError
from harness.files import limits, names
from harness.files.joined import join
from harness.files.text import Dialect, Rows, head_of, small_file_lines
from harness.files.waveforms import Channel, ReadRows, Waveforms, sibling

CHANNELS_PER_FILE = 10
# What PSCAD's meters put out. The field for the unit is free text, and often left empty.
_METER_UNITS = {"v": "kV", "i": "kA"}


def index_of(path: Path) -> Path | None:
    """The .inf that goes with an .out."""
    return sibling(path, re.sub(r"_\d\d+$", "", path.stem) + ".inf")


def read_pscad(path: Path) -> list[Waveforms]:
    entries = {}
    for line in small_file_lines(path):
        if number := re.match(r"\s*PGB\(([1-9]\d{0,8})\)", line, re.IGNORECASE):
            entries[int(number[1])] = {
                key.lower(): text for key, text in re.findall(r'(\w+)="([^"]*)"', line)
            }
    if not entries:
        raise InputError(f"{path}: no lines such as PGB(1) Output Desc=..., so not PSCAD's list of channels")
    limits.refuse_over(path, max(entries), limits.MAX_CHANNELS, "channels")
    repeats = Counter(entry.get("desc") for entry in entries.values())

    def part(file_index: int) -> Waveforms:
        numbers = [number for number in sorted(entries) if (number - 1) // CHANNELS_PER_FILE == file_index]
        cells = [0, *(number - file_index * CHANNELS_PER_FILE for number in numbers)]
        width = 1 + min(max(entries) - file_index * CHANNELS_PER_FILE, CHANNELS_PER_FILE)
        name = f"{path.stem}_{file_index + 1:02}.out"
        found = sibling(path, name)

        def read(columns: Sequence[int]) -> Iterator[ReadRows]:
            if found is None:
                raise InputError(f"{path}: its {name} is not in the same folder")
            limits.check_file(found)
            # Line 1 is the project's description, which may hold numbers.
            title = [Dialect(None).number(cell) for cell in head_of(found)[0].split()]
            first_line = 1 if len(title) == width and None not in title else 2
            return Rows(found, Dialect(None), first_line, width, width).read([cells[k] for k in columns])

        channels = (_channel(entries[number], repeats[entries[number].get("desc")] > 1) for number in numbers)
        return Waveforms(
            found or path, "PSCAD", (Channel("time", "s"), *channels), read, place_name=".out line"
        )

    return [join(path, "PSCAD", [part(k) for k in range((max(entries) - 1) // CHANNELS_PER_FILE + 1)])]


def _channel(entry: dict[str, str], repeated: bool) -> Channel:
    name = entry.get("desc", "")
    quantity = next((meaning.role[0] for meaning in names.meanings(Channel(name))), "")
    unit = entry.get("units", "").strip() or _METER_UNITS.get(quantity, "")
    return Channel(f"{entry['group']}/{name}" if repeated and entry.get("group") else name, unit)
