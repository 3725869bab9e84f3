"""Writes a result's checks, figures, traces, scans and captures for other tools. Nothing is overwritten."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.judging.checks import Check
from harness.assessment import Assessment, Result
from harness.configuration.toml_file import suggestion
from harness.exports.comtrade import comtrade_files
from harness.files import own_scan
from harness.files.scans import ztool_text
from harness.files.spreadsheet import csv_text
from harness.storage.capture_file import open_capture
from harness.storage.json_text import plain
from harness.storage.run_folder import file_name

FORMATS = ("csv", "mat", "ztool", "comtrade")
# MATLAB takes 63 characters, and a repeated name needs room for its number.
_LONGEST_VARIABLE = 58

# A path within the export's folder, and the file's content.
Planned = tuple[str, Iterable[bytes]]


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    # What was left out, and why.
    omissions: list[str]


def export(result: Result, folder: str | os.PathLike[str], formats: Collection[str] = FORMATS) -> Exported:
    """`formats` are among "csv", "mat", "ztool" and "comtrade". If any file exists, none is written."""
    formats = [formats] if isinstance(formats, str) else formats
    for unknown in set(formats) - set(FORMATS):
        raise InputError(f"no export format {unknown!r}. {suggestion(unknown, FORMATS)}")
    planned: list[Planned] = []
    omissions: list[str] = []
    # Z-tool's format has no room for the mark, and a file gets parted from its folder.
    mark = "-virtual" if result.virtual else ""
    if "csv" in formats and result.checks:
        planned.append((f"checks{mark}.csv", [_checks_csv(result).encode()]))
    if "csv" in formats and (figures := _figure_rows(result)):
        headings = ["step", "figure", "value", "low", "high", "unit"]
        planned.append((f"figures{mark}.csv", [csv_text(headings, figures).encode()]))
    for number, step in enumerate(result.steps, 1):
        stem = f"{number:03}-{file_name(step.name)}{mark}"
        planned += _findings(result, step, stem, formats, omissions)
        if "comtrade" in formats:
            planned += _captures(result, step, stem, omissions)
    if not planned:
        raise InputError("; ".join([f"nothing to export as {' or '.join(formats)}", *omissions]))
    paths = [Path(folder) / name for name, _ in planned]
    for path in filter(os.path.lexists, paths):
        raise InputError(f"{path} exists, and nothing is overwritten: name another folder")
    _write(zip(paths, (content for _, content in planned), strict=True))
    return Exported(paths, omissions)


def _write(files: Iterable[tuple[Path, Iterable[bytes]]]) -> None:
    """All or nothing: a file cut short by a full disk could pass for a whole one."""
    made = []
    try:
        for path, content in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                made.append(path)
                file.writelines(content)
    except BaseException:
        for path in made:
            path.unlink()
        raise


def _checks_csv(result: Result) -> str:
    rows = ((step.name, *astuple(check)) for step in result.steps for check in step.checks)
    return csv_text(["step", *(field.name for field in fields(Check))], rows)


def _figure_rows(result: Result) -> list[tuple[object, ...]]:
    return [
        (step.name, name, *plain(figure.to_dict()).values())
        for step in result.steps
        if step.findings
        for name, figure in step.findings.figures.items()
    ]


def _findings(
    result: Result, step: Assessment, stem: str, formats: Collection[str], omissions: list[str]
) -> Iterator[Planned]:
    facts = {
        "step": step.name,
        "title": result.title,
        "notes": result.provenance.notes if result.provenance else "",
    }
    if (findings := step.findings) is None:
        omissions.append(f"{step.name}: {step.problem}")
    elif response := findings.response:
        rating = result.rating
        scan = own_scan.OwnScan(response, rating, result.virtual, not result.sensors_assumed)
        if "csv" in formats:
            yield f"{stem}.csv", [own_scan.scan_csv(scan, facts).encode()]
        if "mat" in formats:
            yield f"{stem}.mat", [own_scan.scan_matlab(scan, facts)]
        if "ztool" in formats and response.doubts:
            omissions.append(
                f"{step.name}: Z-tool's format cannot carry its doubts: {'; '.join(response.doubts)}"
            )
        elif "ztool" in formats:
            text = ztool_text(response.frequency_hz, response.admittance_pu / rating.impedance_ohm)
            yield f"{stem}-ztool.txt", [text.encode()]
    elif columns := {name: np.asarray(column) for name, column in findings.traces.items()}:
        if "csv" in formats:
            rows = zip(*(values.tolist() for values in columns.values()), strict=True)
            yield f"{stem}.csv", [csv_text(list(columns), rows).encode()]
        if "mat" in formats:
            yield f"{stem}.mat", [own_scan.matlab_bytes(_as_variables(columns, facts) | facts)]


def _as_variables(columns: Mapping[str, Floats], facts: Collection[str]) -> dict[str, Floats]:
    """Under names that MATLAB can load, and that nothing else in the file has."""
    variables: dict[str, Floats] = {}
    for name, column in columns.items():
        stem = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"[^A-Za-z0-9_]", "_", name))[:_LONGEST_VARIABLE]
        taken = {*variables, *facts, "conventions"}
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        variables[next(each for each in candidates if each not in taken)] = column
    return variables


def _captures(result: Result, step: Assessment, stem: str, omissions: list[str]) -> Iterator[Planned]:
    if step.record is None or not step.record.captures or result.provenance is None:
        return
    started = datetime.fromisoformat(result.provenance.started).astimezone(UTC)
    station = f"{'virtual ' * result.virtual}{result.provenance.device}"
    for path in step.record.captures:
        try:
            recording = open_capture(path)
        except InputError as error:
            omissions.append(str(error))
            continue
        if recording.extras:
            omissions.append(
                f"{step.name}: the extra inputs stay in {path.name}: {', '.join(recording.extras)}"
            )
        for suffix, content in comtrade_files(recording, station, result.rating.f0_hz, started).items():
            yield f"{stem}/{file_name(path.stem)}{suffix}", content
