"""What a scan shows: the Jacobian, its checks, the steps that it predicts, and the device's parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation import estimate_response
from analysis.frequency.derived import derive, power_per_frequency
from analysis.frequency.response import ELEMENTS, Response
from analysis.frequency.sensors import with_sensor_errors
from analysis.judging.checks import Check
from analysis.judging.codes import Code, Requirement
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.verdict import (
    BENCH_NOTCH,
    DISPATCH_TOLERANCE_PU,
    FILE_NOTCH,
    dispatch_doubts,
    judge_response,
)
from analysis.jump.measured import MeasuredJump
from analysis.jump.prediction import FEWEST_TONES, PredictedJump, predict_jump
from analysis.jump.transient import Jump
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import EXACT_SENSORS, Recording, SensorTolerances
from sequences.findings import Evidence, Figure, Findings, Worse
from sequences.kinds.jump.assessment import JumpFindings, outcome_dict
from sequences.kinds.plots import end_of_capture
from sequences.kinds.scan import section
from sequences.kinds.scan.plots import envelope_plot, jacobian_plot
from sequences.section import Part, Plot, warnings

_DERIVED: dict[str, tuple[str, str, Worse]] = {
    "reactance_pu": ("Effective reactance", "pu", "higher"),
    "resistance_pu": ("Effective resistance, at f0/3", "pu", "neither"),
    "x_over_r": ("X/R", "", "neither"),
    "droop_pu": ("Frequency droop", "pu", "either"),
    "inertia_s": ("Inertia constant H", "s", "lower"),
    "damping_pu": ("Damping coefficient D", "pu", "lower"),
    "swing_hz": ("Swing mode on a stiff grid", "Hz", "neither"),
    "damping_ratio": ("Damping ratio of the swing", "", "lower"),
}


def _by_element(matrices: Complexes | Floats) -> dict[str, Any]:
    return {element: matrices[:, row, column] for element, (row, column) in ELEMENTS.items()}


def _jacobian_dict(response: Response) -> dict[str, Any]:
    point = response.operating_point
    return {
        "jacobian": _by_element(response.jacobian),
        "sigma": _by_element(response.sigma),
        "operating_point": {"V": point.v_pu, "P": point.p_pu, "Q": point.q_pu},
    }


@dataclass(frozen=True, eq=False)
class ScanFindings(Findings):
    """Only `checks` is needed between the steps of a run. The rest is worked out when first asked for."""

    name: str
    rating: Rating
    recorded: Response
    code: Code | None = None
    requirements: tuple[JumpRequirement, ...] = ()
    # Between the device and the recorded voltage.
    impedance_pu: complex = 0j
    recordings: tuple[Recording, ...] = ()
    # Sensor errors that nobody stated. They are no part of `sigma`, but a verdict has to hold for them.
    assumed_sensors: SensorTolerances = EXACT_SENSORS
    # The damping ratio of the notch that a pass has to rule out.
    notch: float = FILE_NOTCH

    @cached_property
    def response(self) -> Response:
        """At the device's terminals."""
        return self.recorded.at_terminals(self.impedance_pu)

    @cached_property
    def judged(self) -> Response:
        """As `response`, with the assumed sensors' errors."""
        return with_sensor_errors(self.recorded, self.assumed_sensors).at_terminals(self.impedance_pu)

    @cached_property
    def checks(self) -> Sequence[Check]:
        return tuple(
            judge_response(self.judged, self.code.name, requirement, self.notch)
            for requirement in self.requirements
            if self.code and requirement.has_envelope
        )

    @property
    def _can_predict(self) -> bool:
        return len(self.response.frequency_hz) >= FEWEST_TONES

    @cached_property
    def predictions(self) -> dict[JumpRequirement, PredictedJump]:
        """For each requirement of the code whose dispatch this scan was at."""
        return {
            each: self._predicted(each)
            for each in scanned_requirements(self.code)
            if self._can_predict and not dispatch_doubts(self.response.operating_point, each)
        }

    def prediction(self, code: Code, requirement: Requirement) -> PredictedJump | None:
        served = {each.title("scan") for each in self.predictions} if code == self.code else set()
        if not isinstance(requirement, JumpRequirement) or requirement.title("scan") not in served:
            return None
        return self._predicted(requirement)

    @cached_property
    def _predictions(self) -> dict[JumpRequirement, PredictedJump]:
        return {}

    def _predicted(self, each: JumpRequirement) -> PredictedJump:
        """One scan serves both directions of a jump, and each has its own prediction."""
        if each not in self._predictions:
            jump = Jump(each.element, each.jump)
            self._predictions[each] = predict_jump(self.judged, jump, each.impedance_pu, each)
        return self._predictions[each]

    def predict(self, measured: MeasuredJump) -> PredictedJump | None:
        here, there = self.response.operating_point, measured.terminals.operating_point
        apart_pu = max(abs(here.p_pu - there.p_pu), abs(here.q_pu - there.q_pu))
        if apart_pu > DISPATCH_TOLERANCE_PU or measured.impedance_pu is None or not self._can_predict:
            return None
        return predict_jump(self.judged, measured.jump, measured.impedance_pu, measured.method)

    @cached_property
    def derived(self) -> tuple[dict[str, Reading], str]:
        """The quantities, or why there are none."""
        try:
            return derive(self.response), ""
        except InputError as error:
            return {}, str(error)

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        return {
            name: Figure(_DERIVED[name][0], reading, *_DERIVED[name][1:])
            for name, reading in self.derived[0].items()
        }

    @cached_property
    def doubts(self) -> Sequence[str]:
        return self.response.doubts

    @cached_property
    def plots(self) -> Sequence[Plot]:
        checked = [each for each in self.requirements if each.has_envelope]
        pairs = (checked[first : first + 2] for first in range(0, len(checked), 2))
        envelopes = [envelope_plot(self.judged, self.code.name, pair) for pair in pairs if self.code]
        return [*envelopes, jacobian_plot(self.response)]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        response = self.response
        yield section.scan_facts(response, self.impedance_pu)
        yield from warnings([*self.doubts, *(response.quality.notes if response.quality else ())])
        yield from self.plots
        yield from section.as_voltage_source(self.figures, self.derived[1])
        # A prediction is drawn over the measured jump where there is one.
        jumped = {each.outcome.jump.element for each in others if isinstance(each, JumpFindings)}
        for requirement, predicted in self.predictions.items():
            if requirement.element not in jumped:
                yield from section.predicted_jump(predicted)
        if self.recordings:
            yield end_of_capture(self.recordings[-1], self.rating)
        yield section.tone_table(response)

    def as_whole_result(self, name: str, kind: str) -> dict[str, Any]:
        return {"scan": name}

    def to_dict(self) -> dict[str, Any]:
        response, (derived, not_derived) = self.response, self.derived
        power, power_sigma = power_per_frequency(response)
        referred = {
            each.element: {
                "impedance_pu": each.impedance_pu,
                **_jacobian_dict(response.behind(each.impedance_pu)),
            }
            for each in self.requirements
        }
        predicted = [
            {
                "element": requirement.element,
                "requirement": requirement.title("scan"),
                "would": step.would,
                **(outcome_dict(step.outcome) if step.outcome else {}),
                "impedance_pu": step.impedance_pu,
                "poles": step.order,
                "misfit": step.misfit,
                "doubts": step.doubts,
            }
            for requirement, step in self.predictions.items()
        ]
        return {
            "frequency_hz": response.frequency_hz,
            **_jacobian_dict(self.recorded),
            "impedance_in_data_pu": self.impedance_pu,
            **({"terminals": _jacobian_dict(response)} if self.impedance_pu else {}),
            "admittance_pu": response.admittance_pu,
            "behind_test_impedance": referred,
            "power_per_frequency": {"value": power, "sigma": power_sigma},
            "derived": {
                name: {"value": q.value, "uncertainty": q.uncertainty} for name, q in derived.items()
            },
            "not_derived": not_derived or None,
            "predicted_steps": predicted,
            "quality": response.quality,
            "doubts": response.doubts,
        }


def assess(evidence: Evidence[JumpRequirement]) -> ScanFindings:
    recordings, code, rating = evidence.recordings, evidence.code, evidence.rating
    response = estimate_response(recordings, rating, tolerances=evidence.tolerances)
    requirements = (evidence.requirement,) if evidence.requirement else scanned_requirements(code)
    return ScanFindings(
        evidence.name, rating, response, code, requirements, recordings=tuple(recordings), notch=BENCH_NOTCH
    )


def scanned_requirements(code: Code | None) -> tuple[JumpRequirement, ...]:
    return tuple(code.of_type(JumpRequirement, "scan")) if code else ()
