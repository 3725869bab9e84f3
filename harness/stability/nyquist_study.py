"""A scanned device on a grid: reads both, and gathers the verdict, the margins and the limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.judging.checks import Verdict
from analysis.signals.recording import EXACT_SENSORS, UNSTATED_SENSORS, SensorTolerances
from analysis.stability.admittance import Admittance, SensorErrors
from analysis.stability.grid import Adjusted, Grid, LineGrid, MeasuredGrid, fundamental
from analysis.stability.margins import (
    Margins,
    StabilityLimit,
    loci,
    margins,
    non_passive_bands,
    stable_until,
    weakest_scale,
)
from analysis.stability.nyquist import Encirclement, encirclement
from analysis.stimuli.excitation import playable_tones
from harness.files.options import UNSTATED, TableOptions
from harness.files.scans import PLAUSIBLE_PU, read_scan
from harness.stability import FORMAT_VERSION
from harness.stability.scan_source import ScanSource, merged, read_source
from harness.storage.evidence.lab_record import calibration_remarks
from harness.storage.evidence.manifest import NOT_NAMED, Provenance
from harness.storage.json_text import CONVENTIONS

_ASSUMPTIONS = (
    "The device is stable on a stiff source, unless its scan shows otherwise. So is the open-circuit grid.",
    "The operating point stays as scanned: the grid's source makes up the drop across its impedance.",
    "Device and grid are given on the same dq axes, and disturbances are small.",
    "Above the last tone both are passive, and no mode is so weak or so sharp that no tone shows it.",
)
_STRONGEST_SCR, _WEAKEST_SCR = 50.0, 1.0
# The search's reach where no rating gives an SCR, as multiples of the grid's impedance.
_LEAST_SCALE, _MOST_SCALE = 0.1, 10.0
_MOST_COMPENSATION = 0.9


@dataclass(frozen=True, eq=False)
class NyquistStudy:
    """`stable` is None when the data cannot decide; `doubts` then says why."""

    device: Admittance
    # Without the series capacitor that `compensation` adds.
    line: Grid
    grid_name: str
    compensation: float = 0.0
    f0_hz: float | None = None
    # Of the device's rating. With none known, the data is in siemens and the grid has no SCR.
    per_unit: bool = True
    operating_point: OperatingPoint | None = None
    virtual: bool = False
    # The highest tone that the device's bench can play.
    limit_hz: float = math.inf
    # The bounds that stand in for sensors' tolerances that nobody gave.
    assumed_sensors: SensorTolerances | None = None
    # Those of both scans, without the assumed ones.
    known_sensors: SensorErrors | None = None
    # Of the runs in which the device was scanned.
    origins: tuple[Provenance, ...] = ()

    @property
    def device_title(self) -> str:
        """Its name, where a run gives one. Otherwise that of its model or its file."""
        named = dict.fromkeys(origin.device for origin in self.origins if origin.device != NOT_NAMED)
        return ", ".join(named) or self.device.name

    def grid(self, scale: float = 1.0, compensation: float | None = None) -> Grid:
        scaled = Adjusted(self.line, scale)
        if not (share := self.compensation if compensation is None else compensation):
            return scaled
        if self.f0_hz is None:
            raise InputError("series compensation needs the rated frequency: give --f0")
        return scaled.compensated(share, self.f0_hz)

    @cached_property
    def _for_all_sensors(self) -> Encirclement:
        return encirclement(self.device, self.grid())

    @cached_property
    def result(self) -> Encirclement:
        """Errors that are only assumed can bar "stable", but do not excuse what is unstable as scanned."""
        if self.assumed_sensors and self._for_all_sensors.stable is None:
            as_scanned = encirclement(self.device, self.grid(), self.known_sensors)
            if as_scanned.stable is False:
                return as_scanned
        return self._for_all_sensors

    @property
    def remarks(self) -> list[str]:
        """What a reader of the verdict must also know."""
        remarks = [
            remark.removesuffix(".")
            for origin in self.origins
            for day in [origin.started.partition("T")[0]]
            for remark in calibration_remarks(origin.record.equipment, day, day)
        ]
        if self.result is not self._for_all_sensors:
            remarks.append(
                "it is unstable as scanned, but so narrowly that ordinary sensors' errors could change that"
            )
        return list(dict.fromkeys(remarks))

    @property
    def stable(self) -> bool | None:
        return self.result.stable

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.stable is None else "pass" if self.stable else "fail"

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.result.doubts

    @property
    def assumptions(self) -> tuple[str, ...]:
        if self.assumed_sensors is None:
            return _ASSUMPTIONS
        return (
            *_ASSUMPTIONS,
            "The sensors' tolerances were not given, so a stable verdict has to hold for ordinary sensors: "
            f"{self.assumed_sensors}. Give your own with --tolerances, or 0,0,0,0 for a simulation.",
        )

    @cached_property
    def add_tones_hz(self) -> list[float]:
        """Tones that may settle the doubts, and that a scan accepts."""
        scans = [scan for scan in (self.device, self.line.scan) if scan]
        in_all_hz = np.intersect1d(scans[0].frequency_hz, scans[-1].frequency_hz)
        tones_hz: list[float] = playable_tones(
            self.result.wanted_hz, self.f0_hz, self.limit_hz, in_all_hz
        ).tolist()
        return tones_hz

    @cached_property
    def margins(self) -> Margins:
        return margins(self.device, self.grid(), self.result)

    @cached_property
    def scr(self) -> float | None:
        return 1 / abs(fundamental(self.line)) if self.per_unit else None

    @cached_property
    def weakest(self) -> StabilityLimit | None:
        """As a multiple of the grid's impedance: from this grid if it is stable, else from a strong one."""
        least, most = (
            (self.scr / _STRONGEST_SCR, self.scr / _WEAKEST_SCR) if self.scr else (_LEAST_SCALE, _MOST_SCALE)
        )
        start, stop = (1.0, max(most, 1.0)) if self.stable else (min(least, 0.5), 1.0)
        return weakest_scale(self.device, self.grid(), start, stop)

    @property
    def weakest_source_pu(self) -> float | None:
        """The voltage behind the weakest grid that holds the operating point, |V - Z I|."""
        if not (self.weakest and self.operating_point and self.per_unit):
            return None
        return abs(self.operating_point.moved(fundamental(self.grid(self.weakest.value))))

    @cached_property
    def most_compensation(self) -> StabilityLimit | None:
        if self.f0_hz is None or fundamental(self.line).imag <= 0:
            return None
        shares = np.linspace(0, _MOST_COMPENSATION, 19)
        return stable_until(self.device, lambda share: self.grid(1.0, share), shares)

    @property
    def headline(self) -> str:
        pair = f"{self.device_title} on {self.grid_name}"
        if self.compensation:
            pair += f" with {100 * self.compensation:.4g} % series compensation"
        if self.stable is None:
            return f"Undecided: {pair}"
        poles = self.result.unstable_poles
        return (
            f"Stable: {pair}"
            if self.stable
            else f"Unstable: {pair} has {poles} unstable pole{'s' * (poles > 1)}"
        )

    def to_dict(self) -> dict[str, Any]:
        found, weakest = self.margins, self.weakest
        return {
            "format_version": FORMAT_VERSION,
            "stable": self.stable,
            "band_hz": self.result.scanned_hz,
            "modelled_from_hz": None if self.stable is None else self.result.frequency_hz[0],
            "unstable_alone_hz": self.device.unstable_modes_hz,
            "distance": found.at_tones.value,
            "frequency_hz": found.at_tones.frequency_hz,
            "interpolated_distance": found.between_tones.value,
            "critical_frequency_hz": found.between_tones.frequency_hz,
            "unstable_poles": None if self.stable is None else self.result.unstable_poles,
            "gain_margin_db": found.gain_db if self.stable else None,
            "phase_margin_deg": found.phase_deg if self.stable else None,
            "non_passive_hz": non_passive_bands(self.device),
            "scr": self.scr,
            "compensation": self.compensation,
            "weakest_scale": weakest,
            "weakest_scr": replace(weakest, value=self.scr / weakest.value) if weakest and self.scr else None,
            "weakest_source_voltage_pu": self.weakest_source_pu,
            "most_compensation": self.most_compensation,
            "loci": {"frequency_hz": self.result.frequency_hz, "eigenvalues": loci(self.result)},
            "doubts": self.doubts,
            "remarks": self.remarks,
            "add_tones_hz": self.add_tones_hz,
            "operating_point": self.operating_point,
            "virtual": self.virtual,
            "assumptions": self.assumptions,
            "conventions": CONVENTIONS,
        }


