"""Makes the jump behind the code's impedance, and again while the result is too close to call."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from pydantic import Field

from analysis.errors import InputError
from analysis.judging.impedance import impedance_matches
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.jump.criteria import show_impedance
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.transient import Jump, averaged
from analysis.signals.recording import Recording
from analysis.stimuli.played import Played
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stages import Playable
from analysis.stimuli.stimulus import Stimulus
from instruments.limits import EventLimits, Limits
from sequences.procedure import LONGEST_LEAD_IN_S, BenchFacts, Notes, Plan, Procedure, Rig

# The way back is a fade, so the device takes one jump and not two.
_RETURN = Stimulus(fade_s=0.4)
_RECOVERY_S = 0.9
_OVERHEAD_S = 1.0  # The impedance is measured, and each stimulus waits in the output's queue.

# The answer to a magnitude jump is several times smaller, against the same noise.
_MOST_JUMPS = {"P/theta": 4, "Q/V": 12}


class JumpLabels(Notes):
    kind: str  # phase or magnitude
    jump: float
    # R and X, as measured before the jump.
    impedance_pu: tuple[float, float] | None
    # How much of a capture that goes on to the jump back is the response to the first.
    after_s: float | None = None


class NoJump(Notes):
    # Why the bench could not make it.
    no_jump: str = ""


def played_return_s(recording: Recording) -> float | None:
    """None unless the capture is of a jump and the jump back."""
    played = Played.during(recording)
    if played and played.program and recording.labels.get("after_s"):
        return played.program.segments[0].duration_s
    return None


def first_jump(recording: Recording) -> Recording:
    """As long as a capture with no jump back."""
    if not (played := Played.during(recording)) or not (after_s := recording.labels.get("after_s")):
        return recording
    return replace(
        recording,
        samples=recording.samples[: played.start_sample + round(after_s * recording.sample_rate_hz)],
    )


class JumpTest(Procedure[JumpRequirement]):
    """The jump is the code's unless one is given."""

    phase_deg: float | None = Field(None, ge=-90, le=90)
    magnitude_percent: float | None = Field(None, ge=-90, le=90)
    before_s: float = Field(0.2, ge=0.05, le=LONGEST_LEAD_IN_S)
    # None is long enough for the code's limits.
    after_s: float | None = Field(None, ge=0.1, le=60)
    # The source jumps back after this long, for the recovery. None is the code's, if it has one.
    return_s: float | None = Field(None, ge=1, le=60)
    # While a check is too close to call, the jump is repeated, and the responses are averaged.
    most_jumps: int | None = Field(None, ge=1, le=64)

    def jump(self, requirement: JumpRequirement | None) -> Jump:
        given = [Jump("P/theta", self.phase_deg or 0), Jump("Q/V", self.magnitude_percent or 0)]
        jumps = [jump for jump in given if jump.size]
        if requirement and self.phase_deg is None and self.magnitude_percent is None:
            return Jump(requirement.element, requirement.jump)
        if len(jumps) != 1:
            raise InputError(
                "a step needs a code, or one of phase_deg and magnitude_percent that is not zero"
            )
        if requirement and jumps[0].element != requirement.element:
            raise InputError(f"a {jumps[0].kind} jump does not test {requirement.element}")
        if requirement and requirement.is_one_of_a_pair:
            return Jump(requirement.element, math.copysign(jumps[0].size, requirement.jump))
        return jumps[0]

    def _stimulus(self, requirement: JumpRequirement | None) -> Stimulus:
        jump = self.jump(requirement)
        if jump.kind == "phase":
            return Stimulus(angle_rad=jump.size_pu, fade_s=0.0, may_overrun=True)
        return Stimulus(voltage_pu=1 + jump.size_pu, fade_s=0.0, may_overrun=True)

    def _after_s(self, requirement: JumpRequirement | None) -> float:
        return self.after_s or (requirement or JumpMethod()).observation_s

    def _most_jumps(self, requirement: JumpRequirement | None) -> int:
        if not (requirement and requirement.limits_response):
            return 1
        return self.most_jumps or _MOST_JUMPS[requirement.element]

    def _there_and_back(self, requirement: JumpRequirement | None) -> Program | None:
        if not (return_s := self.return_s or (requirement.return_s if requirement else None)):
            return None
        if self._after_s(requirement) > return_s:
            raise InputError(f"after_s cannot be longer than the {return_s:g} s until the jump back")
        jump = self._stimulus(requirement)
        return Program([Segment(return_s, jump.voltage_pu, jump.angle_rad), Segment(return_s)])

    def _event(self, limits: Limits, requirement: JumpRequirement | None) -> EventLimits | None:
        """A device may fail in a test of its recovery, and in a jump past the ordinary limits."""
        jump, program = self.jump(requirement), self._there_and_back(requirement)
        limit = "phase_jump_deg" if jump.kind == "phase" else "magnitude_jump_percent"
        if not program and abs(jump.size) <= getattr(limits, limit):
            return None
        duration_s = program.duration_s if program else self._after_s(requirement) + _RECOVERY_S
        return EventLimits.model_validate({limit: abs(jump.size), "duration_s": duration_s})

    def obstacles(self, plan: Plan, requirement: JumpRequirement) -> Iterator[str]:
        longest_s = max(requirement.rise_s or 0, requirement.hold_s or 0, requirement.settling_s or 0)
        if self.after_s and self.after_s <= longest_s:
            yield f"after_s has to be longer than the code's limit of {longest_s:g} s"
        if self.return_s and self.return_s < (requirement.return_s or 0):
            yield f"return_s has to be at least the code's {requirement.return_s:g} s"

    def plan(self, facts: BenchFacts, requirement: JumpRequirement | None) -> Plan:
        count, recorded_s = self._most_jumps(requirement), self.before_s + self._after_s(requirement)
        bench_time_s = count * (recorded_s + _RECOVERY_S + _OVERHEAD_S)
        stimuli: tuple[Playable, ...] = (self._stimulus(requirement), _RETURN)
        longer_s, event = 0.0, self._event(facts.limits, requirement)
        if program := self._there_and_back(requirement):
            stimuli, longer_s = (program, *stimuli), program.duration_s
        return Plan(bench_time_s + longer_s, count * recorded_s + longer_s, stimuli, event)

    def run(self, rig: Rig, requirement: JumpRequirement | None) -> JumpLabels | NoJump:
        found_pu, wanted_pu = rig.grid_impedance_pu(), self.impedance_pu(requirement)
        if requirement and found_pu is None:
            return NoJump(no_jump="too little current flows to confirm the test impedance")
        if requirement and found_pu is not None and not impedance_matches(found_pu, wanted_pu):
            found, wanted = show_impedance(found_pu), show_impedance(wanted_pu)
            return NoJump(no_jump=f"the bench has {found} behind the device, and the code asks for {wanted}")
        jump, measured_pu = (
            self.jump(requirement),
            None if found_pu is None else (found_pu.real, found_pu.imag),
        )
        labels = JumpLabels(kind=jump.kind, jump=jump.size, impedance_pu=measured_pu)
        is_event, recordings = self._event(rig.facts.limits, requirement), []
        for count in range(1, self._most_jumps(requirement) + 1):
            with rig.event() if is_event else nullcontext():
                recordings.append(self._jump_once(rig, requirement, labels, count))
            if rig.device_failure or count == self._most_jumps(requirement):
                break
            if not (requirement and self._is_too_close(recordings, rig.facts, requirement, found_pu)):
                break
        return labels

    def _jump_once(
        self, rig: Rig, requirement: JumpRequirement | None, labels: JumpLabels, count: int
    ) -> Recording:
        """Only the first has the jump back, since the others are for the peak and the rise."""
        name, after_s = "jump" if count == 1 else f"jump-{count}", self._after_s(requirement)
        record = partial(rig.record, name, before_s=self.before_s)
        if count == 1 and (program := self._there_and_back(requirement)):
            return record(
                program.duration_s, stimulus=program, labels=labels.model_dump() | {"after_s": after_s}
            )
        recording = record(after_s, stimulus=self._stimulus(requirement), labels=labels.model_dump())
        rig.play(_RETURN)
        rig.wait(_RECOVERY_S)
        return recording

    def _is_too_close(
        self,
        recordings: list[Recording],
        facts: BenchFacts,
        requirement: JumpRequirement,
        impedance_pu: complex | None,
    ) -> bool:
        """Whether less noise might decide it."""
        try:
            transient = averaged(
                [find_transient(first_jump(recording), facts.rating) for recording in recordings]
            )
        except InputError:
            return False  # The assessment gives the reason.
        step = MeasuredJump(
            transient, requirement, impedance_pu, self.jump(requirement).size, facts.tolerances
        )
        return not step.doubts and step.outcome().verdict == "inconclusive"
