"""What a step test shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from analysis.errors import InputError
from analysis.judging.checks import Check
from analysis.judging.codes import Code, JumpMethod
from analysis.jump.circuit import element_of
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.outcome import JumpOutcome
from analysis.jump.transient import KINDS, averaged
from harness.storage.run_folder import RunFolder, StepRecord


def outcome_dict(outcome: JumpOutcome) -> dict[str, Any]:
    return {
        "jump_kind": outcome.jump.kind,
        "jump": outcome.jump.size,
        **{name: reading.value for name, reading in outcome.figures.items()},
        "effective_reactance_pu": outcome.reactance_pu,
        "criteria": [
            {key: getattr(each, key) for key in ("name", "minimum", "maximum", "margin_db", "verdict")}
            for each in outcome.criteria
        ],
    }


@dataclass(frozen=True, eq=False)
class JumpFindings:
    step: MeasuredJump
    code: Code | None

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        requirement = self.step.requirement
        return (self.step.check(self.code.name, requirement),) if self.code and requirement else ()

    @cached_property
    def outcome(self) -> JumpOutcome:
        return self.step.outcome()

    @cached_property
    def window_study(self) -> list[JumpOutcome]:
        return self.step.window_study()

    def to_dict(self) -> dict[str, Any]:
        transient, point = self.outcome.transient, self.step.terminals.operating_point
        measured = outcome_dict(self.outcome)
        # With a doubt about the set-up, the limits are not this step's to meet or miss.
        if self.step.doubts:
            measured["criteria"] = [each | {"verdict": "inconclusive"} for each in measured["criteria"]]
        return {
            **measured,
            "intervals": {name: (each.low, each.high) for name, each in self.outcome.figures.items()},
            "jump_at_s": transient.jump_at_s,
            "repeats": transient.repeats,
            "quantity": self.step.method.quantity,
            "filter": {"kind": "causal moving average", "window_s": self.step.method.window_s},
            "window_study": [
                {
                    "window_s": each.method.window_s,
                    **{name: figure.value for name, figure in each.figures.items()},
                }
                for each in self.window_study
            ],
            "operating_point": {"V": point.v_pu, "P": point.p_pu, "Q": point.q_pu},
            "impedance_in_data_pu": self.step.impedance_pu,
            "peak_current_pu": abs(transient.current_pu).max(),
            "doubts": self.step.doubts,
        }


def assess(folder: RunFolder, step: StepRecord) -> JumpFindings:
    if "no_jump" in step.details:
        raise InputError(f"no jump was made: {step.details['no_jump']}")
    if not (recordings := step.recordings()):
        raise InputError("the step has no capture")
    labels, provenance = recordings[0].labels, folder.provenance
    transient = averaged([find_transient(recording, provenance.rating) for recording in recordings])
    if (kind := KINDS[element_of(transient)]) != labels["kind"]:
        raise InputError(f"a {labels['kind']} jump was asked for, and the data show one of {kind}")
    method = (step.code.requirement(element_of(transient)) if step.code else None) or JumpMethod()
    impedance_pu = complex(*labels["impedance_pu"]) if labels["impedance_pu"] else None
    measured = MeasuredJump(transient, method, impedance_pu, labels["jump"], provenance.tolerances)
    return JumpFindings(measured, step.code)