def study_nyquist(
    device: str | Path,
    grid: str | Path | None = None,
    *,
    scr: float | None = None,
    x_over_r: float | None = None,
    compensation: float = 0.0,
    format: str | None = None,
    step: int | None = None,
    f0_hz: float | None = None,
    s_base_va: float | None = None,
    v_base_v: float | None = None,
    merge: Sequence[str | Path] = (),
    tolerances: SensorTolerances = UNSTATED_SENSORS,
    operating_point: OperatingPoint | None = None,
    table: TableOptions = UNSTATED,
) -> NyquistStudy:
    """The device is a run folder, a scan file or a model. The grid is a scan, or a line of this `scr`.

    `merge` names further scans of the device. `operating_point` is for a file that holds none.
    """
    if (grid is None) == (scr is None) or (grid is not None and x_over_r is not None):
        raise InputError("give the grid either as a scan, or by --scr and --x-over-r")
    stated_ohm = v_base_v**2 / s_base_va if s_base_va and v_base_v else None
    read = partial(read_scan, format=format, table=table, base_ohm=stated_ohm)
    source = merged(read_source(device, read, step), merge, read)
    if operating_point and source.operating_point:
        raise InputError(f"--operating-point does not apply to {device}, which has its own")
    sources = [source]
    f0_hz, base_ohm = _bases(source, f0_hz, s_base_va, v_base_v)
    if scr is not None:
        if f0_hz is None or (base_ohm is None and not source.rated):
            raise InputError(f"{device} holds no rating, which --scr needs: give --f0, --s-base and --v-base")
        if scr == math.inf:
            raise InputError("--scr must be finite: on a stiff source there is no loop")
        ratio = 6.0 if x_over_r is None else x_over_r
        line: Grid = LineGrid(f0_hz, scr, ratio)
        name = f"SCR {scr:g}, X/R {ratio:g}"
    else:
        other = read_source(str(grid), partial(read, base_ohm=base_ohm, as_grid=True))
        if base_ohm is None and None in (source.base_ohm, other.base_ohm):
            raise InputError("a model is per unit: to join it to a scan, give --s-base and --v-base")
        sources.append(other)
        line = measured = MeasuredGrid(_admittance(other, base_ohm, f0_hz, tolerances))
        name, grid_hz = other.name, other.f0_hz or measured.f0_hz
        if f0_hz and grid_hz and not math.isclose(f0_hz, grid_hz, rel_tol=0.02):
            raise InputError(f"{grid} is a grid of {grid_hz:g} Hz, not of {f0_hz:g} Hz")
        f0_hz = f0_hz or grid_hz
    per_unit = base_ohm is not None or source.rated
    admittance = _admittance(source, base_ohm, f0_hz, tolerances)
    size_pu = np.median(np.linalg.norm(admittance.values, 2, axis=(1, 2)))
    if s_base_va and not PLAUSIBLE_PU[0] < size_pu < PLAUSIBLE_PU[1]:
        raise InputError(
            f"{device}: the admittance is about {size_pu:.3g} pu, which does not fit --s-base {s_base_va:g} "
            f"and --v-base {v_base_v:g} (in VA and V)"
        )
    assumed = tolerances.assumed != EXACT_SENSORS and not all(each.sensors_included for each in sources)
    stated = SensorErrors.within(tolerances, admittance.sensors.f0_hz)
    known = [each.sensors(stated) for each in sources]
    return NyquistStudy(
        admittance,
        line,
        name,
        compensation,
        f0_hz,
        per_unit,
        source.operating_point or operating_point,
        source.virtual,
        source.limit_hz,
        tolerances.or_ordinary if assumed else None,
        known[0].plus(known[1]) if grid else known[0],
        source.origins,
    )


