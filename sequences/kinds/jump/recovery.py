"""What the jump and the jump back show of a device's recovery."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events.jump_recovery import JumpRecovery
from analysis.events.ramps import END_SHARE
from analysis.frequency.response import OperatingPoint
from analysis.judging.checks import Check
from analysis.judging.impedance import impedance_matches
from analysis.judging.jump_limits import RECOVERY_BAND_PU, JumpRequirement
from analysis.judging.verdict import dispatch_doubts
from analysis.jump.criteria import show_impedance
from analysis.jump.transient import Jump
from analysis.reading import Reading
from sequences.findings import Evidence, Figure, Findings
from sequences.kinds.jump.procedure import played_return_s
from sequences.kinds.riding import slips_figure
from sequences.section import Area, Curve, Limit, Panel, Plot

_LEAST_JUMP_SHARE = 0.98
_TIME = "Time from the jump, s"


@dataclass(frozen=True, eq=False)
class ReturnFindings(Findings):
    evidence: Evidence[JumpRequirement]
    measured: JumpRecovery
    # Between the source and the device. None if nobody has said.
    impedance_pu: complex | None

    @property
    def _band_pu(self) -> float:
        requirement = self.evidence.requirement
        return requirement.recovery_band_pu if requirement else RECOVERY_BAND_PU

    @property
    def _longest_s(self) -> float | None:
        requirement = self.evidence.requirement
        if not (requirement and requirement.return_s):
            return None
        return requirement.recovery_s or (1 - END_SHARE) * requirement.return_s

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        measured = self.measured
        return {
            "pole_slips": slips_figure(measured.pole_slips),
            "recovery_s": Figure("recovery of P", measured.recovery_s(self._band_pu), "s", "higher"),
            "residual_pu": Figure("oscillation and distortion left", measured.residual_pu, "pu", "higher"),
            "damping_ratio": Figure("damping ratio", measured.damping_ratio, "", "lower"),
        }

    @cached_property
    def doubts(self) -> Sequence[str]:
        measured, requirement = self.measured, self.evidence.requirement
        doubts = [*measured.doubts, *measured.wrong_jumps]
        if not requirement:
            return doubts
        if measured.return_s < (requirement.return_s or 0):
            doubts.append(f"the jump back came after {measured.return_s:g} s, not {requirement.return_s:g} s")
        if measured.jump.size / requirement.jump < _LEAST_JUMP_SHARE:
            doubts.append(f"a jump of {measured.jump} cannot replace the code's {requirement.jump:+g}")
        if self.impedance_pu is None:
            doubts.append("the impedance between source and device is not known: give that impedance")
        elif not impedance_matches(self.impedance_pu, requirement.impedance_pu):
            found, wanted = show_impedance(self.impedance_pu), show_impedance(requirement.impedance_pu)
            doubts.append(f"the step was taken behind {found}, not the code's {wanted}")
        voltage_pu, before = (
            float(measured.trace.voltage_pu[measured.lead_in].mean()),
            measured.power_before_pu,
        )
        return [*doubts, *dispatch_doubts(OperatingPoint(voltage_pu, before.real, before.imag), requirement)]

    @cached_property
    def checks(self) -> Sequence[Check]:
        if not (requirement := self.evidence.requirement) or not requirement.return_s:
            return ()
        limits = {
            "pole_slips": (None, 0),
            "recovery_s": (None, self._longest_s),
            "residual_pu": (None, requirement.residual_pu),
            "damping_ratio": (requirement.least_damping, None),
        }
        return [
            self.evidence.judge(self.figures[name], *pair, doubts=self.doubts)
            for name, pair in limits.items()
            if pair != (None, None)
        ]

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        trace = self.measured.trace
        return {
            "time_s": trace.time_s - self.measured.jump_at_s,
            "p_pu": trace.power_pu.real,
            "q_pu": trace.power_pu.imag,
        }

    @cached_property
    def plots(self) -> Sequence[Plot]:
        measured, band_pu = self.measured, self._band_pu
        trace, time_s, before_pu = measured.trace, self.traces["time_s"], measured.power_before_pu.real
        power: list[Curve | Limit | Area] = [
            Curve("", time_s, trace.power_pu.real),
            Area("Recovered", time_s[[0, -1]], before_pu - band_pu, before_pu + band_pu, allowed=True),
        ]
        if longest_s := self._longest_s:
            power += [Limit("Longest recovery", x=longest_s), Limit("", x=measured.return_s + longest_s)]
        others = [
            Curve("Q", time_s, trace.power_pu.imag),
            Curve("Current", time_s, trace.current_pu),
            Curve("Its distortion", time_s, np.sqrt(trace.distortion_squared.clip(0))),
        ]
        panels = [Panel(_TIME, "P, pu", power), Panel(_TIME, "pu", others)]
        return [
            Plot(f"The jump of {measured.jump}, and the jump back {measured.return_s:g} s later.", panels)
        ]


def recovery_findings(
    evidence: Evidence[JumpRequirement],
    jump: Jump,
    jump_at_s: float,
    to_sensors_pu: complex,
    to_device_pu: complex | None,
) -> Findings:
    """Empty if no jump back was made or asked for. The impedances count from the source."""
    recording, requirement = evidence.recordings[0], evidence.requirement
    asked_s = requirement.return_s if requirement else None
    if not (return_s := played_return_s(recording) or asked_s):
        return Findings()
    try:
        measured = JumpRecovery(
            recording, evidence.rating, evidence.tolerances, jump, jump_at_s, return_s, to_sensors_pu
        )
    except InputError as error:
        unknown = Figure("recovery of P", Reading(math.inf, 0.0, math.inf), "s")
        check = evidence.judge(unknown, at_most=return_s)
        return Findings([replace(check, reason=str(error))] if asked_s else [])
    return ReturnFindings(evidence, measured, to_device_pu)
