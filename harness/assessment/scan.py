"""What a scan shows: the Jacobian, its checks, the steps that it predicts, and the device's parameters."""

import math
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
from analysis.judging.codes import Code, JumpRequirement
from analysis.judging.verdict import BENCH_NOTCH, FILE_NOTCH, dispatch_doubts, judge_response
from analysis.jump.prediction import FEWEST_TONES, PredictedJump, predict_jump
from analysis.jump.transient import Jump
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import EXACT_SENSORS, Recording, SensorTolerances
from harness.assessment.jump import outcome_dict
from harness.storage.run_folder import RunFolder, StepRecord

_DERIVED = {
    "reactance_pu": ("Effective reactance", 1, "pu"),
    "resistance_pu": ("Effective resistance, at f0/3", 1, "pu"),
    "x_over_r": ("X/R", 1, ""),
    "droop_pu": ("Frequency droop", 100, "%"),
    "inertia_s": ("Inertia constant H", 1, "s"),
    "damping_pu": ("Damping coefficient D", 1, "pu"),
    "swing_hz": ("Swing mode on a stiff grid", 1, "Hz"),
    "damping_ratio": ("Its damping ratio", 1, ""),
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
class ScanFindings:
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
    def checks(self) -> tuple[Check, ...]:
        return tuple(
            judge_response(self.judged, self.code.name, requirement, self.notch)
            for requirement in self.requirements
            if self.code and requirement.has_envelope
        )

    @cached_property
    def predictions(self) -> dict[str, PredictedJump]:
        """By element, for each requirement of the code whose dispatch this scan was at."""
        if self.code is None or len(self.response.frequency_hz) < FEWEST_TONES:
            return {}
        return {
            each.element: predict_jump(self.judged, Jump(each.element, each.jump), each.impedance_pu, each)
            for each in self.code.requirements
            if not dispatch_doubts(self.response.operating_point, each)
        }

    @cached_property
    def derived(self) -> tuple[dict[str, Reading], str]:
        """The quantities, or why there are none."""
        try:
            return derive(self.response), ""
        except InputError as error:
            return {}, str(error)

    def derived_lines(self) -> list[tuple[str, str]]:
        lines = []
        for name, reading in self.derived[0].items():
            title, scale, unit = _DERIVED[name]
            value, uncertainty = scale * reading.value, scale * reading.uncertainty
            # To the uncertainty's second figure.
            places = min(4, max(0, 1 - math.floor(math.log10(max(uncertainty, 1e-9)))))
            lines.append((title, f"{value:.{places}f} +/- {uncertainty:.{places}f} {unit}".rstrip()))
        return lines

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
                "element": element,
                "would": step.would,
                **(outcome_dict(step.outcome) if step.outcome else {}),
                "impedance_pu": step.impedance_pu,
                "poles": step.order,
                "misfit": step.misfit,
                "doubts": step.doubts,
            }
            for element, step in self.predictions.items()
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


def assess(folder: RunFolder, step: StepRecord) -> ScanFindings:
    recordings, rating = step.recordings(), folder.provenance.rating
    response = estimate_response(recordings, rating, tolerances=folder.provenance.tolerances)
    requirements = (step.requirement,) if step.requirement else step.code.requirements if step.code else ()
    return ScanFindings(
        step.name, rating, response, step.code, requirements, recordings=tuple(recordings), notch=BENCH_NOTCH
    )
