"""An admittance from run folders, other tools' scan files, or a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint, Response
from analysis.stability.admittance import Admittance, SensorErrors
from harness.configuration import builtin, toml_file
from harness.files import AdmittanceScan, read_scan
from harness.storage.evidence.manifest import Provenance
from instruments.limits import Limits
from sequences.kinds.scan.procedure import tone_limit_hz

# Scans whose V, P and Q agree this well, per unit, are of one operating point.
_SAME_POINT_PU = 0.03
_MODEL_TONES_HZ = np.geomspace(0.005, 4000, 300)

Reader = Callable[[Path], AdmittanceScan]


@dataclass(frozen=True, eq=False)
class ScanSource:
    """Per unit of `base_ohm`: 1 for siemens, and None for a model, which fits any rating."""

    name: str
    # Scans of one device at one operating point, which may share tones.
    parts: tuple[Response, ...]
    base_ohm: float | None
    f0_hz: float | None = None
    operating_point: OperatingPoint | None = None
    virtual: bool = False
    # Whether its sensors' errors are known, or it had no sensors.
    sensors_included: bool = True
    # The highest tone that its bench can play.
    limit_hz: float = math.inf
    # Of the runs that it comes from.
    origins: tuple[Provenance, ...] = ()

    @property
    def rated(self) -> bool:
        """Whether it is per unit of a device's rating."""
        return self.f0_hz is not None

    def sensors(self, others: SensorErrors) -> SensorErrors:
        """The errors of its own sensors, at their worst in any part, together with these."""
        if not (own := [SensorErrors.of(part) for part in self.parts if part.variants]):
            return others
        gain, lag_rad = max(each.gain for each in own), max(each.lag_rad for each in own)
        return SensorErrors(gain, lag_rad, own[0].f0_hz).plus(others)

    def on_base(self, base_ohm: float, sensors: SensorErrors) -> Admittance:
        """With these `sensors` beside its own. Of a tone that was scanned twice, the better one is kept."""
        scale, parts = base_ohm / (self.base_ohm or base_ohm), self.parts
        hz = np.concatenate([part.frequency_hz for part in parts])
        values = np.concatenate([part.admittance_pu for part in parts])
        covariance = np.concatenate([part.admittance_covariance for part in parts])
        best_first = np.argsort(covariance.trace(axis1=1, axis2=2).real, kind="stable")
        kept = best_first[np.unique(hz[best_first].round(6), return_index=True)[1]]
        doubts = tuple(dict.fromkeys(doubt for part in parts for doubt in part.doubts))
        return Admittance(
            self.name,
            hz[kept],
            scale * values[kept],
            scale**2 * covariance[kept],
            doubts,
            self.sensors(sensors),
        )


def read_source(
    name: str | Path, read: Reader = read_scan, step: int | None = None, near: OperatingPoint | None = None
) -> ScanSource:
    path = Path(name)
    if path.is_dir():
        from harness.assessment.analysis_folder import is_analysis_folder, scan_file

        if not is_analysis_folder(path):
            return _from_run(path, step, near)
        path = scan_file(path)
    if step is not None:
        raise InputError(f"--step picks a scan of a run folder, and {name} is not a run folder")
    if path.suffix.lower() in (".toml", ".py") or str(name).lower() in builtin.names("devices"):
        return _from_model(name)
    scan = read(path)
    if (rating := scan.rating) and scan.stored:
        known = rating.impedance_ohm, rating.f0_hz, scan.stored.operating_point
        return ScanSource(str(name), (scan.stored,), *known, scan.virtual, scan.sensors_included)
    # Such a file gives no rated frequency and no operating point.
    unknown = OperatingPoint(math.nan, math.nan, math.nan)
    part = Response(math.nan, scan.frequency_hz, scan.admittance_s, unknown)
    side = f" ({scan.columns})" if scan.format == "imtb" else ""
    return ScanSource(f"{name}{side}", (part,), 1.0, sensors_included=False)


