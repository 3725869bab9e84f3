"""The SCR steps' part of the report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.errors import InputError
from analysis.events.dip_limits import ScrStepsRequirement
from analysis.events.oscillation import LASTING_PU
from analysis.events.timing import LEAST_STAY_S
from analysis.events.weak_grid import GridChange
from analysis.frequency.response import OperatingPoint, Response
from analysis.judging.checks import Verdict, verdict_within, worst_of
from analysis.judging.verdict import DISPATCH_TOLERANCE_PU
from analysis.reading import Reading
from analysis.stability.admittance import Admittance, SensorErrors
from analysis.stability.grid import LineGrid
from analysis.stability.margins import weakest_scale
from analysis.stability.nyquist import encirclement
from sequences.findings import Figure
from sequences.kinds.scr_steps.procedure import ScrSteps
from sequences.section import Area, Curve, Facts, Limit, Panel, Part, Plot, Table, Text, number

_TIME = "Time from the clearing, s"
# The search goes a little beyond the last step.
_BEYOND = 0.8
_DECAYS = 0.01


@dataclass(frozen=True, eq=False)
class OnOneGrid:
    scr: float
    change: GridChange
    recovery: Reading

    @cached_property
    def stability(self) -> Verdict:
        """Whatever a code asks: the device rides through, its power comes back, and what rings decays."""
        quick = verdict_within(self.change.residual, None, LASTING_PU)
        decays = worst_of([verdict_within(self.change.damping, _DECAYS, None), quick]) or quick
        if (
            self.change.ride.loss
            or decays == "fail"
            or self.recovery.low > self.change.observed_s - LEAST_STAY_S
        ):
            return "fail"
        return decays if math.isfinite(self.recovery.high) else "inconclusive"

    @property
    def readings(self) -> dict[str, Reading]:
        ride = self.change.ride
        return {
            "trips": ride.trips,
            "pole_slips": ride.slips,
            "recovery_s": self.recovery,
            "damping_ratio": self.change.damping,
            "residual_pu": self.change.residual,
        }


def steps_plot(grids: Sequence[OnOneGrid], band_pu: float, limit_s: float | None) -> Plot:
    def curves(name: str, named: bool = False) -> list[Curve]:
        return [
            Curve(f"SCR {grid.scr:g}" * named, course.time_s - grid.change.times.end.value, course.value)
            for grid in grids
            for course in [getattr(grid.change.track, name)]
        ]

    power, dispatch_pu = curves("p", named=True), grids[0].change.power_before.mean().value
    band = Area(
        "Recovered", np.array([0, power[0].x[-1]]), dispatch_pu - band_pu, dispatch_pu + band_pu, True
    )
    limits = [Limit("Longest recovery", x=limit_s)] if limit_s else []
    panels = [
        Panel(_TIME, "P, pu", [*power, band, *limits], height=1.4),
        Panel(_TIME, "Q, pu", curves("q")),
        Panel(_TIME, "Voltage, pu", curves("v_positive")),
    ]
    return Plot("Each fault, and the weaker grid that it clears into, through a one-cycle DFT.", panels)


def steps_table(grids: Sequence[OnOneGrid]) -> Table:
    rows = []
    for grid in grids:
        change, found_pu = grid.change, grid.change.found_pu
        end = [
            each.until(np.inf).value[0] for each in (change.track.v_positive, change.track.p, change.track.q)
        ]
        rows.append(
            [
                f"{grid.scr:g}",
                number(1 / abs(found_pu) if found_pu else None, ".3g"),
                change.ride.loss or "rode through",
                str(Figure("", grid.recovery, "s")),
                number(None if change.ride.loss else change.damping.value, ".2f"),
                *(number(each, ".3f") for each in end),
            ]
        )
    headings = ["SCR", "In the data", "The device", "Recovery", "Damping", "Final V", "Final P", "Final Q"]
    return Table(headings, rows)


def predicted_limit(response: Response, series: ScrSteps | ScrStepsRequirement) -> str:
    """What Nyquist says of the scan on these grids."""
    device = Admittance(
        "the scan",
        response.frequency_hz,
        response.admittance_pu,
        response.admittance_covariance,
        response.doubts,
        SensorErrors.of(response) if response.variants else SensorErrors(),
    )
    steps, line = series.scr_steps, LineGrid(response.f0_hz, 1.0, series.x_over_r)
    if limit := weakest_scale(device, line, 1 / steps[0], 1 / (_BEYOND * steps[-1])):
        stable = f"Stable down to SCR {1 / limit.value:.3g}"
        if limit.beyond == "unstable":
            return f"{stable}, and unstable below that, near {limit.frequency_hz:.3g} Hz"
        return (
            f"{stable}. The scan cannot decide below that"
            if limit.beyond
            else f"{stable}, where the search ended"
        )
    counts = [encirclement(device, replace(line, scr=scr)) for scr in steps]
    held = [*(count.unstable_poles == 0 for count in counts), False].index(False)
    if not counts[0].doubts:
        return _stable_on(steps, 0, 1)
    return (
        f"Undecided, since {counts[0].doubts[0]}. Its best guess: {_stable_on(steps, held, len(steps))}. The "
        "sequence `stability` shows a scan that decides"
    )


def _stable_on(steps: Sequence[float], held: int, tested: int) -> str:
    if not held:
        return f"Not stable even at SCR {steps[0]:g}"
    return f"Stable down to SCR {steps[held - 1]:g}" + (
        f", and not at {steps[held]:g}" if held < tested else ""
    )


def beside_nyquist(
    series: ScrSteps | ScrStepsRequirement,
    held: int,
    tested: int,
    point: OperatingPoint,
    responses: Sequence[Response],
) -> Iterator[Part]:
    """The device was stable on the first `held` of the steps that were `tested`."""

    def distance_pu(response: Response) -> float:
        scanned = response.operating_point
        return max(abs(scanned.p_pu - point.p_pu), abs(scanned.q_pu - point.q_pu))

    def unfitness(response: Response) -> tuple[float, float]:
        """Of the scans at this dispatch, the widest is the best."""
        return max(distance_pu(response), DISPATCH_TOLERANCE_PU), response.frequency_hz[
            0
        ] / response.frequency_hz[-1]

    measured = _stable_on(series.scr_steps, held, tested)
    yield Text("The weakest stable grid", "heading")
    if (response := min(responses, key=unfitness, default=None)) is None:
        yield Facts([("Measured", measured), ("Nyquist", "This run has no scan to predict it from")])
        return
    try:
        predicted = predicted_limit(response, series)
    except InputError as error:
        predicted = f"Nothing, since {error}"
    yield Facts([("Measured", measured), ("Nyquist, from the scan", predicted)])
    if distance_pu(response) > DISPATCH_TOLERANCE_PU:
        scanned = response.operating_point
        yield Text(
            f"The scan was at P = {scanned.p_pu:z.2f}, Q = {scanned.q_pu:z.2f} pu, and the steps at P = "
            f"{point.p_pu:z.2f}, Q = {point.q_pu:z.2f} pu. Scan at that dispatch for a fair comparison.",
            "warning",
        )
    yield Text(
        "The Nyquist criterion holds for small disturbances at the scan's operating point. It leaves out the "
        "current limit, the fault, and the larger angle and lower voltage of a weak grid. So a device can "
        "fail on a grid that Nyquist calls stable. The prediction is never a verdict.",
        "note",
    )
