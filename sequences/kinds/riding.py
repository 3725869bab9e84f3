"""What the kinds that play a fault share: its grant, and the checks of a trip and a pole slip."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from analysis.events.dip_limits import DipShape
from analysis.events.ride_through import RideThrough, Witness
from analysis.judging.checks import Check
from analysis.jump.criteria import show_impedance
from analysis.reading import Reading
from instruments.errors import FailureCause
from instruments.limits import EventLimits, Limits
from instruments.roles import Instrument
from sequences.findings import Evidence, Figure
from sequences.procedure import Notes, Rig
from sequences.section import Text

NO_FAULT_BRANCH = Text(
    "The fault is played as a dip of the source, behind the test impedance. A fault branch at the terminals "
    "would also lower the impedance that the device sees, shift the phase by its own X/R, and clear each "
    "phase at a zero of its current. Here the impedance stays, all phases clear at once, and the device can "
    "lift its terminals above the source. So on a weak grid this dip is the milder one.",
    "note",
)
# The limit watch reads the terminals through the sensors, and has to allow a little more than is played.
_HEADROOM_PU = 0.03
# After a larger change a device gives all the current that it has, and that is no steady current.
_SMALL_CHANGE_PU = 0.1
_SWING_PU = 1.0
_TRIPS, _SLIPS = "trips", "pole slips"


class SetUp(Notes):
    """As the bench found it before a fault."""

    # R and X between the source and the sensors. None if too little current flowed.
    measured_pu: tuple[float, float] | None
    # Whether the bench asks the device if it runs.
    is_asked: bool

    @classmethod
    def of(cls, rig: Rig) -> "SetUp":
        found_pu, device = rig.grid_impedance_pu(), cast(Instrument, rig.instrument("device"))
        measured_pu = None if found_pu is None else (found_pu.real, found_pu.imag)
        return cls(measured_pu=measured_pu, is_asked=not device.needs_operator)

    @property
    def impedance_pu(self) -> complex | None:
        return complex(*self.measured_pu) if self.measured_pu else None

    def witness(self, cause: FailureCause | None) -> Witness:
        if cause and cause != "no recovery":
            return cause
        return "running" if self.is_asked else None


def needed_for(shape: DipShape, after_s: float, current_limit_pu: float, limits: Limits) -> EventLimits:
    """Of the limits that the program itself does not pass, and that the answer to it will."""
    sizes_pu = abs(np.array(shape.levels()))
    is_large = abs(sizes_pu - 1).max() > _SMALL_CHANGE_PU + 1e-9
    return EventLimits(
        voltage_pu=min(2.0, round(sizes_pu.max() + _HEADROOM_PU, 3)) if sizes_pu.max() > 1 else None,
        least_voltage_pu=min(limits.least_voltage_pu, max(0.0, round(sizes_pu.min() - _HEADROOM_PU, 3))),
        current_pu=current_limit_pu if is_large else None,
        oscillation_pu=_SWING_PU if is_large else None,
        duration_s=max(math.ceil(shape.ends_s[-1] + after_s), 1),
    )


def other_impedance(name: str, found_pu: complex, wanted_pu: complex) -> str:
    return f"{name} was {show_impedance(found_pu)} in place of {show_impedance(wanted_pu)}"


def slips_figure(slips: Reading) -> Figure:
    why = (
        "the recording cannot rule out a slip. A current limit or a deep dip hid the device's angle, or too "
        "little was recorded afterwards. The device's own log of its angle can settle it"
    )
    return Figure(_SLIPS, slips, "", "higher", why)


def residual_figure(oscillation: Reading) -> Figure:
    return Figure("quick oscillation left", oscillation, "pu", "higher")


def ride_figures(ride: RideThrough) -> dict[str, Figure]:
    why = (
        "the recording cannot show whether the device still runs. Record for longer after the fault, "
        "with the device at power"
    )
    return {"trips": Figure(_TRIPS, ride.trips, "", "higher", why), "pole_slips": slips_figure(ride.slips)}


def judged(
    evidence: Evidence[Any],
    ride: RideThrough,
    figure: Figure,
    bounds: tuple[float | None, float | None],
    doubts: Sequence[str],
) -> Check:
    """A device that has tripped or slipped fails for that alone. All else that it did follows from it."""
    lost = ride_figures(ride)["pole_slips" if ride.slips.low else "trips"]
    if ride.loss and figure.title != lost.title:
        doubts = [*doubts, f"not judged, since the device {ride.loss}"]
    check = evidence.judge(figure, *bounds, doubts=doubts)
    if ride.loss and figure.title == lost.title and evidence.device_failure:
        return replace(check, reason=f"{check.reason}: {evidence.device_failure}")
    return check


def names_the_loss(checks: Sequence[Check]) -> bool:
    return any(check.verdict == "fail" and check.element in (_TRIPS, _SLIPS) for check in checks)