def merged(first: ScanSource, names: Sequence[str | Path], read: Reader = read_scan) -> ScanSource:
    """With further scans of the same device. Of a run, those at the first one's operating point are taken."""
    sources = [first]
    for name in names:
        other = read_source(name, read, near=first.operating_point)
        if None in (first.base_ohm, other.base_ohm):
            raise InputError("a model has every tone already, so it cannot be merged with a scan")
        if (other.base_ohm, other.f0_hz) != (first.base_ohm, first.f0_hz):
            raise InputError(f"{name} cannot be merged with {first.name}: they do not hold the same rating")
        if not _same_point(first.operating_point, other.operating_point):
            raise InputError(f"{name} cannot be merged with {first.name}: it is at another operating point")
        sources.append(other)
    return replace(
        first,
        name=" and ".join(source.name for source in sources),
        parts=tuple(part for source in sources for part in source.parts),
        virtual=any(source.virtual for source in sources),
        sensors_included=all(source.sensors_included for source in sources),
        limit_hz=max(source.limit_hz for source in sources),
        origins=tuple(origin for source in sources for origin in source.origins),
    )


def _from_run(path: Path, number: int | None = None, near: OperatingPoint | None = None) -> ScanSource:
    from harness.storage.run_folder import RunFolder
    from sequences.findings import Evidence
    from sequences.kinds.scan.assessment import assess

    folder = RunFolder(path)
    scans = [step for step in folder.steps() if step.kind == "scan"]
    for step in scans:
        if step.status == "changed" and number in (None, step.index + 1):
            raise InputError(f"{path}, step {step.index + 1}: {step.error}")
    steps = [step for step in scans if step.status == "done"]
    rating, tolerances = folder.provenance.rating, folder.provenance.tolerances
    findings = {
        step.index + 1: assess(Evidence(step.name, rating, tolerances, step.recordings()))
        for step in steps
        if number in (None, step.index + 1)
    }
    if not findings:
        numbers = ", ".join(str(step.index + 1) for step in steps)
        raise InputError(
            f"{path}: " + (f"its finished scans are steps {numbers}" if steps else "it has no finished scan")
        )
    points = {k: each.response.operating_point for k, each in findings.items()}
    points = {k: point for k, point in points.items() if _same_point(near, point)} or points
    first, *others = points.values()
    if not near and not all(_same_point(first, other) for other in others):
        listed = ", ".join(f"{k} (P {point.p_pu:z.2f}, Q {point.q_pu:z.2f})" for k, point in points.items())
        raise InputError(f"{path} has scans at several operating points. Pick one with --step: {listed}")
    rating, virtual = folder.provenance.rating, folder.provenance.virtual
    limits = toml_file.read_table(path / "inputs" / "bench.toml").get("limits", {})
    sample_rate_hz = findings[min(points)].recordings[0].sample_rate_hz
    limit_hz = tone_limit_hz(limits.get("bandwidth_hz", Limits().bandwidth_hz), sample_rate_hz, rating.f0_hz)
    parts = tuple(findings[k].response for k in points)
    return ScanSource(
        str(path),
        parts,
        rating.impedance_ohm,
        rating.f0_hz,
        first,
        virtual,
        limit_hz=limit_hz,
        origins=(folder.provenance,),
    )


def _same_point(one: OperatingPoint | None, other: OperatingPoint | None) -> bool:
    """True also where one is not known."""
    if one is None or other is None:
        return True
    return math.dist((one.v_pu, one.p_pu, one.q_pu), (other.v_pu, other.p_pu, other.q_pu)) < _SAME_POINT_PU


def _from_model(name: str | Path) -> ScanSource:
    from analysis.stability.modes import find_modes
    from controllers.linear.on_grid import OnGrid
    from controllers.linear.small_signal import linear_response
    from harness.configuration.device_file import load_model

    model = load_model(name)
    found = find_modes(OnGrid(model))
    if not found.stable:
        raise InputError(f"{name} is unstable on a stiff source, so it has no scan. Use gridbench modes")
    point = found.linearisation.operating_point
    response = linear_response(model, _MODEL_TONES_HZ, point["v_pu"], point["p_pu"], point["q_pu"])
    return ScanSource(model.name, (response,), None, response.f0_hz, response.operating_point)
