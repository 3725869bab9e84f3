"""Plays the ramps and holds as one program, in one event."""

import math

from pydantic import Field, ValidationError

from analysis.errors import InputError
from analysis.events.ramps import LEAD_IN_S
from analysis.judging.impedance import impedance_matches
from analysis.judging.ramp_limits import RampProfile, RampRequirement
from analysis.jump.criteria import show_impedance
from analysis.stimuli.program import Program, Segment
from instruments.limits import EventLimits
from sequences.procedure import BenchFacts, Notes, Plan, Procedure, Rig

# At no load the impedance cannot be measured, so the device first gives this much.
_PROBING_PU = 0.3
_STRONG_DROOP_PU, _STRONG_INERTIA_S, _USUAL_LIMIT_PU = 0.02, 5.0, 1.5
# The impedance is measured, the program waits in the output's queue, and the device recovers.
_OVERHEAD_S, _PROBING_S = 2.0, 6.0


class RampNotes(Notes):
    # R and X between the device and the source: as measured before the ramps, or as stated for a file.
    impedance_pu: tuple[float, float] | None = None
    # Why the bench could not make them.
    no_ramp: str = ""

    @property
    def impedance(self) -> complex | None:
        return complex(*self.impedance_pu) if self.impedance_pu else None


class RampTest(Procedure[RampRequirement]):
    """The profile is the code's. A step with no code gives its own."""

    rocof_hz_per_s: float | None = None
    deviations_hz: tuple[float, ...] | None = None
    hold_s: float | None = None
    before_s: float = Field(LEAD_IN_S, ge=0.1, le=2)

    def profile(self, requirement: RampRequirement | None) -> RampProfile:
        given = self.model_dump(include=set(RampProfile.model_fields), exclude_none=True)
        if requirement and given:
            raise InputError(
                f"the code sets {', '.join(given)}: remove these keys from the step, or remove `code`"
            )
        try:
            return requirement or RampProfile(**given)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(": ".join([*map(str, first["loc"][:1]), first["msg"]])) from error

    def program(self, requirement: RampRequirement | None) -> Program:
        profile, segments = self.profile(requirement), []
        rate = profile.rocof_hz_per_s
        for change_hz in profile.changes_hz:
            segments.append(Segment(abs(change_hz) / rate, rocof_hz_per_s=math.copysign(rate, change_hz)))
            segments.append(Segment(profile.hold_s, rocof_hz_per_s=0.0))
        return Program(segments)

    def plan(self, facts: BenchFacts, requirement: RampRequirement | None) -> Plan:
        program = self.program(requirement)
        recorded_s = self.before_s + program.duration_s
        is_idle = requirement and requirement.scr and abs(requirement.p_pu) < _PROBING_PU
        bench_time_s = recorded_s + _OVERHEAD_S + (_PROBING_S if is_idle else 0)
        current_pu = self._current_pu(requirement, facts.rating.f0_hz)
        event = EventLimits(current_pu=current_pu, duration_s=program.duration_s)
        return Plan(bench_time_s, recorded_s, (program,), event)

    def _current_pu(self, requirement: RampRequirement | None, f0_hz: float) -> float:
        """What a strong device would give. If the bench did not allow that, it would trip."""
        profile = self.profile(requirement)
        droop_pu = max(map(abs, profile.deviations_hz)) / f0_hz / _STRONG_DROOP_PU
        inertial_pu = 2 * _STRONG_INERTIA_S * profile.rocof_hz_per_s / f0_hz
        dispatch_pu = abs(requirement.p_pu) if requirement else 0.0
        return round(min(dispatch_pu + droop_pu + inertial_pu, _USUAL_LIMIT_PU), 2)

    def run(self, rig: Rig, requirement: RampRequirement | None) -> RampNotes:
        found_pu, wanted_pu = rig.grid_impedance_pu(), self.impedance_pu(requirement)
        if found_pu is None and requirement and requirement.scr:
            rig.dispatch(_PROBING_PU, requirement.q_pu)
            found_pu = rig.grid_impedance_pu()
            rig.dispatch(requirement.p_pu, requirement.q_pu)
        if requirement and found_pu is not None and not impedance_matches(found_pu, wanted_pu):
            found, wanted = show_impedance(found_pu), show_impedance(wanted_pu)
            return RampNotes(
                no_ramp=f"the bench has {found} behind the device, and the code asks for {wanted}"
            )
        notes = RampNotes(impedance_pu=None if found_pu is None else (found_pu.real, found_pu.imag))
        program = self.program(requirement)
        with rig.event():
            rig.record(
                "ramps",
                program.duration_s,
                stimulus=program,
                before_s=self.before_s,
                labels=notes.model_dump(),
            )
        return notes
