"""What a jump test shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.judging.checks import Check
from analysis.judging.codes import Code, Requirement
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.jump.circuit import element_of
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.outcome import JumpOutcome
from analysis.jump.prediction import PredictedJump
from analysis.jump.transient import KINDS, Jump, Transient, averaged
from analysis.stimuli.played import Played
from sequences.findings import Evidence, Figure, Findings, Worse
from sequences.kinds.jump import section
from sequences.kinds.jump.plots import jump_plot
from sequences.kinds.jump.procedure import JumpLabels, NoJump, first_jump
from sequences.kinds.jump.recovery import recovery_findings
from sequences.section import Part, Plot, Text, warnings

_WORSE: dict[str, Worse] = {"peak_pu": "lower", "rise_s": "higher", "hold_s": "lower", "settling_s": "higher"}


@runtime_checkable
class Predictor(Protocol):
    """The findings of another step, from which a jump can be predicted."""

    def predict(self, measured: MeasuredJump) -> PredictedJump | None:
        """Of that very jump and impedance. None if it was at another dispatch."""

    def prediction(self, code: Code, requirement: Requirement) -> PredictedJump | None: ...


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
class JumpFindings(Findings):
    measured: MeasuredJump
    evidence: Evidence[JumpRequirement]
    # True of a file, which has no other step beside it.
    is_alone: bool = False

    @property
    def code(self) -> Code | None:
        return self.evidence.code

    @cached_property
    def recovery(self) -> Findings:
        measured = self.measured
        to_sensors_pu = 0j if measured.recorded_at_source else measured.impedance_pu or 0j
        start_s = measured.transient.jump_at_s
        return recovery_findings(self.evidence, measured.jump, start_s, to_sensors_pu, measured.impedance_pu)

    @cached_property
    def checks(self) -> Sequence[Check]:
        code, requirement = self.code, self.measured.requirement
        if not (code and requirement):
            return ()
        own = [self.measured.check(code.name, requirement)] if requirement.limits_response else []
        checks = [*own, *self.recovery.checks]
        if not (self.is_alone and requirement.is_one_of_a_pair):
            return checks
        other = Jump(requirement.element, -requirement.jump)
        note = f"; this covers one direction only, and {code.name} also asks for a jump of {other}"
        return [replace(checks[0], reason=checks[0].reason + note), *checks[1:]]

    @cached_property
    def outcome(self) -> JumpOutcome:
        return self.measured.outcome()

    @cached_property
    def window_study(self) -> list[JumpOutcome]:
        return self.measured.window_study()

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        own: dict[str, Figure] = {
            name: Figure(section.TITLES[name], reading, name.rpartition("_")[2], _WORSE.get(name, "either"))
            for name, reading in self.outcome.figures.items()
        }
        return own | dict(self.recovery.figures)

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        return {"time_s": self.outcome.trace.time_s, "change_pu": self.outcome.trace.change_pu}

    @cached_property
    def plots(self) -> Sequence[Plot]:
        return [jump_plot("The response to the jump.", self.outcome, None), *self.recovery.plots]

    @cached_property
    def doubts(self) -> Sequence[str]:
        return self.measured.doubts

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        measured, outcome, requirement = self.measured, self.outcome, self.measured.requirement
        predictors = [each for each in others if isinstance(each, Predictor)]
        as_made = next(filter(None, (each.predict(measured) for each in predictors)), None)
        yield section.jump_facts(measured, outcome)
        yield from warnings(self.doubts)
        yield from section.beside_prediction(outcome, as_made)
        if as_made and as_made.outcome and self.code and requirement:
            in_summary = (each.prediction(self.code, requirement) for each in predictors)
            for_code = next(filter(None, in_summary), None)
            if for_code and for_code.summary != as_made.summary:
                yield section.why_predictions_differ(outcome, as_made, for_code)
        is_judged = bool(outcome.criteria) and not self.doubts
        yield section.criteria_table(outcome, as_made.outcome if as_made else None, is_judged)
        yield from section.filter_study(self.window_study, measured.method.window_s, is_judged)
        if self.recovery.figures:
            yield Text("Recovery", "heading")
            yield from self.recovery.section(others)

    def as_whole_result(self, name: str, kind: str) -> dict[str, Any]:
        return {"kind": self.outcome.jump.kind}

    def to_dict(self) -> dict[str, Any]:
        transient, point = self.outcome.transient, self.measured.terminals.operating_point
        measured = outcome_dict(self.outcome)
        # With a doubt about the set-up, the limits are not this step's to meet or miss.
        if self.measured.doubts:
            measured["criteria"] = [each | {"verdict": "inconclusive"} for each in measured["criteria"]]
        return {
            **measured,
            "intervals": {name: (each.low, each.high) for name, each in self.outcome.figures.items()},
            "jump_at_s": transient.jump_at_s,
            "repeats": transient.repeats,
            "quantity": self.measured.method.quantity,
            "filter": {"kind": "causal moving average", "window_s": self.measured.method.window_s},
            "window_study": [
                {
                    "window_s": each.method.window_s,
                    **{name: figure.value for name, figure in each.figures.items()},
                }
                for each in self.window_study
            ],
            "operating_point": {"V": point.v_pu, "P": point.p_pu, "Q": point.q_pu},
            "impedance_in_data_pu": self.measured.impedance_pu,
            "peak_current_pu": abs(transient.current_pu).max(),
            "doubts": self.measured.doubts,
        }


def requirement_for(code: Code, transient: Transient, size: float) -> JumpRequirement | None:
    """The nearest to a jump that was not made for any: by its dispatch, its direction and its size."""
    jump, point = Jump(element_of(transient), size), transient.operating_point
    return min(
        (each for each in code.of_type(JumpRequirement) if each.element == jump.element),
        key=lambda each: (
            abs(complex(each.p_pu - point.p_pu, each.q_pu - point.q_pu)),
            each.jump * size < 0,
            abs(each.jump - size),
        ),
        default=None,
    )


def assess(evidence: Evidence[JumpRequirement]) -> Findings:
    if reason := NoJump.model_validate(evidence.details).no_jump:
        raise InputError(f"no jump was made: {reason}")
    if not evidence.recordings:
        raise InputError("the step has no capture")
    asked = JumpLabels.model_validate(evidence.recordings[0].labels)
    code, requirement, rating = evidence.code, evidence.requirement, evidence.rating
    impedance_pu = complex(*asked.impedance_pu) if asked.impedance_pu else None
    first = evidence.recordings[0]
    # A jump that has no peak to meet may be too large for the reader of the first cycles.
    if requirement and not requirement.limits_response and (played := Played.during(first)):
        jump, start_s = Jump(requirement.element, asked.jump), played.start_sample / first.sample_rate_hz
        return recovery_findings(evidence, jump, start_s, impedance_pu or 0j, impedance_pu)
    transient = averaged([find_transient(first_jump(each), rating) for each in evidence.recordings])
    if (kind := KINDS[element_of(transient)]) != asked.kind:
        raise InputError(f"a {asked.kind} jump was asked for, and the data show one of {kind}")
    if code and not requirement:
        requirement = requirement_for(code, transient, asked.jump)
    measured = MeasuredJump(
        transient, requirement or JumpMethod(), impedance_pu, asked.jump, evidence.tolerances
    )
    return JumpFindings(measured, replace(evidence, requirement=requirement))
