"""What a frequency ramp test shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events import ramp_criteria
from analysis.events.ramp_response import SAME_LEVEL_HZ, RampHold, RampResponse
from analysis.frequency.response import OperatingPoint
from analysis.judging.checks import Check
from analysis.judging.impedance import impedance_matches
from analysis.judging.ramp_limits import RampRequirement
from analysis.judging.verdict import dispatch_doubts
from analysis.jump.criteria import show_impedance
from analysis.reading import Reading
from sequences.findings import Evidence, Figure, Findings, Worse
from sequences.kinds.rocof import section
from sequences.kinds.rocof.procedure import RampNotes
from sequences.section import Part, Plot, warnings

_FIGURES: dict[str, tuple[str, str, Worse]] = {
    "rocof_hz_per_s": ("rate of change of frequency", "Hz/s", "neither"),
    "inertia_s": ("inertia", "s", "lower"),
    "energy_inertia_s": ("inertia by the energy", "s", "lower"),
    "droop_pu": ("droop", "pu", "either"),
    "dead_band_hz": ("dead band", "Hz", "higher"),
    "damping_pu": ("damping", "pu", "lower"),
    "damping_ratio": ("damping ratio", "", "lower"),
    "unsettled_pu": ("swing at the end of a hold", "pu", "higher"),
    "droop_error_pu": ("distance from the droop value", "pu", "higher"),
}
# A file does not say that the device has tripped, but its power shows it.
_LOST_PU = 0.1
_NOT_SEEN = Reading(0.0, -float("inf"), float("inf"))


def _figure(name: str, reading: Reading) -> Figure:
    title, unit, worse = _FIGURES[name]
    return Figure(title, reading, unit, worse)


@dataclass(frozen=True, eq=False)
class RampFindings(Findings):
    evidence: Evidence[RampRequirement]
    measured: RampResponse
    # Between the device and the source, if it was measured or stated.
    impedance_pu: complex | None

    @cached_property
    def requirements(self) -> list[RampRequirement]:
        """A recording that was made for none is held against all that its code has."""
        code, requirement = self.evidence.code, self.evidence.requirement
        return [requirement] if requirement else code.of_type(RampRequirement) if code else []

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        measured = self.measured
        readings = {
            "rocof_hz_per_s": measured.ramps[0].rocof_hz_per_s,
            "inertia_s": measured.inertia_s,
            "energy_inertia_s": measured.energy_inertia_s,
            "droop_pu": measured.droop_pu,
            "dead_band_hz": measured.dead_band_hz,
            "damping_pu": measured.damping_pu,
            **self._of_holds(measured.holds, self.evidence.requirement),
        }
        return {name: _figure(name, reading) for name, reading in readings.items() if reading}

    def _of_holds(self, holds: list[RampHold], requirement: RampRequirement | None) -> dict[str, Reading]:
        if not holds:
            return {}
        readings = {
            "damping_ratio": Reading.least([hold.damping_ratio for hold in holds]),
            "unsettled_pu": Reading.largest([hold.unsettled_pu for hold in holds]),
        }
        if requirement and requirement.droop_tolerance_pu:
            readings["droop_error_pu"] = ramp_criteria.droop_error_pu(self.measured, holds, requirement)
        return readings

    @cached_property
    def doubts(self) -> Sequence[str]:
        return self.measured.doubts

    @cached_property
    def checks(self) -> Sequence[Check]:
        return [check for requirement in self.requirements for check in self._checks(requirement)]

    def _checks(self, requirement: RampRequirement) -> Iterator[Check]:
        """A doubt stops a pass and a fail. What the recording lacks stops only a pass."""
        measured, evidence = self.measured, replace(self.evidence, requirement=requirement)
        before = measured.power_before_pu
        point = OperatingPoint(
            float(measured.trace.voltage_pu[measured.lead_in].mean()), before.real, before.imag
        )
        wrong_grid, unknown_grid = self._grid_doubts(requirement)
        doubts = [*self.doubts, *ramp_criteria.wrong_rates(measured, requirement)]
        doubts += [*dispatch_doubts(point, requirement), *wrong_grid]
        in_ramps = [*ramp_criteria.missing_ramps(measured, requirement, with_holds=False), *unknown_grid]
        in_holds = [*ramp_criteria.missing_ramps(measured, requirement, with_holds=True), *unknown_grid]
        if any(
            abs(h.moved_hz) < SAME_LEVEL_HZ and abs(h.change_pu.value) > _LOST_PU for h in measured.holds[-1:]
        ):
            in_ramps.append("P does not return after the ramps")
        if any(hold.oscillates for hold in measured.holds):
            in_holds.append("at the end of a hold there is added distortion, or a quick oscillation")
        readings = {"inertia_s": measured.inertia_s, "energy_inertia_s": measured.energy_inertia_s}
        readings |= self._of_holds(ramp_criteria.holds_as_asked(measured, requirement), requirement)
        for name, at_least, at_most, lacks in (
            ("unsettled_pu", None, requirement.settling_band_pu, in_holds),
            ("droop_error_pu", None, requirement.droop_tolerance_pu, in_holds),
            ("damping_ratio", requirement.least_damping, None, in_holds),
            ("energy_inertia_s", requirement.energy_inertia_s, None, in_ramps),
            ("inertia_s", requirement.inertia_s, None, in_ramps),
        ):
            if not (at_least or at_most):
                continue
            reading = readings.get(name)
            figure = _figure(name, reading or _NOT_SEEN)
            check = evidence.judge(figure, at_least, at_most, doubts=doubts)
            if reading is None:
                yield replace(check, value=None, reason="; ".join([*doubts, *lacks, "it was not measured"]))
            elif check.verdict == "fail":
                yield check
            else:
                yield evidence.judge(figure, at_least, at_most, doubts=[*doubts, *lacks])

    def _grid_doubts(self, requirement: RampRequirement) -> tuple[list[str], list[str]]:
        """That the impedance was another than the code's, and that it is not known."""
        wanted_pu = requirement.impedance_pu
        wanted = f"the code's {show_impedance(wanted_pu)}"
        seen_pu = self.measured.course.reactance_pu
        if self.impedance_pu is not None:
            stated = show_impedance(self.impedance_pu)
            if not impedance_matches(self.impedance_pu, wanted_pu):
                return [f"the ramps were behind {stated}, not {wanted}"], []
            # The data may show less than was stated, since some of it may lie between device and sensors.
            least_pu = max(self.measured.course.least_reactance_pu, self.impedance_pu.imag)
            if not impedance_matches(complex(self.impedance_pu.real, least_pu), self.impedance_pu):
                return [f"the data show a reactance of {seen_pu:.3f} pu, and {stated} was stated"], []
            return [], []
        if impedance_matches(complex(wanted_pu.real, seen_pu), wanted_pu):
            return [], []
        return [], [
            f"the data show a reactance of {seen_pu:.3f} pu to the source, not {wanted}: state the impedance"
        ]

    @cached_property
    def summary(self) -> str:
        ramps = self.measured.ramps
        first, more = ramps[0], f", and {len(ramps) - 1} more" * (len(ramps) > 1)
        return (
            f"A ramp from {first.from_hz:.2f} to {first.to_hz:.2f} Hz, {first.start_s.value:.3f} s into the "
            f"recording{more}."
        )

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        trace = self.measured.trace
        return {
            "time_s": trace.time_s,
            "frequency_hz": trace.frequency_hz,
            "source_frequency_hz": self.measured.course.source_hz,
            "v_pu": trace.voltage_pu,
            "p_pu": trace.power_pu.real,
            "q_pu": trace.power_pu.imag,
            "fitted_p_pu": self.measured.fit.power_pu,
        }

    @cached_property
    def plots(self) -> Sequence[Plot]:
        requirement = next(iter(self.requirements), None)
        return [
            section.course_plot(self.measured, requirement),
            section.first_ramp_plot(self.measured, requirement),
        ]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        yield section.ramp_facts(self.measured, self.impedance_pu)
        yield from warnings(self.doubts)
        yield from self.plots
        yield from self.figure_table()
        yield section.ramp_table(self.measured)
        yield from section.beside_scan(self.measured, self.figures, others)

    def to_dict(self) -> dict[str, Any]:
        measured = self.measured
        ramps = [
            {"start_s": each.start_s.value, "rocof_hz_per_s": each.rocof_hz_per_s.value}
            | {name: getattr(each, name) for name in ("from_hz", "to_hz", "hold_s")}
            for each in measured.ramps
        ]
        return {
            "ramps": ramps,
            "reactance_to_source_pu": measured.course.reactance_pu,
            "limited": measured.is_limited,
            "misfit": measured.fit.misfit,
            "doubts": self.doubts,
        }


def assess(evidence: Evidence[RampRequirement]) -> RampFindings:
    notes = RampNotes.model_validate(evidence.details)
    if notes.no_ramp:
        raise InputError(f"no ramp was made: {notes.no_ramp}")
    if not evidence.recordings:
        raise InputError("the step has no capture")
    recording = evidence.recordings[0]
    measured_pu = RampNotes.model_validate(recording.labels).impedance
    response = RampResponse.of(recording, evidence.rating, evidence.tolerances, measured_pu)
    findings = RampFindings(evidence, response, measured_pu if notes.impedance is None else notes.impedance)
    _ = findings.figures  # Data that cannot be fitted then spoil this step, and not later the whole report.
    return findings
