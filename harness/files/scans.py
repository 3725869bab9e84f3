"""Admittance scans from other tools, and from gridbench's own exports, in gridbench's conventions."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint, Response
from analysis.rating import Rating
from harness.files import admittance_table, limits, own_scan
from harness.files.admittance_table import Q_LAGGING, inverted
from harness.files.csv_layout import find_layout, read_columns
from harness.files.options import UNSTATED, TableOptions
from harness.files.text import head_of, small_file_lines

# The median size of any converter's admittance. Outside it, a base is in the wrong unit.
PLAUSIBLE_PU = (0.02, 200)
_ZTOOL_FIELD = re.compile(r"\(([^()]*j)\)", re.IGNORECASE)
# Z-tool writes its other 2 by 2 matrices in the same layout. Only the header tells.
_ZTOOL_NOT_DQ = re.compile(r"""[\s,;"]*f[\s,;"].*(?<![a-z])(alpha|beta|pp|pn|dc)[\s,;"]""", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class AdmittanceScan:
    """-I = Y V in siemens, q leading d, at rising frequencies. Matrices have shape (frequencies, 2, 2)."""

    name: str
    format: str
    frequency_hz: Floats
    admittance_s: Complexes
    # Only gridbench's own exports hold these. The response has its operating point and uncertainty.
    rating: Rating | None = None
    stored: Response | None = None
    virtual: bool = False
    # Whether that uncertainty includes the sensors' errors.
    sensors_included: bool = False
    # The columns that were used, where the file has a choice.
    columns: str = ""

    def response(self, rating: Rating, operating_point: OperatingPoint | None = None) -> Response:
        if self.stored is not None:
            if rating != self.rating or operating_point is not None:
                raise InputError(
                    f"{self.name} holds its own operating point and rating ({self.rating}). Leave out the "
                    "options that give them"
                )
            return self.stored
        if operating_point is None:
            raise InputError(f"{self.name}: the scan holds no operating point. Give --operating-point V,P,Q")
        admittance_pu = self.admittance_s * rating.impedance_ohm
        size_pu = np.median(np.linalg.norm(admittance_pu, 2, axis=(1, 2)))
        if not PLAUSIBLE_PU[0] < size_pu < PLAUSIBLE_PU[1]:
            raise InputError(
                f"{self.name}: the admittance is about {size_pu:.3g} pu, which does not fit "
                f"--s-base {rating.s_base_va:g} and --v-base {rating.v_base_v:g} (in VA and V)"
            )
        return Response(rating.f0_hz, self.frequency_hz, admittance_pu, operating_point)


def scan_format(path: str | os.PathLike[str]) -> str | None:
    """Which tool's scan a file is, by its header. None for anything else."""
    path = Path(path)
    try:
        limits.check_file(path)
        if path.suffix.lower() == ".mat":
            return "gridbench" if own_scan.is_own_matlab(path) else None
        head = head_of(path)
    except InputError:
        return None
    if any(own_scan.VERSION_KEY in line.lower() for line in head):
        return "gridbench"
    if any(re.search(r"(?i)\b[yz](?:dut|net)_\w*re\b", line) for line in head):
        return "imtb"
    if any(len(_ZTOOL_FIELD.findall(line)) > 1 for line in head):
        return "ztool"
    return "table" if admittance_table.names_line(head) else None


def read_scan(
    path: str | os.PathLike[str],
    format: str | None = None,
    table: TableOptions = UNSTATED,
    base_ohm: float | None = None,
    as_grid: bool = False,
) -> AdmittanceScan:
    """`table` and `base_ohm` are for a plain table. `as_grid` takes the grid side of an IMTB file."""
    path = Path(path)
    limits.check_file(path, small=True)
    format = format or scan_format(path)
    if format == "ztool":
        return _tidy(path, format, *_read_ztool(path))
    if format == "imtb":
        return _read_imtb(path, as_grid)
    if format == "table":
        found = admittance_table.read_table(path)
        scan = _tidy(
            path, format, found.frequency_hz, admittance_table.admittance_s(path, found, table, base_ohm)
        )
        return replace(scan, columns=", ".join(found.headings))
    if format == "gridbench":
        stored, rating, virtual, included = own_scan.read_own_scan(path)
        admittance_s = stored.admittance_pu / rating.impedance_ohm
        return AdmittanceScan(
            str(path), format, stored.frequency_hz, admittance_s, rating, stored, virtual, included
        )
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        head_of(path)  # What is no text at all says so.
    raise InputError(
        f"{path}: not a dq scan. gridbench reads those of Z-tool and IMTB, its own exports, and tables "
        "with columns such as 'Frequency (Hz)', 'Ydd real' and 'Ydd imag'"
    )


def _read_ztool(path: Path) -> tuple[Floats, Complexes]:
    rows: list[list[complex]] = []
    for place, line in enumerate(small_file_lines(path), 1):
        fields = _ZTOOL_FIELD.findall(line)
        if axis := _ZTOOL_NOT_DQ.match(f"{line} "):
            raise InputError(f"{path}, line {place}: a column is {axis[1]!r}, so this is not a dq scan")
        if not rows and admittance_table.names_line([line], entries=4):
            raise InputError(
                f"{path}, line {place}: these are not Z-tool's headings, so its signs are unknown. "
                "Give the real and the imaginary parts a column each, such as 'Ydd real' and 'Ydd imag'"
            )
        if not fields and not re.search(r"(?i)\dj\b|^\s*\([-+]?\d", line):
            continue
        if len(fields) != 5:
            raise InputError(
                f"{path}, line {place}: {len(fields)} complex numbers, where a scan of one dq port has 5: "
                "the frequency and four entries"
            )
        try:
            row = [complex(field.replace(" ", "").replace(",", ".").replace("+-", "-")) for field in fields]
        except ValueError as error:
            raise InputError(f"{path}, line {place}: a field is not a complex number") from error
        if not np.all(np.isfinite(row)):
            raise InputError(f"{path}, line {place}: a value is not finite")
        if row[0].imag:
            raise InputError(
                f"{path}, line {place}: the first field is not a frequency: it has an imaginary part"
            )
        rows.append(row)
        limits.refuse_over(path, len(rows), limits.MAX_SCAN_FREQUENCIES, "frequencies or more")
    table = np.array(rows, dtype=complex).reshape(-1, 5)
    return table[:, 0].real, table[:, 1:].reshape(-1, 2, 2) * Q_LAGGING


def ztool_text(frequency_hz: Floats, admittance_s: Complexes) -> str:
    rows = np.column_stack([frequency_hz, (admittance_s * Q_LAGGING).reshape(-1, 4)])
    lines = ("\t".join(f" ({field.real:.18e}{field.imag:+.18e}j)" for field in row) for row in rows)
    return "\n".join(["f\tPCC-1_d\tPCC-1_q", *lines, ""])


def _read_imtb(path: Path, as_grid: bool) -> AdmittanceScan:
    head = "\n".join(head_of(path)).lower()
    side = "Znet" if as_grid and re.search(r"\b[yz]net_", head) else "Zdut"
    entries = [f"{side}_dq_{entry}_{part}" for entry in ("11", "12", "21", "22") for part in ("re", "im")]
    if entries[0].lower() not in head and re.search(r"\b[yz](?:dut|net)_", head):
        raise InputError(
            f"{path}: this is an IMTB file, but not its Zdq one. "
            f"Give the file IM_Zdq_MIMO_..., which has the column {entries[0]}"
        )
    rows = read_columns(find_layout(path, entries[0]), ["f", *entries], limits.MAX_SCAN_FREQUENCIES)
    impedance_ohm = (rows[:, 1::2] + 1j * rows[:, 2::2]).reshape(-1, 2, 2)
    scan = _tidy(path, "imtb", rows[:, 0], inverted(path, rows[:, 0], impedance_ohm))
    return replace(scan, columns=f"{side}_dq")


def _tidy(path: Path, format: str, frequency_hz: Floats, admittance_s: Complexes) -> AdmittanceScan:
    """Sorts, drops 0 Hz, and folds negative frequencies over. One measured on both sides gets their mean."""
    values, counts = np.unique(frequency_hz, return_counts=True)
    for repeated_hz in values[counts > 1]:
        if np.ptp(admittance_s[frequency_hz == repeated_hz].view(float), axis=0).any():
            raise InputError(
                f"{path}: {repeated_hz:g} Hz appears twice, with different values. Keep one of the rows"
            )
    moving = np.abs(frequency_hz) > 1e-6
    if not moving.any():
        raise InputError(f"{path}: no frequencies in it, read as a {format} scan")
    folded = np.where(frequency_hz[:, None, None] < 0, admittance_s.conj(), admittance_s)[moving]
    positive_hz = np.abs(frequency_hz[moving])
    # Twins differ in their last digits, as each is a difference from the fundamental.
    _, first, which, counts = np.unique_all(positive_hz.round(6))
    total = np.zeros((len(first), 2, 2), dtype=complex)
    np.add.at(total, which, folded)
    return AdmittanceScan(str(path), format, positive_hz[first], np.divide(total, counts[:, None, None]))
