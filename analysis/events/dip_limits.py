"""What a code may ask of a device in a dip or a swell, and in steps to a weaker grid."""

import itertools
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from analysis.arrays import Complexes
from analysis.events.faults import FaultType, fault_voltages
from analysis.judging.codes import Requirement
from analysis.settings import Settings
from analysis.stimuli.program import Program, Segment

# The bounds catch per cent typed for per unit, and milliseconds for seconds.
Voltage = Annotated[float, Field(ge=0, le=2)]
Angle = Annotated[float, Field(ge=-90, le=90)]
Ratio = Annotated[float, Field(ge=1, le=1000)]
# A one-cycle DFT needs a whole cycle.
SHORTEST_DIP_S = 0.025
_LEAST_CHANGE_PU = 0.03
NORMAL_RANGE_PU = (0.9, 1.1)
_SEEN_STAYING_S = 0.5


class DipLevel(Settings):
    """One part of a profile."""

    voltage_pu: Voltage
    duration_s: float = Field(ge=SHORTEST_DIP_S, le=3600)
    # True gets there in a straight line, at the end of `duration_s`.
    ramp: bool = False


class DipKeys(Settings):
    """What the source does. Above 1 pu it is a swell."""

    # What the fault leaves, or the voltages of phases a, b and c.
    voltage_pu: Voltage | None = None
    phases_pu: tuple[Voltage, Voltage, Voltage] | None = None
    duration_s: float | None = Field(None, ge=SHORTEST_DIP_S, le=60)
    fault: FaultType = "three-phase"
    # Of all phases, for as long as the dip lasts.
    jump_deg: Angle = 0.0
    # A ride-through profile: the levels that follow the first.
    then: tuple[DipLevel, ...] = ()


class DipShape(DipKeys):
    """Keys that make a whole dip."""

    duration_s: float = Field(ge=SHORTEST_DIP_S, le=60)

    @model_validator(mode="after")
    def _is_a_dip(self) -> Self:
        if (self.voltage_pu is None) == (self.phases_pu is None):
            raise ValueError("give one of voltage_pu and phases_pu")
        if self.phases_pu and (self.then or self.fault != "three-phase"):
            raise ValueError("phases_pu cannot be used with the keys `fault` or `then`: give voltage_pu")
        if abs(abs(self.levels()[0]) - 1).max() < _LEAST_CHANGE_PU:
            raise ValueError(f"a dip or a swell has to move a phase by {_LEAST_CHANGE_PU:g} pu or more")
        return self

    def levels(self) -> list[Complexes]:
        """Each phase over its healthy phasor, at the end of each level. The jump is left out."""
        if self.voltage_pu is None:
            return [np.array(self.phases_pu, complex)]
        residuals_pu = (self.voltage_pu, *(level.voltage_pu for level in self.then))
        return [fault_voltages(self.fault, residual_pu) for residual_pu in residuals_pu]

    @property
    def ends_s(self) -> list[float]:
        """Of each level, from the start."""
        return list(itertools.accumulate([self.duration_s, *(level.duration_s for level in self.then)]))

    @property
    def returns_s(self) -> list[float]:
        """When all phases are back in the normal range for good, and the end of each level after that."""
        lowest_pu, highest_pu = NORMAL_RANGE_PU
        ends_s, sizes_pu = self.ends_s, abs(np.array(self.levels())).round(9)
        outside_pu = np.maximum(lowest_pu - sizes_pu, sizes_pu - highest_pu).max(axis=1)
        last = int(np.flatnonzero(outside_pu > 0).max(initial=0))
        back_s = ends_s[last]
        if outside_pu[last] > 0 and last < len(self.then) and (level := self.then[last]).ramp:
            to_go_pu = abs(sizes_pu[last + 1] - sizes_pu[last]).max()
            back_s += level.duration_s * float(outside_pu[last] / to_go_pu)
        return [back_s, *(end_s for end_s in ends_s if end_s > back_s + SHORTEST_DIP_S)]

    @property
    def is_swell(self) -> bool:
        return bool(abs(self.levels()[0]).mean() > 1)

    def program(self, after_s: float) -> Program:
        """With that long at nominal voltage, and at the first angle, at its end."""
        timings = [(self.duration_s, False), *((level.duration_s, level.ramp) for level in self.then)]
        segments = [
            Segment(
                duration_s,
                abs(level).tolist(),
                (np.angle(level) + np.radians(self.jump_deg)).tolist(),
                fade_s=duration_s * ramp,
                linear=ramp,
            )
            for level, (duration_s, ramp) in zip(self.levels(), timings, strict=True)
        ]
        return Program([*segments, Segment(after_s)])

    def described(self) -> str:
        if self.phases_pu:
            text = f"phases at {', '.join(f'{each:g}' for each in self.phases_pu)} pu"
        else:
            text = f"a {self.fault} {'swell' if self.is_swell else 'dip'} to {self.voltage_pu:g} pu"
        text += f" for {self.duration_s:g} s"
        for level in self.then:
            shape = "a ramp to {:g} pu in {:g} s" if level.ramp else "{:g} pu for {:g} s"
            text += f", then {shape.format(level.voltage_pu, level.duration_s)}"
        return text + (f", with a jump of {self.jump_deg:+g} degrees" if self.jump_deg else "")


