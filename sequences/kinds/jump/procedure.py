"""Makes the jump behind the code's impedance, and again while the result is too close to call."""

import math
from collections.abc import Iterator

from pydantic import Field

from analysis.errors import InputError
from analysis.judging.codes import JumpMethod, JumpRequirement
from analysis.judging.impedance import impedance_matches
from analysis.jump.criteria import show_impedance
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.transient import Jump, averaged
from analysis.signals.recording import Recording
from analysis.stimuli.stimulus import Stimulus
from sequences.procedure import LONGEST_LEAD_IN_S, BenchFacts, Notes, Plan, Procedure, Rig

# The way back is a fade, so the device takes one jump and not two.
_RETURN = Stimulus(fade_s=0.4)
_RECOVERY_S = 0.9
_OVERHEAD_S = 1.0  # The impedance is measured, and each stimulus waits in the output's queue.


class JumpLabels(Notes):
    kind: str  # phase or magnitude
    jump: float
    # R and X, as measured before the jump.
    impedance_pu: tuple[float, float] | None


class NoJump(Notes):
    # Why the bench could not make it.
    no_jump: str = ""


class JumpTest(Procedure[JumpRequirement]):
    """The jump is the code's unless one is given."""

    phase_deg: float | None = Field(None, ge=-90, le=90)
    magnitude_percent: float | None = Field(None, ge=-90, le=90)
    before_s: float = Field(0.2, ge=0.05, le=LONGEST_LEAD_IN_S)
    # None is long enough for the code's limits.
    after_s: float | None = Field(None, ge=0.1, le=60)
    # While a check is too close to call, the jump is repeated, and the responses are averaged.
    most_jumps: int = Field(4, ge=1, le=64)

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
        return self.most_jumps if requirement else 1

    def obstacles(self, plan: Plan, requirement: JumpRequirement) -> Iterator[str]:
        longest_s = max(requirement.rise_s or 0, requirement.hold_s or 0, requirement.settling_s or 0)
        if self.after_s and self.after_s <= longest_s:
            yield f"after_s has to be longer than the code's limit of {longest_s:g} s"

    def plan(self, facts: BenchFacts, requirement: JumpRequirement | None) -> Plan:
        count, recorded_s = self._most_jumps(requirement), self.before_s + self._after_s(requirement)
        bench_time_s = count * (recorded_s + _RECOVERY_S + _OVERHEAD_S)
        return Plan(bench_time_s, count * recorded_s, (self._stimulus(requirement), _RETURN))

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
        stimulus, after_s = self._stimulus(requirement), self._after_s(requirement)
        recordings = []
        for count in range(1, self._most_jumps(requirement) + 1):
            name = "jump" if count == 1 else f"jump-{count}"
            recordings.append(
                rig.record(
                    name, after_s, stimulus=stimulus, before_s=self.before_s, labels=labels.model_dump()
                )
            )
            rig.play(_RETURN)
            rig.wait(_RECOVERY_S)
            if not (requirement and self._is_too_close(recordings, rig.facts, requirement, found_pu)):
                break
        return labels

    def _is_too_close(
        self,
        recordings: list[Recording],
        facts: BenchFacts,
        requirement: JumpRequirement,
        impedance_pu: complex | None,
    ) -> bool:
        """Whether less noise might decide it."""
        try:
            transient = averaged([find_transient(recording, facts.rating) for recording in recordings])
        except InputError:
            return False  # The assessment gives the reason.
        step = MeasuredJump(
            transient, requirement, impedance_pu, self.jump(requirement).size, facts.tolerances
        )
        return not step.doubts and step.outcome().verdict == "inconclusive"
