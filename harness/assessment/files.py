"""Assesses recordings and scans that come from other tools."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal

from analysis.errors import InputError
from analysis.estimation import estimate_response
from analysis.frequency.response import Response
from analysis.judging.codes import Code, Requirement
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.judging.verdict import undecided_scan
from analysis.jump.circuit import first_move
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.transient import KINDS
from analysis.rating import Rating
from analysis.signals.recording import (
    EXACT_SENSORS,
    SENSORS_LABEL,
    UNSTATED_SENSORS,
    Recording,
    SensorTolerances,
)
from harness.assessment.result import Result
from harness.assessment.step import Assessment
from harness.configuration.toml_file import validate
from sequences.findings import Evidence, Findings
from sequences.kind import Kind
from sequences.kinds import jump as jump_test
from sequences.kinds import scan
from sequences.kinds.jump.assessment import JumpFindings, requirement_for
from sequences.kinds.scan.assessment import ScanFindings, scanned_requirements

ImpedanceInData = Literal["none", "code"] | complex


def stated_tolerances(given: SensorTolerances, recordings: Sequence[Recording]) -> SensorTolerances:
    """What the user gave. Or else the widest of what the files carry, if each is a bench's own capture."""
    carried = [
        validate(SensorTolerances, recording.labels.get(SENSORS_LABEL, {}), recording.name, SENSORS_LABEL)
        for recording in recordings
    ]
    widest = {
        name: max(getattr(each, name) for each in carried)
        for name in SensorTolerances.model_fields
        if carried and all(name in each.model_fields_set for each in carried)
    }
    return SensorTolerances(**widest | given.model_dump(exclude_unset=True))


def _channels(recordings: Sequence[Recording]) -> dict[str, Mapping[str, str]]:
    return {recording.name: recording.channels for recording in recordings if recording.channels}


def _jumps(code: Code | None, element: str | None = None) -> list[JumpRequirement]:
    return [each for each in code.of_type(JumpRequirement) if element in (None, each.element)] if code else []


def stated_impedance_pu(
    stated: ImpedanceInData, code: Code | None, requirements: Sequence[Requirement]
) -> complex:
    """`requirements` are those of the code that the data may be for."""
    if not isinstance(stated, str):
        return stated
    if stated == "none":
        return 0j
    if code is None:
        raise InputError("--impedance-in-data code needs --code")
    impedances_pu = {each.impedance_pu for each in requirements if each.scr}
    if len(impedances_pu) > 1:
        raise InputError(f"{code.name} has several test impedances: give --impedance-in-data R,X")
    return impedances_pu.pop() if impedances_pu else 0j


def assess_response(
    name: str,
    response: Response,
    rating: Rating,
    code: Code | None = None,
    impedance: ImpedanceInData = "none",
    recordings: Sequence[Recording] = (),
    tolerances: SensorTolerances | None = UNSTATED_SENSORS,
) -> Result:
    """`impedance` is what lay between the device and the voltage that the response is referred to.

    `tolerances` are already in the response's uncertainty. None says that they are, but not their values.
    """
    requirements = scanned_requirements(code)
    if code and not requirements:
        raise InputError(f"{code.name} has no requirement that a scan can judge")
    impedance_pu = stated_impedance_pu(impedance, code, _jumps(code))
    assumed = tolerances.assumed if tolerances else EXACT_SENSORS
    findings = ScanFindings(
        name, rating, response, code, requirements, impedance_pu, tuple(recordings), assumed
    )
    reason = "the requirement has no envelope, so only a step test can decide it"
    undecided = [
        undecided_scan(code.name, each, reason) for each in requirements if code and not each.has_envelope
    ]
    assessment = Assessment(name, scan.KIND, (*findings.checks, *undecided), findings)
    files = tuple(recording.name for recording in recordings) or (name,)
    virtual = any(recording.labels.get("virtual") for recording in recordings)
    return Result(
        name,
        rating,
        (assessment,),
        (code,) if code else (),
        tolerances,
        files=files,
        channels=_channels(recordings),
        virtual=virtual,
    )


def assess_recordings(
    recordings: Sequence[Recording],
    rating: Rating,
    code: Code | None = None,
    tones_hz: Sequence[float] | None = None,
    impedance: ImpedanceInData = "none",
    tolerances: SensorTolerances = UNSTATED_SENSORS,
) -> Result:
    """The experiments of one scan, solved together."""
    tolerances = stated_tolerances(tolerances, recordings)
    response = estimate_response(recordings, rating, tones_hz, tolerances)
    name = ", ".join(PurePath(recording.name).name for recording in recordings[:3])
    name += ", ..." * (len(recordings) > 3)
    return assess_response(name, response, rating, code, impedance, recordings, tolerances)


def assess_jump(
    recording: Recording,
    rating: Rating,
    code: Code | None = None,
    impedance: ImpedanceInData | None = None,
    jump: float | None = None,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
    changes: Mapping[str, Any] | None = None,
) -> Result:
    """`impedance` lay between the device and the source that jumped. `changes` are to the code's values."""
    if jump is not None and not 0 < abs(jump) <= 90:
        raise InputError(
            f"a jump of {jump:g} is out of range: give degrees or per cent, within 90 and not zero"
        )
    transient = find_transient(recording, rating)
    moved = first_move(transient)
    element = moved.element
    if jump is not None and jump * moved.size < 0:
        raise InputError(
            f"{recording.name}: the voltage's {moved.kind} {'falls' if moved.size < 0 else 'rises'}, "
            f"which does not fit --jump {jump:+g}. Give it with its sign: --jump {-jump:+g}"
        )
    chosen = requirement_for(code, transient, jump or moved.size) if code else JumpMethod()
    if chosen is None:
        raise InputError(
            f"{recording.name} holds a {KINDS[element]} jump, for which the code has no requirement"
        )
    method = validate(type(chosen), chosen.model_dump() | dict(changes or {}), "options")
    if code and changes and isinstance(method, JumpRequirement):
        title = method.title()
        requirements = tuple(method if each.title() == title else each for each in code.requirements)
        listed = ", ".join(f"{key} = {value}" for key, value in changes.items())
        choices = (*code.choices, f"For this analysis only: {listed}.")
        code = code.model_copy(update={"requirements": requirements, "choices": choices})
    impedance_pu = None if impedance is None else stated_impedance_pu(impedance, code, _jumps(code, element))
    tolerances = stated_tolerances(tolerances, [recording])
    step = MeasuredJump(transient, method, impedance_pu, jump, tolerances, tolerances.assumed)
    evidence = Evidence(recording.name, rating, tolerances, [recording], code, step.requirement)
    findings = JumpFindings(step, evidence, is_alone=True)
    return of_one_recording(recording, rating, code, tolerances, jump_test.KIND, findings)


def of_one_recording(
    recording: Recording,
    rating: Rating,
    code: Code | None,
    tolerances: SensorTolerances,
    kind: Kind,
    findings: Findings,
) -> Result:
    name = PurePath(recording.name).name
    assessment = Assessment(name, kind, tuple(findings.checks), findings)
    files, virtual = (recording.name,), bool(recording.labels.get("virtual"))
    return Result(
        name,
        rating,
        (assessment,),
        (code,) if code else (),
        tolerances,
        files=files,
        channels=_channels([recording]),
        virtual=virtual,
    )
