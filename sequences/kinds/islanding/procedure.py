"""Opens the grid breaker once, with the load on and both units dispatched."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from analysis.errors import InputError
from analysis.events.island import BEFORE_S
from analysis.events.island_limits import IslandCase, IslandingRequirement, IslandLimits
from instruments.limits import EventLimits
from instruments.roles import Role
from sequences.procedure import BenchFacts, IslandSetUp, Plan, Procedure, Rig

# To stop both units, confirm a dead bus, and close the breaker.
_CLOSING_S = 4.0
# The limit watch reads a frequency over 0.1 s, and the room that it is given beyond the droop's.
_WATCHED_S = 0.1
_SPARE_HZ = 0.5
_SPARE_PU = 0.1


class Islanding(Procedure[IslandingRequirement]):
    roles: ClassVar[frozenset[Role]] = frozenset({"load", "grid_breaker", "second_unit"})

    # For a step with no code, which measures and gives no verdict.
    case: IslandCase | None = None
    # To start the second unit and dispatch both. The step's time limit follows from it.
    set_up_s: float = Field(8.0, gt=0, le=7200)

    def case_of(self, requirement: IslandingRequirement | None) -> IslandCase:
        if (case := requirement or self.case) is None or (requirement and self.case):
            raise InputError("give an islanding step either a code, or a `case` with load_pu and second_p_pu")
        return case

    def _set_up(self, requirement: IslandingRequirement | None) -> IslandSetUp:
        case = self.case_of(requirement)
        dispatch_pu = complex(requirement.p_pu, requirement.q_pu) if requirement else 0j
        # The first half shows what is calm, and the second is judged.
        before_s = 2 * BEFORE_S
        return IslandSetUp(
            case.load_power_pu, case.second_p_pu, case.second_share, before_s, case.hold_s, dispatch_pu
        )

    def plan(self, facts: BenchFacts, requirement: IslandingRequirement | None) -> Plan:
        set_up = self._set_up(requirement)
        recorded_s = set_up.before_s + set_up.hold_s
        event = _needed(set_up, requirement or IslandLimits(), facts.rating.f0_hz)
        return Plan(self.set_up_s + recorded_s + _CLOSING_S, recorded_s, event=event, islands=(set_up,))

    def run(self, rig: Rig, requirement: IslandingRequirement | None) -> None:
        rig.record_island("island", self._set_up(requirement))


def _needed(set_up: IslandSetUp, limits: IslandLimits, f0_hz: float) -> EventLimits:
    """Room for any island that would pass. On a tighter bench, it would be stopped as a collapse."""
    unmet_pu = set_up.load_pu - set_up.dispatch_pu - set_up.second_share * set_up.second_p_pu
    change_pu = unmet_pu / (1 + set_up.second_share)
    drooped_hz = f0_hz * limits.droop_pu[1] * abs(change_pu.real) + limits.dead_band_hz
    current_pu = abs(set_up.dispatch_pu + change_pu) + _SPARE_PU
    # Off the nominal frequency, a steady current turns within the watch's window, which reads as a swing.
    turning = math.sqrt(1 - np.sinc((drooped_hz + _SPARE_HZ) * _WATCHED_S) ** 2)
    return EventLimits(
        islanding=True,
        frequency_deviation_hz=min(round(drooped_hz + _SPARE_HZ, 1), 15),
        current_pu=min(round(current_pu, 2), 5),
        oscillation_pu=min(round(turning * current_pu, 2), 5),
    )
