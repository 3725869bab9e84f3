"""An admittance from a run folder, another tool's scan file, or a model."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from analysis.response import OperatingPoint, Response
from analysis.stability.grid import Admittance
from harness import builtin
from harness.files import read_scan

# Scans whose V, P and Q agree this well, per unit, are of one operating point.
_SAME_POINT_PU = 0.03
_MODEL_TONES_HZ = np.geomspace(0.05, 4000, 300)


@dataclass(frozen=True)
class Source:
    """Per unit of `base_ohm`: 1 for siemens, and None for a model, which fits any rating."""

    admittance: Admittance
    base_ohm: float | None
    f0_hz: float | None = None
    operating_point: OperatingPoint | None = None
    virtual: bool = False

    @property
    def rated(self) -> bool:
        """Whether it is per unit of a device's rating."""
        return self.f0_hz is not None

    def on_base(self, base_ohm: float) -> Admittance:
        scale, scan = base_ohm / (self.base_ohm or base_ohm), self.admittance
        return replace(
            scan, values=scan.values * scale, sigma=None if scan.sigma is None else scan.sigma * scale
        )


def read_source(name: str | Path, format: str | None = None, step: int | None = None) -> Source:
    path = Path(name)
    if path.is_dir():
        return _from_run(path, step)
    if step is not None:
        raise InputError(f"--step picks a scan of a run folder, and {name} is none")
    if path.suffix.lower() in (".toml", ".py") or str(name).lower() in builtin.names("devices"):
        return _from_model(name)
    scan = read_scan(path, format)
    if scan.rating and scan.stored:
        admittance = _merged(str(name), [scan.stored])
        rating, point = scan.rating, scan.stored.operating_point
        return Source(admittance, rating.impedance_ohm, rating.f0_hz, point, scan.virtual)
    return Source(Admittance(str(name), scan.frequency_hz, scan.admittance_s), 1.0)


def _from_run(path: Path, number: int | None) -> Source:
    from harness.assessment import scan
    from harness.run_folder import RunFolder

    folder = RunFolder(path)
    steps = [step for step in folder.steps() if step.kind == "scan" and step.status == "done"]
    responses = {
        step.index + 1: scan.assess(folder, step).response
        for step in steps
        if number in (None, step.index + 1)
    }
    if not responses:
        numbers = ", ".join(str(step.index + 1) for step in steps)
        raise InputError(
            f"{path}: " + (f"its finished scans are steps {numbers}" if steps else "it has no finished scan")
        )
    first, *others = responses.values()
    if not all(_same_point(first.operating_point, other.operating_point) for other in others):
        points = (
            f"{k} (P {r.operating_point.p_pu:z.2f}, Q {r.operating_point.q_pu:z.2f})"
            for k, r in responses.items()
        )
        raise InputError(
            f"{path} has scans at several operating points. Pick one with --step: {', '.join(points)}"
        )
    rating = folder.provenance.rating
    merged = _merged(str(path), list(responses.values()))
    return Source(
        merged, rating.impedance_ohm, rating.f0_hz, first.operating_point, folder.provenance.virtual
    )


def _same_point(one: OperatingPoint, other: OperatingPoint) -> bool:
    return math.dist((one.v_pu, one.p_pu, one.q_pu), (other.v_pu, other.p_pu, other.q_pu)) < _SAME_POINT_PU


def _merged(name: str, responses: list[Response]) -> Admittance:
    """Of a tone that was scanned twice, the better measurement is kept."""
    hz = np.concatenate([response.frequency_hz for response in responses])
    values = np.concatenate([response.admittance_pu for response in responses])
    sigma = np.concatenate([response.admittance_sigma for response in responses])
    best_first = np.argsort(sigma.sum(axis=(1, 2)))
    kept = best_first[np.unique(hz[best_first].round(6), return_index=True)[1]]
    doubts = tuple(dict.fromkeys(doubt for response in responses for doubt in response.doubts))
    return Admittance(name, hz[kept], values[kept], sigma[kept], doubts)


def _from_model(name: str | Path) -> Source:
    from analysis.stability.modes import find_modes
    from controllers.on_grid import OnGrid
    from controllers.small_signal import linear_response
    from harness.device_file import load_model

    model = load_model(name)
    found = find_modes(OnGrid(model))
    if not found.stable:
        raise InputError(f"{name} is unstable on a stiff source, so it has no scan. Use gridbench modes")
    point = found.linearisation.operating_point
    response = linear_response(model, _MODEL_TONES_HZ, point["v_pu"], point["p_pu"], point["q_pu"])
    admittance = Admittance(model.name, response.frequency_hz, response.admittance_pu)
    return Source(admittance, None, response.f0_hz, response.operating_point)
