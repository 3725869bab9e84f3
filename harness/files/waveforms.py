"""What every reader gives: named columns of equal length, read block by block."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from analysis.arrays import Floats
from analysis.errors import InputError
from harness.files import limits

BLOCK_ROWS = 65_536
T = TypeVar("T")


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str = ""
    # The phase, in a format that has a field for it.
    phase: str = ""
    # Primary over secondary, when the values are those of a transformer's secondary side.
    ratio: float = 1.0
    skew_s: float = 0.0
    full_scale: float | None = None
    # What to read its role from, in place of its name: a scope's label, say. Empty if it has no role.
    alias: str | None = None


@dataclass(frozen=True)
class ReadRows:
    """Some rows of the columns that were asked for. A cell with no number is NaN."""

    # Each row's line or sample number, from 1.
    places: NDArray[np.int64]
    values: Floats
    # What stood in such cells, by place and column of `values`.
    texts: Mapping[tuple[int, int], str] = field(default_factory=dict)


@dataclass(frozen=True)
class Waveforms:
    path: Path
    format: str
    channels: tuple[Channel, ...]
    read: Callable[[Sequence[int]], Iterator[ReadRows]]
    # The rate and start that the header states. A column of time stamps overrules them.
    sample_rate_hz: float | None = None
    start_s: float = 0.0
    # What ReadRows.places counts.
    place_name: str = "sample"
    # The number by which users know the first channel. Formats that number theirs from 1 have time as 0.
    first_number: int = 1
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        limits.refuse_over(self.path, len(self.channels), limits.MAX_CHANNELS, "channels")

    def error_at(self, place: float, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.place_name} {int(place)}: {cause}")


@dataclass(frozen=True)
class Series:
    """One channel of a format in which each has its own length and clock."""

    channel: Channel
    length: int
    # Its values from the start, in pieces of any length.
    pieces: Callable[[], Iterable[Any]]
    sample_rate_hz: float | None = None
    start_s: float = 0.0
    # Tells apart signals of equal length that have different time stamps.
    stamps: bytes = b""


@contextmanager
def damage_reported(path: Path, format_name: str) -> Iterator[None]:
    """On a damaged file, the libraries for binary formats raise errors of any type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as {format_name}: {' '.join(str(error).split())}"
        ) from error


def _in_blocks(pieces: Iterable[Any]) -> Iterator[Any]:
    rest = np.zeros(0, dtype=bool)
    for piece in pieces:
        rest = np.concatenate([rest, piece]) if len(rest) else piece
        while len(rest) >= BLOCK_ROWS:
            yield rest[:BLOCK_ROWS]
            rest = rest[BLOCK_ROWS:]
    if len(rest):
        yield rest


def in_equal_blocks(blocks: Iterable[ReadRows]) -> Iterator[ReadRows]:
    """BLOCK_ROWS at a time, which is an even number."""
    for rows in _in_blocks(np.column_stack([block.places, block.values]) for block in blocks):
        yield ReadRows(rows[:, 0].astype(np.int64), rows[:, 1:])


def those_that_fit(tables: Iterable[Waveforms], use: Callable[[Waveforms], T]) -> list[T]:
    """A table that `use` refuses is left out, as long as it takes another."""
    results, errors = [], []
    for table in tables:
        try:
            results.append(use(table))
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    return results


def tabulate(path: Path, format_name: str, series: Iterable[Series]) -> list[Waveforms]:
    """One table for each set of channels that share a length and a clock, the longest first."""
    sets: dict[object, list[Series]] = defaultdict(list)
    for count, one in enumerate(series, 1):
        limits.refuse_over(path, count, limits.MAX_CHANNELS, "channels or more")
        limits.refuse_over(path, one.length, limits.MAX_SAMPLES, "samples")
        if one.length > 1:
            sets[one.length, one.sample_rate_hz, one.start_s, one.stamps].append(one)

    def table(members: list[Series]) -> Waveforms:
        first = members[0]

        def read(columns: Sequence[int]) -> Iterator[ReadRows]:
            start = 0
            with damage_reported(path, format_name):
                for parts in zip(*(_in_blocks(members[column].pieces()) for column in columns), strict=True):
                    yield ReadRows(start + 1 + np.arange(len(parts[0])), np.column_stack(parts).astype(float))
                    start += len(parts[0])

        channels = tuple(member.channel for member in members)
        return Waveforms(path, format_name, channels, read, first.sample_rate_hz, first.start_s)

    return [table(members) for members in sorted(sets.values(), key=lambda members: -members[0].length)]


def sibling(path: Path, name: str) -> Path | None:
    """The file of that name in the same folder, in any letter case."""
    exact = path.with_name(name)
    if exact.is_file():
        return exact
    return next((other for other in path.parent.iterdir() if other.name.lower() == name.lower()), None)
