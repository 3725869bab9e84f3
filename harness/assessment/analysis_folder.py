"""The folder that `analyze --out` or `step --out` wrote, as the input of another command."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from analysis.frequency.response import ELEMENTS
from analysis.judging.checks import Check
from analysis.rating import Rating
from analysis.signals.recording import UNSTATED_SENSORS
from harness.assessment.result import FORMAT_VERSION, Result
from harness.assessment.step import Assessment
from harness.files.own_scan import OwnScan, read_own_scan, scan_csv
from harness.files.waveforms import damage_reported
from harness.storage.evidence.layout import JOURNAL, MANIFEST, RESULT
from harness.storage.evidence.seals import read_seal
from sequences.kind import find_kind, kind_names
from sequences.kinds.scan.assessment import ScanFindings

# The scan with all of its uncertainty, which result.json only sums up.
SCAN = "result-scan.csv"


def is_analysis_folder(path: Path) -> bool:
    return (path / RESULT).exists() and not (path / MANIFEST).exists() and not (path / JOURNAL).exists()


def scan_text(result: Result) -> str:
    ((name, response),) = result.responses.items()
    scan = OwnScan(response, result.rating, result.virtual, not result.sensors_assumed)
    return scan_csv(scan, {"step": name})


def read_record(folder: Path) -> dict[str, Any]:
    """Its result.json, if that is as it was written."""
    with damage_reported(folder / RESULT, "a result"):
        record: dict[str, Any] = json.loads((folder / RESULT).read_bytes())
        if "stable" in record:
            raise InputError(
                f"{folder}: only the results of runs, analyze and step can be compared or exported"
            )
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder / RESULT}: format {record['format_version']} needs a newer gridbench")
        seal = read_seal(folder / RESULT)
        if not (seal.is_intact if seal else record["format_version"] == 1 and "digest" not in record):
            raise InputError(f"{folder / RESULT} was changed after it was written: analyse its files again")
        return record


def scan_file(folder: Path) -> Path:
    step = read_record(folder)["steps"][0]
    if "jacobian" not in step:
        raise InputError(f"{folder} holds no scan")
    if not (folder / SCAN).exists():
        raise InputError(f"{folder} has no {SCAN}. Run `gridbench analyze --out` on its files again")
    response = read_own_scan(folder / SCAN).response
    stated = step.get("terminals", step)["jacobian"]
    jacobian = np.transpose([np.array(stated[name]) @ [1, 1j] for name in ELEMENTS]).reshape(-1, 2, 2)
    if jacobian.shape != response.jacobian.shape or not np.allclose(jacobian, response.jacobian):
        raise InputError(f"{folder / SCAN} is not the scan in {RESULT}: analyse its files again")
    return folder / SCAN


def stored_result(folder: Path) -> Result:
    """The checks as they were made, and the scan. The waveform of a step test is not stored."""
    record = read_record(folder)
    with damage_reported(folder / RESULT, "a result"):
        step, rating = record["steps"][0], Rating(**record["rating"])
        if step["kind"] not in kind_names():
            raise InputError(f"{folder} holds a kind of test that is not known here")
        kind = find_kind(step["kind"]).kind
        checks = tuple(Check(**check) for check in step["checks"])
    scan = read_own_scan(scan_file(folder)) if "jacobian" in step else None
    findings = ScanFindings(step["name"], rating, scan.response) if scan else None
    problem = "" if scan else "its waveform is not stored in this folder"
    tolerances = None if scan and scan.sensors_included else UNSTATED_SENSORS
    steps = (Assessment(step["name"], kind, checks, findings, problem),)
    return Result(step["name"], rating, steps, (), tolerances, virtual=record["virtual"])
