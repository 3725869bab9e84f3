"""Text files, plain or gzipped: their lines, and rows of numbers."""

import csv
import gzip
import io
import itertools
import math
import re
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from harness.files import limits
from harness.files.waveforms import ReadRows

CHUNK_CHARACTERS = 2**20
HEAD_LINES = 1000
DAY_S = 86_400
# Past this much text, a gzip file's ratio so far tells its whole size.
_RATIO_KNOWN_CHARACTERS = 2**22
_SWAP_MARKS = str.maketrans(".,", ",.")
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:[, '\u00a0\u202f]\d{3})+\.\d+")
# But not a spreadsheet's #N/A or #DIV/0!
_REMARK = re.compile(r"\s*#(?![A-Z/0]+[!?]?[,;\t])")
# Fortran, and so PSCAD, drops the E to make room.
_THREE_DIGIT_EXPONENT = re.compile(r"(-?0?\.\d{6,})([-+]\d{3})")
_CLOCK = re.compile(
    r"(?i)(?:[-\d/.,]+[T ]+)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?:Z|[-+]\d\d:?\d\d| ?([AP])M)?"
)
_OPEN_CELL = re.compile(r'(?:^|[,;\t]) *"[^"]*$')
_MOST_LINES_IN_A_ROW = 100

Chunk = tuple[int, list[str]]


def chunks(path: Path, offset: int = 0, line_number: int = 1) -> Generator[Chunk]:
    """The lines from a byte offset on, many at a time, with the number of the first."""
    with path.open("rb") as raw:
        raw.seek(offset)
        packed = path.suffix.lower() == ".gz"
        # Names and notes may be in any code page. The numbers are the same in all of them.
        stream = io.TextIOWrapper(gzip.open(raw) if packed else raw, "utf-8-sig", errors="replace")  # noqa: SIM115
        characters = 0
        try:
            while text := stream.read(CHUNK_CHARACTERS) + stream.readline(limits.MAX_LINE_CHARACTERS + 1):
                if not characters and "\0" in text[:200]:
                    raise InputError(
                        f"{path}: not UTF-8 text, nor a format that gridbench reads. Save it as CSV in "
                        'UTF-8, and not as a workbook or as "Unicode text"'
                    )
                lines = text.removesuffix("\n").split("\n")
                if not characters:
                    _join_broken_cells(lines)
                longest = max(map(len, lines))
                limits.refuse_over(path, longest, limits.MAX_LINE_CHARACTERS, "characters or more in a line")
                characters += len(text)
                if packed and characters > _RATIO_KNOWN_CHARACTERS:
                    ratio = characters / raw.tell()
                    limits.refuse_over(path, ratio, limits.MAX_COMPRESSION_RATIO, "times as large unpacked")
                    limits.refuse_over(
                        path, ratio * path.stat().st_size, limits.MAX_FILE_BYTES, "bytes unpacked"
                    )
                yield line_number, lines
                line_number += len(lines)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: damaged gzip file: {error}") from error


def _join_broken_cells(lines: list[str]) -> None:
    """A quoted heading may hold line breaks. Its row moves to its last line, and no line is renumbered."""
    unpaired = [k for k, line in enumerate(lines[:HEAD_LINES]) if line.count('"') % 2]
    for first, last in itertools.pairwise(unpaired):
        if (
            last - first < _MOST_LINES_IN_A_ROW
            and lines[first].count('"') % 2
            and _OPEN_CELL.search(lines[first])
        ):
            lines[first : last + 1] = [""] * (last - first) + [" ".join(lines[first : last + 1])]


def head_of(path: Path) -> list[str]:
    with closing(chunks(path)) as source:
        return next(source, (1, []))[1][:HEAD_LINES]


def small_file_lines(path: Path) -> list[str]:
    limits.check_file(path, small=True)
    lines: list[str] = []
    characters = 0
    for _, more in chunks(path):
        lines += more
        characters += sum(map(len, more)) + len(more)
        limits.refuse_over(path, characters, limits.MAX_SMALL_FILE_BYTES, "bytes or more unpacked")
    return lines


@dataclass(frozen=True)
class Dialect:
    # None for runs of spaces.
    delimiter: str | None
    decimal_comma: bool = False

    def cells(self, line: str) -> list[str]:
        if self.delimiter is None:
            # A unit in brackets stays with its name.
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: \[[^\]]*\]| \([^\d)]*\))?', line)]
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.delimiter)]
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        ]

    def number(self, cell: str) -> float | None:
        """A time of day counts as its seconds."""
        text = cell.translate(_SWAP_MARKS) if self.decimal_comma else cell
        try:
            return None if "_" in text else float(text.replace("\u2212", "-"))
        except ValueError:
            if _GROUPED.fullmatch(text):
                return float(re.sub(r"[^-\d.]", "", text))
            if fortran := _THREE_DIGIT_EXPONENT.fullmatch(text):
                return float(f"{fortran[1]}e{fortran[2]}")
            if clock := _CLOCK.fullmatch(cell):
                hour = int(clock[1]) % 12 + 12 * (clock[4] in "Pp") if clock[4] else int(clock[1])
                return hour * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
            return None