def _admittance(
    source: ScanSource, base_ohm: float | None, f0_hz: float | None, tolerances: SensorTolerances
) -> Admittance:
    """Tolerances that are given add to a scan's own. Those that are not count as ordinary if it has none."""
    bounds = tolerances if source.sensors_included else tolerances.or_ordinary
    return source.on_base(base_ohm or 1.0, SensorErrors.within(bounds, f0_hz or SensorErrors.f0_hz))


def _bases(
    source: ScanSource, f0_hz: float | None, s_base_va: float | None, v_base_v: float | None
) -> tuple[float | None, float | None]:
    """The rated frequency and the base impedance, as far as the user or the device's scan gives them."""
    for option, value in ("--f0", f0_hz), ("--s-base", s_base_va), ("--v-base", v_base_v):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} must be above zero, not {value:g}")
    if (s_base_va is None) != (v_base_v is None):
        raise InputError("--s-base and --v-base go together")
    if source.rated and f0_hz not in (None, source.f0_hz):
        raise InputError(f"{source.name} is at {source.f0_hz:g} Hz, not {f0_hz:g}")
    own_ohm = source.base_ohm if source.rated else None
    return f0_hz or source.f0_hz, v_base_v**2 / s_base_va if s_base_va and v_base_v else own_ohm
