"""Works out a run's checks from its folder alone."""

import pkgutil
from dataclasses import replace

from analysis.checks import Check
from analysis.codes import Code
from analysis.errors import InputError
from harness.assessment.kinds import KINDS, PLAIN
from harness.assessment.result import Assessment, Result
from harness.run_folder import RunFolder, StepRecord


def assess_step(folder: RunFolder, step: StepRecord) -> Assessment:
    """A step that is not done, or whose captures cannot be used, is inconclusive."""
    kind = KINDS.get(step.kind, PLAIN)
    if step.status == "done":
        try:
            findings = pkgutil.resolve_name(kind.assess)(folder, step)
            return Assessment(step.name, step.kind, findings.checks, findings, record=step)
        except (InputError, OSError) as error:
            problem = str(error)
        except Exception as error:
            # One step's data must not cost the run its report, or stop a live bench.
            problem = f"the analysis failed: {type(error).__name__}: {error}"
    else:
        problem = (
            "the step was not run" if step.status == "not run" else f"the step did not finish: {step.error}"
        )
    code = step.code.name if step.code else step.name
    element = step.requirement.element if step.requirement else step.kind
    check = Check(code, element, kind.domain, "inconclusive", None, None, problem)
    return Assessment(step.name, step.kind, (check,), None, problem, step)


def assess_run(folder: RunFolder, code: Code | None = None) -> Result:
    """With a code, the scans and steps are judged by it in place of those that the run was made for."""
    steps = [
        _under(code, step) if code and step.kind in ("scan", "step") else step for step in folder.steps()
    ]
    if code and not any(step.code == code for step in steps):
        raise InputError(f"{folder.path} has no scan or step test for any requirement of {code.name}")
    codes = {step.code.model_dump_json(): step.code for step in steps if step.code}
    provenance = folder.provenance
    return Result(
        f"{provenance.device}: {provenance.sequence}",
        provenance.rating,
        tuple(assess_step(folder, step) for step in steps),
        tuple(codes.values()),
        provenance.tolerances,
        provenance=provenance,
        virtual=provenance.virtual,
        faults=tuple(folder.faults()),
    )


def _under(code: Code, step: StepRecord) -> StepRecord:
    if step.requirement is None:
        return replace(step, code=code)
    requirement = code.requirement(step.requirement.element)
    return replace(step, code=code if requirement else None, requirement=requirement)