@dataclass(frozen=True)
class Rows:
    """Where a file's rows of numbers start, and what they look like."""

    path: Path
    dialect: Dialect
    first_line: int
    # The cells of a usual row, and how many of those are not trailing blanks.
    width: int
    filled: int

    def read(self, columns: Sequence[int], source: Iterable[Chunk] | None = None) -> Iterator[ReadRows]:
        for line_number, lines in chunks(self.path) if source is None else source:
            skip = max(self.first_line - line_number, 0)
            places = np.arange(line_number + skip, line_number + len(lines))
            lines = lines[skip:]
            if "" in lines:
                places = places[[bool(line) for line in lines]]
                lines = list(filter(None, lines))
            if not lines:
                continue
            try:
                block = self._all_at_once(places.tolist(), lines, columns)
            except ValueError:
                block = self._cell_by_cell(places.tolist(), lines, columns)
            if len(block.places):
                yield block

    def _all_at_once(self, places: list[int], lines: list[str], columns: Sequence[int]) -> ReadRows:
        delimiter = self.dialect.delimiter
        if self.dialect.decimal_comma:
            lines = "\n".join(lines).translate(_SWAP_MARKS).split("\n")
            delimiter = delimiter and delimiter.translate(_SWAP_MARKS)
        # With a field for every cell, numpy refuses a row that has too many or too few.
        fields = [(str(cell), "f8" if cell in columns else "U1") for cell in range(self.width)]
        if not lines[0].strip():
            raise ValueError("numpy warns about input that is all blank")
        table = np.loadtxt(lines, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        if len(table) != len(lines):
            raise ValueError("the line numbers would be lost")
        return ReadRows(np.array(places), np.column_stack([table[str(cell)] for cell in columns]))

    def _cell_by_cell(self, places: list[int], lines: list[str], columns: Sequence[int]) -> ReadRows:
        kept, rows = [], []
        texts: dict[tuple[int, int], str] = {}
        for place, line in zip(places, lines, strict=True):
            cells = self.dialect.cells(line)
            wanted = [cells[column] if column < len(cells) else "" for column in columns]
            numbers = [self.dialect.number(cell) for cell in wanted]
            # One word in every cell, such as N/A, marks a lost sample. Other rows of words are no samples.
            is_marked = len(wanted) > 1 and wanted[0] and len(set(wanted)) == 1
            if _REMARK.match(line) or (numbers.count(None) == len(numbers) and not is_marked):
                continue
            if len(cells) < self.filled or any(
                self.dialect.number(cell) is not None for cell in cells[self.width :]
            ):
                raise InputError(
                    f"{self.path}, line {place}: {len(cells)} cells, where the other rows have {self.width}"
                )
            if None in numbers:
                texts |= {(place, k): wanted[k] for k, number in enumerate(numbers) if number is None}
            kept.append(place)
            rows.append([math.nan if number is None else number for number in numbers])
        return ReadRows(np.array(kept, dtype=np.int64), np.array(rows), texts)