class DipMethod(Settings):
    """How a dip is read."""

    # Round the power before the dip.
    recovery_band_pu: float = Field(0.05, gt=0, le=0.5)
    # Below and above the reactive current's last value in the dip.
    settling_band_pu: tuple[Annotated[float, Field(gt=0, le=1)], Annotated[float, Field(gt=0, le=1)]] = (
        0.025,
        0.1,
    )
    # As the maker declares it.
    current_limit_pu: float = Field(1.1, gt=0, le=10)


class DipRequirement(Requirement, DipShape, DipMethod):
    """A limit that is left out is not checked."""

    listable: ClassVar[tuple[str, ...]] = (*Requirement.listable, "voltage_pu", "duration_s", "fault")

    kind: str = "dip"
    no_trip: bool = True
    no_pole_slip: bool = True
    # At least. The reactive current has to oppose the change of the voltage.
    reactive_current_pu: float | None = Field(None, gt=0, le=5)
    negative_current_pu: float | None = Field(None, gt=0, le=5)
    # The least and the most by which the negative-sequence current into the grid leads its voltage.
    negative_lead_deg: tuple[float, float] | None = None
    # At most.
    peak_current_pu: float | None = Field(None, gt=0, le=20)
    response_s: float | None = Field(None, gt=0, le=5)
    settling_s: float | None = Field(None, gt=0, le=5)
    current_limit_s: float | None = Field(None, ge=0, le=60)
    cessation_s: float | None = Field(None, ge=0, le=10)
    recovery_s: float | None = Field(None, gt=0, le=30)
    # The rms of a quick oscillation at the end. It belongs to the recovery, and is checked with it.
    residual_pu: float = Field(0.02, gt=0, le=0.5)

    limit_keys: ClassVar[frozenset[str]] = frozenset(
        {"no_trip", "no_pole_slip", "reactive_current_pu", "negative_current_pu", "negative_lead_deg"}
        | {"peak_current_pu", "response_s", "settling_s", "current_limit_s", "cessation_s", "recovery_s"}
        | {"residual_pu", *DipMethod.model_fields}
    )

    @model_validator(mode="after")
    def _lead_is_a_range(self) -> Self:
        if (
            self.negative_lead_deg
            and not -180 <= self.negative_lead_deg[0] < self.negative_lead_deg[1] <= 180
        ):
            raise ValueError("negative_lead_deg has to be [minimum, maximum], from -180 to 180 degrees")
        return self

    def demands(self) -> list[str]:
        wordings = {
            "no_trip": "No trip",
            "no_pole_slip": "No pole slip",
            "reactive_current_pu": "A reactive current of at least {:g} pu against the change",
            "negative_current_pu": "A negative-sequence current of at least {:g} pu",
            "negative_lead_deg": "The negative-sequence current leads by {0[0]:g} to {0[1]:g} degrees",
            "peak_current_pu": "A peak current of at most {:g} pu",
            "response_s": "The reactive current responds within {:.3g} s",
            "settling_s": "The reactive current settles within {:.3g} s",
            "current_limit_s": "At most {:g} s in the current limit",
            "cessation_s": "At most {:g} s of momentary cessation",
            "recovery_s": f"P is back within {self.recovery_band_pu:g} pu in {{:g}} s, with a quick "
            f"oscillation of at most {self.residual_pu:g} pu left",
        }
        given = {key: getattr(self, key) for key in wordings}
        lines = [
            wordings[key].format(limit)
            for key, limit in given.items()
            if limit is not None and limit is not False
        ]
        return [f"The source plays {self.described()}", *lines]


