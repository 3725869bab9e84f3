"""What a comparison takes from each result, and how far two scans lie apart."""

import os
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.frequency.interpolation import Interpolant
from analysis.frequency.response import ELEMENTS
from analysis.judging.verdict import DISPATCH_TOLERANCE_PU
from harness.assessment import Result, assess_run
from harness.assessment.analysis_folder import is_analysis_folder, read_record
from harness.assessment.writing import RESULT
from harness.files.waveforms import damage_reported
from harness.storage.run_folder import RunFolder
from sequences.kinds.jump.assessment import JumpFindings


@dataclass(frozen=True, eq=False)
class ComparedScan:
    """At the device's terminals."""

    order: int
    label: str
    point: dict[str, float]
    frequency_hz: Floats
    # A column for each of ELEMENTS.
    jacobian: Complexes
    sigma: Floats
    doubts: list[str]


@dataclass(frozen=True, eq=False)
class Compared:
    order: int
    label: str
    # As in result.json.
    record: dict[str, Any]
    scans: list[ComparedScan]
    # Time and change, by the kind of jump. Only captures give them, not a result.json.
    traces: dict[str, list[tuple[Floats, Floats]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Difference:
    """The largest over the first scan's tones, as a share of its Jacobian, in the Frobenius norm."""

    share: float
    frequency_hz: float
    # The standard uncertainty of both scans together, at that tone.
    sigma_share: float
    interpolated: bool


def load_compared(source: Result | str | os.PathLike[str], order: int, trust_code: bool = False) -> Compared:
    letter = string.ascii_uppercase[order]
    if isinstance(source, Result):
        return _from_result(source, order, f"{letter}: {source.title}")
    folder = Path(source).parent if Path(source).name == RESULT else Path(source)
    label = f"{letter}: {folder.resolve().name}"
    if not is_analysis_folder(folder):
        return _from_result(assess_run(RunFolder(folder), trust_code=trust_code), order, label)
    record = read_record(folder)
    with damage_reported(folder / RESULT, "a result"):
        return Compared(order, label, record, _scans(record, order, label))


def _from_result(result: Result, order: int, label: str) -> Compared:
    record = result.to_dict()
    compared = Compared(order, label, record, _scans(record, order, label))
    for outcome in (
        step.findings.outcome for step in result.steps if isinstance(step.findings, JumpFindings)
    ):
        compared.traces.setdefault(outcome.jump.kind, []).append(
            (outcome.trace.time_s, outcome.trace.change_pu)
        )
    return compared


def _scans(record: dict[str, Any], order: int, label: str) -> list[ComparedScan]:
    scans = []
    for step in (step for step in record["steps"] if "jacobian" in step):
        at = step.get("terminals", step)
        jacobian = np.stack([np.array(at["jacobian"][name]) @ [1, 1j] for name in ELEMENTS], axis=1)
        sigma = np.stack([np.array(at["sigma"][name], float) for name in ELEMENTS], axis=1)
        frequency_hz = np.array(step["frequency_hz"])
        name = f"{label}, {step['name']}"
        scans.append(
            ComparedScan(order, name, at["operating_point"], frequency_hz, jacobian, sigma, step["doubts"])
        )
    return scans


def group_scans(runs: Sequence[Compared]) -> list[list[ComparedScan]]:
    """Only scans at one dispatch can be held against each other."""
    groups: list[list[ComparedScan]] = []
    for scan in (scan for run in runs for scan in run.scans):
        for group in groups:
            if all(abs(scan.point[name] - group[0].point[name]) <= DISPATCH_TOLERANCE_PU for name in "VPQ"):
                group.append(scan)
                break
        else:
            groups.append([scan])
    return groups


def difference(first: ComparedScan, other: ComparedScan) -> Difference | None:
    """None for the first scan itself, and when the two share no band."""
    # Tones that were found from the data differ in their last digits.
    low_hz, high_hz = other.frequency_hz[[0, -1]] * [0.999, 1.001]
    shared = (first.frequency_hz >= low_hz) & (first.frequency_hz <= high_hz)
    if other is first or not shared.any():
        return None
    tones_hz = first.frequency_hz[shared]
    nearest = abs(other.frequency_hz / tones_hz[:, None] - 1).argmin(axis=1)
    values, variances = other.jacobian[nearest], other.sigma[nearest] ** 2
    if (off_tone := abs(other.frequency_hz[nearest] / tones_hz - 1) > 0.001).any():
        values[off_tone] = (
            Interpolant(other.frequency_hz, other.jacobian).at(tones_hz[off_tone]).reshape(-1, 4)
        )
    size = np.linalg.norm(first.jacobian[shared], axis=1)
    share = np.linalg.norm(values - first.jacobian[shared], axis=1) / size
    variance = (variances + first.sigma[shared] ** 2).sum(axis=1)
    worst = int(share.argmax())
    sigma_share = np.sqrt(variance[worst]) / size[worst]
    return Difference(float(share[worst]), float(tones_hz[worst]), float(sigma_share), bool(off_tone[worst]))
