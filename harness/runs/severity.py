"""How hard a step is on the device and the bench, so that a campaign can take the mild ones first."""

import cmath
import math
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from analysis.stimuli.program import Program
from analysis.stimuli.stages import stages_of
from instruments.limits import EventLimits
from sequences.procedure import Plan


class EventRank(IntEnum):
    NONE = 0
    # The source moves, behind an impedance that stays.
    SOURCE = 1
    # The impedance is switched under load.
    NETWORK = 2
    # The source no longer holds the voltage.
    ISLAND = 3


class Severity(NamedTuple):
    """The first field that differs decides."""

    rank: EventRank = EventRank.NONE
    # The largest change of a phase's phasor. A dip to zero and a jump of 60 degrees are both 1.
    voltage_change_pu: float = 0.0
    frequency_change_hz: float = 0.0


def severity_of(plan: Plan, f0_hz: float) -> Severity:
    if (event := plan.event) is None:
        return Severity()
    rank = EventRank.NETWORK if event.switch_under_load else EventRank.SOURCE
    sizes = [_played(each, f0_hz) for each in plan.stimuli if isinstance(each, Program)] or [_declared(event)]
    voltage_pu, frequency_hz = np.round(np.max(sizes, axis=0), 6).tolist()
    return Severity(EventRank.ISLAND if event.islanding else rank, voltage_pu, frequency_hz)


def _played(program: Program, f0_hz: float) -> tuple[float, float]:
    stages = stages_of(program, f0_hz)
    # What stays of the last angle is no jump, so the final stage is nominal only in size.
    phasors = [np.ones(1), *(stage.voltage_pu * np.exp(1j * stage.angle_rad) for stage in stages[:-1])]
    jumps_pu = [abs(after - before).max() for before, after in pairwise(phasors)]
    levels_pu = [abs(stage.voltage_pu - 1).max() for stage in stages]
    ends_hz = [stage.slip_at(np.array([then.start_s - stage.start_s])) for stage, then in pairwise(stages)]
    return float(max(*jumps_pu, *levels_pu)), float(np.abs(ends_hz).max())


def _declared(event: EventLimits) -> tuple[float, float]:
    """For a step that plays no program, or does not say which."""
    levels_pu = [abs(level - 1) for level in (event.least_voltage_pu, event.voltage_pu) if level is not None]
    jump_pu = abs(cmath.rect(1, math.radians(event.phase_jump_deg or 0)) - 1)
    changes_pu = [*levels_pu, jump_pu, (event.magnitude_jump_percent or 0) / 100]
    return max(changes_pu), event.frequency_deviation_hz or 0.0