class ScrSeries(Settings):
    """Ever weaker grids. Each comes in as a fault clears."""

    scr_steps: tuple[Ratio, ...] = Field((10, 5, 3, 2, 1.5, 1.2), min_length=1, max_length=20)
    fault: FaultType = "two-phase-to-ground"
    # What the fault leaves, and for how long.
    voltage_pu: float = Field(0.5, ge=0, le=0.95)
    duration_s: float = Field(0.1, ge=SHORTEST_DIP_S, le=2)
    # On each grid, after the fault.
    hold_s: float = Field(5.0, ge=1, le=60)
    recovery_band_pu: float = Field(0.05, gt=0, le=0.5)

    @model_validator(mode="after")
    def _gets_weaker(self) -> Self:
        if any(later >= earlier for earlier, later in itertools.pairwise(self.scr_steps)):
            raise ValueError("each of scr_steps has to be lower than the one before")
        return self

    @property
    def dip(self) -> DipShape:
        return DipShape(voltage_pu=self.voltage_pu, duration_s=self.duration_s, fault=self.fault)


class ScrStepsRequirement(Requirement, ScrSeries):
    """`scr` is the grid at the start. There may be no trip and no pole slip on any of the steps."""

    limit_keys: ClassVar[frozenset[str]] = frozenset(
        {"recovery_s", "recovery_band_pu", "damping_ratio", "residual_pu"}
    )

    kind: str = "scr-steps"
    # At most, from each clearing until P stays within its band. None allows almost the whole hold.
    recovery_s: float | None = Field(None, gt=0, le=30)
    # At least, of P and of Q.
    damping_ratio: float | None = Field(None, gt=0, lt=1)
    # At most: the rms of a quick oscillation at the end of each hold.
    residual_pu: float = Field(0.02, gt=0, le=0.5)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.scr and self.scr <= self.scr_steps[0]:
            raise ValueError("scr is the grid at the start, and has to be above the first of scr_steps")
        if self.recovery_s and self.hold_s < self.recovery_s + _SEEN_STAYING_S:
            raise ValueError(f"hold_s has to be at least {_SEEN_STAYING_S:g} s longer than recovery_s")
        return self

    @property
    def longest_recovery_s(self) -> float:
        return self.recovery_s or self.hold_s - _SEEN_STAYING_S

    def demands(self) -> list[str]:
        lines = [
            f"SCR {', '.join(f'{scr:g}' for scr in self.scr_steps)}, for {self.hold_s:g} s each",
            f"Each new impedance is switched in at the end of {self.dip.described()}",
            "No trip and no pole slip",
            f"P is back within {self.recovery_band_pu:g} pu in {self.longest_recovery_s:g} s",
            f"A quick oscillation of at most {self.residual_pu:g} pu is left",
        ]
        if self.damping_ratio:
            lines.append(f"P and Q have a damping ratio of at least {self.damping_ratio:g}")
        return lines
