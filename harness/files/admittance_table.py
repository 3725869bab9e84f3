"""A lab's own table: frequencies, and two columns for each entry of a dq admittance or impedance."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from harness.files import limits
from harness.files.csv_layout import cell_at, find_layout, read_cells
from harness.files.options import ChannelOptions, TableOptions
from harness.files.text import head_of

# The same signs convert both ways.
Q_LAGGING = np.array([[1, -1], [-1, 1]])
_ENTRY = re.compile(
    r"(?i)(?:(?<![a-z])|(?<=re|im)|(?<=real|imag))([yz])[_ ({\[]{0,2}([dq12]),?([dq12])(?!\d)"
)
_FREQUENCY = re.compile(
    r"(?i)\W*(?:(?:f|freq|frequency|frequenz)(?:[ _]?dq)?(?![a-z])|(?:w|ω|omega)(?=.*rad))"
    r"[\W_]*(?:in )?(hz|khz|rad[/_]s(?:ec)?|)\W*"
)
_IN_HZ = {"": 1.0, "hz": 1.0, "khz": 1e3}
# The first that a heading has is the part that its column holds.
_PARTS = {
    "re": "re|real",
    "im": "im|imag|imaginary",
    "db": "db(?:s|ohms?|ω|pu)?",
    "deg": "deg|degrees?|°",
    "rad": "rad|radians?",
    "angle": "phase|pha?|angle|ang|arg",
    "abs": r"abs|mag|magnitude|amplitude|\|",
}
_PAIRS = (("re", "im"), *((size, angle) for size in ("db", "abs") for angle in ("deg", "rad", "angle")))
_SI_UNIT = re.compile(r"(?:db)?([mk]?)(?:s|siemens|ohms?|ω)")


class AdmittanceTable(NamedTuple):
    frequency_hz: Floats
    # As in the file, with milli and kilo taken out.
    matrices: Complexes
    is_impedance: bool
    # "si" or "pu", where the headings say so.
    units: str | None
    headings: list[str]


class _Column(NamedTuple):
    cell: int
    heading: str
    # Such as "ydq", and one of _PARTS.
    entry: str
    part: str
    units: str | None
    factor: float


def names_line(head: list[str], entries: int = 2) -> int | None:
    """The line that names the frequency and the entries, if this is such a table."""
    for number, line in reversed(list(enumerate(head, 1))):
        if len(set(_ENTRY.findall(line))) >= entries and re.search(
            r"(?i)freq|(?<![a-z])(f|hz|rad)(?![a-z])", line
        ):
            return number
    return None


def read_table(path: Path) -> AdmittanceTable:
    line = names_line(head_of(path))
    layout = find_layout(path, options=ChannelOptions(header_row=line))
    unit_row = next(filter(any, layout.above[line:]), [])
    headings = {k: f"{cell_at(layout.headings, k)} {cell_at(unit_row, k)}".strip() for k in layout.numeric}
    frequencies = {
        k: match[1].lower() for k, text in headings.items() if (match := _FREQUENCY.fullmatch(text))
    }
    if not frequencies or len(set(frequencies.values())) < len(frequencies):
        raise InputError(f"{path}: an admittance table needs one column such as 'Frequency (Hz)'")
    columns = [column for cell, heading in headings.items() if (column := _column(cell, heading))]
    letter = "y" if any(column.entry[0] == "y" for column in columns) else "z"
    pairs = [_pair(path, letter + entry, columns) for entry in ("dd", "dq", "qd", "qq")]
    if len(units := {first.units for first, _ in pairs}) > 1:
        raise InputError(f"{path}: the four entries do not state the same unit. Correct their headings")
    cells = [min(frequencies), *(column.cell for pair in pairs for column in pair)]
    rows = read_cells(layout, cells, limits.MAX_SCAN_FREQUENCIES)
    if any(second.part == "angle" for _, second in pairs) and abs(rows[:, 2::2]).max() <= 2 * np.pi:
        raise InputError(
            f"{path}: the angles could be degrees or radians. Add (deg) or (rad) to their headings"
        )
    entries = [_complex(path, *pair, *rows[:, 2 * k + 1 : 2 * k + 3].T) for k, pair in enumerate(pairs)]
    frequency_hz = rows[:, 0] * _IN_HZ.get(frequencies[cells[0]], 1 / (2 * np.pi))
    matrices = np.column_stack(entries).reshape(-1, 2, 2)
    return AdmittanceTable(
        frequency_hz, matrices, letter == "z", units.pop(), [headings[cell] for cell in cells]
    )


def _column(cell: int, heading: str) -> _Column | None:
    if not (entry := _ENTRY.search(heading)):
        return None
    words = re.findall(r"[^\W_]+|[°|]", heading.replace(entry[0], " ").lower().replace("p.u", "pu"))
    part = next((name for name, word in _PARTS.items() if any(re.fullmatch(word, w) for w in words)), "")
    si = next(filter(None, map(_SI_UNIT.fullmatch, words)), None)
    units = "pu" if {"pu", "dbpu"} & set(words) else "si" if si else None
    name = "".join(entry.groups()).lower().translate(str.maketrans("12", "dq"))
    return _Column(cell, heading, name, part, units, {"m": 1e-3, "k": 1e3}.get(si[1] if si else "", 1.0))


def _pair(path: Path, entry: str, columns: list[_Column]) -> tuple[_Column, _Column]:
    for parts in _PAIRS:
        found = [[one for one in columns if (one.entry, one.part) == (entry, part)] for part in parts]
        if all(found):
            for one, other, *_ in (same for same in found if len(same) > 1):
                raise InputError(
                    f"{path}: {one.heading!r} and {other.heading!r} name the same quantity. Keep one of them"
                )
            return found[0][0], found[1][0]
    name = entry.capitalize()
    raise InputError(
        f"{path}: it needs the columns '{name} real' and '{name} imag', or '{name} dB' and '{name} deg'"
    )


def _complex(path: Path, size: _Column, angle: _Column, first: Floats, second: Floats) -> Complexes:
    if size.part == "re":
        return np.asarray(size.factor * (first + 1j * second))
    if size.part == "abs" and first.min() < 0:
        raise InputError(
            f"{path}: {size.heading!r} has negative values. If they are in dB, add (dB) to its name"
        )
    magnitude = size.factor * (10 ** (first / 20) if size.part == "db" else first)
    return np.asarray(magnitude * np.exp(1j * (second if angle.part == "rad" else np.radians(second))))


def admittance_s(
    path: Path, table: AdmittanceTable, options: TableOptions, base_ohm: float | None
) -> Complexes:
    """In siemens, with the current into the equipment and q leading d."""
    units = options.units or table.units
    needed = {
        "--current into|out": options.current,
        "--q-axis leads|lags": options.q_axis,
        "--units si|pu": units,
    }
    if missing := [option for option, value in needed.items() if not value]:
        raise InputError(
            f"{path} is a table, which does not show its conventions. State them with {', '.join(missing)}"
        )
    if table.units not in (None, units):
        raise InputError(f"{path}: its headings say {table.units}, but --units says {units}")
    if units == "pu" and base_ohm is None:
        raise InputError(f"{path} is in per unit: give --s-base and --v-base")
    matrices = table.matrices.transpose(0, 2, 1) if options.transposed else table.matrices
    if table.is_impedance:
        matrices = inverted(path, table.frequency_hz, matrices)
    signs = (-1 if options.current == "out" else 1) * (Q_LAGGING if options.q_axis == "lags" else 1)
    return np.asarray(matrices * signs / (base_ohm if base_ohm and units == "pu" else 1))


def inverted(path: Path, frequency_hz: Floats, impedance: Complexes) -> Complexes:
    if len(singular := np.flatnonzero(np.linalg.det(impedance) == 0)):
        raise InputError(f"{path}: the impedance at {frequency_hz[singular[0]]:g} Hz has no inverse")
    return np.linalg.inv(impedance).astype(complex)
